"""Typing ahead: each key waits until the previous one has had its whole effect.

Textual sends a key to whichever widget has the focus when the key arrives. By then, an earlier key may not yet have
opened its dialog, moved the focus or loaded the rows that the new key is meant for.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from textual import events
from textual.app import App
from textual.message_pump import MessagePump
from textual.widget import Widget

from rqa_console.tui.tabs import TAB_KEYS

UserInput = events.Key | events.Paste

_PATIENCE_SECONDS = 1.5
"""After waiting for this long, the console says so, and lets the user leave."""
_GIVING_UP_KEYS = ("escape", "ctrl+q")
_TAB_KEYS = [key.lower() for key in TAB_KEYS.values()]
_MAX_SECONDS_FOR_WIDGETS = 5.0
_QUIET_TURNS_NEEDED = 3
_TURNS_BEFORE_SLEEPING = 100
_POLL_SECONDS = 0.002


class KeyQueue:
    """Passes keys to the app one at a time, once its widgets are idle and no background work holds the keys."""

    def __init__(
        self,
        app: App[Any],
        deliver: Callable[[UserInput], Awaitable[None]],
        filters_a_list: Callable[[UserInput], bool],
        on_long_wait: Callable[[], None],
    ) -> None:
        """`deliver` hands a key to Textual. `on_long_wait` is called when `is_waiting_long` changes.

        A key for which `filters_a_list` is true only edits a filter's text, and so need not wait for the list.
        """
        self.is_waiting_long = False
        self._app = app
        self._deliver = deliver
        self._filters_a_list = filters_a_list
        self._on_long_wait = on_long_wait
        self._waiting: deque[UserInput] = deque()
        self._holds: set[object] = set()
        self._held_since = 0.0
        self._accepts_holds = True
        self._pump: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        """Whether every key so far has had its effect."""
        return not self._pump and not self._holds and not self._are_widgets_busy()

    def put(self, event: UserInput) -> None:
        """Queue a key. During a long wait, Esc drops the waiting keys and ends the wait."""
        key = event.key if isinstance(event, events.Key) else ""
        if key == "ctrl+j":  # A terminal turns an Enter that is typed before the program starts into a line feed.
            event = events.Key("enter", "\r")
        wants_to_leave = key in _GIVING_UP_KEYS or (key in _TAB_KEYS and not self._waiting)
        if wants_to_leave and self._has_been_held_long():
            self._waiting.clear()
            self._holds.clear()
        self._waiting.append(event)
        if not self._pump:
            self._pump = asyncio.create_task(self._deliver_waiting_keys())

    def hold(self) -> Callable[[], None]:
        """Make keys wait until the returned function is called."""
        token = object()
        if self._accepts_holds:
            if not self._holds:
                self._held_since = time.monotonic()
            self._holds.add(token)
        return lambda: self._holds.discard(token)

    @contextmanager
    def never_holding(self) -> Iterator[None]:
        """Keys do not wait for work that is started in this block, such as a live update that no key asked for."""
        self._accepts_holds = False
        try:
            yield
        finally:
            self._accepts_holds = True

    def _has_been_held_long(self) -> bool:
        return bool(self._holds) and time.monotonic() - self._held_since > _PATIENCE_SECONDS

    async def _deliver_waiting_keys(self) -> None:
        try:
            while self._waiting and self._app.is_running:
                await self._wait_for_widgets()
                is_held = self._holds and not self._filters_a_list(self._waiting[0])
                self._set_waiting_long(bool(is_held) and self._has_been_held_long())
                if is_held:
                    await asyncio.sleep(_POLL_SECONDS)
                else:
                    await self._deliver_next_key()
        finally:
            self._pump = None

    async def _deliver_next_key(self) -> None:
        """Deliver a key from the app's own message loop, where Textual expects it, and wait until that has happened."""
        event = self._waiting.popleft()
        delivered = asyncio.Event()

        async def deliver() -> None:
            try:
                await self._deliver(event)
            finally:
                delivered.set()

        if self._app.call_later(deliver):
            await delivered.wait()

    def _set_waiting_long(self, is_waiting_long: bool) -> None:
        if is_waiting_long != self.is_waiting_long:
            self.is_waiting_long = is_waiting_long
            self._on_long_wait()

    async def _wait_for_widgets(self) -> None:
        """Wait until no widget has a message left to handle. A widget that hangs delays the keys only for a while."""
        deadline = time.monotonic() + _MAX_SECONDS_FOR_WIDGETS
        turns = 0
        quiet_turns = 0  # One is not enough, since a handler may be paused between two of its steps.
        while quiet_turns < _QUIET_TURNS_NEEDED and time.monotonic() < deadline:
            turns += 1
            quiet_turns = 0 if self._are_widgets_busy() else quiet_turns + 1
            # Messages pass within a few turns of the event loop. Anything longer waits for a timer, such as a redraw.
            should_sleep = not quiet_turns and turns > _TURNS_BEFORE_SLEEPING
            await asyncio.sleep(_POLL_SECONDS if should_sleep else 0)

    def _are_widgets_busy(self) -> bool:
        """Whether a widget is still being built or laid out, or has messages or callbacks waiting."""
        screens = self._app.screen_stack
        if not screens:  # The app is closing.
            return False
        screen = screens[-1]
        if not screen.is_mounted or screen._layout_required or screen._callbacks:
            return True
        # A dialog's answer goes to the screen beneath it, so those count too.
        pumps: list[MessagePump] = [self._app, *screens, *screen.walk_children(Widget)]
        return any(pump.is_running and (pump.message_queue_size or pump._next_callbacks) for pump in pumps)
