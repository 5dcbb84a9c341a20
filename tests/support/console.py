"""Driving the console as a user does: by keys, reading what is on the screen."""

import asyncio
import time
import traceback
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key, key_to_character

from rqa_console.cli.main import describe_command
from rqa_console.tui.app import ConsoleApp


def assert_no_bugs(app):
    """Fail with the traceback of the first internal error that the console reported."""
    assert not app.reported_bugs, "".join(traceback.format_exception(app.reported_bugs[0]))


def key_event(key):
    """The event that a terminal sends for a character, or for a key's name such as "enter"."""
    if len(key) == 1:
        return events.Key(_character_to_key(key), key)
    return events.Key(key, key_to_character(key))


class User:
    """Presses keys in a running console, and waits for text to appear on its screen or in its notices.

    A user who types `at_once` saves up all keys until they have to look at the screen, and then sends them in one
    burst. Any other waits for the effect of each key.
    """

    def __init__(self, pilot, at_once):
        self.pilot = pilot
        self.app = pilot.app
        self._at_once = at_once
        self._saved_keys = []

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def notices(self):
        return "\n".join(notice.message for notice in self.app.past_notices)

    def line_with(self, text):
        return next(line for line in self.lines if text in line)

    @property
    def footer(self):
        return self.lines[-1]

    async def press(self, *keys):
        for key in keys:
            await self._send(key_event(key))

    async def type(self, text):
        await self.press(*text)

    async def paste(self, text):
        await self._send(events.Paste(text))

    async def _send(self, event):
        self._saved_keys.append(event)
        if not self._at_once:
            await self.finish_typing()

    async def finish_typing(self):
        """Send the keys that were saved up, and wait until they have had their effect."""
        if not self._saved_keys:
            return
        for event in self._saved_keys:
            self.app.post_message(event)
        self._saved_keys = []
        async with asyncio.timeout(120):
            await asyncio.sleep(0.005)
            while self.app.is_running and not self.app.key_queue.is_idle:
                await asyncio.sleep(0.005)

    async def glance_at(self, *texts):
        """Check that texts are on the screen, unless this user types without looking."""
        if not self._at_once:
            await self.see(*texts)

    async def until(self, condition, seconds=120):
        """Wait until `condition()` is true. The time limit only keeps a broken test from hanging."""
        await self.finish_typing()
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"it never happened:\n{self.screen}\n{self.notices}"
            assert self.app.is_running
            assert_no_bugs(self.app)
            await asyncio.sleep(0.03)

    async def see(self, *texts, seconds=30):
        """Wait until all the texts are on the screen."""
        await self.until(lambda: all(text in self.screen for text in texts), seconds)

    async def lose_sight_of(self, text):
        await self.until(lambda: text not in self.screen, 30)

    async def hear(self, text, seconds=30):
        """Wait until a notice contains the text."""
        await self.until(lambda: text in self.notices, seconds)

    async def fill(self, **fields):
        """Replace the texts of some fields in the form for a new run."""
        for field, text in fields.items():
            await self.press("ctrl+f", *field, "enter", "end", "ctrl+u")
            await self.paste(str(text))


@asynccontextmanager
async def console(workspace, size=(100, 30), at_once=False):
    """Open the console on a workspace, and yield a `User` once the first screen has been drawn.

    A user who types `at_once` does not wait even for that.
    """
    async with ConsoleApp(workspace.root, describe_command).run_test(size=size) as pilot:
        user = User(pilot, at_once)
        if not at_once:
            await user.until(lambda: "▸" in user.screen or "no runs in this workspace" in user.screen, 30)
        yield user
        await user.finish_typing()
        assert_no_bugs(user.app)
