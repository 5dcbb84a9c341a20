"""Widgets that show a report's tables: whole for reading, or with a cursor for choosing a row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import Drawn, style_of
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.tui.widgets.cells import shorten
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.live_text import FlowText, LiveText

_INTERVAL_LOW = "95% low"
_INTERVAL_HIGH = "95% high"
# The titles of the columns that get room first. Other columns follow these, in the table's order.
_COLUMNS_BY_IMPORTANCE = (
    "F1",
    "Tuned",
    "Status",
    "Rank",
    "ΔF1",
    _INTERVAL_LOW,
    "Verdict",
    "Warnings",
    "Has-answer F1",
    "EM",
    "Published F1",
    "Published EM",
    "F1 sd",
    "Seeds",
    "p",
)
_LAST_ESSENTIAL_COLUMN = _COLUMNS_BY_IMPORTANCE.index("Status")

_MIN_NAME_WIDTH = 10
_PREFERRED_COLUMN_WIDTH = 16
_MAX_COLUMN_WIDTH = 48
_MAX_HIDDEN_CELL_WIDTH = 500
_INTERVAL_PLOT_WIDTH = 21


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
    """A report's table with a cursor. Columns that do not fit are written out beneath it, for the current row."""

    def __init__(self) -> None:
        super().__init__()
        self.table: Table | None = None
        self.listing = Listing[int](row_key=lambda row_index: row_index)
        # Shows the selected row's values in the columns that do not fit on the screen.
        self._hidden_cells = FlowText(classes="hidden-cells")
        self._notes = LiveText(classes="notes")
        self._footer = VerticalScroll(self._hidden_cells, self._notes, classes="table-footer")
        self._cursorless_table = TableStack()  # Replaces the listing and the footer when a grid of scores is shown.
        self._cursorless_table.display = False

    def compose(self) -> ComposeResult:
        yield self.listing
        yield self._footer
        yield self._cursorless_table

    def show(self, table: Table) -> None:
        """Show a table. A grid of scores is shown whole, and has no cursor."""
        if table == self.table:
            return
        self.table = table
        had_focus = self.has_focus_within
        # Only a grid has columns that are drawn inside the cells to their left. A listing cannot do that.
        is_grid = any(column.append_to_left_as for column in table.columns)
        self._cursorless_table.display = is_grid
        self.listing.display = not is_grid
        self._footer.display = not is_grid
        if is_grid:
            self._cursorless_table.show(replace(table, title=""))
            self.listing.show((), [])
        else:
            self._cursorless_table.show()
            self.listing.show(range(len(table.rows)), _list_columns(table))
        self._notes.show(Text("\n".join(map(one_line, table.notes))))
        if had_focus:
            self.screen.set_focus(self._cursorless_table if is_grid else self.listing)

    def show_message(self, message: str) -> None:
        """Show a message in place of a table."""
        self.show(Table("", [], [], [message]))

    @on(Listing.CursorMoved)
    def _show_hidden_cells(self) -> None:
        """Write out the current row's cells in the columns that do not fit."""
        row = self.listing.current
        cells_by_title = {}
        if row is not None:
            for column in self.listing.hidden_columns:
                cells_by_title[column.title] = column.cell(row, _MAX_HIDDEN_CELL_WIDTH)
        self._hidden_cells.show_entries(
            [Text.assemble((f"{title} ", "dim"), cell) for title, cell in cells_by_title.items() if title and cell]
        )


def _list_columns(table: Table) -> list[ListColumn[int]]:
    """Convert a table's columns for a `Listing`. An interval's two columns become one, followed by a small plot."""
    rows = table.shown_rows()
    columns = []
    for index, column in enumerate(table.columns):
        if column.title == _INTERVAL_LOW:
            texts = [f"{row[index]} to {row[index + 1]}" if row[index] else "" for row in rows]
            columns.append(_text_column(table, index, "95% interval", texts))
            columns.append(_interval_plot_column(table, low_index=index))
        elif column.title != _INTERVAL_HIGH:
            # "Tuned" holds only a symbol, on rows whose score is optimistic, so a title would waste room.
            title = "" if column.title == "Tuned" else one_line(column.title)
            columns.append(_text_column(table, index, title, [row[index] for row in rows]))
    return columns


def _text_column(table: Table, index: int, title: str, texts: Sequence[str]) -> ListColumn[int]:
    """A column that shows `texts` in the style of the table's column at `index`."""
    column = table.columns[index]
    full_width = min(max(map(cell_len, [title, *texts])), _MAX_COLUMN_WIDTH)
    min_width = full_width
    names_the_row = column.group is None  # Only columns that label a row, such as a run's name, have no group.
    if names_the_row and column.wraps:  # Its text may be long, so it can be shortened when room is short.
        min_width = min(full_width, _MIN_NAME_WIDTH)

    def cell(row: int, width: int) -> Text:
        return Text(shorten(texts[row], width), style_of(column, texts[row]))

    return ListColumn(
        title,
        min_width,
        cell,
        align_right=column.number_format is not None,
        max_width=full_width,
        preferred_width=min(full_width, _PREFERRED_COLUMN_WIDTH),
        hide_priority=0 if names_the_row else _hide_priority(table, index),
    )


def _hide_priority(table: Table, index: int) -> int:
    """How readily a column is left out when room is short: 0 if it must be shown, and higher the less it matters."""
    column = table.columns[index]
    # Whatever metric the table compares by, it and its difference matter as much as F1 and ΔF1 would.
    if any(other.title == f"Δ{column.title}" for other in table.columns):
        standard_title = "F1"
    elif column.title.startswith("Δ"):
        standard_title = "ΔF1"
    else:
        standard_title = column.title

    if standard_title in _COLUMNS_BY_IMPORTANCE:
        position = _COLUMNS_BY_IMPORTANCE.index(standard_title)
    else:
        position = len(_COLUMNS_BY_IMPORTANCE) + index
        if column.group and column.group.startswith("data "):  # The scores on single data sets come last.
            position += len(table.columns)
    # The columns up to the last essential one all get 0.
    return max(0, position - _LAST_ESSENTIAL_COLUMN)


def _interval_plot_column(table: Table, low_index: int) -> ListColumn[int]:
    """A column that plots each row's difference in score with its confidence interval.

    `low_index` is the table's column for the interval's low end. The difference is before it, the high end after.
    """
    intervals = []
    for row in table.rows:
        difference, low, high = row[low_index - 1 : low_index + 2]
        intervals.append([value for value in (low, difference, high) if isinstance(value, float)])
    return ListColumn(
        "", _INTERVAL_PLOT_WIDTH, partial(_plot_interval, intervals), hide_priority=len(_COLUMNS_BY_IMPORTANCE)
    )


def _plot_interval(intervals: Sequence[Sequence[float]], row: int, width: int) -> Text:
    """Draw one row's interval, such as "─┼──●───", on a scale shared by all rows. The upright line marks zero.

    Each of `intervals` holds the low end, the difference and the high end, or is empty.
    """
    values = [0.0, *(value for interval in intervals for value in interval)]
    lowest = min(values)
    columns_per_unit = (width - 1) / (max(values) - lowest or 1)

    def column_at(value: float) -> int:
        return round((value - lowest) * columns_per_unit)

    characters = [" "] * width
    zero = column_at(0.0)
    characters[zero] = "│"
    if intervals[row]:
        low, difference, high = map(column_at, intervals[row])
        for column in range(low, high + 1):
            characters[column] = "┼" if column == zero else "─"
        characters[difference] = "●"
    return Text("".join(characters))
