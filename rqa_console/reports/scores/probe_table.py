"""Tables of how much F1 each probe costs a model. Every probed question is compared with its original."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.augment.probes import CLEAN
from engine.display import Record, Shown
from engine.evaluation.metric_registry import F1
from rqa_console.analysis.grids import Grid, Place, ProbedModel, changed_questions, probe_grid
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.runs import never_notes, warning_kinds, warning_notes
from rqa_console.reports.scores.conclusion import Conclusion, describe_difference
from rqa_console.reports.scores.grid import VERDICT_MARKS_NOTE, GridView
from rqa_console.reports.scores.notes import verdict_notes

TRAINED_ON_PROBE = "‡"
"""Marks the score of a model that was trained on the same probe's changes."""
# This probe removes the question, so a good model should lose F1 under it.
_NO_QUESTION = "no-question"
_EMPTY_SCORES = dict.fromkeys(["original_f1", "f1", "em", "delta_f1", "delta_f1_low", "delta_f1_high", "verdict"])


@dataclass(frozen=True, repr=False)
class ProbeTable(Shown):
    """What `rqa probe` shows: each model's scores under each probe, and their differences from its clean scores."""

    models: Sequence[ProbedModel]
    seeds_hint: str
    """A sentence that says how to add seeds."""

    @cached_property
    def scores(self) -> Grid:
        """Each model's score under each probe (an edit to the examples), tested against its score on unedited ones."""
        return probe_grid(self.models)

    @cached_property
    def grid(self) -> GridView:
        """The labelled scores, ready to become columns or a figure.

        A score gets a footnote's mark if the model was trained on the same edit to the examples that it is tested with.
        """
        labels = [model.label for model in self.models]
        marks = {(row, name): TRAINED_ON_PROBE for row, name in self.scores.cells if self.models[row].trained_on(name)}
        return GridView(self.scores, labels, reference_label="the unchanged questions", marks=marks)

    @cached_property
    def results(self) -> dict[Place, dict[str, Any]]:
        """Each model's result under each probe and on the unedited examples, as JSON, by (model's index, probe)."""
        places = [(row, name) for row, model in enumerate(self.models) for name in model.probes]
        return {place: self._result(place) for place in places}

    def as_dict(self) -> dict[str, Any]:
        """The output of `rqa probe --json`: a row for each model and edit to the examples. `CLEAN` is no edit."""
        rows = [result for result in self.results.values() if result["probe"] != CLEAN]
        return {"rows": rows, "notes": self.notes}

    @property
    def conclusion(self) -> Conclusion:
        """A sentence on the largest significant drop in F1 that any probe, an edit to the examples, causes.

        The probe that removes the question is ignored, since it should lower the score.
        """
        if not self.scores.findings:  # A finding is a tested difference from the score on unedited examples.
            return Conclusion([])
        drops = []
        for (row, name), cell in self.scores.cells.items():
            if cell.finding and cell.finding.verdict in ("worse", "behind") and name != _NO_QUESTION:
                drops.append((cell.finding.difference, row, name))
        if not drops:
            return Conclusion(["No probe lowers a score significantly."])
        difference, row, name = min(drops)
        label = self.models[row].label
        return Conclusion([f"The largest drop is for {label} under {name}: {describe_difference(difference)}."])

    def model_table(self) -> Table:
        """A table with a row for each probe if there is one model, or else with a row for each model."""
        if len(self.models) == 1:
            return self._single_model_table()
        return self.table("", [Column("Run", wraps=True, group=None, cell=lambda row: self.models[row].label)])

    def _single_model_table(self) -> Table:
        """A table of the only model's scores, with a row for each probe: an edit to the examples, such as typos."""

        def marked_probe(result: dict[str, Any]) -> str:
            mark = TRAINED_ON_PROBE if result["trained_on"] else ""
            return f"{result['probe']}{mark}"

        columns = [
            Column("Probe", group=None, cell=marked_probe),
            Column("Questions", COUNT, key="n"),
            Column("F1 before", SCORE, key="original_f1"),
            Column("F1", SCORE, key="f1"),
            Column("ΔF1", SIGNED, key="delta_f1"),
            Column("95% low", SIGNED, key="delta_f1_low"),
            Column("95% high", SIGNED, key="delta_f1_high"),
            Column(VERDICT_COLUMN, key="verdict"),
        ]
        if self._never_answering_f1:  # It is above 0 only if some questions are unanswerable.
            columns.append(Column("Has-answer ΔF1", SIGNED, key="delta_has_answer_f1"))
        columns.append(Column("Changed", COUNT, key="changed"))
        columns.append(Column("Run", "", cell=lambda result: " ".join(map(str, result["runs"]))))
        note = (
            "Changed counts the questions whose F1 changed. "
            "To see them, give `rqa diff` the run in the row `clean` and the run in a probe's row."
        )
        title = f"{self.models[0].label} under the probes"
        return Table.of(title, columns, self.results.values(), [note, *self.notes])

    def table(self, title: str, naming_columns: Sequence[Column]) -> Table:
        """A table with a row for each model and a column for each probe. A probe is an edit to the examples.

        It starts with `naming_columns`, which must compute a cell from a model's index.
        """
        warnings = Column(WARNINGS_COLUMN, wraps=True, cell=lambda row: warning_kinds(self.models[row].clean_runs))
        columns = [*naming_columns, *self.grid.table_columns(), warnings]
        row_data = []
        for row, model in enumerate(self.models):
            row_data.append({"probes": {name: self.results[row, name] for name in model.probes}})
        notes = self.notes
        if self.results:
            notes.insert(0, self._cell_note())
        return Table.of(title, columns, range(len(self.models)), notes, row_data).without_empty_columns()

    def _cell_note(self) -> str:
        """The note that says what a cell shows, and how many questions each probe applied to."""
        counts_by_probe: dict[str, list[str]] = {}
        for (_, name), result in self.results.items():
            counts_by_probe.setdefault(name, []).append(f"{result['n']:,}")
        sizes = [f"{name} {' or '.join(dict.fromkeys(counts))}" for name, counts in counts_by_probe.items()]
        return (
            f"Each cell shows F1 / EM, and under them ΔF1 with its interval. {VERDICT_MARKS_NOTE} "
            f"Questions: {', '.join(sizes)}."
        )

    @property
    def notes(self) -> list[str]:
        """The notes under a table of scores on edited examples (probes) and on unedited ones (`clean`)."""
        findings = self.scores.findings
        note = (
            "A probe leaves out the questions that it does not apply to. "
            "ΔF1 is against the same questions unchanged, with a 95% interval."
        )
        if len(findings) > 1:
            note += f" Verdicts are corrected for {len(findings)} comparisons (Holm)."
        notes = [note, *verdict_notes(findings, F1, self.seeds_hint)]

        clean_matrices = [source.matrix for (_, name), source in self.scores.sources.items() if name == CLEAN]
        question_sets = {frozenset(question.key for question in matrix.questions) for matrix in clean_matrices}
        if len(question_sets) > 1:
            notes.append("These models were scored on different questions. Use --val and --limit to make them equal.")
        if any(matrix.is_tuned(0) for matrix in clean_matrices):
            notes.append("The clean questions were used for model selection, which makes a drop look larger.")
        if _NO_QUESTION in self.scores.columns:
            notes.append(
                "The probe no-question removes the question, so the score should drop. "
                "If it stays high, the model has found a shortcut."
            )
        for never_note in never_notes(self._never_answering_f1):
            notes.append(f"{never_note} So a model can keep its F1 up by abstaining.")
        if self.grid.marks:  # Some cell has the mark that this note explains.
            notes.append(
                f"{TRAINED_ON_PROBE} The model was trained on this probe, so its score says little about other such "
                "changes."
            )
        return notes + warning_notes([run for model in self.models for run in model.clean_runs])

    def _result(self, place: Place) -> dict[str, Any]:
        """One model's scores on the examples as one probe edits them, and on the same examples unedited, as JSON.

        `place` is the model's index and the probe's name. The scores are None if the probe applied to no question.
        """
        row, name = place
        model = self.models[row]
        probed = model.probes[name]
        result: dict[str, Any] = {
            "name": model.label,
            "probe": name,
            "n": 0,
            "changed": 0,
            **_EMPTY_SCORES,
            "trained_on": model.trained_on(name),
            "runs": [run.id for run in probed.runs] if probed else [],
        }
        if place not in self.scores.cells:
            return result

        cell = self.scores.cells[place]
        source = self.scores.sources[place]
        matrix = source.matrix  # Its row 0 is the clean run, and its row 1 the probed run.
        result["n"] = len(matrix.questions)
        result["changed"] = changed_questions(source)
        result["original_f1"] = matrix.sample(0).mean
        result["f1"] = cell.value
        result["em"] = cell.em

        before = matrix.answerability_scores(0)
        after = matrix.answerability_scores(1)
        result["never_f1"] = before["never_f1"]  # The F1 for never answering.
        result["delta_has_answer_f1"] = None
        if before["has_answer_f1"] is not None:
            result["delta_has_answer_f1"] = after["has_answer_f1"] - before["has_answer_f1"]
        if cell.finding:
            delta, low, high, _ = cell.finding.difference
            result |= {"delta_f1": delta, "delta_f1_low": low, "delta_f1_high": high, "verdict": cell.finding.verdict}
        return result

    @property
    def _never_answering_f1(self) -> float:
        """What never answering would score on the first model's unedited questions."""
        clean_result = self.results.get((0, CLEAN), {})
        return float(clean_result.get("never_f1", 0))

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences) or "Probes"

    def _records(self) -> Sequence[Record]:
        return list(self.results.values())

    def _repr_html_(self) -> str:
        return self.model_table()._repr_html_()
