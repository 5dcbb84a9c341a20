"""Temporary aliases of types that live in `run`, `curves` and `snapshot`. Import them from there."""

from rqa_console.workspace.curves import Curves, MetricValue
from rqa_console.workspace.run import History, Run, Runs
from rqa_console.workspace.snapshot import Load, Snapshot

ListedRun = Run
RunState = Run

__all__ = ["Curves", "History", "ListedRun", "Load", "MetricValue", "Run", "RunState", "Runs", "Snapshot"]
