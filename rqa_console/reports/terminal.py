"""Tables for a terminal. Users' text is always a `Text`, so it is never read as markup."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from rqa_console.reports.table import Column, Table
from rqa_console.reports.text import one_line

STATUS_COLUMN = "Status"
VERDICT_COLUMN = "Verdict"
STATUS_STYLES = {
    "queued": "dim",
    "running": "cyan",
    "done": "green",
    "failed": "red",
    "cancelled": "yellow",
    "interrupted": "yellow",
    "waiting": "dim",
    "blocked": "yellow",
}
_STYLES = {STATUS_COLUMN: STATUS_STYLES, VERDICT_COLUMN: {"better": "green", "worse": "red", "reference": "dim"}}


def style_of(column: Column, cell: str) -> str:
    return _STYLES.get(column.title, {}).get(cell, "")


def draw(table: Table, width: int) -> RenderableType:
    parts: list[RenderableType] = [Text(one_line(table.title), "bold")] if table.title else []
    for index, part in enumerate(table.split(width, fold_titles=True)):
        parts += [Text(), _grid(part)] if index else [_grid(part)]
    return Group(*parts, *(Text(one_line(note), "dim") for note in table.notes))


def _grid(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    rows = table.shown_rows()
    for column, narrowest in zip(table.columns, table.widths(fold_titles=True), strict=True):
        drawn.add_column(
            Text(one_line(column.title)),
            justify="left" if column.number_format is None else "right",
            overflow="fold",
            min_width=None if column.wraps else narrowest,  # A narrow terminal folds prose, but never a number.
        )
    for row in rows:
        drawn.add_row(*(Text(cell, style_of(column, cell)) for column, cell in zip(table.columns, row, strict=True)))
    return drawn
