"""Progress of work that a command does itself: bars on a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from engine.events import OnProgress
from rqa_console.cli.common import console, say
from rqa_console.event_log import SECONDS_BETWEEN_LINES


@contextmanager
def bars() -> Iterator[Callable[[str], OnProgress]]:
    """Gives a function that starts a named task, in place of the last one, and returns its callback."""
    if not sys.stderr.isatty():
        yield _lines
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True) as progress:

        def start(name: str) -> OnProgress:
            for earlier in progress.task_ids:
                progress.remove_task(earlier)
            task = progress.add_task(name, total=None)
            return lambda done, total: progress.update(task, completed=done, total=total or None)

        yield start


def _lines(name: str) -> OnProgress:
    told_at = -SECONDS_BETWEEN_LINES

    def tell(done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() - told_at >= SECONDS_BETWEEN_LINES:
            told_at = time.monotonic()
            say(f"{name}: {done / total:.0%}" if total else name, "dim")

    return tell
