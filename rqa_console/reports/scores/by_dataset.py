"""Methods by data sets: a column for each data set, then the macro average and the worst one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import fmean
from typing import Any

from engine.display import Record, Shown
from engine.evaluation.metric_registry import F1
from rqa_console.analysis.grids import MACRO, Grid, MethodAcrossData, joined
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.run_scores import RunScores
from rqa_console.analysis.score_matrix import methods_of
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import WARNINGS_COLUMN
from rqa_console.reports.runs import OWN_CUT_NOTE, half_columns, warning_kinds, warning_notes
from rqa_console.reports.scores.columns import TUNED
from rqa_console.reports.scores.conclusion import ComparedRow, Conclusion
from rqa_console.reports.scores.grid import SIGNS_NOTE, GridView
from rqa_console.reports.scores.notes import (
    TUNED_NOTE,
    decoders_in_words,
    interval_in_words,
    trained_on_notes,
    verdict_notes,
)
from rqa_console.reports.settings import differing, shown

_MAX_SETTINGS_IN_A_LABEL = 2


@dataclass(frozen=True, repr=False)
class DatasetTable(Shown):
    methods: Sequence[MethodAcrossData]
    scores: Grid
    reference: int | None
    seeds_hint: str

    @cached_property
    def grid(self) -> GridView:
        labels = [method.label for method in self.methods]
        marks = {place: TUNED for place, cell in self.scores.cells.items() if cell.is_tuned}
        never = dict(self._never_f1) if self.scores.metric == F1 else {}
        if len(never) > 1:
            never[MACRO] = fmean(never.values())
        return GridView(self.scores, labels, labels[self.reference or 0], marks, never)

    def table(self, title: str, naming: Sequence[Column]) -> Table:
        """The items of the `naming` columns are the indices of the rows."""
        data = self.row_data()
        worst = [row["worst_dataset"] for row in data]
        metric = self.scores.metric.title

        def worst_score(row: int) -> float | None:
            return self.scores.cells[row, worst[row]].value if worst[row] else None

        columns = [
            *naming,
            *self.grid.table_columns(),
            Column(f"Worst {metric}", ".1f", group="Worst", cell=worst_score),
            Column("Worst data set", "", group="Worst", attached="\n{}", cell=worst.__getitem__),
            *(column.of(data.__getitem__) for column in half_columns()),
            Column(WARNINGS_COLUMN, wraps=True, group="halves", cell=lambda row: warning_kinds(self.methods[row].runs)),
        ]
        return Table.of(title, columns, range(len(self.methods)), self.notes, data).without_empty_columns()

    def method_table(self) -> Table:
        return self.table("", [Column("Method", wraps=True, group=None, cell=lambda row: self.methods[row].label)])

    @property
    def conclusion(self) -> Conclusion:
        """By the last column, which with several data sets is their macro average."""
        candidates = []
        for (row, name), cell in self.scores.cells.items():
            if name == self.scores.columns[-1] and cell.finding:
                method = self.methods[row]
                candidates.append(ComparedRow(method.label, cell.finding, cell.is_tuned, method.runs))
        if not candidates:
            return Conclusion()
        reference = self.methods[self.reference or 0]
        scope = " as a macro average" if MACRO in self.scores.columns else ""
        return Conclusion.on(candidates, reference.label, reference.runs, self.scores.metric, scope)

    def row_data(self) -> list[dict[str, Any]]:
        """For each row, its further keys in JSON."""
        found = []
        names = [name for name in self.scores.columns if name != MACRO]
        for row, method in enumerate(self.methods):
            sources = {name: self.scores.sources[row, name] for name in names if (row, name) in self.scores.sources}
            f1s = {name: source.sample(F1).mean for name, source in sources.items()}
            is_whole = bool(sources) and len(sources) == len(names)
            worst = None
            if is_whole and len(names) > 1:
                worst = min(names, key=lambda name: self.scores.cells[row, name].value)
            found.append(
                {
                    "datasets": f1s,
                    "macro_f1": fmean(f1s.values()) if is_whole else None,
                    "worst_dataset": worst,
                    **self.scores.halves(row),
                    "runs": [run.id for run in method.runs],
                    "warnings": [warning for run in method.runs for warning in run.warnings],
                }
            )
        return found

    @property
    def notes(self) -> list[str]:
        notes = self._summary_notes() if self.scores.cells else []
        for row, name in self.scores.unmatched:
            notes.append(
                f"{self.methods[row].label} was scored on other questions of {name}, so it has no score there."
            )
        notes += [
            f"{name}: every question is on a passage that a run trained on." for name in self.scores.all_trained_on
        ]
        for name, matrix in self.scores.matrices.items():
            if matrix.widest()[1] > matrix.in_common:
                notes.append(f"Only the {matrix.in_common:,} questions of {name} that every row scored count.")
            notes += [f"{name}: {note}" for note in trained_on_notes(matrix)]
        return notes

    def _summary_notes(self) -> list[str]:
        parts = [part for method in self.methods for part in method.parts]
        runs = [run for method in self.methods for run in method.runs]
        metric = self.scores.metric
        seeds = sorted({len(part.seeds) for part in parts})
        mean = f", as a mean over {' or '.join(map(str, seeds))} seeds" if seeds != [1] else ""
        sizes = ", ".join(f"{name} {len(matrix.questions):,}" for name, matrix in self.scores.matrices.items())
        titles = " / ".join(dict.fromkeys([metric.title, "EM"]))
        notes = [f"{titles}{decoders_in_words(parts)}{mean}. Questions: {sizes}."]

        left_out = [run.spec.get("leave_out") for run in runs if run.total_steps]
        if any(left_out):
            subject = "Each trained model" if all(left_out) else "Some trained models, but not all,"
            notes.append(f"{subject} had the column's data set left out of training and validation.")
        findings = self.scores.findings
        if findings:
            note = f"Beneath: Δ{metric.title} from {self.grid.against}, {interval_in_words(findings)}. {SIGNS_NOTE}"
            if len(findings) > 1:
                note += f" Verdicts are corrected for {len(findings)} comparisons (Holm)."
            notes.append(note)
            notes += verdict_notes(findings, metric, self.seeds_hint)
        if any(self._never_f1.values()):
            levels = ", ".join(f"{name} {level:.1f}" for name, level in self._never_f1.items())
            notes.append(f"Never answering would score: {levels}.")
        if self.grid.marks:
            notes.append(TUNED_NOTE)
        notes += warning_notes(runs)
        if any(run.uses_own_cut for run in runs):
            notes.append(OWN_CUT_NOTE)
        return notes

    @cached_property
    def _never_f1(self) -> dict[str, float]:
        return {name: 100 * float((~matrix.has_answer).mean()) for name, matrix in self.scores.matrices.items()}

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences) or f"{len(self.methods)} methods by data set"

    def _records(self) -> Sequence[Record]:
        return self.method_table()._records()

    def _repr_html_(self) -> str:
        return self.method_table()._repr_html_()


def methods_across_data(runs: Sequence[RunScores], lineages: Lineages) -> list[MethodAcrossData]:
    """A labelled row for the runs that differ only in their data, seeds and folds."""
    rows = joined(
        methods_of(runs, group_seeds=True),
        lambda method: lineages.method_key(method.first.run, with_data=False),
        lambda method: method.datasets,
    )
    methods = [MethodAcrossData("", row) for row in rows]
    return [method._replace(label=label) for method, label in zip(methods, _labels(methods, lineages), strict=True)]


def _labels(methods: Sequence[MethodAcrossData], lineages: Lineages) -> list[str]:
    """The start that a method's run names share and, where that is not enough, a setting or a run's id."""

    def common_start(method: MethodAcrossData) -> str:
        parts = zip(*(run.name.split("-") for run in method.runs), strict=False)
        return "-".join(same[0] for same in takewhile(lambda words: len(set(words)) == 1, parts))

    labels = [common_start(method) or method.runs[0].recipe for method in methods]
    settings = [lineages.shared_settings(method.runs) for method in methods]
    for name in differing(settings)[:_MAX_SETTINGS_IN_A_LABEL]:
        pairs = zip(labels, settings, strict=True)
        labels = [
            f"{label} {name}={shown(own.get(name)) or 'none'}" if labels.count(label) > 1 else label
            for label, own in pairs
        ]
    return [
        f"{label} (run {method.runs[0].id})" if labels.count(label) > 1 else label
        for label, method in zip(labels, methods, strict=True)
    ]
