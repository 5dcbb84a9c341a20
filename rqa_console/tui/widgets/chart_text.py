"""A chart as rows of text: its title, a legend with each line's value, and its plot."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.figure_panels import COLOURS, Series
from rqa_console.reports.line_plot import MARKERS, PlotLine, plot_lines
from rqa_console.tui.widgets.cells import shorten
from rqa_console.tui.widgets.drawings import Drawing

_LABEL_WIDTHS = (40, 28, 18, 12, 8)
"""The widths to which the legend's labels are cut, tried in turn until the legend is small enough."""
_LEVEL_STROKES = "╌┈─"
_MIN_PLOT_HEIGHT = 6
_LEGEND_GAP = "  "


class _LegendEntry(NamedTuple):
    symbol: Text
    label: str
    value: str


def draw_chart(drawing: Drawing, width: int, height: int, cursor_step: float | None = None) -> list[Text]:
    """Draw the title, the legend and the plot. The legend has the values at `cursor_step`, or else the latest ones."""
    title = Text(drawing.title, "bold")
    if drawing.log_y:
        title.append(" (log scale)")
    labelled_lines = _style_lines(drawing.series)
    if not labelled_lines:
        blank_rows = [Text()] * ((height - 2) // 2)
        return [title, *blank_rows, Text(drawing.empty_message.center(width), "dim")]

    lines = [line for _, line in labelled_lines]
    shown_step = _logged_step_at(lines, cursor_step)
    if shown_step is not None:
        title.append(f" at step {shown_step:,.0f}")
    entries = [_line_entry(label, line, drawing.value_format, shown_step) for label, line in labelled_lines]
    levels = []
    for (label, value), stroke in zip(drawing.levels.items(), cycle(_LEVEL_STROKES)):
        levels.append((value, stroke))
        entries.append(_LegendEntry(Text(stroke * 2), label, format(value, drawing.value_format or ".1f")))
    if drawing.kept_step is not None:
        entries.append(_LegendEntry(Text("┊"), "kept", f"step {drawing.kept_step:,}"))

    # In a small chart, the legend gives way to the plot.
    legend = _draw_legend(title, entries, width, max_rows=max(1, min(height // 2, height - _MIN_PLOT_HEIGHT)))
    plot = plot_lines(
        lines,
        width,
        height - len(legend),
        levels=levels,
        last_x=drawing.last_step,
        marked_x=drawing.kept_step,
        cursor_x=shown_step,
        log_x=drawing.log_x,
        log_y=drawing.log_y,
    )
    return legend + plot


def _style_lines(all_series: Sequence[Series]) -> list[tuple[str, PlotLine]]:
    """Each series that has points, as a label and a line with its colour and a marker of its own."""
    lines = []
    for series, colour, marker in zip(all_series, cycle(COLOURS), cycle(MARKERS)):
        if series.points:
            line = PlotLine(series.points, series.colour or colour, marker, series.joined, series.band)
            lines.append((series.label, line))
    return lines


def _index_at(line: PlotLine, step: float) -> int:
    """The index of the line's last point at or before a step, or -1 if there is none."""
    return bisect_right(line.points, step, key=lambda point: point[0]) - 1


def _logged_step_at(lines: Sequence[PlotLine], cursor_step: float | None) -> float | None:
    """The step that a cursor stands for in this chart: the last one up to it with a point, or else the first."""
    if cursor_step is None:
        return None
    earlier_steps = [line.points[_index_at(line, cursor_step)][0] for line in lines if line.points[0][0] <= cursor_step]
    return max(earlier_steps, default=min(line.points[0][0] for line in lines))


def _line_entry(label: str, line: PlotLine, value_format: str | None, step: float | None) -> _LegendEntry:
    """A line's marker, label and value at `step` or at its end, with its seeds' range if it has one."""
    marker = Text(line.marker, line.style)
    index = len(line.points) - 1 if step is None else _index_at(line, step)
    if not value_format or index < 0:
        return _LegendEntry(marker, label, "")
    point_step, value = line.points[index]
    text = format(value, value_format)
    if line.band:
        low, high = line.band[index]
        text += f" ({low:{value_format}} to {high:{value_format}})"
    if step is not None and point_step != step:  # This line has no point at the cursor.
        text += f" at {point_step:,.0f}"
    return _LegendEntry(marker, label, text)


def _draw_legend(title: Text, entries: Sequence[_LegendEntry], width: int, max_rows: int) -> list[Text]:
    """Lay out the title and the entries, shortening the labels until they fit in `max_rows`. The rest is cut off."""
    for label_width in _LABEL_WIDTHS:
        texts = []
        for symbol, label, value in entries:
            room_for_label = min(label_width, width - symbol.cell_len - len(value) - 2)
            words = [shorten(label, max(room_for_label, _LABEL_WIDTHS[-1])), value]
            texts.append(Text.assemble(symbol, *(f" {word}" for word in words if word)))
        rows = _wrap_entries([title, *texts], width)
        if len(rows) <= max_rows:
            break
    return rows[:max_rows]


def _wrap_entries(entries: Sequence[Text], width: int) -> list[Text]:
    """Put entries side by side, starting a new row whenever the next one does not fit."""
    rows = [entries[0]]
    for entry in entries[1:]:
        if rows[-1].cell_len + len(_LEGEND_GAP) + entry.cell_len <= width:
            rows[-1] = Text.assemble(rows[-1], _LEGEND_GAP, entry)
        else:
            rows.append(entry)
    return rows
