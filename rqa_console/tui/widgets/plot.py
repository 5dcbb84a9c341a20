"""The axes and lines of a chart, drawn by textual-plot."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from textual.app import ComposeResult
from textual.containers import Grid
from textual.strip import Strip
from textual_hires_canvas import Canvas
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget
from textual_plot.plot_widget import Legend

from rqa_console.reports.figure import Points
from rqa_console.tui.widgets.drawings import Drawing

_MAX_POINTS_TO_MARK = 12
_Y_LABEL_WIDTH = 6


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


def _lighten_frame(canvas: Canvas) -> None:
    """The library's heavy frame, with ticks on all four sides, would outweigh the curves."""
    right, bottom = canvas.size.width - 1, canvas.size.height - 1
    frame = {(x, y): "─" if y else " " for x in range(right + 1) for y in (0, bottom)}
    frame |= {(x, y): " " if x else "│" for x in (0, right) for y in range(bottom)} | {(0, bottom): "└"}
    for (x, y), plain in frame.items():
        drawn, style = canvas.get_pixel(x, y)
        canvas.set_pixel(x, y, {("┫", "│"): "┤", ("┳", "─"): "┬", ("╋", "─"): "┬"}.get((drawn, plain), plain), style)


class Plot(PlotWidget, can_focus=False):
    def __init__(self) -> None:
        super().__init__(allow_pan_and_zoom=False)
        self._upright_ticks = _Ticks(self, across=False)

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, _Y_LABEL_WIDTH
        self.set_x_formatter(_Ticks(self, across=True))
        self.set_y_formatter(self._upright_ticks)

    def compose(self) -> ComposeResult:
        yield Grid(*(_Canvas(1, 1, id=part) for part in ("margin-top", "margin-left", "plot", "margin-bottom")))
        yield Legend(id="legend")

    def _render_plot(self) -> None:
        canvas = self.query_one("#plot", Canvas)
        with canvas.batch_refresh():  # It would otherwise ask for a repaint after every character.
            super()._render_plot()
            with suppress(IndexError):  # The canvas has yet to follow a resize.
                _lighten_frame(canvas)

    def draw(self, drawing: Drawing, lines: Sequence[tuple[Points, str, str]]) -> None:
        scale = (lambda y: math.log10(max(y, 1e-9))) if drawing.log_scale else float
        self._upright_ticks.log_scale = drawing.log_scale
        curves = [
            ([x for x, _ in points], [scale(y) for _, y in points], colour, sign) for points, colour, sign in lines
        ]
        low, high = min(min(curve[1]) for curve in curves), max(max(curve[1]) for curve in curves)
        margin = (high - low) * 0.06 or 0.5
        self.clear()
        self.set_xlimits(0, max(drawing.last_step, *(max(curve[0]) for curve in curves)) * 1.02 or 5)
        self.set_ylimits(low - margin, high + margin)
        if drawing.mark:  # The library's vertical line is drawn last, and would hide the point that it marks.
            heights = np.linspace(low - margin, high + margin, self.app.size.height)[1:-1]
            self.scatter([drawing.mark[0]] * len(heights), heights, marker="┊", marker_style="dim")
        for steps, values, colour, _ in reversed(curves):
            self.plot(steps, values, line_style=colour, hires_mode=HiResMode.BRAILLE)
        for index, (steps, values, colour, marker) in reversed(list(enumerate(curves))):
            gap = 1 if len(steps) <= _MAX_POINTS_TO_MARK else len(steps) // 4
            if gap == 1 or len(curves) > 1:
                first = gap * index // len(curves)
                self.scatter(steps[first::gap], values[first::gap], marker=marker, marker_style=colour)
