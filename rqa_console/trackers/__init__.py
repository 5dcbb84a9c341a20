"""Experiment trackers. Each is asked what it has, so rqa keeps no record of what it sent, and sends nothing twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from engine.errors import InputError, RqaError
from engine.extras import require_extra
from rqa_console.trackers.locks import SyncLocks
from rqa_console.workspace.curves import MetricValue
from rqa_console.workspace.run import Run


class TrackerDown(RqaError):
    """The tracker cannot be reached or written now, but may be later. A lasting failure is an InputError instead."""


class Tracker(Protocol):
    """A connection to an experiment tracker."""

    def escape(self, part: str) -> str:
        """Spell one part of a series' name in characters that the tracker accepts. Different parts stay different."""

    def last_steps(self, run: Run) -> Mapping[str, int]:
        """The last step that the tracker holds for each of the run's series, by name. Call it before `send`."""

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """Send the points, with the run's settings, labels and status if new. Returns how many points were taken."""


def settings_to_send(run: Run) -> dict[str, Any]:
    """A run's settings as numbers and strings. A child run's `model` is the base model of its first ancestor."""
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
def tracker_connector(name: str, destination: str, experiment: str) -> Iterator[Callable[[], Tracker]]:
    """Yield a function that connects to the named tracker, and can be called again to reconnect.

    From the first connection until the context ends, no other sync of this user's can write to the destination.
    """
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
