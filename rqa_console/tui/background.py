"""Running database and file work off the UI thread, and bringing its result back."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from textual.dom import DOMNode

from engine.errors import RqaError
from rqa_console.tui.key_queue import KeyQueue

T = TypeVar("T")
ErrorHandler = Callable[[str], object]
"""A callback that shows an error's message to the user."""


class _BackgroundCall(NamedTuple):
    """A function to run in a thread, and the callbacks that get its outcome on the UI thread."""

    work: Callable[[], Any]
    on_done: Callable[[Any], object]
    on_error: ErrorHandler
    key_releases: Sequence[Callable[[], None]] = ()
    """The functions that let waiting keys go on, once the outcome has been shown."""

    def release_keys(self) -> None:
        for release in self.key_releases:
            release()


class BackgroundTasks:
    """The background work of one screen or app.

    An error that the user can fix goes to `on_error`, unless the call has a handler of its own.
    Any other error is a bug, and also goes to `on_bug`.
    """

    def __init__(
        self, owner: DOMNode, keys: KeyQueue, on_error: ErrorHandler, on_bug: Callable[[Exception], object]
    ) -> None:
        """`owner` is a screen or the app. `on_error` shows errors that the user can fix, and `on_bug` any others."""
        self._owner = owner
        self._keys = keys
        self._on_error = on_error
        self._on_bug = on_bug
        # Both are by kind of read, such as "curves": the next call to run, and the one that is running.
        self._queued_reads: dict[str, _BackgroundCall] = {}
        self._current_reads: dict[str, _BackgroundCall] = {}

    def read(
        self, kind: str, work: Callable[[], T], on_done: Callable[[T], object], on_error: ErrorHandler | None = None
    ) -> None:
        """Run `work` in a thread. Keys wait until its result is shown, since they may act on it.

        For each `kind`, one call runs at a time and only the newest stays queued.
        """
        call = _BackgroundCall(work, on_done, on_error or self._on_error, [self._keys.hold()])
        self._queue_read(kind, call, debounce=0)

    def preview(
        self,
        kind: str,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: ErrorHandler | None = None,
        debounce: float = 0,
    ) -> None:
        """Like `read`, for a result that no key acts on, so that keys do not wait for it.

        With `debounce`, a call starts only once no newer one has come for that many seconds, as in a burst of keys.
        """
        self._queue_read(kind, _BackgroundCall(work, on_done, on_error or self._on_error), debounce)

    def write(self, work: Callable[[], T], on_done: Callable[[T], object], on_error: ErrorHandler | None) -> None:
        """Run `work` in a thread that finishes even if the console is closed first."""
        call = _BackgroundCall(work, on_done, on_error or self._on_error)
        self._owner.run_worker(self._run(call, daemon=False))

    def release_keys(self) -> None:
        """Let the keys that wait for these reads go on. Call this when the owner closes."""
        for call in [*self._queued_reads.values(), *self._current_reads.values()]:
            call.release_keys()

    def _queue_read(self, kind: str, call: _BackgroundCall, debounce: float) -> None:
        replaced = self._queued_reads.get(kind)
        if replaced:  # The keys that waited for it now wait for the newer call.
            call = call._replace(key_releases=[*replaced.key_releases, *call.key_releases])
        self._queued_reads[kind] = call
        if not replaced and kind not in self._current_reads:
            self._owner.run_worker(self._run_queued_reads(kind, debounce))

    async def _run_queued_reads(self, kind: str, debounce: float) -> None:
        """Run the queued read of a `kind`, such as "curves", and then any that was queued meanwhile.

        A read first waits for `debounce` seconds. If a newer one has replaced it by then, the wait starts again.
        """
        while kind in self._queued_reads:
            call = self._queued_reads[kind]
            await asyncio.sleep(debounce)
            was_replaced = self._queued_reads[kind] is not call
            if debounce and was_replaced:
                continue
            self._current_reads[kind] = self._queued_reads.pop(kind)
            try:
                await self._run(self._current_reads[kind], daemon=True)
            finally:
                self._current_reads.pop(kind).release_keys()

    async def _run(self, call: _BackgroundCall, daemon: bool) -> None:
        """Run a call in a new thread, and pass its outcome to the right callback if the owner is still open."""
        try:
            result = await _run_in_thread(call.work, daemon)
            callback = partial(call.on_done, result)
        except (RqaError, OSError) as error:
            callback = partial(call.on_error, str(error))
        except Exception as error:
            self._on_bug(error)
            callback = partial(call.on_error, "That failed because of an internal error in rqa.")
        # Textual sets `_pruning` while it removes a closing screen's widgets, when `is_running` is still true.
        is_owner_open = self._owner.is_running and not self._owner._pruning
        if is_owner_open:
            try:
                callback()
            except Exception as error:
                self._on_bug(error)


async def _run_in_thread(work: Callable[[], T], daemon: bool) -> T:
    """Like `asyncio.to_thread`, but with `daemon` the process can exit without waiting for `work`."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # A running future cannot be cancelled, so `run` can always set its result.

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=daemon).start()
    return await asyncio.wrap_future(future)
