"""Tables for a terminal. Users' text is always a `Text`, so it is never read as markup."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.text import one_line, printable

_MIN_PLAIN_ROWS = 500
STATUS_COLUMN = "Status"
VERDICT_COLUMN = "Verdict"
WARNINGS_COLUMN = "Warnings"
STATUS_STYLES = {
    "queued": "dim",
    "running": "cyan",
    "done": "green",
    "failed": "red",
    "cancelled": "yellow",
    "interrupted": "yellow",
    "waiting": "dim",
    "stopped": "yellow",
    "blocked": "yellow",
    "diverged": "yellow",
}
_STYLES = {
    STATUS_COLUMN: STATUS_STYLES,
    VERDICT_COLUMN: {"better": "green", "worse": "red", "suspect": "yellow", "reference": "dim"}
    | {"ahead": "cyan", "behind": "cyan"}
    | {"supported": "green", "contradicted": "red", "pending": "dim"},
}


def style_of(column: Column, cell: str) -> str:
    return "yellow" if column.title == WARNINGS_COLUMN else _STYLES.get(column.title, {}).get(cell, "")


def draw(table: Table, width: int) -> RenderableType:
    parts: list[RenderableType] = [Text(one_line(table.title), "bold")] if table.title else []
    for index, part in enumerate(table.merged().split(width, fold_titles=True)):
        parts += [Text(), _grid(part, width)] if index else [_grid(part, width)]
    return Group(*parts, *(Text(one_line(note), "dim") for note in table.notes))


@dataclass(frozen=True)
class Drawn:
    """A table for a place whose width is not known yet."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield draw(self.table, options.max_width)


def labelled(rows: Iterable[tuple[str, str]]) -> RenderableType:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(Text(label), Text(printable(text)))
    return grid


def plain_lines(table: Table, width: int) -> list[str] | None:
    """A very long table without colour, if it fits the width. rich takes a second for each thousand rows."""
    if len(table.rows) < _MIN_PLAIN_ROWS or any(column.attached for column in table.columns):
        return None
    rows = [[column.title for column in table.columns], *table.shown_rows()]
    widths = [max(cell_len(row[index]) for row in rows) for index in range(len(table.columns))]
    if (total := sum(widths) + 2 * (len(widths) - 1)) > width:
        return None

    def padded(cell: str, size: int, column: Column) -> str:
        blanks = " " * (size - cell_len(cell))
        return cell + blanks if column.number_format is None else blanks + cell

    header, *lines = ("  ".join(map(padded, row, widths, table.columns)).rstrip() for row in rows)
    return [*filter(None, [one_line(table.title)]), header, "─" * total, *lines, *map(one_line, table.notes)]


def _grid(table: Table, width: int) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    rows = table.shown_rows()
    too_wide = sum(table.widths()) + 2 * len(table.columns) > width  # Then titles fold before cells do.
    for column, narrowest in zip(table.columns, table.widths(fold_titles=True), strict=True):
        drawn.add_column(
            Text(textwrap.fill(one_line(column.title), max(1, narrowest)) if too_wide else one_line(column.title)),
            justify="left" if column.number_format is None else "right",
            overflow="fold",
            min_width=None if column.wraps else narrowest,  # A narrow terminal folds prose, but never a number.
        )
    for row in rows:
        drawn.add_row(*(Text(cell, style_of(column, cell)) for column, cell in zip(table.columns, row, strict=True)))
    return drawn
