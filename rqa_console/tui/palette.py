"""The command palette, and its entries for runs, studies and data."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, cast

from rich.text import Text
from textual.await_complete import AwaitComplete
from textual.command import CommandPalette, Hit, Hits, Provider
from textual.worker import Worker

from engine.errors import RqaError
from rqa_console.lab.form import data_choices
from rqa_console.lab.studying import known_studies
from rqa_console.reports.render.text import one_line
from rqa_console.tui.base_app import LabApp

_MAX_HITS = 30
_WHOLE_WORD_SCORE = 100
_SUBSTRING_SCORE = 10


class Palette(CommandPalette):
    """Textual's command palette, guarded against errors that fast typing can cause in it."""

    def run_worker(self, *arguments: Any, **options: Any) -> Worker[Any]:
        """Run a worker whose errors are ignored. Textual's search raises if the palette is closed just as it begins."""
        options["exit_on_error"] = False
        return super().run_worker(*arguments, **options)

    def dismiss(self, result: None = None) -> AwaitComplete:
        """Close the palette once. A second key may arrive before it has gone, and must not close the screen beneath."""
        if not self.is_active:
            return AwaitComplete()
        return super().dismiss(result)

    def _action_command_list(self, action: str) -> None:
        with suppress(KeyError):  # Textual's list raises it for a page key before it has any rows.
            super()._action_command_list(action)


class JumpProvider(Provider):
    """Palette entries that open a study, a data set or a run.

    Each typed word must occur in the entry as it is. Fuzzy matching of ten thousand names would delay the keys.
    """

    _study_sources: dict[str, str] = {}  # noqa: RUF012
    _data_paths: tuple[str, ...] = ()

    async def startup(self) -> None:
        """List the workspace's studies and data when the palette opens."""
        lab = cast(LabApp, self.app).lab
        with suppress(RqaError, OSError):
            self._study_sources = await asyncio.to_thread(known_studies, lab)
            self._data_paths = tuple(await asyncio.to_thread(data_choices, lab))

    async def search(self, query: str) -> Hits:
        """Yield the first entries that contain every word of the query. Matches of whole words rank higher."""
        words = query.casefold().split()
        matches = ((title, jump) for title, jump in self._entries() if all(word in title.casefold() for word in words))
        for title, jump in islice(matches, _MAX_HITS):
            matches_whole_words = set(words) <= set(title.casefold().split())
            score = _WHOLE_WORD_SCORE if matches_whole_words else _SUBSTRING_SCORE
            yield Hit(score, Text(one_line(title)), jump, one_line(title))

    def _entries(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Yield the title of each study, data set and run, with the function that opens it."""
        app = cast(LabApp, self.app)
        for name, source in self._study_sources.items():
            yield f"Study {name}", partial(app.open_in_tab, "studies", app.open_study, source)
        for path in self._data_paths:
            yield f"Data {path}", partial(app.open_in_tab, "data", app.open_data, [path])
        if app.snapshot:
            for run in reversed(list(app.snapshot.runs.values())):
                yield f"Run {run.id} {run.name}", partial(app.open_in_tab, "runs", app.open_run, run.id)
