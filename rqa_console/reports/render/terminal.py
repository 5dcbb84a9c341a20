"""Drawing tables in a terminal. Users' text is always wrapped in a `Text`, so that rich never reads it as markup."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from rqa_console.reports.render.console_link import CONSOLE_WIDTH
from rqa_console.reports.render.table import COLUMN_GAP, Column, Table
from rqa_console.reports.render.text import one_line, terminal_safe

# Columns with these titles are coloured.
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
_VERDICT_STYLES = {
    "better": "green",
    "worse": "red",
    "suspect": "yellow",
    "reference": "dim",
    "ahead": "cyan",
    "behind": "cyan",
    "supported": "green",
    "contradicted": "red",
    "pending": "dim",
}
_MIN_PLAIN_ROWS = 500
_PIPE_WIDTH = 1000


def make_console(stderr: bool = False) -> Console:
    """A rich console that prints text as it is, with no markup. In a pipe it is wide enough that nothing wraps."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    plain_console = partial(Console, stderr=stderr, markup=False, emoji=False, highlight=False)
    if CONSOLE_WIDTH:  # The output goes to one of the console's screens, which shows colours but redraws nothing.
        return plain_console(width=CONSOLE_WIDTH, color_system="standard", force_terminal=True, force_interactive=False)
    return plain_console(width=width)


def style_of(column: Column, cell: str) -> str:
    """The rich style of a formatted cell. Only statuses, verdicts and warnings have one."""
    if column.title == WARNINGS_COLUMN:
        return "yellow"
    if column.title == STATUS_COLUMN:
        return STATUS_STYLES.get(cell, "")
    if column.title == VERDICT_COLUMN:
        return _VERDICT_STYLES.get(cell, "")
    return ""


def draw_table(table: Table, width: int) -> RenderableType:
    """A table with its title and notes. One that is wider than `width` is drawn as several parts, one under another."""
    blocks: list[RenderableType] = []
    if table.title:
        blocks.append(Text(one_line(table.title), "bold"))
    for index, part in enumerate(table.merged().split(width, fold_titles=True)):
        if index > 0:
            blocks.append(Text())
        blocks.append(_rich_table(part, width))
    blocks += [Text(one_line(note), "dim") for note in table.notes]
    return Group(*blocks)


@dataclass(frozen=True)
class Drawn:
    """A renderable that draws a table at whatever width it is given, for a place whose width is not known yet."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield draw_table(self.table, options.max_width)


def label_grid(rows: Iterable[tuple[str, str | Text]]) -> RenderableType:
    """A grid of two columns: a dim label, and its text."""
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        styled_text = text if isinstance(text, Text) else Text(terminal_safe(text))
        grid.add_row(Text(label), styled_text)
    return grid


def long_table_lines(table: Table, width: int) -> list[str] | None:
    """Lay out a very long table as uncoloured lines, because rich takes a second for each thousand rows.

    Returns None where rich should draw the table: if it is short, does not fit `width`, or has a column whose cells
    are appended to their left neighbours.
    """
    if len(table.rows) < _MIN_PLAIN_ROWS or any(column.append_to_left_as for column in table.columns):
        return None
    header = [column.title for column in table.columns]
    rows = table.shown_rows()
    widths = [max(map(cell_len, cells)) for cells in zip(header, *rows, strict=True)]
    total_width = sum(widths) + COLUMN_GAP * (len(widths) - 1)
    if total_width > width:
        return None

    title = one_line(table.title)
    lines = [title] if title else []
    lines.append(_aligned_line(header, widths, table.columns))
    lines.append("─" * total_width)
    lines += [_aligned_line(row, widths, table.columns) for row in rows]
    lines += [one_line(note) for note in table.notes]
    return lines


def _aligned_line(cells: Sequence[str], widths: Sequence[int], columns: Sequence[Column]) -> str:
    """A row's cells padded to their columns' widths: text to the left, and numbers to the right."""
    padded_cells = []
    for cell, width, column in zip(cells, widths, columns, strict=True):
        padding = " " * (width - cell_len(cell))
        if column.number_format is None:
            padded_cells.append(cell + padding)
        else:
            padded_cells.append(padding + cell)
    return (" " * COLUMN_GAP).join(padded_cells).rstrip()


def _rich_table(table: Table, width: int) -> RichTable:
    """A table's header and rows for rich. If it is wider than `width`, its titles wrap before its cells do."""
    rich_table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    is_too_wide = sum(table.widths()) + COLUMN_GAP * len(table.columns) > width
    for column, narrowest in zip(table.columns, table.widths(fold_titles=True), strict=True):
        title = one_line(column.title)
        if is_too_wide:
            title = textwrap.fill(title, max(1, narrowest))
        rich_table.add_column(
            Text(title),
            justify="left" if column.number_format is None else "right",
            overflow="fold",
            min_width=None if column.wraps else narrowest,  # A narrow terminal wraps prose, but never a number.
        )
    for row in table.shown_rows():
        cells = [Text(cell, style_of(column, cell)) for column, cell in zip(table.columns, row, strict=True)]
        rich_table.add_row(*cells)
    return rich_table
