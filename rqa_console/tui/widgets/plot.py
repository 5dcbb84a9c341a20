"""Lines and axes as rows of text. The axes are scaled so that every tick falls on a row or a column of its own."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.figure import Points

_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
"""Braille's bits, by column and row."""
_MAX_POINTS_TO_MARK = 12
_LABEL_WIDTH = 5
_LARGEST = 1e30


class Curve(NamedTuple):
    points: Points
    style: str
    marker: str
    joined: bool = True


class Axis(NamedTuple):
    """Cell 0 has the value `first * per_cell` at its centre, and there is a tick at every multiple of `every` cells."""

    first: int
    per_cell: float
    every: int
    cells: int

    @classmethod
    def fit(cls, low: float, high: float, cells: int, closest: int, least_gap: float = 0) -> "Axis":
        """Of the axes with round, evenly spaced ticks, one that the values fill well."""
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            low, high = low - (0 if low == 0 else abs(low) * 0.1), high + (abs(high) * 0.1 or 1)
        span, found = high - low, list[tuple[float, Axis]]()
        base = 10.0 ** math.floor(math.log10(span / cells))
        for gap in (base * power * factor for power in (1, 10, 100, 1000) for factor in (1, 2, 5)):
            for every in range(int(gap * cells / span), closest - 1 if gap >= least_gap else 1 << 30, -1):
                first, last = (math.floor(end / gap * every + 0.5) for end in (low, high))
                if (spare := cells - 1 - (last - first)) >= 0:
                    axis = cls(max(first - spare // 2, 0 if low >= 0 else first - spare), gap / every, every, cells)
                    found.append((-spare / cells + 0.3 * math.log(min(len(axis.ticks), 6) or 0.01), axis))
                    break
        return max(found)[1] if found else cls(math.floor(low / span * (cells - 2)), span / (cells - 2), cells, cells)

    @property
    def ticks(self) -> dict[int, float]:
        """By cell."""
        cells = range(-self.first % self.every, self.cells, self.every)
        return {cell: (self.first + cell) * self.per_cell for cell in cells}

    def dot(self, value: float, dots_per_cell: int) -> int:
        place = math.floor((value / self.per_cell - self.first + 0.5) * dots_per_cell)
        return min(max(place, 0), self.cells * dots_per_cell - 1)


def plot(
    curves: Sequence[Curve],
    width: int,
    height: int,
    *,
    last_x: float = 0,
    mark: float | None = None,
    log_x: bool = False,
    log_y: bool = False,
) -> list[Text]:
    """The first curve lies on top. x starts at 0 unless the points are scattered. `mark` is an upright line."""
    columns, rows = width - _LABEL_WIDTH - 2, height - 2
    if columns < 8 or rows < 3:
        return []
    curves = [one._replace(points=[(_scaled(x, log_x), _scaled(y, log_y)) for x, y in one.points]) for one in curves]
    xs, ys = ([point[axis] for curve in curves for point in curve.points] for axis in (0, 1))
    in_steps = log_x or all(x == int(x) for x in xs)
    xs += [0, max(last_x, 2 * in_steps)] if curves[0].joined and not log_x else []
    across = Axis.fit(min(xs), max(xs), columns, 7, least_gap=in_steps)
    up = Axis.fit(min(ys), max(ys), rows, 2 if rows > 5 else 1)
    cells = {(across.dot(mark, 1), row): ("┊", "dim") for row in range(rows)} if mark is not None else {}
    bits: dict[tuple[int, int], int] = {}
    for curve in reversed(curves):
        for x, y in _dots([(across.dot(x, 2), up.dot(y, 4)) for x, y in curve.points if curve.joined]):
            cell = x // 2, y // 4
            bits[cell] = bits.get(cell, 0) | _DOTS[x % 2][3 - y % 4]
            cells[cell] = chr(0x2800 + bits[cell]), curve.style
    for index, curve in reversed(list(enumerate(curves))):
        gap = 1 if len(curve.points) <= _MAX_POINTS_TO_MARK or not curve.joined else len(curve.points) // 4
        for point in curve.points[gap * index // len(curves) :: gap] if gap == 1 or len(curves) > 1 else ():
            cells[across.dot(point[0], 1), up.dot(point[1], 1)] = curve.marker, curve.style
    labels = _labels(up.ticks, log_y)
    lines = [
        Text.assemble(
            (labels.get(row, "").rjust(_LABEL_WIDTH + 1) + ("┤" if row in labels else "│"), "dim"),
            *(cells.get((column, row), " ") for column in range(columns)),
        )
        for row in reversed(range(rows))
    ]
    return [*lines, *_foot(_labels(across.ticks, log_x), columns)]


def _scaled(value: float, log: bool) -> float:
    return math.log10(min(max(value, 1e-12), _LARGEST)) if log else min(max(value, -_LARGEST), _LARGEST)


def _dots(corners: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for (x, y), (next_x, next_y) in pairwise(corners):
        count = max(abs(next_x - x), abs(next_y - y), 1)
        for step in range(count + 1):
            yield x + round((next_x - x) * step / count), y + round((next_y - y) * step / count)


def _foot(labels: dict[int, str], columns: int) -> list[Text]:
    margin, written = " " * (_LABEL_WIDTH + 1), ""
    for column, label in labels.items():
        start = min(len(margin) + 1 + column - (len(label) - 1) // 2, len(margin) + 1 + columns - len(label))
        written = written.ljust(start) + label if start > len(written) else written
    return [
        Text(f"{margin}└{''.join('┬' if c in labels else '─' for c in range(columns))}", "dim"),
        Text(written, "dim"),
    ]


def _labels(ticks: dict[int, float], log: bool) -> dict[int, str]:
    return {cell: _short(10 ** min(value, 300) if log else value, 3 if log else 5) for cell, value in ticks.items()}


def _short(value: float, digits: int) -> str:
    """In six characters."""
    if abs(value) >= 1e9 or 0 < abs(value) < 0.001:
        forms = (re.sub(r"(\.0)?e\+?(-?)0*", r"e\2", f"{value:.{places}e}") for places in (1, 0))
        return next((form for form in forms if len(form) <= _LABEL_WIDTH + 1), "")
    unit, scale = ("M", 1e6) if abs(value) >= 1e6 else ("k", 1e3) if abs(value) >= 1e3 else ("", 1)
    return f"{round(value / scale, 4):.{digits}g}"[: _LABEL_WIDTH + 1 - len(unit)] + unit
