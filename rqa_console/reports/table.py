"""A table as data, before it is drawn or exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rqa_console.reports.text import one_line

Cell = str | int | float | None
SCORE = ".2f"
SIGNED = "+.2f"
COUNT = ",d"


class Column(NamedTuple):
    title: str
    number_format: str | None = None
    """Set for columns that are aligned to the right."""
    wraps: bool = False

    def show(self, cell: Cell) -> str:
        if cell is None:
            return ""
        return one_line(cell) if isinstance(cell, str) else format(cell, self.number_format or "")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    def shown_rows(self) -> list[list[str]]:
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    def without_empty_columns(self) -> "Table":
        used = [i for i in range(len(self.columns)) if any(row[i] not in (None, "") for row in self.rows)]
        return Table(
            self.title, [self.columns[i] for i in used], [[row[i] for i in used] for row in self.rows], self.notes
        )
