"""Experiment trackers. Each is asked what it has, so rqa keeps no record of what it sent, and sends nothing twice."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from engine.errors import InputError, RqaError
from engine.extras import require_extra
from rqa_console.workspace.signature import key_path
from rqa_console.workspace.views import Point, Run


class TrackerDown(RqaError):
    """It cannot be reached or written now."""


class Tracker(Protocol):
    def last_steps(self, run: Run) -> Mapping[str, int]:
        """For each name, the last step that it holds."""

    def send(self, run: Run, points: Sequence[Point]) -> None:
        """Also the run's settings the first time, and its labels and status."""


def settings_to_send(run: Run) -> dict[str, Any]:
    """Plain values only. A child's model is the one that its line began with."""
    spec = run.spec | {"from": run.parents} | ({"model": work.model} if (work := run.record.workload) else {})
    return {
        name: value
        if isinstance(value, int | float)
        else ",".join(map(str, value))
        if isinstance(value, list)
        else str(value)
        for name, value in spec.items()
    }


@contextmanager
def opener(name: str, destination: str, experiment: str) -> Iterator[Callable[[], Tracker]]:
    """Gives what connects to the tracker. Meanwhile no other sync of this user's can write there."""
    if name not in ("tensorboard", "mlflow"):
        raise InputError(f"There is no tracker {name!r}. Choose tensorboard or mlflow.")
    require_extra(f"Sending to {name}", name, name)
    connect: Callable[[], Tracker]
    if name == "tensorboard":
        from rqa_console.trackers.tensorboard import TensorBoard

        place = str(Path(destination).expanduser().resolve())
        connect = partial(TensorBoard, Path(place))
    else:
        from rqa_console.trackers.mlflow import Mlflow

        place, connect = f"{destination} {experiment}", partial(Mlflow, destination, experiment)
    key_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    digest = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:16]
    try:
        lock = FileLock(key_path().with_name(f"sync-{digest}.lock")).acquire(timeout=1)
    except Timeout:
        raise InputError("Another `rqa sync` is writing there. Two at once would send values twice.") from None
    with lock:
        yield connect
