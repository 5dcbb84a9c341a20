"""Methods by data sets: a column for each data set, then the macro average and the worst one."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np

from engine.display import Record, Shown
from engine.evaluation.metrics import halves
from rqa_console.reports.render.table import Cell, Column, Table
from rqa_console.reports.render.terminal import WARNINGS_COLUMN
from rqa_console.reports.runs import OWN_CUT_NOTE, half_cells, half_columns, warning_kinds, warning_notes
from rqa_console.reports.scores.comparison import TUNED, TUNED_NOTE, Side, verdict_on, without_trained_on
from rqa_console.reports.scores.grid import Grades, Grid, GridCell, against, cell_of, f1s_of, main_split
from rqa_console.reports.scores.statistics import holm
from rqa_console.reports.scores.verdict import Finding, Verdict
from rqa_console.workspace.views import Run

T = TypeVar("T")
MACRO = "Macro average"


class Method(NamedTuple):
    """A row: sides that were scored on different data sets."""

    label: str
    sides: Sequence[Side]

    @property
    def runs(self) -> list[Run]:
        return [run for side in self.sides for run in side.all_runs]


def joined(
    items: Iterable[T], method: Callable[[T], Hashable], datasets: Callable[[T], Collection[str]]
) -> list[list[T]]:
    """Rows, in each of which the items have one method and no data set in common."""
    rows: list[tuple[Hashable, set[str], list[T]]] = []
    for item in items:
        key, own = method(item), set(datasets(item))
        if not (row := next((row for row in rows if row[0] == key and own.isdisjoint(row[1])), None)):
            rows.append(row := (key, set(), []))
        row[1].update(own)
        row[2].append(item)
    return [members for *_, members in rows]


def datasets_of(side: Side) -> list[str]:
    return list(dict.fromkeys(grade.dataset for grade in main_split(side.runs[0]).values()))


@dataclass(frozen=True, repr=False)
class DatasetTable(Shown):
    methods: Sequence[Method]
    grid: Grid
    grades: dict[tuple[int, str], Grades]
    notes: Sequence[str]

    @classmethod
    def of(cls, methods: Sequence[Method], reference: int | None) -> "DatasetTable":
        """`reference` is the index of the method that the others are set against."""
        names = list(dict.fromkeys(name for method in methods for side in method.sides for name in datasets_of(side)))
        grades: dict[tuple[int, str], Grades] = {}
        cells: dict[tuple[int, str], GridCell] = {}
        notes: list[str] = []
        for name in names:
            sides = {row: side for row, m in enumerate(methods) for side in m.sides if name in datasets_of(side)}
            keys, sides = _shared_questions(name, sides, reference, methods, notes)
            for row, side in sides.items():
                grades[row, name] = [[main_split(graded)[key] for key in keys] for graded in side.runs]
                tuned = any(not graded.chosen_on.isdisjoint(keys) for graded in side.runs)
                cells[row, name] = cell_of(grades[row, name])._replace(mark=TUNED if tuned else None)
        for row in range(len(methods)) if len(names) > 1 else ():
            if all((row, name) in cells for name in names):
                # Where data sets have different numbers of seeds, each takes its own in turn.
                seeds = range(int(np.lcm.reduce([len(grades[row, name]) for name in names])))
                own = [grades[row, name] for name in names]
                grades[row, MACRO] = [[grade for some in own for grade in some[seed % len(some)]] for seed in seeds]
                mean = against(None, f1s_of(grades[row, MACRO]), grades[row, MACRO][0], macro=True)
                mark = next(filter(None, (cells[row, name].mark for name in names)), None)
                cells[row, MACRO] = GridCell(mean.delta, fmean(cells[row, name].em for name in names), mean, mark=mark)
        differences = {
            (row, name): against(f1s_of(grades[reference, name]), f1s_of(own), own[0], macro=name == MACRO)
            for (row, name), own in grades.items()
            if reference is not None and row != reference and (reference, name) in grades
        }
        for (place, found), p in zip(differences.items(), holm([d.p for d in differences.values()]), strict=True):
            passages = len({grade.passage for grade in grades[place][0]})
            verdict = verdict_on(found.delta, p, passages, methods[place[0]].runs)
            cells[place] = cells[place]._replace(difference=found, verdict=verdict)
        columns = [*names, *[MACRO] * (len(names) > 1)]
        never = {n: 100 * fmean(not q.has_answer for q in own[0]) for (_, n), own in grades.items() if n != MACRO}
        never |= {MACRO: fmean(never.values())} if len(never) > 1 else {}
        grid = Grid([method.label for method in methods], columns, cells, methods[reference or 0].label, never)
        return cls(methods, grid, grades, [*_notes(methods, grid, grades, len(differences)), *notes])

    def table(self, title: str, naming: Sequence[Column], names: Sequence[Sequence[Cell]]) -> Table:
        """`names` has each row's cells for the `naming` columns."""
        columns = [*naming, *self.grid.table_columns()]
        columns += [
            Column("Worst F1", ".1f", group="Worst"),
            Column("Worst data set", "", group="Worst", attached="\n{}"),
        ]
        columns += [*half_columns(), Column(WARNINGS_COLUMN, wraps=True, group="halves")]
        rows: list[list[Cell]] = []
        for row, (method, data) in enumerate(zip(self.methods, self.row_data(), strict=True)):
            worst = [data["datasets"][name], name] if (name := data["worst_dataset"]) else [None, None]
            rows.append(
                [*names[row], *self.grid.table_cells(row), *worst, *half_cells(data), warning_kinds(method.runs)]
            )
        return Table(title, columns, rows, self.notes, self.row_data()).without_empty_columns()

    def method_table(self) -> Table:
        return self.table("", [Column("Method", wraps=True, group=None)], [[method.label] for method in self.methods])

    @property
    def verdict(self) -> Verdict:
        """By the last column, which with several data sets is their macro average."""
        last = [
            (self.methods[row], cell) for (row, name), cell in self.grid.cells.items() if name == self.grid.columns[-1]
        ]
        findings = [
            Finding(method.label, cell.difference, cell.verdict, bool(cell.mark), method.runs)
            for method, cell in last
            if cell.difference and cell.verdict
        ]
        reference = next((method.runs for method in self.methods if method.label == self.grid.against), [])
        return Verdict.on(findings, self.grid.against, reference, " as a macro average" * (MACRO in self.grid.columns))

    def _summary(self) -> str:
        return " ".join(self.verdict.sentences) or f"{len(self.methods)} methods by data set"

    def _records(self) -> Sequence[Record]:
        return self.method_table()._records()

    def _repr_html_(self) -> str:
        return self.method_table()._repr_html_()

    def row_data(self) -> list[dict[str, Any]]:
        found = []
        for row, method in enumerate(self.methods):
            f1s = {name: cell.f1 for (own, name), cell in self.grid.cells.items() if own == row and name != MACRO}
            is_whole = f1s.keys() >= set(self.grid.columns) - {MACRO} and bool(f1s)
            answers = [
                (g.f1, g.has_answer, g.abstained) for name in f1s for seed in self.grades[row, name] for g in seed
            ]
            found.append(
                {
                    "datasets": f1s,
                    "macro_f1": fmean(f1s.values()) if is_whole else None,
                    "worst_dataset": min(f1s, key=f1s.__getitem__) if is_whole and len(f1s) > 1 else None,
                    **(halves(answers) if answers else {}),
                    "runs": [run.id for run in method.runs],
                    "warnings": [warning for run in method.runs for warning in run.warnings],
                }
            )
        return found


def _shared_questions(
    name: str, sides: dict[int, Side], reference: int | None, methods: Sequence[Method], notes: list[str]
) -> tuple[list[str], dict[int, Side]]:
    """The questions of one column, and the sides that have them. The reference's decide."""
    first = sides.get(-1 if reference is None else reference) or next(iter(sides.values()))
    keys = everything = [key for key, grade in main_split(first.runs[0]).items() if grade.dataset == name]
    kept = {}
    for row, side in sorted(sides.items(), key=lambda pair: pair[1] is not first):
        if shared := [key for key in keys if all(key in main_split(graded) for graded in side.runs)]:
            keys, kept[row] = shared, side
        else:
            notes.append(f"{methods[row].label} was scored on other questions of {name}, so it has no score there.")
    sizes = [sum(grade.dataset == name for grade in main_split(side.runs[0]).values()) for side in kept.values()]
    if len(keys) < max([len(everything), *sizes]):
        notes.append(f"Only the {len(keys):,} questions of {name} that every row scored count.")
    unseen, seen_notes = without_trained_on(keys, [graded for side in kept.values() for graded in side.runs])
    notes += [f"{name}: {note}" for note in seen_notes]
    return unseen, kept if unseen else {}


def _notes(methods: Sequence[Method], grid: Grid, grades: dict[tuple[int, str], Grades], compared: int) -> list[str]:
    asked = {name: own[0] for (_, name), own in grades.items() if name != MACRO}
    if not asked:
        return []
    sides, runs = [side for method in methods for side in method.sides], [run for m in methods for run in m.runs]
    seeds = sorted({len(side.runs) for side in sides})
    sizes = ", ".join(f"{name} {len(questions):,}" for name, questions in asked.items())
    mean = f", as a mean over {' or '.join(map(str, seeds))} seeds" * (seeds != [1])
    notes = [f"F1 / EM by the {sides[0].runs[0].decoder} decoder{mean}. Questions: {sizes}."]
    if any(left_out := [run.spec.get("leave_out") for run in runs if run.total_steps]):
        subject = "Each trained model" if all(left_out) else "Some trained models, but not all,"
        notes.append(f"{subject} had the column's data set left out of training and validation.")
    if compared:
        notes.append(
            f"Beneath: ΔF1 from {grid.against}, with a 95% interval from a paired bootstrap over passages"
            f"{' and seeds' * (seeds != [1])}. * marks p < 0.05, corrected for {compared} comparisons (Holm)."
            + " With one seed, it leaves training noise out."
            * (seeds[0] == 1)
        )
    if any(cell.verdict == "suspect" for cell in grid.cells.values()):
        notes.append("? marks a gain by a run that collapsed or diverged.")
    if any(grid.never.values()):
        never = (f"{name} {grid.never[name]:.1f}" for name in asked)
        notes.append(f"Never answering would score: {', '.join(never)}.")
    notes += [TUNED_NOTE] * any(cell.mark for cell in grid.cells.values())
    return notes + warning_notes(runs) + [OWN_CUT_NOTE] * any(run.uses_own_cut for run in runs)
