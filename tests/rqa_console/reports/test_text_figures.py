"""Panels of points and lines, as a command and the console draw them."""

import re

from rich.console import Console

from rqa_console.reports.figure import NEVER, Figure, Panel, Series
from rqa_console.reports.figure_text import draw_figure
from rqa_console.tui.widgets.chart_text import draw_chart
from rqa_console.tui.widgets.drawings import panel_drawing

MODELS = 7
# The last model scores what never answering does, so it lies on that line.
PANEL = Panel("minutes", "F1", [Series(f"m{n}", [(n, 40 + 2 * n)], joined=False) for n in range(MODELS)], {NEVER: 52})


def printed_rows(panel):
    """The rows that a command prints for a panel, without colour."""
    console = Console(width=120)
    with console.capture() as captured:
        console.print(draw_figure(Figure("", [panel]), 120, in_colour=False))
    return captured.get().splitlines()


def assert_has_one_horizontal_line(rows):
    braille_counts = [len(re.findall("[\u2801-\u28ff]", row)) for row in rows]
    assert max(braille_counts) == sum(braille_counts) > 50


def test_a_command_shows_every_point_under_a_marker_of_its_own():
    *rows, legend = printed_rows(PANEL)
    *model_markers, _ = (entry[0] for entry in legend.split("   "))
    assert ["".join(rows).count(marker) for marker in model_markers] == [1] * MODELS
    assert_has_one_horizontal_line(rows)


def test_a_command_tells_long_lines_apart_without_colour():
    series = [Series(f"slope {slope}", [(step, slope * step) for step in range(100)]) for slope in (1, 2)]
    *rows, legend = printed_rows(Panel("step", "loss", series))
    assert legend == "● slope 1   ◆ slope 2"
    assert {"●", "◆"} <= set("".join(rows))


def test_a_command_says_when_a_panel_has_no_points():
    assert printed_rows(Panel("step", "loss", [Series("run", [])])) == ["loss by step", "There are no points to plot."]


def test_the_console_draws_a_level_among_points_as_a_line():
    stroke_counts = [row.plain.count("╌") for row in draw_chart(panel_drawing(PANEL), 100, 16)]
    assert len([count for count in stroke_counts if count > 50]) == 1
