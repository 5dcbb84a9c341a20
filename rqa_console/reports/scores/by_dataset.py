"""A table of methods by data sets: a column for each data set, then the macro average and the worst data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from engine.display import Record, Shown
from engine.evaluation.metric_registry import F1
from rqa_console.analysis.alignment import methods_of
from rqa_console.analysis.grids import MACRO, Grid, MethodAcrossData, join_into_rows
from rqa_console.analysis.lineage import Lineages
from rqa_console.analysis.run_scores import RunScores
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import WARNINGS_COLUMN
from rqa_console.reports.runs import OWN_CUT_NOTE, answerability_columns, warning_kinds, warning_notes
from rqa_console.reports.scores.columns import TUNED
from rqa_console.reports.scores.conclusion import ComparedRow, Conclusion
from rqa_console.reports.scores.grid import VERDICT_MARKS_NOTE, GridView
from rqa_console.reports.scores.label_notes import label_notes
from rqa_console.reports.scores.notes import (
    TUNED_NOTE,
    decoder_phrase,
    interval_phrase,
    trained_on_notes,
    verdict_notes,
)
from rqa_console.reports.settings import differing_settings, format_setting

_MAX_SETTINGS_IN_A_LABEL = 2


@dataclass(frozen=True, repr=False)
class DatasetTable(Shown):
    """What `rqa compare --by-dataset` shows: each method's score on each data set."""

    methods: Sequence[MethodAcrossData]
    scores: Grid
    reference: int | None
    """The index of the method that the others are compared with."""
    seeds_hint: str
    """A sentence that says how to add seeds."""
    colours: Sequence[str] = ()
    """Each method's colour in a figure."""

    @cached_property
    def grid(self) -> GridView:
        """The labelled scores, ready to become columns or a figure. Those on questions used for tuning are marked."""
        labels = [method.label for method in self.methods]
        marks = {place: TUNED for place, cell in self.scores.cells.items() if cell.is_tuned}
        never_f1 = dict(self._never_answering_f1) if self.scores.metric == F1 else {}
        if len(never_f1) > 1:
            never_f1[MACRO] = fmean(never_f1.values())
        return GridView(self.scores, labels, labels[self.reference or 0], marks, never_f1, self.colours)

    def table(self, title: str, naming_columns: Sequence[Column]) -> Table:
        """The table of scores. It starts with `naming_columns`, which must compute a cell from a row's index."""
        row_data = [self._row_as_dict(row) for row in range(len(self.methods))]

        def worst_dataset(row: int) -> str | None:
            name: str | None = row_data[row]["worst_dataset"]
            return name

        def worst_score(row: int) -> float | None:
            name = worst_dataset(row)
            return self.scores.cells[row, name].value if name else None

        columns = [
            *naming_columns,
            *self.grid.table_columns(),
            Column(f"Worst {self.scores.metric.title}", ".1f", group="Worst", cell=worst_score),
            # On screen, the data set's name goes beneath the worst score, in the same column.
            Column("Worst data set", "", group="Worst", append_to_left_as="\n{}", cell=worst_dataset),
        ]
        answerability = [column.of(lambda row: row_data[row]) for column in answerability_columns()]
        # A wide table is split between groups, so sharing a group keeps the warnings beside those columns.
        warnings_column = Column(
            WARNINGS_COLUMN,
            wraps=True,
            group=answerability[0].group,
            cell=lambda row: warning_kinds(self.methods[row].runs),
        )
        columns += [*answerability, warnings_column]
        return Table.of(title, columns, range(len(self.methods)), self.notes, row_data).without_empty_columns()

    def method_table(self) -> Table:
        """The table, with no title and with each row named by its method's label."""
        return self.table("", [Column("Method", wraps=True, group=None, cell=lambda row: self.methods[row].label)])

    @property
    def conclusion(self) -> Conclusion:
        """The conclusion from the last column, which is the macro average if there are several data sets."""
        tested_rows = []
        for (row, name), cell in self.scores.cells.items():
            if name == self.scores.columns[-1] and cell.finding:  # It was tested against the reference.
                method = self.methods[row]
                tested_rows.append(ComparedRow(method.label, cell.finding, cell.is_tuned, method.runs))
        if not tested_rows:
            return Conclusion()
        reference = self.methods[self.reference or 0]
        qualifier = " as a macro average" if MACRO in self.scores.columns else ""
        return Conclusion.about_best_row(tested_rows, reference.label, reference.runs, self.scores.metric, qualifier)

    def _row_as_dict(self, row: int) -> dict[str, Any]:
        """The keys that a row has in JSON, beside its cells. The average and the worst need every data set's score."""
        method = self.methods[row]
        datasets = [name for name in self.scores.columns if name != MACRO]
        f1_by_dataset = {
            name: self.scores.sources[row, name].sample(F1).mean
            for name in datasets
            if (row, name) in self.scores.sources
        }
        macro_f1 = None
        worst_dataset = None
        if datasets and len(f1_by_dataset) == len(datasets):
            macro_f1 = fmean(f1_by_dataset.values())
            if len(datasets) > 1:
                worst_dataset = min(datasets, key=lambda name: self.scores.cells[row, name].value)
        return {
            "datasets": f1_by_dataset,
            "macro_f1": macro_f1,
            "worst_dataset": worst_dataset,
            **self.scores.answerability_scores(row),
            "runs": [run.id for run in method.runs],
            "warnings": [warning for run in method.runs for warning in run.warnings],
        }

    @property
    def notes(self) -> list[str]:
        """The notes under the table: what its scores mean, and then which questions were left out."""
        notes = self._score_notes() if self.scores.cells else []
        for row, name in self.scores.unmatched:
            label = self.methods[row].label
            notes.append(f"{label} was scored on other questions of {name} than the rest, so it has no score there.")
        for name in self.scores.all_trained_on:
            notes.append(f"{name} has no scores, because every question is on a passage that a run trained on.")
        for name, matrix in self.scores.matrices.items():
            _, most_questions = matrix.run_with_most_questions()
            shared_count = matrix.shared_question_count
            if most_questions > shared_count:
                notes.append(f"Only the {shared_count:,} questions of {name} that every row shares are counted.")
            notes += [f"{name}: {note}" for note in trained_on_notes(matrix)]
        return notes + label_notes(list(self.scores.matrices.values()))

    def _score_notes(self) -> list[str]:
        """The notes that explain a table that has scores: its cells, its verdicts, and its runs' warnings."""
        runs = [run for method in self.methods for run in method.runs]
        notes = [self._cell_note()]
        left_out = [run.spec.get("leave_out") for run in runs if run.total_steps]  # Of the runs that trained.
        if any(left_out):
            subject = "Each trained model" if all(left_out) else "Some trained models, but not all,"
            notes.append(f"{subject} had the column's data set left out of training and validation.")

        metric = self.scores.metric
        findings = self.scores.findings
        if findings:
            note = f"Each score comes with its Δ{metric.title} from {self.grid.reference_label}, "
            note += f"{interval_phrase(findings)}. {VERDICT_MARKS_NOTE}"
            if len(findings) > 1:
                note += f" Verdicts are corrected for {len(findings)} comparisons (Holm)."
            notes.append(note)
            notes += verdict_notes(findings, metric, self.seeds_hint)

        if any(self._never_answering_f1.values()):
            levels = ", ".join(f"{name} {f1:.1f}" for name, f1 in self._never_answering_f1.items())
            notes.append(f"Never answering would score: {levels}.")
        if self.grid.marks:  # Some score is marked as being on questions that were used for tuning.
            notes.append(TUNED_NOTE)
        notes += warning_notes(runs)
        if any(run.uses_own_cut for run in runs):  # rqa split the benchmark's data, unlike in published results.
            notes.append(OWN_CUT_NOTE)
        return notes

    def _cell_note(self) -> str:
        """The note that says which metrics a cell shows, over how many seeds, and each data set's size."""
        parts = [part for method in self.methods for part in method.parts]  # A part is a method's runs on some data.
        metrics = " / ".join(dict.fromkeys([self.scores.metric.title, "EM"]))
        note = f"Each cell shows {metrics}{decoder_phrase(parts)}"
        seed_counts = sorted({len(part.seeds) for part in parts})
        if seed_counts != [1]:
            note += f", as a mean over {' or '.join(map(str, seed_counts))} seeds"
        sizes = ", ".join(f"{name} {len(matrix.questions):,}" for name, matrix in self.scores.matrices.items())
        return f"{note}. Questions: {sizes}."

    @cached_property
    def _never_answering_f1(self) -> dict[str, float]:
        """What never answering would score on each data set, which is its percentage of unanswerable questions."""
        return {name: 100 * float((~matrix.has_answer).mean()) for name, matrix in self.scores.matrices.items()}

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences) or f"{len(self.methods)} methods by data set"

    def _records(self) -> Sequence[Record]:
        return self.method_table()._records()

    def _repr_html_(self) -> str:
        return self.method_table()._repr_html_()


def methods_across_data(runs: Sequence[RunScores], lineages: Lineages) -> list[MethodAcrossData]:
    """Group runs into labelled rows. The runs of a row differ only in their data, seeds and folds."""
    # Groups of seeds go in one row if they have the same settings apart from data, and no data set in common.
    rows = join_into_rows(
        methods_of(runs, group_seeds=True),
        lambda method: lineages.method_key(method.first_run_scores.run, with_data=False),
        lambda method: method.datasets,
    )
    methods = [MethodAcrossData("", row) for row in rows]
    labels = _distinct_labels(methods, lineages)
    return [method._replace(label=label) for method, label in zip(methods, labels, strict=True)]


def _distinct_labels(methods: Sequence[MethodAcrossData], lineages: Lineages) -> list[str]:
    """Label each method by the start of its runs' names.

    Labels that are equal get some of the settings that differ and then, if still equal, a run's id.
    """
    labels = [_common_name_prefix(method) or method.runs[0].recipe for method in methods]
    settings = [lineages.shared_settings(method.runs) for method in methods]
    for name in differing_settings(settings)[:_MAX_SETTINGS_IN_A_LABEL]:
        suffixes = [f"{name}={format_setting(method_settings.get(name)) or 'none'}" for method_settings in settings]
        labels = _extend_duplicates(labels, suffixes)
    return _extend_duplicates(labels, [f"(run {method.runs[0].id})" for method in methods])


def _extend_duplicates(labels: list[str], suffixes: Sequence[str]) -> list[str]:
    """The labels, with its suffix added to each one that occurs more than once."""
    return [
        f"{label} {suffix}" if labels.count(label) > 1 else label
        for label, suffix in zip(labels, suffixes, strict=True)
    ]


def _common_name_prefix(method: MethodAcrossData) -> str:
    """The leading words that all of a method's run names share, such as `edited` for `edited-a` and `edited-b`."""
    shared_words = []
    for words in zip(*(run.name.split("-") for run in method.runs), strict=False):
        if len(set(words)) > 1:
            break
        shared_words.append(words[0])
    return "-".join(shared_words)
