"""Experiment trackers. Each is asked what it has, so rqa keeps no record of what it sent, and sends nothing twice."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from engine.errors import InputError, require_extra
from rqa_console.trackers.base import Tracker
from rqa_console.trackers.locks import SyncLocks


@contextmanager
def tracker_connector(name: str, destination: str, experiment: str) -> Iterator[Callable[[], Tracker]]:
    """Yield a function that connects to the named tracker, and can be called again to reconnect.

    From the first connection until the context ends, no other sync of this user's can write to the destination.
    """
    if name not in ("tensorboard", "mlflow"):
        raise InputError(f"There is no tracker {name!r}. Choose tensorboard or mlflow.")
    extra = module = name  # The pip extra and the module that it installs are both named after the tracker.
    require_extra(f"Sending to {name}", extra, module)
    with closing(SyncLocks()) as locks:
        if name == "tensorboard":
            from rqa_console.trackers.tensorboard import TensorBoard

            yield partial(TensorBoard, Path(destination).expanduser().resolve(), locks)
        else:
            from rqa_console.trackers.mlflow import Mlflow

            yield partial(Mlflow, destination, experiment, locks)
