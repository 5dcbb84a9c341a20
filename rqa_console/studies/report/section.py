"""One section of a study's report: a table with its figure and conclusion, and the inputs that it is built from."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from engine.evaluation.metric_registry import Metric, find_metric
from rqa_console.analysis.alignment import MethodRuns
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.grids import Place
from rqa_console.analysis.lineage import REPEATS, Lineages
from rqa_console.analysis.run_scores import RunScores
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import STATUS_COLUMN
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.settings import format_setting
from rqa_console.studies.definition import TableKeys
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup, seed_group_name, seed_groups
from rqa_console.studies.planning import Plan
from rqa_console.workspace.run import Run

ScoreLoader = Callable[[Sequence[int], str | None, Metric, Mapping[int, Sequence[int]]], list[RunScores]]
"""Loads runs' scores, given their ids, a decoder, a metric, and for each the runs whose val scores selected it."""


@dataclass(frozen=True, repr=False)
class Section:
    """A table of a study's report, with its figure and its conclusion."""

    table: Table
    runs: Sequence[int | None]
    """For each row of the table, the id of a run that the user can open."""
    figure: Figure | None = None
    verdict: Conclusion = field(default_factory=Conclusion)
    bars: Callable[[], Figure | None] = lambda: None
    """Makes a bar chart for the HTML page, where the table asks for no figure."""
    answers: Callable[[Place], AnswerSelection | None] = lambda place: None
    """Finds the answers behind a row and a column's title, or None if it has none of its own."""


@dataclass(frozen=True)
class SectionInputs:
    """What a section is built from: a table's options in the study file, and the runs and scores that they name."""

    plan: Plan
    options: TableKeys
    load_scores: ScoreLoader
    lineages: Lineages
    caveats: Sequence[str]
    """Notes on the whole study, which every table repeats."""

    @property
    def runs(self) -> Mapping[int, Run]:
        """The workspace's runs, by id."""
        return self.lineages.runs

    @property
    def metric(self) -> Metric:
        return find_metric(self.options.metric)

    @cached_property
    def counts_trained_on(self) -> bool:
        """Whether questions on passages that a run trained on still count.

        They do in a study with a preset, since it reproduces published scores that counted them. Its caveats say so.
        """
        return any(planned.spec.preset for planned in self.plan.statuses)

    @property
    def title(self) -> str:
        """The table's title, marked if the command line changed the study's settings."""
        changed = self.plan.study.changed_settings
        if changed & {"limit", "max_steps"}:
            return f"{self.options.title} (scaled down)"
        if changed:
            return f"{self.options.title} (changed)"
        return self.options.title

    @cached_property
    def groups(self) -> list[SeedGroup]:
        """The seed groups of the table's stages."""
        return self.groups_in(self.options.stages)

    def groups_in(self, stages: Iterable[str | None]) -> list[SeedGroup]:
        """The seed groups of these stages. None and repeated stages are skipped."""
        planned_runs: list[PlannedRun] = []
        for stage in dict.fromkeys(stages):
            if stage:
                planned_runs += self._shown_runs(stage)
        return seed_groups(planned_runs)

    def _shown_runs(self, stage: str) -> Sequence[PlannedRun]:
        """A stage's planned runs. A search gives only its best trial if it is a reference, or with `only_best`."""
        is_reference = stage not in self.options.stages  # The table only compares its own stages with this one.
        if stage in self.plan.searches and (self.options.only_best or is_reference):
            return [planned for search in self.plan.searches[stage] for planned in search.leader]
        return self.plan.stages[stage]

    def naming_fields(self, groups: Sequence[SeedGroup]) -> list[str]:
        """The fields that name a row: the table's `by`, and then any others whose values differ among the groups."""
        candidates = ["stage"]
        for group in groups:
            candidates += [name for name in group[0].labels if not name.endswith(REPEATS)]  # No seed or fold.

        names = list(self.options.by)
        for name in dict.fromkeys(candidates):
            values = {repr(group[0].value(name)) for group in groups}
            if len(values) > 1:
                names.append(name)
        return list(dict.fromkeys(names)) or ["stage"]

    def finished_run_ids(self, group: SeedGroup) -> list[int]:
        """The ids of a seed group's runs, or an empty list until all of them are done."""
        run_ids = [self.plan.statuses[planned].result or 0 for planned in group]  # 0 for a run that is not done.
        return run_ids if all(run_ids) else []

    def load_methods(
        self, groups: Iterable[SeedGroup], decoder: str | None, winners: Collection[PlannedRun] = ()
    ) -> dict[PlannedRun, MethodRuns]:
        """The scores of each seed group that has finished, by the group's first planned run.

        `winners` has the first runs of groups that were picked for their validation scores, which are then optimistic.
        """
        finished = {group[0]: group for group in groups if self.finished_run_ids(group)}
        if not finished:
            return {}

        # For each run's id, the runs whose val scores picked its settings or its parent. Its scores on their questions
        # are optimistic. A search's trial or a winner was also picked by its own val score, so it lists itself.
        selected_by: dict[int, list[int]] = {}
        for first, group in finished.items():
            for run_id in self.finished_run_ids(group):
                selected_by[run_id] = self.plan.winners_behind(first)
                if first.trial or first in winners:
                    selected_by[run_id].append(run_id)
        run_ids = list(selected_by)
        scores = dict(zip(run_ids, self.load_scores(run_ids, decoder, self.metric, selected_by), strict=True))

        methods = {}
        for first, group in finished.items():
            group_scores = [scores[run_id] for run_id in self.finished_run_ids(group)]
            methods[first] = MethodRuns.of(group_scores, seed_group_name(group))
        return methods

    def compare(self, methods: Sequence[MethodRuns], against_first: bool) -> Comparison:
        """Compare methods by the table's metric. With `against_first`, each is tested against the first."""
        # `counts_trained_on` says whether questions on passages that a run trained on still count.
        matrix = ScoreMatrix(methods, with_trained_on=self.counts_trained_on)
        return Comparison.of(matrix, self.metric, against_first)

    def make_section(
        self, table: Table, row_runs: Sequence[Sequence[PlannedRun]], figure: Figure | None, verdict: Conclusion
    ) -> Section:
        """Finish a table with the study's caveats, its own note, and a column for the state of unfinished rows.

        `row_runs` has the planned runs behind each of the table's rows.
        """
        rows = []
        run_ids = []
        for row, planned_runs in zip(table.rows, row_runs, strict=True):
            statuses = [self.plan.statuses[planned] for planned in planned_runs]
            unfinished_state = next((status.state for status in statuses if status.state != "done"), None)
            rows.append([*row, unfinished_state])
            # Selecting the row in the console opens its first run. `result` is the id of the finished run, if there is
            # one, and `run` is that of the latest attempt.
            run_ids.append(statuses[0].result or statuses[0].run)

        notes = [*self.caveats, *table.notes]
        if self.options.note:
            notes.append(self.options.note)
        columns = [*table.columns, Column(STATUS_COLUMN)]
        table = replace(table, columns=columns, rows=rows, notes=list(dict.fromkeys(notes)))
        return Section(table.without_empty_columns(), run_ids, figure, verdict)


def field_columns(fields: Iterable[str]) -> list[Column]:
    """A column for each field that names a row. The table's items must be seed groups."""

    def column(name: str) -> Column:
        return Column(name, wraps=True, group=None, cell=lambda group: format_setting(group[0].value(name)))

    return [column(name) for name in fields]
