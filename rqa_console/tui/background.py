"""Doing database and file work off the UI thread, and bringing its result back."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from textual.dom import DOMNode

from engine.errors import RqaError

T = TypeVar("T")
Failed = Callable[[str], object]


class Background:
    """The background work of one screen or app.

    A fault that the user can mend goes to `failed`. Any other is a bug, and goes to `fault`.
    """

    def __init__(self, owner: DOMNode, failed: Failed, fault: Callable[[Exception], object]) -> None:
        self._owner, self._failed, self._fault = owner, failed, fault
        self._next: dict[str, tuple[Callable[[], Any], Callable[[Any], object], Failed]] = {}
        self._under_way: set[str] = set()

    def read(
        self,
        kind: str,
        work: Callable[[], T],
        then: Callable[[T], object],
        failed: Failed | None = None,
        pause: float = 0,
    ) -> None:
        """One of a kind runs at a time, and only the latest waits for it. `pause` lets a burst of keys pass first."""

        async def keep_up() -> None:
            while asked := self._next.get(kind):
                await asyncio.sleep(pause)
                if not pause or self._next[kind] is asked:
                    await self._run(*self._next.pop(kind), daemon=True)
            self._under_way.discard(kind)

        self._next[kind] = work, then, failed or self._failed
        if kind not in self._under_way:
            self._under_way.add(kind)
            self._owner.run_worker(keep_up())

    def write(self, work: Callable[[], T], then: Callable[[T], object], failed: Failed | None = None) -> None:
        """It is finished even if the console is closed first."""
        self._owner.run_worker(self._run(work, then, failed or self._failed, daemon=False))

    async def _run(self, work: Callable[[], T], then: Callable[[T], object], failed: Failed, daemon: bool) -> None:
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=daemon).start()
        try:
            deliver = partial(then, await asyncio.wrap_future(outcome))
        except (RqaError, OSError) as error:
            deliver = partial(failed, str(error))
        except Exception as error:
            self._fault(error)
            deliver = partial(failed, "That did not work, because of an error in rqa.")
        # A screen that is being closed loses its widgets before it stops running.
        if self._owner.is_running and not self._owner._pruning:
            try:
                deliver()
            except Exception as error:
                self._fault(error)
