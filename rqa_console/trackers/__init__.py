"""Experiment trackers. Each is asked what it has, so rqa keeps no record of what it sent, and sends nothing twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from engine.errors import InputError, RqaError
from engine.extras import require_extra
from rqa_console.trackers.locks import SyncLocks
from rqa_console.workspace.views import MetricValue, Run


class TrackerDown(RqaError):
    """It cannot be reached or written now, but may be later. What waiting cannot fix is an InputError."""


class Tracker(Protocol):
    def escape(self, part: str) -> str:
        """A part of a series' name, in the characters that the tracker takes. Different parts stay different."""

    def last_steps(self, run: Run) -> Mapping[str, int]:
        """For each name, the last step that it holds."""

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """Also the run's settings the first time, and its labels and status. Returns how many points it took."""


def settings_to_send(run: Run) -> dict[str, Any]:
    """Numbers and strings only. A child's model is the one that its line began with."""
    spec = run.spec | {"from": run.parents}
    if run.record.workload:
        spec["model"] = run.record.workload.model
    settings: dict[str, Any] = {}
    for name, value in spec.items():
        if isinstance(value, int | float):
            settings[name] = value
        elif isinstance(value, list):
            settings[name] = ",".join(map(str, value))
        elif value is not None:  # One "None" among numbers would make TensorBoard treat the whole column as text.
            settings[name] = str(value)
    return settings


@contextmanager
def opener(name: str, destination: str, experiment: str) -> Iterator[Callable[[], Tracker]]:
    """Gives what connects to the tracker. Once it has, no other sync of this user's can write there."""
    if name not in ("tensorboard", "mlflow"):
        raise InputError(f"There is no tracker {name!r}. Choose tensorboard or mlflow.")
    require_extra(f"Sending to {name}", name, name)
    with closing(SyncLocks()) as locks:
        if name == "tensorboard":
            from rqa_console.trackers.tensorboard import TensorBoard

            yield partial(TensorBoard, Path(destination).expanduser().resolve(), locks)
        else:
            from rqa_console.trackers.mlflow import Mlflow

            yield partial(Mlflow, destination, experiment, locks)
