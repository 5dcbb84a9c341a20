"""A figure drawn with characters."""

from rich.console import Group, RenderableType
from rich.text import Text
from uniplot import plot_to_string

from rqa_console.reports.figure import Figure, Panel, Points
from rqa_console.reports.render.text import one_line

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_SYMBOLS = ["+", "x", "o", "*", "#", "@"]
_HEIGHT = 11
_WIDTH_OF_AXIS_LABELS = 12
_MAX_WIDTH = 100


def draw_figure(figure: Figure, width: int, in_colour: bool) -> RenderableType:
    """Without colour, lines are told apart by their symbols."""
    width = max(20, min(_MAX_WIDTH, width - _WIDTH_OF_AXIS_LABELS))
    parts: list[RenderableType] = []
    for panel in figure.panels:
        parts += [*([Text()] if parts else []), *_draw(panel, width, in_colour)]
    return Group(*parts, *(Text(one_line(note), "dim") for note in figure.notes))


def _draw(panel: Panel, width: int, in_colour: bool) -> list[Text]:
    xs = [x for series in panel.series for x, _ in series.points]
    named: list[tuple[str, Points]] = [(series.label, series.points) for series in panel.series]
    named += [(label, [(min(xs), level), (max(xs), level)]) for label, level in panel.levels.items()]
    lines = [
        (label, points, _COLOURS[index % len(_COLOURS)], _SYMBOLS[index % len(_SYMBOLS)])
        for index, (label, points) in enumerate(named)
        if points
    ]
    as_symbols = not in_colour and len(lines) > 1
    drawn = plot_to_string(
        xs=[[x for x, _ in points] for _, points, _, _ in lines],
        ys=[[y for _, y in points] for _, points, _, _ in lines],
        lines=[len(points) > 1 for _, points, _, _ in lines],
        color=[colour for _, _, colour, _ in lines] if in_colour else False,
        character_set="ascii" if as_symbols else "braille",
        force_ascii_characters=[symbol for *_, symbol in lines],
        width=width,
        height=_HEIGHT,
        x_gridlines=[],
        y_gridlines=[],
    )
    legend = [
        Text.assemble((symbol if as_symbols else "━", colour), f" {one_line(label)}")
        for label, _, colour, symbol in lines
    ]
    heading = Text(one_line(f"{panel.y_label} by {panel.x_label}"), "bold")
    return [heading, Text.from_ansi(drawn, no_wrap=True), Text("   ").join(legend)]
