"""Tables of scores in two dimensions: methods by data sets, and models by probes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from engine.augment.probes import CLEAN
from engine.evaluation.metric_registry import EM, F1, Metric, weighted_mean
from rqa_console.analysis.alignment import MethodRuns, NoSharedQuestions
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.samples import ScoreSample, estimate_contrast, estimate_of_mean
from rqa_console.analysis.score_matrix import ScoreMatrix, joint_clusters
from rqa_console.analysis.verdicts import Case, JudgedDifference, has_broken_run, judge
from rqa_console.workspace.run import Run

T = TypeVar("T")
MACRO = "Macro average"
Place = tuple[int, str]
"""A cell's position in a grid: its row's index and its column's name."""


class GridCell(NamedTuple):
    """One method's score in one column, and its verdict against the reference."""

    mean: Difference
    """The mean by the grid's metric, with its 95% confidence interval."""
    em: float
    is_tuned: bool = False
    """Whether any of the cell's questions was used for the method's model selection."""
    finding: JudgedDifference | None = None

    @property
    def value(self) -> float:
        """The mean by the grid's metric."""
        return self.mean.delta


class GridCellSource(NamedTuple):
    """The row of a score matrix that a cell's scores come from."""

    matrix: ScoreMatrix
    row: int

    def sample(self, metric: Metric) -> ScoreSample:
        return self.matrix.sample(self.row, metric)

    def cell(self, metric: Metric) -> GridCell:
        """The cell with these scores, as yet without a verdict."""
        # A mean's difference from 0 is the mean itself, with its confidence interval.
        mean = self.matrix.mean_estimate(self.row, metric).difference
        return GridCell(mean, em=self.sample(EM).mean, is_tuned=self.matrix.is_tuned(self.row))


@dataclass(frozen=True)
class Grid:
    """A table of scores by row and column. A place may have no cell."""

    metric: Metric
    columns: Sequence[str]
    cells: Mapping[Place, GridCell]
    sources: Mapping[Place, GridCellSource]
    """Where each cell's scores come from. The macro average's cells have no entry."""
    unmatched: Sequence[Place] = field(default_factory=list)
    """The places that are empty because the row was scored on other questions of that data set."""
    all_trained_on: Sequence[str] = field(default_factory=list)
    """The columns that are empty because some row trained on every passage."""

    def answerability_scores(self, row: int) -> dict[str, float | None]:
        """A row's has-answer and no-answer F1, percentage abstained and F1 of never answering, over all its columns.

        The result is empty for a row with no cell.
        """
        sources = [source for (source_row, _), source in self.sources.items() if source_row == row]
        if not sources:
            return {}
        scores_by_column = [source.matrix.answerability_scores(source.row) for source in sources]
        # Each column is weighted by the number of its questions that the score is about.
        all_questions = [len(source.matrix.questions) for source in sources]
        weights = {
            "has_answer_f1": [int(source.matrix.has_answer.sum()) for source in sources],
            "no_answer_f1": [int((~source.matrix.has_answer).sum()) for source in sources],
        }
        pooled = {}
        for name in scores_by_column[0]:
            values = [scores[name] or 0 for scores in scores_by_column]
            pooled[name] = weighted_mean(values, weights.get(name, all_questions))
        return pooled

    def answers_at(self, place: Place) -> AnswerSelection | None:
        """The answers behind a cell, beside the reference's if it was judged against one. None if it has no source."""
        row, column = place
        if len(self.columns) == 1:  # Then every cell of the row is about that one column.
            column = self.columns[0]
        source = self.sources.get((row, column))
        if not source:
            return None
        # A cell's matrix has its reference in row 0.
        rows = [0, source.row] if self.cells[row, column].finding else [source.row]
        selection = AnswerSelection.of_rows(source.matrix, rows)
        if column in source.matrix.datasets:
            return selection.filtered(dataset=column)
        return replace(selection, label=column)

    @property
    def findings(self) -> list[JudgedDifference]:
        return [cell.finding for cell in self.cells.values() if cell.finding]

    @property
    def matrices(self) -> dict[str, ScoreMatrix]:
        """For each column, the score matrix of one of its cells."""
        return {name: source.matrix for (_, name), source in self.sources.items()}


class MethodAcrossData(NamedTuple):
    """One method's runs on different data sets, which make one row of a grid."""

    label: str
    parts: Sequence[MethodRuns]

    @property
    def runs(self) -> list[Run]:
        return [run for part in self.parts for run in part.runs]


class _RowBeingJoined(NamedTuple, Generic[T]):
    """A row that `join_into_rows` is filling: its method, the data sets that it has so far, and its items."""

    method: Hashable
    datasets: set[str]
    items: list[T]


def join_into_rows(
    items: Iterable[T], method: Callable[[T], Hashable], datasets: Callable[[T], Collection[str]]
) -> list[list[T]]:
    """Group items into a grid's rows. An item joins the first row of its `method` that has none of its `datasets`."""
    rows: list[_RowBeingJoined[T]] = []
    for item in items:
        item_method = method(item)
        item_datasets = set(datasets(item))
        for row in rows:
            if row.method == item_method and row.datasets.isdisjoint(item_datasets):
                row.datasets.update(item_datasets)
                row.items.append(item)
                break
        else:
            rows.append(_RowBeingJoined(item_method, item_datasets, [item]))
    return [row.items for row in rows]


def dataset_grid(
    rows: Sequence[MethodAcrossData], reference: int | None, metric: Metric = F1, with_trained_on: bool = False
) -> Grid:
    """A grid with a column for each data set and, if there are several, one for their macro average.

    Each row is judged against the row with the index `reference`, if that is not None. `with_trained_on` keeps the
    questions whose passages some run trained on.
    """
    methods_by_dataset: dict[str, dict[int, MethodRuns]] = {}
    for index, row in enumerate(rows):
        for runs_on_same_data in row.parts:
            for dataset in runs_on_same_data.datasets:
                methods_by_dataset.setdefault(dataset, {})[index] = runs_on_same_data

    # By (row index, data set), the score matrix and the row of it that hold the cell's scores.
    sources: dict[Place, GridCellSource] = {}
    unmatched = []  # The cells that stay empty, because their row was scored on other questions of the data set.
    all_trained_on = []
    for dataset, methods in methods_by_dataset.items():
        reference_first = sorted(methods, key=lambda index: index != reference)
        matched = _rows_with_shared_questions(reference_first, methods, dataset)
        unmatched += [(index, dataset) for index in reference_first if index not in matched]
        matched_methods = [methods[index] for index in matched]
        try:
            matrix = ScoreMatrix(matched_methods, dataset, main_split=True, with_trained_on=with_trained_on)
        except NoSharedQuestions:
            # These methods do share questions, so all of those must have been dropped for being trained on.
            all_trained_on.append(dataset)
            continue
        if matrix.sample(0, metric).has_questions:
            for matrix_row, index in enumerate(matched):
                sources[index, dataset] = GridCellSource(matrix, matrix_row)

    cells = {place: source.cell(metric) for place, source in sources.items()}
    cases = {}  # Each cell's difference from the reference. They get their verdicts together, at the end.
    for (index, dataset), source in sources.items():
        if reference is not None and index != reference and (reference, dataset) in sources:
            cases[index, dataset] = source.matrix.compare_rows(source.row, sources[reference, dataset].row, metric)

    datasets = list(methods_by_dataset)
    columns = datasets
    if len(datasets) > 1:
        columns = [*datasets, MACRO]
        complete_rows = _rows_with_every_dataset(sources, len(rows), datasets)
        for index, row_sources in complete_rows.items():
            cells[index, MACRO] = _macro_cell(row_sources, metric)
            if reference in complete_rows and index != reference:
                row_cases = [cases[index, dataset] for dataset in datasets]
                cases[index, MACRO] = _macro_case(row_sources, complete_rows[reference], row_cases, metric)
    return Grid(metric, columns, _with_verdicts(cells, cases), sources, unmatched, all_trained_on)


def _rows_with_shared_questions(order: Sequence[int], methods: Mapping[int, MethodRuns], dataset: str) -> list[int]:
    """The indices of the methods that have questions of the data set in common.

    They are tried in `order`, and one is skipped if it shares no question with those that were kept before it.
    """
    first_seed = methods[order[0]].seeds[0]
    keys = {question.key for question in first_seed.questions(first_seed.main_split) if question.dataset == dataset}
    matched = []
    for index in order:
        shared = keys.intersection(*(seed.keys(seed.main_split) for seed in methods[index].seeds))
        if shared:
            keys = shared
            matched.append(index)
    return matched or [order[0]]


def _rows_with_every_dataset(
    sources: Mapping[Place, GridCellSource], row_count: int, datasets: Sequence[str]
) -> dict[int, list[GridCellSource]]:
    """By index, the sources of each row that has a cell for every data set. Only such a row has a macro average."""
    complete_rows = {}
    for index in range(row_count):
        if all((index, dataset) in sources for dataset in datasets):
            complete_rows[index] = [sources[index, dataset] for dataset in datasets]
    return complete_rows


def _macro_sample(sources: Sequence[GridCellSource], metric: Metric) -> ScoreSample:
    """The scores of a row's cells as one sample, in which each data set counts equally."""
    return ScoreSample.macro_average([source.sample(metric) for source in sources])


def _macro_cell(sources: Sequence[GridCellSource], metric: Metric) -> GridCell:
    """The macro average of a row's cells, as yet without a verdict."""
    clusters = joint_clusters([source.matrix for source in sources])
    # A mean's difference from 0 is the mean itself, with its confidence interval.
    mean = estimate_of_mean(_macro_sample(sources, metric), clusters).difference
    em = fmean(source.sample(EM).mean for source in sources)
    is_tuned = any(source.matrix.is_tuned(source.row) for source in sources)
    return GridCell(mean, em, is_tuned)


def _macro_case(
    row: Sequence[GridCellSource], reference: Sequence[GridCellSource], row_cases: Sequence[Case], metric: Metric
) -> Case:
    """The difference between a row's macro average and the reference's, ready to be given a verdict.

    A gain or a loss is suspect if it is so in any of `row_cases`, the same comparison on each data set.
    """
    clusters = joint_clusters([source.matrix for source in row])
    return Case(
        estimate_contrast(_macro_sample(row, metric), _macro_sample(reference, metric), clusters),
        gain_is_suspect=any(case.gain_is_suspect for case in row_cases),
        loss_is_suspect=any(case.loss_is_suspect for case in row_cases),
    )


def _with_verdicts(cells: Mapping[Place, GridCell], cases: Mapping[Place, Case]) -> dict[Place, GridCell]:
    """The cells, each with the verdict on its comparison in `cases`, corrected for the number of comparisons."""
    findings = dict(zip(cases, judge(list(cases.values())), strict=True))
    return {place: cell._replace(finding=findings.get(place)) for place, cell in cells.items()}


class ProbedModel(NamedTuple):
    """A model's runs under each probe, which make one row of a grid."""

    label: str
    probes: Mapping[str, MethodRuns | None]
    """The runs by probe, `clean` among them. None stands for a probe that applied to no question."""
    lineage: Sequence[Run]
    """The runs that made the model."""

    def trained_on(self, probe: str) -> bool:
        """Whether training was augmented with the same edit that the robustness test `probe` makes."""
        for run in self.lineage:  # The runs that made the model.
            augmentations = str(run.spec.get("augment")).split("+")
            copies_per_example = run.spec.get("n_aug")
            if probe in augmentations and copies_per_example:
                return True
        return False

    @property
    def clean_runs(self) -> list[Run]:
        """The runs on the unchanged data. The model's warnings are taken from these."""
        clean = self.probes.get(CLEAN)
        return clean.runs if clean else []


def probe_grid(models: Sequence[ProbedModel]) -> Grid:
    """A grid with a column for each probe, in which each cell is judged against the model's score on clean data.

    A probe is a robustness test that edits the questions or passages. The probe `CLEAN` changes nothing.
    """
    sources = {}
    cases = {}
    for index, model in enumerate(models):
        clean = model.probes.get(CLEAN)
        for probe, probed in model.probes.items():
            if not clean or not probed:
                continue
            try:
                matrix = ScoreMatrix([clean, probed], main_split=True, with_trained_on=True)
            except NoSharedQuestions:
                continue
            sources[index, probe] = GridCellSource(matrix, row=1)  # The cell shows the probed scores.
            if probe != CLEAN:
                probed_minus_clean = estimate_contrast(matrix.sample(1), matrix.sample(0), matrix.clusters)
                cases[index, probe] = Case(probed_minus_clean, gain_is_suspect=has_broken_run(model.clean_runs))
    cells = {place: source.cell(F1) for place, source in sources.items()}
    probes = [probe for model in models for probe in model.probes]
    columns = list(dict.fromkeys([CLEAN, *probes]))
    return Grid(F1, columns, _with_verdicts(cells, cases), sources)


def changed_questions(source: GridCellSource) -> int:
    """How many questions' F1 a probe (a robustness test's edit) changed, on average over the seeds.

    The cell's matrix has the scores on the unchanged data in row 0, and those on the edited data in row 1.
    """
    clean = source.matrix.sample(0).values  # (seeds, questions)
    probed = source.matrix.sample(1).values
    if clean.shape != probed.shape:  # The seeds cannot be paired.
        clean = clean.mean(axis=0)
    return round(np.count_nonzero(probed != clean) / len(probed))
