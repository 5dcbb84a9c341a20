"""One table of a study: what it is made from, and what it becomes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from engine.evaluation.metric_registry import Metric, metric_named
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.lineage import REPEATS, Lineages
from rqa_console.analysis.run_scores import RunScores
from rqa_console.analysis.score_matrix import MethodRuns, ScoreMatrix
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import STATUS_COLUMN
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.settings import shown
from rqa_console.studies.definition import TableKeys
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup, entries, entry_name
from rqa_console.studies.planning import Plan
from rqa_console.workspace.views import Run

Grader = Callable[[Sequence[int], str | None, Metric, Mapping[int, Sequence[int]]], list[RunScores]]
"""From run ids, a decoder, a metric, and for each run the winners that chose its settings, to the runs' scores."""


@dataclass(frozen=True, repr=False)
class Section:
    table: Table
    runs: Sequence[int | None]
    """A run for each row of the table."""
    figure: Figure | None = None
    verdict: Conclusion = field(default_factory=Conclusion)
    bars: Callable[[], Figure | None] = lambda: None
    """A figure for a page, where the table asks for none."""


@dataclass(frozen=True)
class SectionInputs:
    """A table's keys, and the entries and runs that they name."""

    plan: Plan
    keys: TableKeys
    grade: Grader
    lineages: Lineages
    caveats: Sequence[str]

    @property
    def runs(self) -> Mapping[int, Run]:
        return self.lineages.runs

    @property
    def metric(self) -> Metric:
        return metric_named(self.keys.metric)

    @cached_property
    def counts_trained_on(self) -> bool:
        """A study that reproduces published scores has to count all of their questions. Its caveats say so."""
        return any(cell.spec.preset for cell in self.plan.cells)

    @property
    def title(self) -> str:
        changed = self.plan.study.changed_settings
        mark = " (scaled down)" if changed & {"limit", "max_steps"} else " (changed)"
        return self.keys.title + mark * bool(changed)

    def entries_of(self, stages: Iterable[str | None]) -> list[SeedGroup]:
        return entries(cell for stage in dict.fromkeys(stages) if stage for cell in self._cells(stage))

    def _cells(self, stage: str) -> Sequence[PlannedRun]:
        """A search stands for its best trial as a reference, and in a table with `only_best`."""
        if stage in self.plan.searches and (self.keys.only_best or stage not in self.keys.stages):
            return [cell for search in self.plan.searches[stage] for cell in search.leader]
        return self.plan.stages[stage]

    @cached_property
    def entries(self) -> list[SeedGroup]:
        return self.entries_of(self.keys.stages)

    def fields(self, listed: Sequence[SeedGroup]) -> list[str]:
        """The names of the values that tell these entries apart."""
        labels = [name for entry in listed for name in entry[0].labels if not name.endswith(REPEATS)]
        varying = [name for name in ["stage", *labels] if len({repr(entry[0].value(name)) for entry in listed}) > 1]
        return list(dict.fromkeys([*self.keys.by, *varying])) or ["stage"]

    def finished(self, entry: SeedGroup) -> list[int]:
        """Its runs, once all of them are done."""
        results = [self.plan.cells[cell].result or 0 for cell in entry]
        return results if all(results) else []

    def methods(
        self, listed: Iterable[SeedGroup], decoder: str | None, winners: Collection[PlannedRun] = ()
    ) -> dict[PlannedRun, MethodRuns]:
        """By its first cell, each entry that has finished. `winners` were themselves picked by their scores."""
        done = {entry[0]: entry for entry in listed if self.finished(entry)}
        choosers = {}
        for first, entry in done.items():
            for run in self.finished(entry):
                choosers[run] = self.plan.winners_behind(first)
                if first.trial or first in winners:
                    choosers[run].append(run)
        if not done:
            return {}
        scores = dict(zip(choosers, self.grade(list(choosers), decoder, self.metric, choosers), strict=True))
        return {
            first: MethodRuns.of([scores[run] for run in self.finished(entry)], entry_name(entry))
            for first, entry in done.items()
        }

    def comparison(self, methods: Sequence[MethodRuns], against_first: bool) -> Comparison:
        return Comparison.of(ScoreMatrix(methods, with_trained_on=self.counts_trained_on), self.metric, against_first)

    def section(
        self, table: Table, rows: Sequence[Sequence[PlannedRun]], figure: Figure | None, verdict: Conclusion
    ) -> Section:
        """Adds the caveats, and the state of what is unfinished. `rows` has the cells behind each of the table's."""
        planned = [[self.plan.cells[cell] for cell in row] for row in rows]
        states = [next((one.state for one in row if one.state != "done"), None) for row in planned]
        table = replace(
            table,
            columns=[*table.columns, Column(STATUS_COLUMN)],
            rows=[[*row, state] for row, state in zip(table.rows, states, strict=True)],
            notes=list(dict.fromkeys([*self.caveats, *table.notes, *filter(None, [self.keys.note])])),
        )
        return Section(table.without_empty_columns(), [row[0].result or row[0].run for row in planned], figure, verdict)


def field_columns(fields: Iterable[str]) -> list[Column]:
    """The columns that name a row. Their items are cells."""

    def column(name: str) -> Column:
        return Column(name, wraps=True, group=None, cell=lambda cell: shown(cell.value(name)))

    return list(map(column, fields))
