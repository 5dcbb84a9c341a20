"""Reading the curves and the colours of methods, for `rqa plot` and the HTML report."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.analysis.lineage import Lineages
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.method_curves import MethodColours, PlottedMethod

# For the learning curves of a report.
_METRICS = ("loss", "f1", "em")
_MAX_LINES = 8
_MAX_POINTS = 200
_SMOOTHING = 0.8


def method_colours(lineages: "Lineages") -> "MethodColours":
    """The colours of all the workspace's methods, which are the ones that the console gives them."""
    from rqa_console.reports.method_curves import MethodColours

    colours = MethodColours()
    colours.add_runs(lineages.runs)
    return colours


def read_methods(
    lab: "Lab", groups: Sequence[Sequence[Run]], colours: "MethodColours", max_points: int = 2000
) -> list["PlottedMethod"]:
    """Read the curves of each group of runs, thinned to `max_points`, and give the group a label and a colour."""
    from rqa_console.reports.method_curves import plotted_methods

    curves_by_id = {run.id: lab.curves(run, max_points) for group in groups for run in group}
    return plotted_methods(groups, curves_by_id, colours)


def learning_curves(
    lab: "Lab", groups: Sequence[Sequence[Run]], lineages: "Lineages", runs_in_verdicts: Sequence[Run]
) -> list["Figure"]:
    """A report's figures of loss, F1 and EM by step, with a line for each group of runs that took training steps.

    Runs that others start from get a figure of their own, since they often take far more steps than their children.
    If a figure would have too many lines, the groups of the `runs_in_verdicts` are the first to be drawn.
    """
    trained_groups = [group for group in groups if any(run.step for run in group)]
    trained_runs = [run for group in trained_groups for run in group]
    sources = [source for run in trained_runs for source in lineages.existing_sources(run)]
    ancestor_ids = {run.id for run in lineages.with_ancestors(sources)}
    earlier_groups = []
    later_groups = []
    for group in trained_groups:
        if any(run.id in ancestor_ids for run in group):
            earlier_groups.append(group)
        else:
            later_groups.append(group)

    colours = method_colours(lineages)
    figures = []
    for title, figure_groups in (("Runs that others build on", earlier_groups), ("The other runs", later_groups)):
        methods = read_methods(lab, _groups_to_draw(figure_groups, runs_in_verdicts), colours, _MAX_POINTS)
        if any(curves.metrics for method in methods for curves in method.curves):
            figures.append(_titled_figure(title, methods, len(figure_groups)))
    return figures


def _groups_to_draw(groups: Sequence[Sequence[Run]], runs_in_verdicts: Sequence[Run]) -> list[Sequence[Run]]:
    """As many groups as a figure can show, in their own order: those in verdicts, and then those with the best F1."""
    ids_in_verdicts = {run.id for run in runs_in_verdicts}

    def priority(group: Sequence[Run]) -> tuple[bool, float]:
        is_in_verdict = any(run.id in ids_in_verdicts for run in group)
        return is_in_verdict, fmean(run.f1 or 0 for run in group)

    chosen = sorted(groups, key=priority, reverse=True)[:_MAX_LINES]
    chosen_ids = {group[0].id for group in chosen}
    return [group for group in groups if group[0].id in chosen_ids]


def _titled_figure(title: str, methods: Sequence["PlottedMethod"], method_count: int) -> "Figure":
    """A figure of the methods' learning curves, with a note if they are only some of `method_count` methods."""
    from rqa_console.reports.figure import Figure, curves_figure

    figure = curves_figure(methods, _METRICS, _SMOOTHING)
    notes = list(figure.notes)
    if len(methods) < method_count:
        notes.append(
            f"Only {len(methods)} of the {method_count} methods are drawn: those in a verdict, and then those with the "
            "highest F1. `rqa plot RUN... --group-seeds` draws any others."
        )
    return Figure(title, figure.panels, notes)
