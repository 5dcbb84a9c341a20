"""What the console polls for: the state of every run and study, and the load on each device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rqa_console.workspace.forecast import Forecast
from rqa_console.workspace.run import Run
from rqa_console.workspace.study_progress import StudyProgress


@dataclass(frozen=True)
class Snapshot:
    """Every run and study of a workspace at one moment."""

    runs: Mapping[int, Run] = field(default_factory=dict)
    studies: Mapping[str, StudyProgress] = field(default_factory=dict)
    changed: frozenset[int] = frozenset()
    """The ids of the runs that were added, removed or changed since the last snapshot."""
    running: int = 0
    queued: int = 0
    forecast: Forecast = field(default_factory=Forecast)
    is_whole: bool = True
    """False for the console's first, quick snapshot, which has only the newest runs."""
    is_paused: bool = False
    """Whether this user's queue is paused."""


class Load(NamedTuple):
    """How busy a device is."""

    device: str
    busy_percent: float | None
    """None for a GPU that does not report it, such as one that is partitioned with MIG."""
    used_gb: float
    total_gb: float
