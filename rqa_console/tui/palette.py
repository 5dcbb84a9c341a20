"""The palette, and its entries for runs, studies and data."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from rich.text import Text
from textual.await_complete import AwaitComplete
from textual.command import CommandPalette, Hit, Hits, Provider
from textual.worker import Worker

from engine.errors import RqaError
from rqa_console.reports.render.text import one_line

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp

_MAX_HITS = 30


class Palette(CommandPalette):
    def run_worker(self, *arguments: Any, **options: Any) -> Worker[Any]:
        """Textual's search raises if the palette is closed just as it begins."""
        options["exit_on_error"] = False
        return super().run_worker(*arguments, **options)

    def dismiss(self, result: None = None) -> AwaitComplete:
        """A second key may arrive before the palette has gone, and must not close the screen beneath."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def _action_command_list(self, action: str) -> None:
        with suppress(KeyError):  # Textual's list raises it for a page key before it has any rows.
            super()._action_command_list(action)


class Places(Provider):
    """It matches whole words, since fuzzy matching of ten thousand names would hold up the keys."""

    _studies: dict[str, str] = {}  # noqa: RUF012
    _data: tuple[str, ...] = ()

    async def startup(self) -> None:
        lab = cast("ConsoleApp", self.app).lab
        with suppress(RqaError, OSError):
            self._studies = await asyncio.to_thread(lab.known_studies)
            self._data = tuple(await asyncio.to_thread(lab.data_choices))

    async def search(self, query: str) -> Hits:
        words = query.casefold().split()
        found = (place for place in self._places() if all(word in place[0].casefold() for word in words))
        for title, go in islice(found, _MAX_HITS):
            is_named = set(words) <= set(title.casefold().split())
            yield Hit(100 if is_named else 10, Text(one_line(title)), go, one_line(title))

    def _places(self) -> Iterator[tuple[str, Callable[[], None]]]:
        app = cast("ConsoleApp", self.app)
        for name, source in self._studies.items():
            yield f"Study {name}", partial(app.jump, "studies", app.open_study, source)
        for name in self._data:
            yield f"Data {name}", partial(app.jump, "data", app.open_data, [name])
        for run in reversed(list(app.snapshot.runs.values()) if app.snapshot else []):
            yield f"Run {run.id} {run.name}", partial(app.jump, "runs", app.open_run, run.id)
