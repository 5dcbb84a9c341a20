"""A figure drawn with characters."""

from itertools import cycle
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text
from uniplot import plot_to_string

from rqa_console.reports.figure import Bars, Figure, HeatMap, Panel, Points
from rqa_console.reports.render.text import one_line

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_SYMBOLS = "+xo*#@%&$v^"
_LEVEL_SYMBOLS = "-=~"
_HEIGHT = 11
_WIDTH_OF_AXIS_LABELS = 12
_MAX_WIDTH = 100
_SHADES = "·░▒▓█"


class _Line(NamedTuple):
    label: str
    points: Points
    colour: str
    symbol: str


def draw_figure(figure: Figure, width: int, in_colour: bool) -> RenderableType:
    """Without colour, lines are told apart by their symbols."""
    width = max(20, min(_MAX_WIDTH, width - _WIDTH_OF_AXIS_LABELS))
    parts: list[RenderableType] = []
    for panel in figure.panels:
        parts += [*([Text()] if parts else []), *_draw(panel, width, in_colour)]
    return Group(*parts, *(Text(one_line(note), "dim") for note in figure.notes))


def _draw(panel: Panel | Bars | HeatMap, width: int, in_colour: bool) -> list[RenderableType]:
    if isinstance(panel, Panel):
        return _draw_lines(panel, width, in_colour)
    return _draw_bars(panel, width) if isinstance(panel, Bars) else _draw_heat_map(panel)


def _draw_lines(panel: Panel, width: int, in_colour: bool) -> list[RenderableType]:
    colours = cycle(_COLOURS)
    own = [_Line(one.label, one.points, next(colours), symbol) for one, symbol in zip(panel.series, cycle(_SYMBOLS))]
    own = [line for line in own if line.points]
    levels = [
        _Line(label, points, next(colours), symbol)
        for (label, points), symbol in zip(panel.level_lines.items(), cycle(_LEVEL_SYMBOLS))
    ]
    lines = [*levels, *own]  # The last lies on top, and a level must hide no point.
    as_symbols = bool(panel.scattered) or (not in_colour and len(lines) > 1)  # One dot of Braille is easy to miss.
    drawn = plot_to_string(
        xs=[[x for x, _ in line.points] for line in lines],
        ys=[[y for _, y in line.points] for line in lines],
        lines=[len(line.points) > 1 and line.label not in panel.scattered for line in lines],
        x_as_log=panel.log_x,
        color=[line.colour for line in lines] if in_colour else False,
        character_set="ascii" if as_symbols else "braille",
        force_ascii_characters=[line.symbol for line in lines],
        width=width,
        height=_HEIGHT,
        x_gridlines=[],
        y_gridlines=[],
    )
    legend = [
        Text.assemble((symbol if as_symbols else "━", colour), f" {one_line(label)}")
        for label, _, colour, symbol in (*own, *levels)
    ]
    heading = Text(one_line(panel.heading), "bold")
    return [heading, Text.from_ansi(drawn, no_wrap=True), Text("   ").join(legend)]


def _draw_bars(panel: Bars, width: int) -> list[RenderableType]:
    """A bar lies on its side, with its interval between ├ and ┤."""
    ends = [0.0, *(end for bars in panel.bars for bar in bars if bar for end in bar)]
    labels = sum(max(len(one_line(name)) for name in names) for names in (panel.categories, panel.series))
    room = max(10, min(60, width - labels - 16))
    scale = (room - 1) / (max(ends) - min(ends) or 1)
    grid = RichTable.grid(padding=(0, 2))
    for place, category in enumerate(panel.categories):
        own = [(index, bar) for index, bars in enumerate(panel.bars) if (bar := bars[place])]
        for index, bar in own:
            zero, value, low, high = (round((end - min(ends)) * scale) for end in (0, *bar))
            drawn = ["─" if low <= x <= high else " " for x in range(room)]
            for x in range(min(zero, value), max(zero, value) + 1):
                drawn[x] = "▓" if low <= x <= high else "█"
            drawn[low], drawn[high] = ("├", "┤") if low < high else (drawn[low], drawn[high])
            grid.add_row(
                Text(one_line(category) * (index == own[0][0])),
                Text(one_line(panel.series[index]) * (len(panel.series) > 1)),
                Text("".join(drawn), _COLOURS[index % len(_COLOURS)], no_wrap=True),
                Text(f"{bar.value:5.1f} [{bar.low:.1f}, {bar.high:.1f}]", no_wrap=True),
            )
    levels = [Text(one_line(f"{label}: {level:.1f}"), "dim") for label, level in panel.levels.items()]
    return [Text(one_line(panel.y_label), "bold"), grid, *levels]


def _draw_heat_map(panel: HeatMap) -> list[RenderableType]:
    values = [value for row in panel.values for value in row if value is not None]

    def shaded(value: float | None) -> Text:
        if value is None:
            return Text()
        shade = _SHADES[round((value - min(values)) / (max(values) - min(values) or 1) * (len(_SHADES) - 1))]
        return Text.assemble((shade * 3, "cyan"), f" {value:5.1f}")

    grid = RichTable(*(Column(Text(one_line(name))) for name in ("", *panel.columns)), box=None, pad_edge=False)
    for name, row in zip(panel.rows, panel.values, strict=True):
        grid.add_row(Text(one_line(name)), *map(shaded, row))
    return [Text(one_line(panel.label), "bold"), grid]
