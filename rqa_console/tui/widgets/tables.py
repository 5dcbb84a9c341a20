"""Whole tables, to be read and scrolled. A wide one is split as on the command line."""

from collections.abc import Sequence

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import Drawn
from rqa_console.reports.render.text import printable


class Tables(VerticalScroll):
    def __init__(self) -> None:
        super().__init__()
        self._text = Static(markup=False)
        self._shown: Sequence[Table | str] = ()

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, *parts: Table | str) -> None:
        if parts != self._shown:
            self._shown = parts
            drawn = (Text(printable(part), "dim") if isinstance(part, str) else Drawn(part) for part in parts)
            self._text.update(Group(*[piece for part in drawn for piece in (part, Text())][:-1]))
