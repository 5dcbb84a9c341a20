"""A table as plain data, before it is drawn or exported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

from engine.display import Record, Shown, html_table
from rqa_console.reports.render.text import one_line

Cell = str | int | float | None

# The usual values of `Column.number_format`.
SCORE = ".2f"
SIGNED = "+z.2f"
COUNT = ",d"
P_VALUE = ".3f"

_SMALLEST_P_VALUE_SHOWN = 0.001
# The symbol that stands for a verdict or a footnote in an attached column.
_SYMBOLS = {"better": "*", "worse": "*", "ahead": "^", "behind": "^", "suspect": "?", "†": "†", "‡": "‡"}
COLUMN_GAP = 2
"""The spaces between two columns."""


class Column(NamedTuple):
    """A column's title, its formatting, and how it gets its cell from the item that a row stands for."""

    title: str
    number_format: str | None = None
    """The format of its numbers. A column that has one, even "", is aligned to the right."""
    wraps: bool = False
    """Whether its cells may wrap onto more lines."""
    group: str | None = ""
    """A wide table is split between groups. Columns whose group is None label the row, and repeat in every part."""
    append_to_left_as: str = ""
    """A template, such as " ({})", by which the cell is appended to the cell on its left when the table is drawn.

    Text after a newline goes beneath that cell. CSV and JSON keep the column separate.
    """
    key: str = ""
    """The key of the cell, if the items are mappings."""
    cell: Callable[[Any], Cell] | None = None
    """The function that gives an item's cell, for any other items."""
    export_title: str = ""
    """The column's name in CSV and JSON, if that differs from `title`. Programs rely on it."""

    def cell_of(self, item: Any) -> Cell:
        """This column's value for an item. An item that is None gives an empty cell."""
        if item is None:
            return None
        if self.cell:  # A column has either a function that computes the value, or the key of it in a dict.
            return self.cell(item)
        value: Cell = item.get(self.key)
        return value

    def of(self, get_part: Callable[[Any], Any]) -> "Column":
        """A copy of this column that takes its cell from `get_part(item)`, and not from the item itself."""
        return self._replace(cell=lambda item: self.cell_of(get_part(item)))

    def show(self, cell: Cell) -> str:
        """Format a cell for display.

        A text column that is drawn inside its left neighbour shows only a symbol, such as * for better.
        """
        if cell is None:
            return ""
        if isinstance(cell, str):
            if self.append_to_left_as and self.number_format is None:
                return _SYMBOLS.get(cell, "")
            return one_line(cell)
        if self.number_format == P_VALUE and cell < _SMALLEST_P_VALUE_SHOWN:
            return f"<{_SMALLEST_P_VALUE_SHOWN}"
        return format(cell, self.number_format or "")


@dataclass(frozen=True, repr=False)
class Table(Shown):
    """A title, columns, rows of unformatted values, and notes to print beneath them."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    row_data: Sequence[Mapping[str, Any]] = ()
    """Extra keys for each row, which only the JSON export includes."""

    @classmethod
    def of(
        cls,
        title: str,
        columns: Sequence[Column],
        items: Iterable[Any],
        notes: Sequence[str] = (),
        row_data: Sequence[Mapping[str, Any]] = (),
    ) -> "Table":
        """Build a table with a row for each item. Each column takes its cell from the item.

        `row_data` has more keys for each row, which only the JSON export includes.
        """
        rows = [[column.cell_of(item) for column in columns] for item in items]
        return cls(title, columns, rows, notes, row_data)

    def shown_rows(self) -> list[list[str]]:
        """The rows, with every cell formatted for display."""
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    def widths(self, fold_titles: bool = False) -> list[int]:
        """Each column's width in characters. With `fold_titles`, a title needs only the width of its longest word."""
        rows = self.shown_rows()
        widths = []
        for index, column in enumerate(self.columns):
            title_lines = column.title.split() if fold_titles else [column.title]
            cells = [row[index] for row in rows]
            widths.append(max(map(len, title_lines + cells), default=0))
        return widths

    def without_empty_columns(self) -> "Table":
        def has_values(index: int) -> bool:
            return any(row[index] not in (None, "") for row in self.rows)

        return self._select_columns([index for index in range(len(self.columns)) if has_values(index)])

    def merged(self, stacked: bool = True) -> "Table":
        """The table for display, with each `append_to_left_as` column joined to the column on its left.

        A template is a format such as " / {}". The joined column is titled by its `group`, if it has one. With
        `stacked`, text after a newline in a cell gets a second row. Without it, that text follows on the same line.
        """
        if not any(column.append_to_left_as for column in self.columns):
            return self

        columns: list[Column] = []
        for column in self.columns:
            if column.append_to_left_as:
                host = columns[-1]
                columns[-1] = host._replace(title=host.group or host.title)
            else:
                columns.append(column)

        rows: list[Sequence[Cell]] = []
        for row in self.shown_rows():
            cells = self._join_attached_cells(row)
            if stacked:
                rows += _stacked_rows(cells)
            else:
                rows.append([cell.replace("\n", " ") for cell in cells])
        return replace(self, columns=columns, rows=rows, row_data=())

    def split(self, width: int, fold_titles: bool = False) -> list["Table"]:
        """Cut a wide table into parts of about `width` characters at most, each with the columns that label rows.

        With `fold_titles`, a column's title may wrap, and needs only the width of its longest word.
        """
        # The group None marks a column that labels the rows, such as a name.
        label_columns = [index for index, column in enumerate(self.columns) if column.group is None]
        if not label_columns:
            return [self]

        widths = [column_width + COLUMN_GAP for column_width in self.widths(fold_titles)]
        room = width + COLUMN_GAP - sum(widths[index] for index in label_columns)
        # Very long labels wrap, so they do not squeeze out the other columns.
        least_room = width * 3 // 4 if fold_titles else width // 2

        parts = []
        for indices in self._pack_groups(widths, max(room, least_room)):
            part = self._select_columns(sorted(label_columns + indices))
            # Text beneath a cell is stored as an extra row, which is blank in the parts that lack that cell.
            filled_rows = [row for row in part.rows if set(row) != {""}]
            parts.append(replace(part, rows=filled_rows))
        return parts

    def export_titles(self) -> list[str]:
        """The columns' names in CSV and JSON."""
        return [column.export_title or column.title for column in self.columns]

    def as_dict(self) -> dict[str, Any]:
        """The table as JSON, with unrounded values."""
        titles = self.export_titles()
        records = [dict(zip(titles, row, strict=True)) for row in self.rows]
        # `row_data` has more keys for each row, which only JSON shows. A table may have none.
        no_keys: dict[str, Any] = {}
        rows = [record | dict(extra) for record, extra in zip_longest(records, self.row_data, fillvalue=no_keys)]
        return {"title": self.title, "columns": titles, "rows": rows, "notes": list(self.notes)}

    def _join_attached_cells(self, row: Sequence[str]) -> list[str]:
        """A formatted row, with the text of each attached column appended to the cell on its left."""
        cells: list[str] = []
        for column, text in zip(self.columns, row, strict=True):
            if not column.append_to_left_as:
                cells.append(text)
            elif text:
                cells[-1] += column.append_to_left_as.format(text)
        return cells

    def _pack_groups(self, widths: Sequence[int], room: int) -> list[list[int]]:
        """Divide the indices of the grouped columns into parts that are at most `room` characters wide.

        A group stays whole, unless it is too wide for a part of its own. Then it starts a new part, and is cut. Columns
        whose group is None label the rows, and are left out.
        """
        groups: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            if column.group is not None:
                groups.setdefault(column.group, []).append(index)

        def fits(indices: Sequence[int]) -> bool:
            return sum(widths[index] for index in indices) <= room

        parts: list[list[int]] = [[]]
        for members in groups.values():
            if parts[-1] and not fits(parts[-1] + members):
                parts.append([])
            for index in members:
                if parts[-1] and not fits([*parts[-1], index]):
                    parts.append([])
                parts[-1].append(index)
        return parts

    def _select_columns(self, indices: Sequence[int]) -> "Table":
        columns = [self.columns[index] for index in indices]
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, columns=columns, rows=rows)

    # `Shown` and notebooks call these three.

    def _summary(self) -> str:
        return f"{self.title or 'Table'}: {len(self.rows):,} rows"

    def _records(self) -> Sequence[Record]:
        records: list[Record] = self.as_dict()["rows"]
        return records

    def _repr_html_(self) -> str:
        """The table as HTML, which a notebook shows. Columns that share a cell on screen are merged first."""
        table = self.merged()
        titles = [column.title for column in table.columns]
        return html_table(self.title, titles, table.shown_rows(), map(one_line, self.notes))


def _stacked_rows(cells: Sequence[str]) -> list[Sequence[Cell]]:
    """A row of the cells' first lines and, if any cell has a second line, a row of those."""
    first_lines = []
    second_lines = []
    for cell in cells:
        first_line, _, second_line = cell.partition("\n")
        first_lines.append(first_line)
        second_lines.append(second_line)
    if any(second_lines):
        return [first_lines, second_lines]
    return [first_lines]
