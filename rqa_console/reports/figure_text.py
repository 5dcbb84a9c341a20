"""Drawing a figure with characters, for commands that print it in the terminal."""

from rich.console import Group, RenderableType
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from rqa_console.reports.figure import Figure
from rqa_console.reports.figure_panels import Bar, Bars, HeatMap, Panel, Series, colour_in_turn
from rqa_console.reports.line_plot import MARKERS, PlotLine, plot_lines
from rqa_console.reports.render.text import one_line

_SHADES = "·░▒▓█"

# Sizes in characters.
_MIN_WIDTH = 32
_MAX_WIDTH = 112
_PLOT_HEIGHT = 14
_MIN_BAR_WIDTH = 10
_MAX_BAR_WIDTH = 60
_BAR_NUMBERS_WIDTH = 28
"""The room for a bar's value and interval, and for the gaps between columns."""


def draw_figure(figure: Figure, width: int, in_colour: bool) -> RenderableType:
    """Draw the panels one under another, and then the notes. Without colour, markers tell the lines apart."""
    width = max(_MIN_WIDTH, min(_MAX_WIDTH, width))
    parts: list[RenderableType] = []
    for panel in figure.panels:
        if parts:
            parts.append(Text())
        if isinstance(panel, Panel):
            parts += _draw_lines(panel, width, in_colour)
        elif isinstance(panel, Bars):
            parts += _draw_bars(panel, width)
        else:
            parts += _draw_heat_map(panel)
    parts += [Text(one_line(note), "dim") for note in figure.notes]
    return Group(*parts)


def _draw_lines(panel: Panel, width: int, in_colour: bool) -> list[RenderableType]:
    """Draw a heading, a plot of the panel's series and horizontal reference lines (levels), and a legend."""
    # Earlier lines lie on top. The levels come last, so that they hide no point.
    levels = [Series(label, points) for label, points in panel.level_lines.items()]

    lines = []
    legend = []
    for index, series in enumerate([*panel.series, *levels]):
        if series.points:
            colour = series.colour or colour_in_turn(index)
            style = colour if in_colour else ""
            marker = MARKERS[index % len(MARKERS)]
            lines.append(PlotLine(series.points, style, marker, series.joined, series.band))
            legend.append(Text.assemble((marker, style), f" {one_line(series.label)}"))

    heading = Text(one_line(panel.heading), "bold")
    if not lines:
        return [heading, Text("There are no points to plot.", "dim")]
    rows = plot_lines(lines, width, _PLOT_HEIGHT, log_x=panel.log_x)
    return [heading, Text("\n", no_wrap=True).join(rows), Text("   ").join(legend)]


def _draw_bars(panel: Bars, width: int) -> list[RenderableType]:
    """Draw a heading, a row for each bar, and the panel's reference levels as numbers."""
    values = [0.0]  # The axis must cover 0, and each bar's value and both ends of its interval.
    for bars in panel.bars:
        values += [value for bar in bars if bar for value in bar]
    category_width = max(len(one_line(name)) for name in panel.categories)
    series_width = max(len(one_line(name)) for name in panel.series)
    room = width - category_width - series_width - _BAR_NUMBERS_WIDTH
    bar_width = max(_MIN_BAR_WIDTH, min(_MAX_BAR_WIDTH, room))

    grid = RichTable.grid(padding=(0, 2))
    for category_index, category in enumerate(panel.categories):
        category_label = one_line(category)
        for series_index, bars in enumerate(panel.bars):
            bar = bars[category_index]
            if not bar:
                continue
            series_label = one_line(panel.series[series_index]) if len(panel.series) > 1 else ""
            colour = panel.colour_of(series_index, category_index)
            grid.add_row(
                Text(category_label),
                Text(series_label),
                Text(_horizontal_bar(bar, min(values), max(values), bar_width), colour, no_wrap=True),
                Text(f"{bar.value:5.1f} [{bar.low:.1f}, {bar.high:.1f}]", no_wrap=True),
            )
            category_label = ""  # Only a category's first row names it.
    levels = [Text(one_line(f"{label}: {level:.1f}"), "dim") for label, level in panel.levels.items()]
    return [Text(one_line(panel.y_label), "bold"), grid, *levels]


def _horizontal_bar(bar: Bar, axis_low: float, axis_high: float, width: int) -> str:
    """Draw a bar from 0 to its value, with its interval between ├ and ┤, on an axis `width` characters long."""
    columns_per_unit = (width - 1) / (axis_high - axis_low or 1)
    values = (0, bar.value, bar.low, bar.high)
    zero, tip, low, high = (round((value - axis_low) * columns_per_unit) for value in values)
    characters = ["─" if low <= column <= high else " " for column in range(width)]
    for column in range(min(zero, tip), max(zero, tip) + 1):
        characters[column] = "▓" if low <= column <= high else "█"
    if low < high:
        characters[low] = "├"
        characters[high] = "┤"
    return "".join(characters)


def _draw_heat_map(panel: HeatMap) -> list[RenderableType]:
    """Draw a heading, and a table in which each value stands beside a shade for its size."""
    values = [value for row in panel.values for value in row if value is not None]

    def shaded_cell(value: float | None) -> Text:
        if value is None:
            return Text()
        fraction = (value - min(values)) / (max(values) - min(values) or 1)
        shade = _SHADES[round(fraction * (len(_SHADES) - 1))]
        return Text.assemble((shade * 3, "cyan"), f" {value:5.1f}")

    columns = [Column(Text(one_line(name))) for name in ("", *panel.columns)]
    grid = RichTable(*columns, box=None, pad_edge=False)
    for name, row in zip(panel.rows, panel.values, strict=True):
        grid.add_row(Text(one_line(name)), *map(shaded_cell, row))
    return [Text(one_line(panel.label), "bold"), grid]
