"""A grid of scores, such as methods by data sets: its cells, its table's columns, and its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, HeatMap
from rqa_console.reports.render.table import Cell, Column
from rqa_console.reports.scores.statistics import Difference, Floats, paired_bootstrap
from rqa_console.workspace.answers import Grade, Graded

Grades = Sequence[Sequence[Grade]]
"""For each seed, the grades of the same questions in one order."""
INTERVALS_NOTE = "Lines are 95% intervals."


class GridCell(NamedTuple):
    f1: float
    em: float
    own: Difference
    """The F1 with its own interval."""
    difference: Difference | None = None
    verdict: str | None = None
    mark: str | None = None


@dataclass(frozen=True)
class Grid:
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Mapping[tuple[int, str], GridCell]
    """By a row's index and a column's name. There may be gaps."""
    against: str
    """What the differences are from."""
    never: Mapping[str, float] = field(default_factory=dict)
    """By column, what never answering would score."""

    def table_columns(self) -> list[Column]:
        parts = [("F1", ".1f", ""), ("EM", ".1f", " / {}"), ("mark", None, "{}"), ("ΔF1", "+.1f", "\n{}")]
        parts += [("verdict", None, "{}"), ("95% low", ".1f", " [{},"), ("95% high", ".1f", " {}]")]
        return [
            Column(f"{name} {part}", number_format, group=name, attached=attached)
            for name in self.columns
            for part, number_format, attached in parts
        ]

    def table_cells(self, row: int) -> list[Cell]:
        found: list[Cell] = []
        for cell in (self.cells.get((row, name)) for name in self.columns):
            delta, low, high, _ = (cell and cell.difference) or (None,) * 4
            found += [cell.f1, cell.em, cell.mark, delta, cell.verdict, low, high] if cell else [None] * 7
        return found

    def figure(self, title: str, kind: str | None, notes: Sequence[str] = ()) -> Figure | None:
        """Bars of F1 and of its differences, or a heat map of F1."""
        if not self.cells:
            return None
        lines = [[self.cells.get((row, name)) for name in self.columns] for row in range(len(self.rows))]
        if kind == "heat":
            return Figure(
                title, [HeatMap("F1", self.rows, self.columns, [[c and c.f1 for c in line] for line in lines])], notes
            )
        own = [[cell and Bar(*cell.own[:3]) for cell in line] for line in lines]
        paired = [[Bar(*c.difference[:3]) if c and c.difference else None for c in line] for line in lines]
        never = [Bar(level, level, level) if (level := self.never.get(name)) else None for name in self.columns]
        panels = [
            Bars("F1", self.columns, [*self.rows, *[NEVER] * any(never)], own + [never] * any(never)),
            Bars(f"ΔF1 from {self.against}", self.columns, self.rows, paired),
        ]
        return Figure(title, [panel for panel in panels if any(map(any, panel.bars))], [*notes, INTERVALS_NOTE])


def main_split(graded: Graded) -> Mapping[str, Grade]:
    """Its test questions, or else its val questions."""
    return graded.splits[min(graded.splits)]


def f1s_of(grades: Grades) -> Floats:
    return np.array([[grade.f1 for grade in seed] for seed in grades])


def against(reference: Floats | None, f1s: Floats, questions: Sequence[Grade], macro: bool = False) -> Difference:
    """With no reference, the mean itself and its interval."""
    sides = [np.zeros((1, len(questions))) if reference is None else reference, f1s]
    return paired_bootstrap(sides, [q.passage for q in questions], [q.dataset for q in questions], macro=macro)[0]


def cell_of(grades: Grades) -> GridCell:
    own = against(None, f1s_of(grades), grades[0])
    return GridCell(own.delta, float(np.mean([grade.em for seed in grades for grade in seed])), own)
