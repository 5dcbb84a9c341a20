"""A table as data, before it is drawn or exported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

from engine.display import Record, Shown, html_table
from rqa_console.reports.render.text import one_line

Cell = str | int | float | None
SCORE = ".2f"
SIGNED = "+z.2f"
COUNT = ",d"
P_VALUE = ".3f"
MARKS = {"better": "*", "worse": "*", "ahead": "^", "behind": "^", "suspect": "?", "†": "†", "‡": "‡"}
"""How a text shows in an attached column."""
_GAP = 2


class Column(NamedTuple):
    """A title, a look, and a way to get each row's cell from the item that the row stands for."""

    title: str
    number_format: str | None = None
    """Set for columns that are aligned to the right."""
    wraps: bool = False
    group: str | None = ""
    """A wide table is split between groups. Columns of no group name the row, and are in every part."""
    attached: str = ""
    """For people's eyes, the form in which it joins the cell before it. After a newline, it goes beneath that cell."""

    key: str = ""
    """For items that are mappings, the key of the cell."""
    cell: Callable[[Any], Cell] | None = None
    """For other items, what gives the cell."""

    def cell_of(self, item: Any) -> Cell:
        if item is None:
            return None
        return self.cell(item) if self.cell else item.get(self.key)

    def of(self, part: Callable[[Any], Any]) -> "Column":
        """This column, for items that hold its own kind of item as a part. A part that is None gives an empty cell."""
        return self._replace(cell=lambda item: self.cell_of(part(item)))

    def show(self, cell: Cell) -> str:
        if cell is None:
            return ""
        if isinstance(cell, str) and self.attached and self.number_format is None:
            return MARKS.get(cell, "")
        if isinstance(cell, str):
            return one_line(cell)
        return "<0.001" if self.number_format == P_VALUE and cell < 0.001 else format(cell, self.number_format or "")


@dataclass(frozen=True, repr=False)
class Table(Shown):
    """Columns, rows of plain values, and notes."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    row_data: Sequence[Mapping[str, Any]] = ()
    """More keys for each row in JSON."""

    @classmethod
    def of(
        cls,
        title: str,
        columns: Sequence[Column],
        items: Iterable[Any],
        notes: Sequence[str] = (),
        row_data: Sequence[Mapping[str, Any]] = (),
    ) -> "Table":
        """A row for each item, whose cells the columns give."""
        return cls(title, columns, [[column.cell_of(item) for column in columns] for item in items], notes, row_data)

    def merged(self, stacked: bool = True) -> "Table":
        """With each attached column in the cell that it joins, under its group's name. A row may become two."""
        if not any(column.attached for column in self.columns):
            return self
        columns = [
            column._replace(title=column.group or column.title) if after and after.attached else column
            for column, after in zip(self.columns, [*self.columns[1:], None], strict=True)
            if not column.attached
        ]
        rows: list[Sequence[Cell]] = []
        for row in self.shown_rows():
            cells: list[str] = []
            for column, text in zip(self.columns, row, strict=True):
                cells += [] if column.attached else [""]
                cells[-1] += (column.attached or "{}").format(text) if text else ""
            above, beneath = zip(*(cell.partition("\n")[::2] for cell in cells), strict=True)
            rows += [above, *[beneath] * any(beneath)] if stacked else [[cell.replace("\n", " ") for cell in cells]]
        return replace(self, columns=columns, rows=rows, row_data=())

    def shown_rows(self) -> list[list[str]]:
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    def widths(self, fold_titles: bool = False) -> list[int]:
        titles = [column.title.split() if fold_titles else [column.title] for column in self.columns]
        rows = self.shown_rows()
        return [max(map(len, [*words, *(row[i] for row in rows)]), default=0) for i, words in enumerate(titles)]

    def without_empty_columns(self) -> "Table":
        return self._only([i for i in range(len(self.columns)) if any(row[i] not in (None, "") for row in self.rows)])

    def split(self, width: int, fold_titles: bool = False) -> list["Table"]:
        """Parts of at most about `width` characters. A group is cut only if it does not fit a part of its own."""
        keys = [i for i, column in enumerate(self.columns) if column.group is None]
        if not keys:
            return [self]
        widths = [size + _GAP for size in self.widths(fold_titles)]
        room = max(width + _GAP - sum(widths[i] for i in keys), width * 3 // 4 if fold_titles else width // 2)
        parts: list[list[int]] = [[]]
        for group in dict.fromkeys(column.group for column in self.columns if column.group is not None):
            members = [i for i, column in enumerate(self.columns) if column.group == group]
            for run in [members] if sum(widths[i] for i in members) <= room else [[], *([i] for i in members)]:
                if parts[-1] and (not run or sum(widths[i] for i in parts[-1] + run) > room):
                    parts.append([])
                parts[-1] += run
        pieces = (self._only(sorted(keys + part)) for part in parts)
        # A row's second line may have nothing in this part.
        return [replace(piece, rows=[row for row in piece.rows if set(row) != {""}]) for piece in pieces]

    def as_dict(self) -> dict[str, Any]:
        titles = [column.title for column in self.columns]
        rows = [dict(zip(titles, row, strict=True)) for row in self.rows]
        rows = [row | dict(more) for row, more in zip_longest(rows, self.row_data, fillvalue=dict[str, Any]())]
        return {"title": self.title, "columns": titles, "rows": rows, "notes": list(self.notes)}

    def _summary(self) -> str:
        return f"{self.title or 'Table'}: {len(self.rows):,} rows"

    def _records(self) -> Sequence[Record]:
        return self.as_dict()["rows"]  # type: ignore[no-any-return]

    def _repr_html_(self) -> str:
        shown = self.merged()
        return html_table(self.title, [c.title for c in shown.columns], shown.shown_rows(), map(one_line, self.notes))

    def _only(self, kept: Sequence[int]) -> "Table":
        return replace(
            self, columns=[self.columns[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows]
        )
