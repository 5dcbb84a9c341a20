"""Turning the columns of a report's table into those of a `Listing`, and choosing which give way in a narrow one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.text import Text

from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import style_of
from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.cells import shorten
from rqa_console.tui.widgets.list_columns import ListColumn

_INTERVAL_LOW = "95% low"
_INTERVAL_HIGH = "95% high"
_INTERVAL_PLOT = "the plot of the interval"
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
    _INTERVAL_PLOT,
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
_MAX_RESERVED_WIDTH = 48
_MAX_TEXT_WIDTH = 100
_MIN_INTERVAL_PLOT_WIDTH = 13
_MAX_INTERVAL_PLOT_WIDTH = 25


def list_columns(table: Table) -> list[ListColumn[int]]:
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


def is_grid(table: Table) -> bool:
    """Whether a table is a grid of scores, in which each cell joins a score, its difference and its interval."""
    return any(column.append_to_left_as for column in table.columns)


class GridColumns:
    """The columns of a grid of scores, with a cursor on one of the scores."""

    def __init__(self, table: Table) -> None:
        self._table = table.merged()
        self._labelling = [index for index, column in enumerate(self._table.columns) if column.group is None]
        self._selectable = [index for index in range(len(self._table.columns)) if index not in self._labelling]
        # Each row has one line of cells with the scores, and perhaps a second with the differences and intervals.
        self._lines_by_row = [replace(table, rows=[row]).merged().shown_rows() for row in table.rows]

    @property
    def names(self) -> list[str]:
        """What each column that the cursor can be on is about, such as a data set. Its title may add a metric."""
        columns = [self._table.columns[index] for index in self._selectable]
        return [column.group or column.title for column in columns]

    def interval_at(self, row: int, cursor_column: int) -> str:
        """The difference and its interval in the cell under the cursor, or "" if the cell has none."""
        last_line = self._lines_by_row[row][-1][self._selectable[cursor_column]]
        return last_line if " [" in last_line else ""

    def build(self, cursor_column: int, is_cursor_row: Callable[[int], bool]) -> list[ListColumn[int]]:
        """The columns for a `Listing`. If not all fit, those farthest from the cursor are left out."""
        row_indices = range(len(self._lines_by_row))
        columns = []
        for index in self._labelling:
            texts = [self._cell_text(row, index) for row in row_indices]
            columns.append(_text_column(self._table, index, self._table.columns[index].title, texts))
        for position, index in enumerate(self._selectable):
            title = one_line(self._table.columns[index].title)
            texts = [self._cell_text(row, index) for row in row_indices]
            # Where room is short, a cell goes without its interval, which is in square brackets.
            short_texts = [text.partition(" [")[0] for text in texts]
            is_cursor_cell = is_cursor_row if position == cursor_column else lambda row: False
            distance = abs(position - cursor_column)
            column = ListColumn[int](
                title,
                min_width=min(max(map(cell_len, [title, *short_texts])), _MAX_RESERVED_WIDTH),
                cell=partial(_grid_cell, texts, short_texts, is_cursor_cell),
                max_width=max(map(cell_len, texts), default=0),
                # At equal distance, the column to the right gets room first.
                hide_priority=2 * distance - (position > cursor_column),
            )
            columns.append(column)
        return columns

    def _cell_text(self, row: int, index: int) -> str:
        return "  ".join(line[index] for line in self._lines_by_row[row]).strip()


def _grid_cell(
    texts: Sequence[str], short_texts: Sequence[str], is_cursor_cell: Callable[[int], bool], row: int, width: int
) -> Text:
    """A cell of a grid, with its interval if the whole column's fit, and in reverse if the cursor is on it."""
    has_room = all(cell_len(text) <= width for text in texts)
    text = texts[row] if has_room else short_texts[row]
    return Text(text or " ", "reverse" if is_cursor_cell(row) else "")


def _text_column(table: Table, index: int, title: str, texts: Sequence[str]) -> ListColumn[int]:
    """A column that shows `texts` in the style of the table's column at `index`."""
    column = table.columns[index]
    full_width = min(max(map(cell_len, [title, *texts])), _MAX_TEXT_WIDTH)
    min_width = min(full_width, _MAX_RESERVED_WIDTH)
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
    elif column.title.startswith(("Δ", "Contribution to Δ")):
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
    # It gets room straight after the verdict and the warnings.
    priority = _COLUMNS_BY_IMPORTANCE.index(_INTERVAL_PLOT) - _LAST_ESSENTIAL_COLUMN
    plot = partial(_plot_interval, intervals)
    return ListColumn("", _MIN_INTERVAL_PLOT_WIDTH, plot, max_width=_MAX_INTERVAL_PLOT_WIDTH, hide_priority=priority)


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
