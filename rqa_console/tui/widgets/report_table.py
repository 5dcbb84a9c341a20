"""A report's table with a cursor. Columns that do not fit are spelled out beneath it, for the row at the cursor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll

from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import style_of
from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.cells import shortened
from rqa_console.tui.widgets.lines import Flow, Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.tables import Tables

_LOW, _HIGH, _DELTA = "95% low", "95% high", "ΔF1"
_NARROWEST_TEXT, _WIDEST_TEXT = 10, 48
_WIDEST_SPELLED_OUT = 500
_PICTURE_WIDTH = 21
# What matters most comes first. Other columns follow these, in the table's order.
_BY_IMPORTANCE = (
    "F1",
    "Tuned",
    "Status",
    "Rank",
    _DELTA,
    _LOW,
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


class ReportTable(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.table: Table | None = None
        self.listing = Listing[int](lambda row: row)
        self._rest, self._notes = Flow(classes="rest"), Line(classes="notes")
        self._beneath, self._grid = VerticalScroll(self._rest, self._notes, classes="beneath"), Tables()
        self._grid.display = False

    def compose(self) -> ComposeResult:
        yield from (self.listing, self._beneath, self._grid)

    def show(self, table: Table) -> None:
        """A grid of scores is shown whole, and has no cursor."""
        if table != self.table:
            self.table, is_grid, focused = (
                table,
                any(column.attached for column in table.columns),
                self.has_focus_within,
            )
            self._grid.display, self.listing.display, self._beneath.display = is_grid, not is_grid, not is_grid
            self._grid.show(*[replace(table, title="")] * is_grid)
            self.listing.show(() if is_grid else range(len(table.rows)), [] if is_grid else _columns(table))
            self._notes.show(Text("\n".join(map(one_line, table.notes))))
            if focused:
                self.screen.set_focus(self._grid if is_grid else self.listing)

    def show_message(self, message: str) -> None:
        self.show(Table("", [], [], [message]))

    @on(Listing.Moved)
    def _spell_out(self) -> None:
        row = self.listing.current
        cells = (
            {c.title: c.cell(row, _WIDEST_SPELLED_OUT) for c in self.listing.left_out if c.title}
            if row is not None
            else {}
        )
        entries = [Text.assemble((f"{title} ", "dim"), cell) for title, cell in cells.items() if cell]
        self._rest.show_entries(entries)


def _columns(table: Table) -> list[ListColumn[int]]:
    rows, titles = table.shown_rows(), [column.title for column in table.columns]

    def listed(index: int, column: Column, title: str, texts: Sequence[str]) -> ListColumn[int]:
        width = min(max(map(cell_len, [title, *texts])), _WIDEST_TEXT)
        late = len(_BY_IMPORTANCE) + index + len(titles) * (column.group or "").startswith("data ")
        # Whatever metric the table compares by, it and its difference matter as much as F1 and ΔF1 would.
        role = _DELTA if column.title.startswith("Δ") else column.title
        if f"Δ{column.title}" in titles:
            role = "F1"
        rank = _BY_IMPORTANCE.index(role) if role in _BY_IMPORTANCE else late
        names_the_row = column.group is None
        return ListColumn(
            title,
            min(width, _NARROWEST_TEXT) if names_the_row and column.wraps else width,
            lambda row, room: Text(shortened(texts[row], room), style_of(column, texts[row])),
            right=column.number_format is not None,
            widest=width,
            wanted=min(width, 16),
            rank=0 if names_the_row else max(0, rank - 2),
        )

    columns = []
    for index, column in enumerate(table.columns):
        texts = [row[index] for row in rows]
        if column.title == _LOW:
            texts = [f"{row[index]} to {row[index + 1]}" if row[index] else "" for row in rows]
            columns.append(listed(index, column, "95% interval", texts))
            figures = [(row[index], row[index - 1], row[index + 1]) for row in table.rows]  # low, difference, high
            intervals = [[cell for cell in row if isinstance(cell, float)] for row in figures]
            columns.append(ListColumn("", _PICTURE_WIDTH, partial(_picture, intervals), rank=len(_BY_IMPORTANCE)))
        elif column.title != _HIGH:
            columns.append(listed(index, column, "" if column.title == "Tuned" else one_line(column.title), texts))
    return columns


def _picture(intervals: Sequence[Sequence[float]], row: int, width: int) -> Text:
    """The interval as a line. One that crosses the upright may be no difference at all."""
    ends = [0.0, *(figure for interval in intervals for figure in interval)]
    scale = (width - 1) / (max(ends) - min(ends) or 1)
    drawn = [" "] * width
    zero, *places = (round((figure - min(ends)) * scale) for figure in (0.0, *intervals[row]))
    if places:
        drawn[places[0] : places[2] + 1] = "─" * (places[2] + 1 - places[0])
    drawn[zero] = "┼" if drawn[zero] == "─" else "│"
    if places:
        drawn[places[1]] = "●"
    return Text("".join(drawn))
