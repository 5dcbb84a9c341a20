"""Curves by step, with a legend that does not rely on colour."""

import asyncio
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from rqa_console.reports.figure import Points
from rqa_console.tui.widgets.cells import shortened
from rqa_console.tui.widgets.drawings import Drawing
from rqa_console.tui.widgets.lines import Flow

if TYPE_CHECKING:
    from rqa_console.tui.widgets.plot import Plot

# Mid tones, which stand out from light and dark backgrounds alike.
_COLOURS = ("#2a9fd6", "#e0529c", "#4caf50", "#d98a00", "#9575e0", "#8d8d8d")
_MARKERS = "●◆▲■+×○"  # noqa: RUF001
_MAX_LABEL = 28


def _import_plot() -> "type[Plot]":
    """It loads numpy, which neither the first paint nor a key should wait for."""
    from rqa_console.tui.widgets.plot import Plot

    return Plot


class Chart(Vertical):
    """A plot under its legend."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.drawing: Drawing | None = None
        self._legend, self._empty = Flow(classes="legend"), Static(classes="empty", markup=False)
        self._plot: Plot | None = None

    def compose(self) -> ComposeResult:
        yield from (self._legend, self._empty)

    def show(self, drawing: Drawing) -> None:
        if drawing == self.drawing:
            return
        self.drawing = drawing
        looks = zip(drawing.lines.items(), cycle(_COLOURS), cycle(_MARKERS))
        lines = [(label, points, colour, marker) for (label, points), colour, marker in looks if points]
        legend = Text(drawing.title + " (log scale)" * drawing.log_scale, "bold")
        entries = [legend]
        for label, points, colour, marker in lines:
            words = shortened(label, _MAX_LABEL).split()
            words += [format(points[-1][1], drawing.figure_format)] if drawing.figure_format else []
            entries.append(Text.assemble((marker, colour), *(f" {word}" for word in words)))
        if drawing.mark and lines:
            entries.append(Text(f"┊ {drawing.mark[1]}", "dim"))
        self._legend.show_entries(entries)
        self.call_later(self._draw, drawing, [line[1:] for line in lines])

    async def _draw(self, drawing: Drawing, lines: Sequence[tuple[Points, str, str]]) -> None:
        self._empty.display = not lines
        if lines and not self._plot:
            self._plot = (await asyncio.to_thread(_import_plot))()
            await self.mount(self._plot)
        if self._plot:
            self._plot.display = bool(lines)
        if self._plot and lines:
            self._plot.draw(drawing, lines)
        else:
            self._empty.update(drawing.when_empty)
