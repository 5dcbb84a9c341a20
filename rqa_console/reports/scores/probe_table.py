"""What each probe costs a run. Every probed question is set against its original."""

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
from rqa_console.reports.scores.conclusion import Conclusion, gap_in_words
from rqa_console.reports.scores.grid import SIGNS_NOTE, GridView
from rqa_console.reports.scores.notes import verdict_notes

TRAINED = "‡"
_NO_FIGURES = dict.fromkeys(["original_f1", "f1", "em", "delta_f1", "delta_f1_low", "delta_f1_high", "verdict"])


@dataclass(frozen=True, repr=False)
class ProbeTable(Shown):
    models: Sequence[ProbedModel]
    seeds_hint: str

    @cached_property
    def scores(self) -> Grid:
        return probe_grid(self.models)

    @cached_property
    def grid(self) -> GridView:
        marks = {(row, name): TRAINED for row, name in self.scores.cells if self.models[row].trained_on(name)}
        return GridView(self.scores, [model.label for model in self.models], "the same questions, clean", marks)

    @cached_property
    def figures(self) -> dict[Place, dict[str, Any]]:
        """By a model's index and a probe's name, the row of `rqa probe --json`."""
        places = [(row, name) for row, model in enumerate(self.models) for name in model.probes]
        return {place: self._figures_at(place) for place in places}

    def as_dict(self) -> dict[str, Any]:
        return {"rows": [row for row in self.figures.values() if row["probe"] != CLEAN], "notes": self.notes}

    @property
    def conclusion(self) -> Conclusion:
        """The greatest cost of a probe that keeps the answer."""
        findings = {place: cell.finding for place, cell in self.scores.cells.items() if cell.finding}
        costs = [
            (finding.difference, row, name)
            for (row, name), finding in findings.items()
            if finding.verdict in ("worse", "behind") and name != "no-question"
        ]
        if not costs:
            return Conclusion(["No probe is shown to lower a score."] if findings else [])
        difference, row, name = min(costs)
        return Conclusion(
            [f"The greatest cost is that of {name} to {self.models[row].label}: {gap_in_words(difference)}."]
        )

    def model_table(self) -> Table:
        """A row for each probe or, with several models, for each model."""
        if len(self.models) == 1:
            return self.list_table()
        return self.table("", [Column("Run", wraps=True, group=None, cell=lambda row: self.models[row].label)])

    def list_table(self) -> Table:
        """For one model: a row for each probe."""
        columns = [
            Column("Probe", group=None, cell=lambda row: row["probe"] + (TRAINED if row["trained_on"] else "")),
            Column("Questions", COUNT, key="n"),
            Column("F1 before", SCORE, key="original_f1"),
            Column("F1", SCORE, key="f1"),
            Column("ΔF1", SIGNED, key="delta_f1"),
            Column("95% low", SIGNED, key="delta_f1_low"),
            Column("95% high", SIGNED, key="delta_f1_high"),
            Column(VERDICT_COLUMN, key="verdict"),
        ]
        if self._never_f1:
            columns.append(Column("Has-answer ΔF1", SIGNED, key="delta_has_answer_f1"))
        columns.append(Column("Changed", COUNT, key="changed"))
        columns.append(Column("Run", "", cell=lambda row: " ".join(map(str, row["runs"]))))
        notes = ["Changed counts the questions whose F1 moved. `rqa diff` of the clean run and another shows them."]
        title = f"{self.models[0].label} under the probes"
        return Table.of(title, columns, self.figures.values(), [*notes, *self.notes])

    def table(self, title: str, naming: Sequence[Column]) -> Table:
        """A row for each model, and a column for each probe. The items of `naming` are the indices of the rows."""
        warnings = Column(WARNINGS_COLUMN, wraps=True, cell=lambda row: warning_kinds(self.models[row].clean_runs))
        rows = range(len(self.models))
        data = [{"probes": {name: self.figures[row, name] for name in self.models[row].probes}} for row in rows]
        sizes: dict[str, dict[str, None]] = {}
        for (_, name), figures in self.figures.items():
            sizes.setdefault(name, {})[f"{figures['n']:,}"] = None
        notes = []
        if sizes:
            counts = ", ".join(f"{name} {' or '.join(own)}" for name, own in sizes.items())
            notes.append(f"F1 / EM, and beneath them ΔF1 with its interval. {SIGNS_NOTE} Questions: {counts}.")
        columns = [*naming, *self.grid.table_columns(), warnings]
        return Table.of(title, columns, rows, [*notes, *self.notes], data).without_empty_columns()

    @property
    def notes(self) -> list[str]:
        findings = self.scores.findings
        note = "A probe leaves out the questions that it does not apply to. "
        note += "ΔF1 is from the same questions unchanged, with a 95% interval."
        if len(findings) > 1:
            note += f" Verdicts are corrected for {len(findings)} comparisons (Holm)."
        notes = [note, *verdict_notes(findings, F1, self.seeds_hint)]
        clean = [source for (_, name), source in self.scores.sources.items() if name == CLEAN]
        if len({frozenset(question.key for question in source.matrix.questions) for source in clean}) > 1:
            notes.append("These models were scored on different questions. Give them the same with --val and --limit.")
        if any(source.matrix.is_tuned(0) for source in clean):
            notes.append("Weights or settings were chosen on the clean questions, which makes a drop look larger.")
        if "no-question" in self.scores.columns:
            notes.append("Under no-question a drop is right, and a score that stays high shows a shortcut.")
        notes += [f"{note} So a model can hold its F1 by abstaining." for note in never_notes(self._never_f1)]
        if self.grid.marks:
            notes.append(f"{TRAINED} It was trained on this probe, so its score says little about other such changes.")
        return notes + warning_notes([run for model in self.models for run in model.clean_runs])

    def _figures_at(self, place: Place) -> dict[str, Any]:
        row, name = place
        model = self.models[row]
        probed = model.probes[name]
        figures = {"name": model.label, "probe": name, "n": 0, "changed": 0, **_NO_FIGURES}
        figures |= {"trained_on": model.trained_on(name), "runs": [run.id for run in probed.runs] if probed else []}
        if place not in self.scores.cells:
            return figures

        cell, source = self.scores.cells[place], self.scores.sources[place]
        before, after = source.matrix.halves(0), source.matrix.halves(1)
        figures |= {"n": len(source.matrix.questions), "changed": changed_questions(source)}
        figures |= {"original_f1": source.matrix.sample(0).mean, "f1": cell.value, "em": cell.em}
        figures |= {"never_f1": before["never_f1"], "delta_has_answer_f1": None}
        if before["has_answer_f1"] is not None:
            figures["delta_has_answer_f1"] = after["has_answer_f1"] - before["has_answer_f1"]
        if cell.finding:
            delta, low, high, _ = cell.finding.difference
            figures |= {"delta_f1": delta, "delta_f1_low": low, "delta_f1_high": high, "verdict": cell.finding.verdict}
        return figures

    @property
    def _never_f1(self) -> float:
        return float(self.figures.get((0, CLEAN), {}).get("never_f1", 0))

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences) or "Probes"

    def _records(self) -> Sequence[Record]:
        return list(self.figures.values())

    def _repr_html_(self) -> str:
        return self.model_table()._repr_html_()
