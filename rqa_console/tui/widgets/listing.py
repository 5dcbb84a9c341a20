"""A table with a cursor that draws only the rows in view. Textual's DataTable measures every row that it is given."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.list_columns import (
    COLUMN_GAP,
    CURSOR,
    SCROLLBAR_WIDTH,
    ListColumn,
    fit_columns,
    render_cells,
)
from rqa_console.tui.widgets.live_text import catch_render_errors

T = TypeVar("T")
_HEADER_HEIGHT = 1


class Listing(ScrollView, Generic[T], can_focus=True, inherit_bindings=False):
    """A scrolling table with a fixed header and a cursor."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"listing--header", "listing--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "first_row", show=False),
        Binding("end", "last_row", show=False),
    ]

    @dataclass
    class CursorMoved(Message):
        """The cursor is on another row, or its row was replaced."""

        by_user: bool

    @dataclass
    class HeaderClicked(Message):
        """The user clicked the title of a column."""

        title: str

    def __init__(self, row_key: Callable[[T], Hashable], columns: Sequence[ListColumn[T]] = ()) -> None:
        """`row_key` identifies a row, so that the cursor can stay on it when the rows are replaced."""
        super().__init__()
        self.rows: Sequence[T] = ()
        self.cursor_row = 0
        self.empty_message = ""
        self._row_key = row_key
        self._columns = columns
        self._fitted_columns: list[tuple[ListColumn[T], int]] = []

    @property
    def current(self) -> T | None:
        """The row under the cursor, or None if there are no rows."""
        return self.rows[self.cursor_row] if self.rows else None

    @property
    def hidden_columns(self) -> list[ListColumn[T]]:
        """The columns for which there is no room."""
        return [column for column in self._columns if all(column is not shown for shown, _ in self._fitted_columns)]

    def column_span(self, index: int) -> tuple[int, int]:
        """The x at which a shown column begins, and its width. The width is 0 if there is no such column."""
        widths = [width for _, width in self._fitted_columns]
        x = len(CURSOR) + sum(widths[:index]) + COLUMN_GAP * index
        width = widths[index] if index < len(widths) else 0
        return x, width

    def show(self, rows: Sequence[T], columns: Sequence[ListColumn[T]] | None = None, select: Hashable = None) -> None:
        """Replace the rows, and the columns if any are given.

        The cursor goes to the row whose key is `select`. By default it stays on its row, at the same height on screen.
        """
        if select is None and self.current is not None:
            select = self._row_key(self.current)
        old_cursor_row = self.cursor_row
        rows_above_cursor = self.cursor_row - self.scroll_offset.y

        self.rows = rows
        if columns is not None:
            self._columns = columns
        self.cursor_row = self._find_row(select)
        self._lay_out()
        if self.cursor_row != old_cursor_row:
            if self.scroll_offset.y:  # A table that is scrolled to its top stays there, so that new rows show.
                self._scroll_to_row(self.cursor_row - rows_above_cursor)
            self._keep_cursor_in_view()
        self.post_message(self.CursorMoved(by_user=False))

    def _find_row(self, key: Hashable) -> int:
        """The index of the row with this key. If there is none, the valid index that is nearest to the cursor."""
        if self.cursor_row < len(self.rows) and self._row_key(self.rows[self.cursor_row]) == key:
            return self.cursor_row
        for index, row in enumerate(self.rows):
            if self._row_key(row) == key:
                return index
        return self._clamp_row(self.cursor_row)

    def _clamp_row(self, index: int) -> int:
        return max(0, min(index, len(self.rows) - 1))

    @property
    def _rows_in_view(self) -> int:
        return self.size.height - _HEADER_HEIGHT

    def on_resize(self) -> None:
        """Fit the table to its new size, and tell the screen, since other columns may be hidden now."""
        self._lay_out()
        if self.cursor_row < self._rows_in_view:  # The table may have scrolled while it was still small.
            self._scroll_to_row(0)
        self._keep_cursor_in_view()
        self.post_message(self.CursorMoved(by_user=False))

    def action_move(self, rows: int) -> None:
        """Move the cursor down by a number of rows, or up if it is negative."""
        old_cursor_row = self.cursor_row
        self.cursor_row = self._clamp_row(self.cursor_row + rows)
        self.refresh_line(old_cursor_row + _HEADER_HEIGHT)
        self.refresh_line(self.cursor_row + _HEADER_HEIGHT)
        self._keep_cursor_in_view()
        self.post_message(self.CursorMoved(by_user=True))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self._rows_in_view - 1))

    def action_first_row(self) -> None:
        self.action_move(-len(self.rows))

    def action_last_row(self) -> None:
        self.action_move(len(self.rows))

    def on_click(self, event: events.Click) -> None:
        """Report a click on the header, or move the cursor to the clicked row. A double click acts as Enter."""
        offset = event.get_content_offset(self)
        if offset is None:
            return
        if offset.y == 0:
            self._click_header(offset.x)
            return
        row = offset.y - _HEADER_HEIGHT + self.scroll_offset.y
        if row < len(self.rows):
            self.action_move(row - self.cursor_row)
            if event.chain == 2:
                self.app.simulate_key("enter")

    def _click_header(self, x: int) -> None:
        """Report which column's title is at the position `x` of a click on the header."""
        column_end = len(CURSOR)
        for column, width in self._fitted_columns:
            column_end += width + COLUMN_GAP
            if x < column_end:
                self.post_message(self.HeaderClicked(column.title))
                return

    @catch_render_errors
    def render_line(self, y: int) -> Strip:
        """Draw one line of the widget: the header, a row, the message for an empty table, or a blank."""
        row = y - _HEADER_HEIGHT + self.scroll_offset.y
        style = self.rich_style
        segments = [Segment(" ")]
        if y == 0:
            style += self.get_component_rich_style("listing--header")
            segments += render_cells(
                [column.title for column, _ in self._fitted_columns], self._fitted_columns, self.app.console
            )
        elif row < len(self.rows):
            cells = [column.cell(self.rows[row], width) for column, width in self._fitted_columns]
            if row == self.cursor_row:
                style += self.get_component_rich_style("listing--cursor")
                segments = [Segment(CURSOR)]
            segments += render_cells(cells, self._fitted_columns, self.app.console)
        elif y == _HEADER_HEIGHT and not self.rows:
            segments.append(Segment(one_line(self.empty_message), Style(dim=True)))
        return Strip(segments).apply_style(style).adjust_cell_length(self.size.width, style)

    def _lay_out(self) -> None:
        """Fit the columns to the widget's width, and tell Textual how tall the whole table is."""
        width = self.outer_size.width - self.styles.gutter.width - len(CURSOR) - SCROLLBAR_WIDTH
        self._fitted_columns = fit_columns(self._columns, width)
        old_size = self.virtual_size
        self.virtual_size = Size(0, max(1, len(self.rows)) + _HEADER_HEIGHT)
        self.refresh()
        # Ask for another layout, since one that was already pending would use the old height.
        if self.virtual_size != old_size:
            self.call_after_refresh(self.refresh, layout=True)

    def _keep_cursor_in_view(self) -> None:
        """Scroll as little as is needed to show the cursor's row."""
        if self._rows_in_view < 1:
            return
        min_top_row = self.cursor_row - self._rows_in_view + 1  # This puts the cursor on the last line in view.
        max_top_row = self.cursor_row  # This puts it on the first.
        top_row = min(max(self.scroll_offset.y, min_top_row), max_top_row)
        if top_row != self.scroll_offset.y:
            self._scroll_to_row(top_row)

    def _scroll_to_row(self, top_row: int) -> None:
        self.scroll_to(y=top_row, immediate=True, force=True)
