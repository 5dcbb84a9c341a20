"""Line plots as rows of text, for both the commands and the console.

A plot is a grid of character cells. Lines are drawn with Braille characters, which have 2 x 4 dots in a cell.
Each axis is scaled so that every tick falls exactly on a row or a column.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.figure_panels import Points

MARKERS = "●◆▲■+×○◇▽□"  # noqa: RUF001

_SHADE = "░"
_EMPTY_BRAILLE = 0x2800
_BRAILLE_BITS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))
"""The bit of each dot in a Braille character, by its column and then by its row from the bottom."""
_DOTS_ACROSS = 2
_DOTS_UP = 4

_LABEL_WIDTH = 6
_MIN_COLUMNS = 8
_MIN_ROWS = 3
_MIN_COLUMNS_PER_TICK = 7
_ENOUGH_TICKS = 6
_WEIGHT_OF_TICKS = 0.3
"""How much more ticks count against unused cells, when an axis is chosen."""
_MAX_POINTS_TO_MARK = 12
_MARKERS_ON_A_LONG_LINE = 4
_LARGEST_VALUE = 1e30
_SMALLEST_LOG_VALUE = 1e-12

_Canvas = dict[tuple[int, int], tuple[str, str]]
"""The character and style in each (column, row) that is not empty. Row 0 is at the bottom."""


class PlotLine(NamedTuple):
    """One line of a plot, with the rich style and the marker that tell it from the others."""

    points: Points
    style: str
    marker: str
    joined: bool = True
    """Whether a line connects the points. If not, each point is only marked."""
    band: Sequence[tuple[float, float]] = ()
    """The low and high end of a range at each point, which is shaded."""


class Axis(NamedTuple):
    """A mapping from values to a row or column of cells. The centre of cell `i` is `(offset + i) * units_per_cell`."""

    offset: int
    units_per_cell: float
    cells_per_tick: int
    cells: int

    @classmethod
    def fit(cls, low: float, high: float, cells: int, min_cells_per_tick: int, min_tick_step: float = 0) -> "Axis":
        """Choose an axis for values from `low` to `high`, with ticks at round numbers and few unused cells.

        `cells` is its length in characters. `min_tick_step` is the smallest difference in value between two ticks.
        """
        is_flat = high - low <= 1e-9 * max(abs(low), abs(high), 1e-200)
        if is_flat:  # An axis needs a range, so widen it by 10% each way, or to 1 if the values are 0.
            low -= abs(low) * 0.1
            high += abs(high) * 0.1 or 1
        span = high - low

        candidates = []
        for tick_step in _round_steps(span / cells):
            if tick_step < min_tick_step:
                continue
            # Stretch the ticks as far apart as they can be while all values still fit.
            for cells_per_tick in range(int(tick_step * cells / span), min_cells_per_tick - 1, -1):
                first_cell = math.floor(low / tick_step * cells_per_tick + 0.5)
                last_cell = math.floor(high / tick_step * cells_per_tick + 0.5)
                unused_cells = cells - 1 - (last_cell - first_cell)
                if unused_cells < 0:
                    continue
                # The axis starts `offset` cells from 0. Centre the values, but do not go below 0 needlessly.
                offset = first_cell - unused_cells // 2
                if low >= 0:
                    offset = max(offset, 0)
                axis = cls(offset, tick_step / cells_per_tick, cells_per_tick, cells)
                candidates.append((axis._quality(unused_cells), axis))
                break
        if candidates:
            return max(candidates)[1]
        # There is no room for round ticks.
        return cls(math.floor(low / span * (cells - 2)), span / (cells - 2), cells, cells)

    def _quality(self, unused_cells: int) -> float:
        """A score that is higher with fewer unused cells, and with more ticks until there are enough."""
        tick_count = min(len(self.ticks), _ENOUGH_TICKS) or 0.01  # The log of 0 is undefined.
        return -unused_cells / self.cells + _WEIGHT_OF_TICKS * math.log(tick_count)

    @property
    def ticks(self) -> dict[int, float]:
        """The value of each tick, by its cell."""
        # Cell `i` lies `offset + i` cells from the value 0, and ticks fall where that is a multiple of their spacing.
        first_tick = -self.offset % self.cells_per_tick
        tick_cells = range(first_tick, self.cells, self.cells_per_tick)
        return {cell: (self.offset + cell) * self.units_per_cell for cell in tick_cells}

    def dot_at(self, value: float, dots_per_cell: int) -> int:
        """The index along the axis of the Braille dot that shows `value`, clamped to the axis."""
        # The first cell's centre is `offset` cells from the value 0, and the axis starts half a cell before that.
        cells_from_start = value / self.units_per_cell - self.offset + 0.5
        dot = math.floor(cells_from_start * dots_per_cell)
        return min(max(dot, 0), self.cells * dots_per_cell - 1)

    def cell_at(self, value: float) -> int:
        return self.dot_at(value, dots_per_cell=1)


def _round_steps(smallest: float) -> list[float]:
    """Steps of 1, 2 or 5 times a power of ten, over four orders of magnitude from that of `smallest`."""
    base = 10.0 ** math.floor(math.log10(smallest))
    return [base * power * factor for power, factor in product((1, 10, 100, 1000), (1, 2, 5))]


def plot_lines(
    lines: Sequence[PlotLine],
    width: int,
    height: int,
    *,
    levels: Sequence[tuple[float, str]] = (),
    last_x: float = 0,
    marked_x: float | None = None,
    cursor_x: float | None = None,
    log_x: bool = False,
    log_y: bool = False,
) -> list[Text]:
    """Draw lines and their axes as `height` rows of text, or return no rows if there is too little room.

    Earlier lines lie on top. If the first is a curve, and not scattered points, a linear x axis covers at least
    0 to `last_x`.
    A dotted vertical line is drawn at `marked_x`, and a solid one at `cursor_x`. Each of `levels` is the y value of a
    horizontal line, and the character to draw it with.
    """
    columns = width - _LABEL_WIDTH - 1
    rows = height - 2  # The x axis and its labels take the rest.
    if columns < _MIN_COLUMNS or rows < _MIN_ROWS:
        return []
    lines = [_rescale_line(line, log_x, log_y) for line in lines]
    x_axis = _fit_x_axis(lines, columns, last_x, log_x)
    levels = [(_rescale(y, log_y), stroke) for y, stroke in levels]
    y_axis = _fit_y_axis(lines, [y for y, _ in levels], rows)

    canvas = _draw_bands(lines, x_axis, y_axis)
    for y, stroke in levels:
        canvas |= {(column, y_axis.cell_at(y)): (stroke, "") for column in range(columns)}
    for x, character, style in ((marked_x, "┊", "dim"), (cursor_x, "│", "bold")):
        if x is not None:
            column = x_axis.cell_at(_rescale(x, log_x))
            canvas |= {(column, row): (character, style) for row in range(rows)}
    canvas |= _draw_strokes(lines, x_axis, y_axis)
    canvas |= _draw_markers(lines, x_axis, y_axis)

    y_labels = _tick_labels(y_axis, log_y)
    text_rows = []
    for row in reversed(range(rows)):
        axis_character = "┤" if row in y_labels else "│"
        margin = y_labels.get(row, "").rjust(_LABEL_WIDTH) + axis_character
        cells = [canvas.get((column, row), " ") for column in range(columns)]
        text_rows.append(Text.assemble((margin, "dim"), *cells))
    return text_rows + _draw_x_axis(_tick_labels(x_axis, log_x), columns)


def _rescale_line(line: PlotLine, log_x: bool, log_y: bool) -> PlotLine:
    points = [(_rescale(x, log_x), _rescale(y, log_y)) for x, y in line.points]
    band = [(_rescale(low, log_y), _rescale(high, log_y)) for low, high in line.band]
    return line._replace(points=points, band=band)


def _rescale(value: float, log: bool) -> float:
    """Clamp a value to a range that cannot overflow, and on a log axis take its logarithm."""
    if log:
        return math.log10(min(max(value, _SMALLEST_LOG_VALUE), _LARGEST_VALUE))
    return min(max(value, -_LARGEST_VALUE), _LARGEST_VALUE)


def _fit_x_axis(lines: Sequence[PlotLine], columns: int, last_x: float, log_x: bool) -> Axis:
    """Fit the x axis. Steps, and the exponents of a log axis, get ticks only at whole numbers."""
    xs = [x for line in lines for x, _ in line.points]
    has_whole_ticks = log_x or all(x == int(x) for x in xs)
    min_tick_step = 1 if has_whole_ticks else 0
    if lines[0].joined and not log_x:
        # A curve's axis starts at 0 and reaches `last_x`. With whole ticks, it is at least two of them long.
        xs += [0, max(last_x, 2 * min_tick_step)]
    return Axis.fit(min(xs), max(xs), columns, _MIN_COLUMNS_PER_TICK, min_tick_step)


def _fit_y_axis(lines: Sequence[PlotLine], levels: Sequence[float], rows: int) -> Axis:
    """Fit the y axis, with a free row between ticks unless the plot is very low."""
    ys = [y for line in lines for _, y in line.points]
    ys += [y for line in lines for ends in line.band for y in ends]
    ys += levels
    min_rows_per_tick = 2 if rows > 5 else 1
    return Axis.fit(min(ys), max(ys), rows, min_rows_per_tick)


def _draw_bands(lines: Sequence[PlotLine], x_axis: Axis, y_axis: Axis) -> _Canvas:
    """Shade the cells between the low and the high edge of each line's band."""
    canvas: _Canvas = {}
    for line in reversed(lines):
        columns = [x_axis.cell_at(x) for x, _ in line.points]
        rows_by_column: dict[int, list[int]] = {}
        for edge in zip(*line.band, strict=True):  # The low ends, and then the high ends.
            corners = [(column, y_axis.cell_at(y)) for column, y in zip(columns, edge, strict=True)]
            for column, row in [*corners, *_dots_along(corners)]:
                rows_by_column.setdefault(column, []).append(row)
        for column, rows in rows_by_column.items():
            for row in range(min(rows), max(rows) + 1):
                canvas[column, row] = _SHADE, f"dim {line.style}"
    return canvas


def _draw_strokes(lines: Sequence[PlotLine], x_axis: Axis, y_axis: Axis) -> _Canvas:
    """Draw the joined lines in Braille. A cell holds the dots of all lines, in the style of the earliest."""
    canvas: _Canvas = {}
    bits: dict[tuple[int, int], int] = {}
    for line in reversed(lines):
        if not line.joined:
            continue
        corners = [(x_axis.dot_at(x, _DOTS_ACROSS), y_axis.dot_at(y, _DOTS_UP)) for x, y in line.points]
        for x, y in _dots_along(corners):
            cell = x // _DOTS_ACROSS, y // _DOTS_UP
            bits[cell] = bits.get(cell, 0) | _BRAILLE_BITS[x % _DOTS_ACROSS][y % _DOTS_UP]
            canvas[cell] = chr(_EMPTY_BRAILLE + bits[cell]), line.style
    return canvas


def _dots_along(corners: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yield every dot on the straight segments from each corner to the next."""
    for (x, y), (next_x, next_y) in pairwise(corners):
        length = max(abs(next_x - x), abs(next_y - y), 1)
        for step in range(length + 1):
            yield x + round((next_x - x) * step / length), y + round((next_y - y) * step / length)


def _draw_markers(lines: Sequence[PlotLine], x_axis: Axis, y_axis: Axis) -> _Canvas:
    """Mark every point of short or scattered lines. Long lines get a few markers, if there are lines to tell apart."""
    canvas: _Canvas = {}
    for index, line in reversed(list(enumerate(lines))):  # The first line is drawn last, so that it lies on top.
        if len(line.points) <= _MAX_POINTS_TO_MARK or not line.joined:
            marked_points = line.points
        elif len(lines) > 1:
            stride = len(line.points) // _MARKERS_ON_A_LONG_LINE
            start = stride * index // len(lines)  # Staggered, so that markers of similar lines do not overlap.
            marked_points = line.points[start::stride]
        else:
            continue
        for x, y in marked_points:
            canvas[x_axis.cell_at(x), y_axis.cell_at(y)] = line.marker, line.style
    return canvas


def _draw_x_axis(labels: dict[int, str], columns: int) -> list[Text]:
    """Draw the x axis, and a row of tick labels beneath it. A label that would touch the last one is left out."""
    rule = "".join("┬" if column in labels else "─" for column in range(columns))
    label_row = ""
    for column, label in labels.items():
        centred = column - (len(label) - 1) // 2
        start = _LABEL_WIDTH + 1 + min(centred, columns - len(label))
        if start > len(label_row):
            label_row = label_row.ljust(start) + label
    return [Text(" " * _LABEL_WIDTH + "└" + rule, "dim"), Text(label_row, "dim")]


def _tick_labels(axis: Axis, log: bool) -> dict[int, str]:
    """The label of each tick, by its cell."""
    if log:
        # A float overflows a little above 10 ** 300.
        return {cell: _format_tick(10 ** min(exponent, 300), digits=3) for cell, exponent in axis.ticks.items()}
    return {cell: _format_tick(value, digits=5) for cell, value in axis.ticks.items()}


def _format_tick(value: float, digits: int) -> str:
    """Write a number in at most `_LABEL_WIDTH` characters, such as 0.25, 12k or 3e-5."""
    magnitude = abs(value)
    if magnitude >= 1e9 or 0 < magnitude < 0.001:
        return _format_scientific(value)
    unit = ""
    if magnitude >= 1e6:
        unit = "M"
        value /= 1e6
    elif magnitude >= 1e3:
        unit = "k"
        value /= 1e3
    number = f"{round(value, 4):.{digits}g}"
    return number[: _LABEL_WIDTH - len(unit)] + unit


def _format_scientific(value: float) -> str:
    """Write a number such as 3e-5 or 2.5e9, or nothing if it does not fit in `_LABEL_WIDTH` characters."""
    for decimals in (1, 0):
        label = re.sub(r"(\.0)?e\+?(-?)0*", r"e\2", f"{value:.{decimals}e}")  # 3.0e-05 becomes 3e-5.
        if len(label) <= _LABEL_WIDTH:
            return label
    return ""
