"""A run's link to whoever started it: events go out, and a request to stop comes in."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from engine.errors import Stopped
from engine.events import Emit, Notice, OnProgress, Progress

SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Monitor:
    """Where a run sends its events, and where it learns that it should stop."""

    emit: Emit
    should_stop: Callable[[], bool] = lambda: False

    def check_stop(self) -> None:
        """Raise `Stopped` if the run has been asked to stop."""
        if self.should_stop():
            raise Stopped

    def warn(self, message: str) -> None:
        self.emit(Notice(message))

    def task(self, name: str) -> OnProgress:
        """Announce a task, and return a callback for its progress.

        The callback emits at most two events a second, and raises `Stopped` if the run has been asked to stop.
        """
        self.check_stop()
        self.emit(Progress(name))
        reported_at = time.monotonic()

        def report(done: int, total: int) -> None:
            nonlocal reported_at
            self.check_stop()
            if time.monotonic() - reported_at >= SECONDS_BETWEEN_REPORTS:
                reported_at = time.monotonic()
                self.emit(Progress(name, done, total))

        return report
