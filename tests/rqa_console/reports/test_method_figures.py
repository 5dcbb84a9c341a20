"""A method's colour and its seeds' range, in plots as text and as images."""

from rich.console import Console

from rqa_console.reports.figure import Figure, Panel, Series
from rqa_console.reports.figure_panels import COLOURS
from rqa_console.reports.figure_text import draw_figure
from tests.support.graded import graded_run
from tests.support.runs import ended_run

POINTS = [(0, 10), (100, 20)]
BANDED = Figure("", [Panel("step", "F1", [Series("m", POINTS, colour=COLOURS[4], band=[(5, 15), (15, 25)])])])
PLAIN = Figure("", [Panel("step", "F1", [Series("m", POINTS)])])


def text_and_colours(figure):
    """A figure as a command prints it, and the colours that it has."""
    segments = list(Console(width=80).render(draw_figure(figure, 80, in_colour=True)))
    colours = {segment.style.color.name for segment in segments if segment.style and segment.style.color}
    return "".join(segment.text for segment in segments), colours


def test_text_has_a_series_colour_and_band():
    text, colours = text_and_colours(BANDED)
    assert "░" in text
    assert colours == {COLOURS[4]}
    text, colours = text_and_colours(PLAIN)
    assert "░" not in text
    assert colours == {COLOURS[0]}


def test_an_image_has_a_series_colour_and_band():
    banded = BANDED.to_image("svg").decode()
    assert f"stroke: {COLOURS[4]}" in banded
    assert f"fill: {COLOURS[4]}; fill-opacity" in banded
    plain = PLAIN.to_image("svg").decode()
    assert f"stroke: {COLOURS[0]}" in plain
    assert "fill-opacity" not in plain


def test_plot_groups_seeds_only_if_asked(rqa, workspace):
    ended_run(workspace, "other", lr=0.5)
    ended_run(workspace, "tune-seed1", f1=40.0, seed=1)
    ended_run(workspace, "tune-seed2", f1=60.0, seed=2)

    def plotted(*arguments):
        return rqa("plot", *arguments, "--metric", "f1", "--json").json["panels"][0]["series"]

    first, second = plotted(2, 3)
    assert (first["label"], second["label"]) == ("2 tune-seed1", "3 tune-seed2")
    assert first["colour"] == COLOURS[1] != second["colour"]
    (method,) = plotted("tune", "--group-seeds")
    assert (method["label"], method["colour"]) == ("tune", COLOURS[1])
    assert (method["points"], method["band"]) == ([[3, 50]], [[40, 60]])


def test_bars_by_data_set_have_their_methods_colours(lab, workspace):
    for number in range(3):
        graded_run(workspace, [50.0] * 8, f"m{number}", lr=0.1 + number / 10)
    figure = lab.compare_by_dataset(3, 2).grid.figure("", None)
    assert text_and_colours(figure)[1] == {COLOURS[2], COLOURS[1]}
    image = figure.to_image("svg").decode()
    assert [f"fill: {colour}" in image for colour in COLOURS[:3]] == [False, True, True]
