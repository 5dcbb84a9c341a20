"""Points over a level, as a command and the console draw them."""

from rich.console import Console

from rqa_console.reports.figure import NEVER, Figure, Panel, Series
from rqa_console.reports.figure_text import draw_figure
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import of_panel

MODELS = 7
# The last model scores what never answering does, so it lies on that line.
PANEL = Panel("minutes", "F1", [Series(f"m{n}", [(n, 40 + 2 * n)], joined=False) for n in range(MODELS)], {NEVER: 52})


def test_a_command_shows_every_point_under_a_symbol_of_its_own():
    console = Console(width=120)
    with console.capture() as captured:
        console.print(draw_figure(Figure("", [PANEL]), 120, in_colour=False))
    *rows, legend = captured.get().splitlines()
    drawn = "".join(row.split("│")[1] for row in rows if "│" in row)
    *points, level = (drawn.count(entry[0]) for entry in legend.split("   "))
    assert points == [1] * MODELS
    assert level > 50


def test_the_console_draws_a_level_among_points_as_a_line():
    rows = [line.plain for line in Chart()._draw(of_panel(PANEL), 100, 16)]
    dots = [sum("\u2800" < character <= "\u28ff" for character in row) for row in rows]
    assert max(dots) == sum(dots) > 50
