"""Widgets that show a report's tables: whole for reading, or with a cursor for choosing a row."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from rqa_console.reports.render.table import Cell, Table
from rqa_console.reports.render.terminal import Drawn
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.tui.keys import bind_cursor
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import FlowText, LiveText
from rqa_console.tui.widgets.table_columns import GridColumns, is_grid, list_columns

NO_ANSWERS_IN_CELL = "This cell has no answers of its own. Use ← and → to go to the score on one data set."
_MAX_HIDDEN_CELL_WIDTH = 500


class TableStack(VerticalScroll):
    """Whole tables and messages, one under another. A wide table is split, as on the command line."""

    def __init__(self) -> None:
        super().__init__()
        self._text = Static(markup=False)
        self._shown_parts: Sequence[Table | str] = ()

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, *parts: Table | str) -> None:
        if parts == self._shown_parts:
            return
        self._shown_parts = parts
        renderables: list[RenderableType] = []
        for part in parts:
            if renderables:
                renderables.append(Text())
            if isinstance(part, str):
                renderables.append(Text(terminal_safe(part), "dim"))
            else:
                renderables.append(Drawn(part))
        self._text.update(Group(*renderables))


class ReportTable(Vertical):
    """A report's table with a cursor on a row or, in a grid of scores, on a cell.

    Columns that do not fit are written out beneath it, for the current row.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*bind_cursor("Move to another column")]

    def __init__(self) -> None:
        super().__init__()
        self.table: Table | None = None
        self.listing = Listing[int](row_key=lambda row_index: row_index)
        self._grid: GridColumns | None = None
        self._cursor_column = 0
        self._hidden_cells = FlowText(classes="hidden-cells")
        self._notes = LiveText(classes="notes")

    def compose(self) -> ComposeResult:
        yield self.listing
        yield self._hidden_cells
        yield VerticalScroll(self._notes, classes="table-notes")

    @property
    def current_column(self) -> str | None:
        """In a grid of scores, what the column under the cursor is about, such as a data set."""
        return self._grid.names[self._cursor_column] if self._grid else None

    @property
    def current_cells(self) -> dict[str, Cell]:
        """The row under the cursor, by column title. It is empty if there is no row."""
        row = self.listing.current
        if not self.table or row is None:
            return {}
        return {column.title: cell for column, cell in zip(self.table.columns, self.table.rows[row], strict=True)}

    def show(self, table: Table) -> None:
        if table == self.table:
            return
        self.table = table
        self._grid = GridColumns(table) if is_grid(table) else None
        self.listing.set_class(not table.columns, "-no-columns")
        self._show_columns()
        self._notes.show(Text("\n".join(map(one_line, table.notes))))
        self.refresh_bindings()

    def show_message(self, message: str) -> None:
        """Show a message in place of a table."""
        self.show(Table("", [], [], [message]))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Leave the arrow keys to the screen, unless the table is a grid."""
        return action != "cursor" or self._grid is not None

    def action_cursor(self, direction: int) -> None:
        self._cursor_column += direction
        self._show_columns()

    def _show_columns(self) -> None:
        assert self.table
        if self._grid:
            self._cursor_column = max(0, min(self._cursor_column, len(self._grid.names) - 1))
            columns = self._grid.build(self._cursor_column, lambda row: row == self.listing.current)
        else:
            columns = list_columns(self.table)
        self.listing.show(range(len(self.table.rows)), columns)

    @on(Listing.CursorMoved)
    def _show_hidden_cells(self) -> None:
        """Write out the current row's cells in the columns that do not fit, and the interval of a grid's cell."""
        row = self.listing.current
        cells_by_title: dict[str, Text | str] = {}
        if row is not None:
            if self._grid:  # A narrow column leaves out its cells' intervals.
                cells_by_title[str(self.current_column)] = self._grid.interval_at(row, self._cursor_column)
            for column in self.listing.hidden_columns:
                cells_by_title[column.title] = column.cell(row, _MAX_HIDDEN_CELL_WIDTH)
        entries = []
        for title, cell in cells_by_title.items():
            if title and str(cell).strip():
                entries.append(Text.assemble((f"{one_line(title)} ", "dim"), cell))
        self._hidden_cells.show_entries(entries)
