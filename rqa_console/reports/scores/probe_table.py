"""What each probe costs a run. Every probed question is set against its original."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.augment.probes import CLEAN
from engine.display import Record, Shown
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Cell, Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.runs import never_notes, warning_kinds, warning_notes
from rqa_console.reports.scores.comparison import Side, verdict_on
from rqa_console.reports.scores.grid import Grid, GridCell, against, cell_of, f1s_of, main_split
from rqa_console.reports.scores.statistics import holm
from rqa_console.reports.scores.verdict import Verdict
from rqa_console.workspace.views import Run

TRAINED = "‡"
_NO_FIGURES = dict.fromkeys(["original_f1", "f1", "em", "delta_f1", "delta_f1_low", "delta_f1_high", "verdict"])


class Probed(NamedTuple):
    """A model's runs under each probe, `clean` among them. None stands for a probe that applied to no question."""

    label: str
    sides: Mapping[str, Side | None]
    lineage: Sequence[Run]
    """The runs that made the model."""

    def trained_on(self, probe: str) -> bool:
        return any(probe in str(run.spec.get("augment")).split("+") and run.spec.get("n_aug") for run in self.lineage)

    @property
    def clean_runs(self) -> list[Run]:
        """Warnings are of the model as it reads clean data."""
        return side.all_runs if (side := self.sides.get(CLEAN)) else []


def lineage_of(runs: Sequence[Run], everything: Mapping[int, Run]) -> list[Run]:
    parents = [everything[parent] for parent in {p for run in runs for p in run.parents} if parent in everything]
    return [*runs, *(lineage_of(parents, everything) if parents else ())]


@dataclass(frozen=True, repr=False)
class ProbeTable(Shown):
    models: Sequence[Probed]
    grid: Grid
    figures: Mapping[tuple[int, str], dict[str, Any]]
    """By a model's index and a probe's name, the row of `rqa probe --json`."""

    @classmethod
    def of(cls, models: Sequence[Probed]) -> "ProbeTable":
        cells: dict[tuple[int, str], GridCell] = {}
        figures: dict[tuple[int, str], dict[str, Any]] = {}
        passages = {}
        for row, model in enumerate(models):
            for name, side in model.sides.items():
                mark = TRAINED if model.trained_on(name) else None
                figures[row, name] = {"name": model.label, "probe": name, "n": 0, "changed": 0, **_NO_FIGURES}
                figures[row, name] |= {
                    "trained_on": bool(mark),
                    "runs": [run.id for run in side.all_runs] if side else [],
                }
                if not side or not (clean := model.sides.get(CLEAN)):
                    continue
                splits = [main_split(graded) for graded in (*clean.runs, *side.runs)]
                keys = [key for key in splits[0] if all(key in split for split in splits)]
                if not keys:
                    continue
                before, after = ([[main_split(g)[key] for key in keys] for g in one.runs] for one in (clean, side))
                # A seed's clean and probed scores are of one model, so they are resampled together.
                gaps, answerable = f1s_of(after) - f1s_of(before), np.array([grade.has_answer for grade in before[0]])
                difference = None if name == CLEAN else against(None, gaps, before[0])
                cell = cells[row, name] = cell_of(after)._replace(difference=difference, mark=mark)
                passages[row, name] = len({grade.passage for grade in before[0]})
                figures[row, name] |= {
                    "n": len(keys),
                    "original_f1": float(f1s_of(before).mean()),
                    "f1": cell.f1,
                    "em": cell.em,
                    **dict(zip(("delta_f1", "delta_f1_low", "delta_f1_high"), difference or (), strict=False)),
                    "changed": round(np.count_nonzero(gaps) / len(gaps)),
                    "delta_has_answer_f1": float(gaps[:, answerable].mean()) if answerable.any() else None,
                    "never_f1": 100 - 100 * float(answerable.mean()),
                }
        found = {place: cell.difference for place, cell in cells.items() if cell.difference}
        for (place, difference), p in zip(found.items(), holm([one.p for one in found.values()]), strict=True):
            verdict = verdict_on(difference.delta, p, passages[place], models[place[0]].clean_runs)
            cells[place], figures[place]["verdict"] = cells[place]._replace(verdict=verdict), verdict
        names = list(dict.fromkeys([CLEAN, *(name for model in models for name in model.sides)]))
        return cls(models, Grid([model.label for model in models], names, cells, "the same questions, clean"), figures)

    def _summary(self) -> str:
        return " ".join(self.verdict.sentences) or "Probes"

    def _records(self) -> Sequence[Record]:
        return list(self.figures.values())

    def _repr_html_(self) -> str:
        return self.model_table()._repr_html_()

    def as_dict(self) -> dict[str, Any]:
        return {"rows": [row for row in self.figures.values() if row["probe"] != CLEAN], "notes": self.notes}

    @property
    def verdict(self) -> Verdict:
        """The greatest cost of a probe that keeps the answer."""
        costs = [row for row in self.figures.values() if row["verdict"] == "worse" and row["probe"] != "no-question"]
        if not costs:
            return Verdict(["No probe is shown to lower a score."] * any(r["verdict"] for r in self.figures.values()))
        worst = min(costs, key=lambda row: row["delta_f1"])
        gap = "{delta_f1:+.2f} F1 (95% interval {delta_f1_low:+.2f} to {delta_f1_high:+.2f})".format_map(worst)
        return Verdict([f"The greatest cost is that of {worst['probe']} to {worst['name']}: {gap}."])

    def model_table(self) -> Table:
        """A row for each probe or, with several models, for each model."""
        names = [[model.label] for model in self.models]
        return self.table("", [Column("Run", wraps=True, group=None)], names) if len(names) > 1 else self.list_table()

    def list_table(self) -> Table:
        """For one model: a row for each probe."""
        keys = {"n": Column("Questions", COUNT), "original_f1": Column("F1 before", SCORE), "f1": Column("F1", SCORE)}
        keys |= {"delta_f1": Column("ΔF1", SIGNED), "delta_f1_low": Column("95% low", SIGNED)}
        keys |= {"delta_f1_high": Column("95% high", SIGNED), "verdict": Column(VERDICT_COLUMN)}
        keys |= {"delta_has_answer_f1": Column("Has-answer ΔF1", SIGNED)} if self._never_f1 else {}
        keys |= {"changed": Column("Changed", COUNT)}
        rows: list[list[Cell]] = [
            [row["probe"] + TRAINED * row["trained_on"], *map(row.get, keys), " ".join(map(str, row["runs"]))]
            for row in self.figures.values()
        ]
        notes = ["Changed counts the questions whose F1 moved. `rqa diff` of the clean run and another shows them."]
        columns = [Column("Probe", group=None), *keys.values(), Column("Run", "")]
        return Table(f"{self.models[0].label} under the probes", columns, rows, [*notes, *self.notes])

    def table(self, title: str, naming: Sequence[Column], names: Sequence[Sequence[Cell]]) -> Table:
        """A row for each model, and a column for each probe."""
        columns = [*naming, *self.grid.table_columns(), Column(WARNINGS_COLUMN, wraps=True)]
        rows = [
            [*names[row], *self.grid.table_cells(row), warning_kinds(model.clean_runs)]
            for row, model in enumerate(self.models)
        ]
        data = [{"probes": {n: f for (own, n), f in self.figures.items() if own == row}} for row in range(len(rows))]
        sizes = {n: {f"{f['n']:,}": 0 for (_, own), f in self.figures.items() if own == n} for n in self.grid.columns}
        counts = ", ".join(f"{name} {' or '.join(some)}" for name, some in sizes.items() if some)
        notes = [f"F1 / EM, and beneath them ΔF1 with its interval. * marks p < 0.05. Questions: {counts}."]
        return Table(title, columns, rows, notes * bool(counts) + self.notes, data).without_empty_columns()

    @property
    def _never_f1(self) -> float:
        return float(self.figures.get((0, CLEAN), {}).get("never_f1", 0))

    @property
    def notes(self) -> list[str]:
        compared = sum(bool(cell.difference) for cell in self.grid.cells.values())
        notes = [
            "A probe leaves out the questions that it does not apply to. ΔF1 is from the same questions unchanged, "
            "with a 95% interval over passages."
            + f" Verdicts are corrected for {compared} comparisons (Holm)."
            * (compared > 1)
        ]
        clean = [side.runs[0] for model in self.models if (side := model.sides.get(CLEAN))]
        if len({frozenset(main_split(graded)) for graded in clean}) > 1:
            notes.append("These models were scored on different questions. Give them the same with --val and --limit.")
        if any(not graded.chosen_on.isdisjoint(main_split(graded)) for graded in clean):
            notes.append("Weights or settings were chosen on the clean questions, which makes a drop look larger.")
        if "no-question" in self.grid.columns:
            notes.append("Under no-question a drop is right, and a score that stays high shows a shortcut.")
        if self._never_f1:
            notes += [f"{note} So a model can hold its F1 by abstaining." for note in never_notes(self._never_f1)]
        if any(cell.mark for cell in self.grid.cells.values()):
            notes.append(f"{TRAINED} It was trained on this probe, so its score says little about other such changes.")
        return notes + warning_notes([run for model in self.models for run in model.clean_runs])
