"""Driving the console as a user does: by keys, reading what is on the screen."""

import asyncio
import time
import traceback
from contextlib import asynccontextmanager

from rqa_console.tui.app import ConsoleApp


def assert_no_bugs(app):
    """Fail with the traceback of the first internal error that the console reported."""
    assert not app.reported_bugs, "".join(traceback.format_exception(app.reported_bugs[0]))


class User:
    """Presses keys in a running console, and waits for text to appear on its screen or in its notices."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def notices(self):
        return "\n".join(notice.message for notice in self.app._notifications)

    def line_with(self, text):
        return next(line for line in self.lines if text in line)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        await self.pilot.press(*text)

    async def until(self, condition, seconds=120):
        """Wait until `condition()` is true. The time limit only keeps a broken test from hanging."""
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
            await self._fill_field(field, str(text))

    async def _fill_field(self, field, text):
        screen = self.app.screen
        form = screen.form
        await self.press("ctrl+f")
        self.app.screen.dismiss([field])  # Choose the field in the picker that has just opened.
        await self.until(lambda: self.app.screen is screen and form.listing.current.field == field, 30)
        form.box.set_text("")
        form.box.insert_text_at_cursor(text)
        await self.pilot.pause()


@asynccontextmanager
async def console(workspace, size=(100, 30)):
    """Open the console on a workspace, and yield a `User` once the first screen has been drawn."""
    async with ConsoleApp(workspace.root).run_test(size=size) as pilot:
        user = User(pilot)
        await user.until(lambda: "▸" in user.screen or "no runs in this workspace" in user.screen, 30)
        yield user
        assert_no_bugs(user.app)
