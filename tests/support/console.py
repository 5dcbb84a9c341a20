"""Driving the console as a user does: by keys, reading what is on the screen."""

import asyncio
import time
import traceback
from contextlib import asynccontextmanager

from rqa_console.tui.app import ConsoleApp


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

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
        """The limit only keeps a broken test from hanging."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"it never happened:\n{self.screen}\n{self.notices}"
            assert self.app.is_running
            assert not self.app.faults, "".join(traceback.format_exception(self.app.faults[0]))
            await asyncio.sleep(0.03)

    async def see(self, *texts, seconds=30):
        await self.until(lambda: all(text in self.screen for text in texts), seconds)

    async def lose_sight_of(self, text):
        await self.until(lambda: text not in self.screen, 30)

    async def hear(self, text, seconds=30):
        await self.until(lambda: text in self.notices, seconds)

    async def fill(self, **fields):
        """Type over some of the form's boxes."""
        screen = self.app.screen
        for field, text in fields.items():
            await self.press("ctrl+f")
            self.app.screen.dismiss([field])
            await self.until(lambda: self.app.screen is screen and screen.form.listing.current.field == field, 30)  # noqa: B023
            screen.form.box.set_text("")
            screen.form.box.insert_text_at_cursor(str(text))
            await self.pilot.pause()


@asynccontextmanager
async def console(workspace, size=(100, 30)):
    async with ConsoleApp(workspace.root).run_test(size=size) as pilot:
        user = User(pilot)
        await user.until(lambda: "▸" in user.screen or "no runs in this workspace" in user.screen, 30)
        yield user
        assert not user.app.faults, "".join(traceback.format_exception(user.app.faults[0]))
