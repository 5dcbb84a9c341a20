"""Curves by step, with a legend that does not rely on colour."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Grid, Vertical
from textual.strip import Strip
from textual.widgets import Static
from textual_hires_canvas import Canvas
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget
from textual_plot.plot_widget import Legend

from rqa_console.reports.figure import Points
from rqa_console.tui.widgets.cells import shortened
from rqa_console.tui.widgets.lines import Flow

# Mid tones, which stand out from light and dark backgrounds alike.
_COLOURS = ("#2a9fd6", "#e0529c", "#4caf50", "#d98a00", "#9575e0", "#8d8d8d")
_MARKERS = "●◆▲■+×○"  # noqa: RUF001
_MAX_POINTS_TO_MARK = 12
_MAX_LABEL = 28
_Y_LABEL_WIDTH = 6


@dataclass(frozen=True)
class Drawing:
    title: str
    lines: Mapping[str, Points]
    when_empty: str = "Nothing is logged yet."
    last_step: float = 0
    mark: tuple[int, str] | None = None
    """A step to draw a vertical line at, and what it is."""
    log_scale: bool = False
    figure_format: str | None = ".2f"
    """How the legend writes each line's latest value, if it does."""


class _Ticks(NumericAxisFormatter):
    """No more ticks than there is room for, with short labels."""

    def __init__(self, plot: PlotWidget, across: bool) -> None:
        self._plot, self._across = plot, across
        self.log_scale = False

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        room = max(3, self._plot.size.width // 9 if self._across else self._plot.size.height // 3)
        least = 10.0 ** math.floor(math.log10((max_ - min_) / room))
        gap = next(least * factor for factor in (1, 2, 5, 10) if (max_ - min_) / (least * factor) <= room + 1)
        gap = max(gap, 1) if self._across and max_ >= 2 else gap
        return [tick * gap for tick in range(math.ceil(min_ / gap), math.floor(max_ / gap) + 1)]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        return [_short(10**tick if self.log_scale else tick) for tick in ticks]


def _short(value: float) -> str:
    for unit, scale in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= scale:
            return f"{value / scale:.3g}{unit}"
    return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 0.001 else f"{round(value, 3):.4g}"


class _Canvas(Canvas):
    def render_line(self, y: int) -> Strip:
        """While it is being resized the library gives lines with no style, which crash Textual under NO_COLOR."""
        line = super().render_line(y)
        return line if line.cell_length else Strip.blank(self.size.width, self.rich_style)


class _Plot(PlotWidget, can_focus=False):
    def compose(self) -> ComposeResult:
        yield Grid(*(_Canvas(1, 1, id=part) for part in ("margin-top", "margin-left", "plot", "margin-bottom")))
        yield Legend(id="legend")

    def _render_plot(self) -> None:
        canvas = self.query_one("#plot", Canvas)
        with canvas.batch_refresh():  # It would otherwise ask for a repaint after every character.
            super()._render_plot()
            with suppress(IndexError):  # The canvas has yet to follow a resize.
                _lighten_frame(canvas)


def _lighten_frame(canvas: Canvas) -> None:
    """The library's heavy frame, with ticks on all four sides, would outweigh the curves."""
    right, bottom = canvas.size.width - 1, canvas.size.height - 1
    frame = {(x, y): "─" if y else " " for x in range(right + 1) for y in (0, bottom)}
    frame |= {(x, y): " " if x else "│" for x in (0, right) for y in range(bottom)} | {(0, bottom): "└"}
    for (x, y), plain in frame.items():
        drawn, style = canvas.get_pixel(x, y)
        canvas.set_pixel(x, y, {("┫", "│"): "┤", ("┳", "─"): "┬", ("╋", "─"): "┬"}.get((drawn, plain), plain), style)


class Chart(Vertical):
    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.drawing: Drawing | None = None
        self._legend, self._empty = Flow(classes="legend"), Static(classes="empty", markup=False)
        self._plot = _Plot(allow_pan_and_zoom=False)
        self._y_ticks = _Ticks(self._plot, across=False)

    def compose(self) -> ComposeResult:
        self._plot.display = False
        yield from (self._legend, self._plot, self._empty)

    def on_mount(self) -> None:
        plot = self._plot
        plot.margin_top, plot.margin_bottom, plot.margin_left = 0, 1, _Y_LABEL_WIDTH
        plot.set_x_formatter(_Ticks(plot, across=True))
        plot.set_y_formatter(self._y_ticks)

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
        self._plot.display, self._empty.display = bool(lines), not lines
        if lines:
            self._draw(drawing, [line[1:] for line in lines])
        else:
            self._empty.update(drawing.when_empty)

    def _draw(self, drawing: Drawing, lines: Sequence[tuple[Points, str, str]]) -> None:
        plot, scale = self._plot, (lambda y: math.log10(max(y, 1e-9))) if drawing.log_scale else float
        self._y_ticks.log_scale = drawing.log_scale
        curves = [
            ([x for x, _ in points], [scale(y) for _, y in points], colour, sign) for points, colour, sign in lines
        ]
        low, high = min(min(curve[1]) for curve in curves), max(max(curve[1]) for curve in curves)
        margin = (high - low) * 0.06 or 0.5
        plot.clear()
        plot.set_xlimits(0, max(drawing.last_step, *(max(curve[0]) for curve in curves)) * 1.02 or 5)
        plot.set_ylimits(low - margin, high + margin)
        if drawing.mark:  # The library's vertical line is drawn last, and would hide the point that it marks.
            heights = np.linspace(low - margin, high + margin, self.app.size.height)[1:-1]
            plot.scatter([drawing.mark[0]] * len(heights), heights, marker="┊", marker_style="dim")
        for steps, values, colour, _ in reversed(curves):
            plot.plot(steps, values, line_style=colour, hires_mode=HiResMode.BRAILLE)
        for index, (steps, values, colour, marker) in reversed(list(enumerate(curves))):
            gap = 1 if len(steps) <= _MAX_POINTS_TO_MARK else len(steps) // 4
            if gap == 1 or len(curves) > 1:
                first = gap * index // len(curves)
                plot.scatter(steps[first::gap], values[first::gap], marker=marker, marker_style=colour)
