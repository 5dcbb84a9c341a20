"""Curves by method: each method's colour, and the mean and range of its seeds."""

import re
import threading
from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from rqa_console.reports.figure_panels import COLOURS, Points, Series
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run, group_name, strip_seed_and_fold

if TYPE_CHECKING:
    from rqa_console.analysis.lineage import Lineages

# Seeds that are added later name their model with its commit, so the model is left out too.
_IGNORED_FOR_COLOUR = re.compile(r'"(seed|fold)": \d+|"model": "[^"]*"')


class MethodColours:
    """Gives the methods of a workspace the palette's colours in turn, so that each keeps its colour in every chart.

    It is safe to use from any thread.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen_ids: set[int] = set()
        self._number_by_method: dict[Hashable, int] = {}

    def add_runs(self, all_runs: Mapping[int, Run]) -> None:
        """Number the methods that are new among the workspace's runs, oldest first."""
        with self._lock:
            for run_id in sorted(all_runs.keys() - self._seen_ids):
                self._seen_ids.add(run_id)
                self._number_of(all_runs[run_id])

    def colours_for(self, runs: Sequence[Run]) -> list[str]:
        """A colour for each line of one chart, given a run of each. No two are equal, while the palette lasts."""
        with self._lock:
            colours = [COLOURS[self._number_of(run) % len(COLOURS)] for run in runs]
        # Every method keeps its own colour, so only a later line with the same colour gets another.
        free_colours = [colour for colour in COLOURS if colour not in colours]
        for index, colour in enumerate(colours):
            if colour in colours[:index] and free_colours:
                colours[index] = free_colours.pop(0)
        return colours

    def _number_of(self, run: Run) -> int:
        # `Lineages.method_key` is exact, but reads each run's record, which is too slow for 10,000 runs.
        method = strip_seed_and_fold(run.name), _IGNORED_FOR_COLOUR.sub("", run.spec_json)
        return self._number_by_method.setdefault(method, len(self._number_by_method))


class PlottedMethod(NamedTuple):
    """The runs behind one line of a chart. There are several if they differ only in seed or fold."""

    label: str
    colour: str
    runs: Sequence[Run]
    curves: Sequence[Curves]


def group_by_method(runs: Sequence[Run], lineages: "Lineages") -> list[list[Run]]:
    """Group the runs that differ only in seed or fold, keeping their order."""
    groups: dict[Hashable, list[Run]] = {}
    for run in runs:
        groups.setdefault(lineages.method_key(run), []).append(run)
    return list(groups.values())


def plotted_methods(
    groups: Sequence[Sequence[Run]], curves_by_id: Mapping[int, Curves], colours: MethodColours
) -> list[PlottedMethod]:
    """Give each group of runs a label and a colour. A label is a name, with a run's id only if names are shared."""
    names = [group_name([run.name for run in group]) for group in groups]
    group_colours = colours.colours_for([group[0] for group in groups])
    methods = []
    for group, name, colour in zip(groups, names, group_colours, strict=True):
        label = name if names.count(name) == 1 else f"{name} (run {group[0].id})"
        methods.append(PlottedMethod(label, colour, group, [curves_by_id[run.id] for run in group]))
    return methods


def mean_series(label: str, colour: str, points_by_seed: Sequence[Points]) -> Series:
    """The mean of some seeds' curves, with their lowest and highest values as its band.

    It has the steps of the longest curve. At each step, the seeds that have come that far count.
    """
    curves = [points for points in points_by_seed if points]
    if len(curves) < 2:
        return Series(label, curves[0] if curves else [], colour=colour)

    longest = max(curves, key=lambda points: points[-1][0])
    means = []
    band = []
    for step, _ in longest:
        values = [_interpolate(points, step) for points in curves if points[0][0] <= step <= points[-1][0]]
        means.append((step, fmean(values)))
        band.append((min(values), max(values)))
    return Series(label, means, colour=colour, band=band)


def _interpolate(points: Points, step: float) -> float:
    """A curve's value at a step within its range."""
    index = bisect_left(points, step, key=lambda point: point[0])
    next_step, next_value = points[index]
    if next_step == step:
        return next_value
    previous_step, previous_value = points[index - 1]
    share = (step - previous_step) / (next_step - previous_step)
    return previous_value + share * (next_value - previous_value)
