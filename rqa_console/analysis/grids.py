"""Scores in two dimensions: methods by data sets, and models by probes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from engine.augment.probes import CLEAN
from engine.evaluation.metric_registry import EM, F1, Metric, weighted_mean
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.samples import ScoreSample, contrast, estimate_of_mean
from rqa_console.analysis.score_matrix import MethodRuns, NoSharedQuestions, ScoreMatrix, clusters_of
from rqa_console.analysis.verdicts import Case, JudgedDifference, has_broken_run, judge
from rqa_console.workspace.views import Run

T = TypeVar("T")
MACRO = "Macro average"
Place = tuple[int, str]
"""A row's index and a column's name."""


class GridCell(NamedTuple):
    own: Difference
    """The mean by the grid's metric, with its own interval."""
    em: float
    is_tuned: bool = False
    finding: JudgedDifference | None = None

    @property
    def value(self) -> float:
        return self.own.delta


class GridCellSource(NamedTuple):
    """The row of a matrix that a cell's scores come from."""

    matrix: ScoreMatrix
    row: int

    def sample(self, metric: Metric) -> ScoreSample:
        return self.matrix.sample(self.row, metric)

    def cell(self, metric: Metric) -> GridCell:
        own = self.matrix.own_estimate(self.row, metric).difference
        return GridCell(own, self.sample(EM).mean, self.matrix.is_tuned(self.row))


@dataclass(frozen=True)
class Grid:
    """There may be gaps among its cells."""

    metric: Metric
    columns: Sequence[str]
    cells: Mapping[Place, GridCell]
    sources: Mapping[Place, GridCellSource]
    """The macro average has none."""
    unmatched: Sequence[Place] = field(default_factory=list)
    """Cells that are empty because the row was scored on other questions of that data set."""

    all_trained_on: Sequence[str] = field(default_factory=list)
    """Columns that are empty because some row trained on every passage."""

    def halves(self, row: int) -> dict[str, float | None]:
        """As `ScoreMatrix.halves`, over all of a row's questions. It is empty for a row with no cell."""
        sources = [source for (own, _), source in self.sources.items() if own == row]
        if not sources:
            return {}
        parts = [source.matrix.halves(source.row) for source in sources]
        everything = [len(source.matrix.questions) for source in sources]
        answerable = [int(source.matrix.has_answer.sum()) for source in sources]
        unanswerable = [total - some for total, some in zip(everything, answerable, strict=True)]
        counts = {"has_answer_f1": answerable, "no_answer_f1": unanswerable}
        return {
            name: weighted_mean([part[name] or 0 for part in parts], counts.get(name, everything)) for name in parts[0]
        }

    @property
    def findings(self) -> list[JudgedDifference]:
        return [cell.finding for cell in self.cells.values() if cell.finding]

    @property
    def matrices(self) -> dict[str, ScoreMatrix]:
        """One of each column's."""
        return {name: source.matrix for (_, name), source in self.sources.items()}


class MethodAcrossData(NamedTuple):
    """One method's runs on different data sets."""

    label: str
    parts: Sequence[MethodRuns]

    @property
    def runs(self) -> list[Run]:
        return [run for part in self.parts for run in part.runs]


def joined(
    items: Iterable[T], method: Callable[[T], Hashable], datasets: Callable[[T], Collection[str]]
) -> list[list[T]]:
    """Rows, in each of which the items have one method and no data set in common."""
    rows: list[tuple[Hashable, set[str], list[T]]] = []
    for item in items:
        key, own = method(item), set(datasets(item))
        row = next((row for row in rows if row[0] == key and own.isdisjoint(row[1])), None)
        if row is None:
            row = (key, set(), [])
            rows.append(row)
        row[1].update(own)
        row[2].append(item)
    return [members for *_, members in rows]


def dataset_grid(
    rows: Sequence[MethodAcrossData], reference: int | None, metric: Metric = F1, with_trained_on: bool = False
) -> Grid:
    """A column for each data set, and one for their macro average. `reference` is the index of a row."""
    by_dataset: dict[str, dict[int, MethodRuns]] = {}
    for index, row in enumerate(rows):
        for part in row.parts:
            for name in part.datasets:
                by_dataset.setdefault(name, {})[index] = part

    sources: dict[Place, GridCellSource] = {}
    unmatched = []
    all_trained_on = []
    for name, methods in by_dataset.items():
        order = sorted(methods, key=lambda index: index != reference)
        matched = _with_shared_questions(order, methods, name)
        unmatched += [(index, name) for index in order if index not in matched]
        try:
            matrix = ScoreMatrix([methods[index] for index in matched], name, True, with_trained_on)
        except NoSharedQuestions:
            all_trained_on.append(name)
            continue
        if matrix.sample(0, metric).has_questions:
            sources |= {(index, name): GridCellSource(matrix, place) for place, index in enumerate(matched)}

    cells = {place: source.cell(metric) for place, source in sources.items()}
    cases = {}
    for (index, name), source in sources.items():
        if reference is not None and index != reference and (reference, name) in sources:
            cases[index, name] = source.matrix.case(source.row, sources[reference, name].row, metric)

    names = list(by_dataset)
    if len(names) > 1:
        whole = {
            index: [sources[index, name] for name in names]
            for index in range(len(rows))
            if all((index, name) in sources for name in names)
        }
        cells |= {(index, MACRO): _macro_cell(own, metric) for index, own in whole.items()}
        for index, own in whole.items():
            if reference in whole and index != reference:
                cases[index, MACRO] = _macro_case(own, whole[reference], [cases[index, name] for name in names], metric)
        names.append(MACRO)
    return Grid(metric, names, _judged(cells, cases), sources, unmatched, all_trained_on)


class ProbedModel(NamedTuple):
    """A model's runs under each probe, `clean` among them. None stands for a probe that applied to no question."""

    label: str
    probes: Mapping[str, MethodRuns | None]
    lineage: Sequence[Run]
    """The runs that made the model."""

    def trained_on(self, probe: str) -> bool:
        return any(probe in str(run.spec.get("augment")).split("+") and run.spec.get("n_aug") for run in self.lineage)

    @property
    def clean_runs(self) -> list[Run]:
        """Warnings are of the model as it reads clean data."""
        clean = self.probes.get(CLEAN)
        return clean.runs if clean else []


def probe_grid(models: Sequence[ProbedModel]) -> Grid:
    """A column for each probe. A cell's matrix has the clean runs as its first row, and the probed as its second."""
    sources = {}
    cases = {}
    for index, model in enumerate(models):
        clean = model.probes.get(CLEAN)
        for name, probed in model.probes.items():
            if not clean or not probed:
                continue
            try:
                matrix = ScoreMatrix([clean, probed], main_split=True, with_trained_on=True)
            except NoSharedQuestions:
                continue
            sources[index, name] = GridCellSource(matrix, 1)
            if name != CLEAN:
                found = contrast(matrix.sample(1), matrix.sample(0), matrix.clusters)
                cases[index, name] = Case(found, doubts_a_gain=has_broken_run(model.clean_runs))
    cells = {place: source.cell(F1) for place, source in sources.items()}
    names = list(dict.fromkeys([CLEAN, *(name for model in models for name in model.probes)]))
    return Grid(F1, names, _judged(cells, cases), sources)


def changed_questions(source: GridCellSource) -> int:
    """For a cell of a probe grid, how many questions' F1 the probe moved, on average over the seeds."""
    before, after = source.matrix.sample(0).values, source.matrix.sample(1).values
    if before.shape != after.shape:
        before = before.mean(axis=0)
    return round(np.count_nonzero(after != before) / len(after))


def _with_shared_questions(order: Sequence[int], methods: Mapping[int, MethodRuns], dataset: str) -> list[int]:
    """The rows that have some of the first row's questions of the data set."""
    first = methods[order[0]].seeds[0]
    keys = {question.key for question in first.questions(first.split_names[0]) if question.dataset == dataset}
    matched = []
    for index in order:
        shared = keys.intersection(*(seed.keys(seed.split_names[0]) for seed in methods[index].seeds))
        if shared:
            keys = shared
            matched.append(index)
    return matched or list(order[:1])


def _macro_cell(sources: Sequence[GridCellSource], metric: Metric) -> GridCell:
    sample = ScoreSample.macro([source.sample(metric) for source in sources])
    own = estimate_of_mean(sample, clusters_of([source.matrix for source in sources])).difference
    em = fmean(source.sample(EM).mean for source in sources)
    return GridCell(own, em, any(source.matrix.is_tuned(source.row) for source in sources))


def _macro_case(
    own: Sequence[GridCellSource], reference: Sequence[GridCellSource], parts: Sequence[Case], metric: Metric
) -> Case:
    sample, other = (ScoreSample.macro([source.sample(metric) for source in side]) for side in (own, reference))
    found = contrast(sample, other, clusters_of([source.matrix for source in own]))
    return Case(found, any(part.doubts_a_gain for part in parts), any(part.doubts_a_loss for part in parts))


def _judged(cells: Mapping[Place, GridCell], cases: Mapping[Place, Case]) -> dict[Place, GridCell]:
    findings = dict(zip(cases, judge(list(cases.values())), strict=True))
    return {place: cell._replace(finding=findings.get(place)) for place, cell in cells.items()}
