"""The columns of a list, and how they share its width. This imports no Textual, so it can draw before that loads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from rqa_console.reports.render.text import one_line

T = TypeVar("T")
COLUMN_GAP = 2
CURSOR = "▸"
SCROLLBAR_WIDTH = 1


@dataclass(frozen=True)
class ListColumn(Generic[T]):
    """A column of a `Listing` whose rows have the type `T`."""

    title: str
    min_width: int
    cell: Callable[[T, int], Text | str]
    """Makes a cell from a row and the column's width. A string is shown as plain text, on one line."""
    align_right: bool = False
    max_width: int = 0
    """The column grows up to this width with the room that is left at the end."""
    preferred_width: int = 0
    """The column grows up to this width before any column with a higher `hide_priority` gets room."""
    hide_priority: int = 0
    """If not all columns fit, those with the highest number are hidden first. A column with 0 is always shown."""


def fit_columns(columns: Sequence[ListColumn[T]], width: int) -> list[tuple[ListColumn[T], int]]:
    """Choose the columns that fit in `width`, and return each with its own width, in their original order.

    Columns are taken by `hide_priority`, lowest first, and all with the same number or none. Those with 0 are taken
    even if they do not fit.
    """
    widths: dict[int, int] = {}  # By index in `columns`.
    room = width + COLUMN_GAP  # The last column needs no gap.
    for priority in sorted({column.hide_priority for column in columns}):
        indices = [index for index, column in enumerate(columns) if column.hide_priority == priority]
        needed = sum(columns[index].min_width + COLUMN_GAP for index in indices)
        if priority > 0 and needed > room:
            break
        room -= needed
        for index in indices:
            column = columns[index]
            extra = max(0, min(room, column.preferred_width - column.min_width))
            widths[index] = column.min_width + extra
            room -= extra

    # Deal out the remaining room, one character at a time.
    while room > 0:
        growing = [index for index in widths if widths[index] < columns[index].max_width]
        if not growing:
            break
        for index in growing[:room]:
            widths[index] += 1
        room -= len(growing)
    return [(columns[index], widths[index]) for index in sorted(widths)]


def render_cells(
    cells: Sequence[Text | str], fitted_columns: Sequence[tuple[ListColumn[T], int]], console: Console
) -> list[Segment]:
    """Cut or pad each cell to the width that `fit_columns` gave its column."""
    segments = []
    for cell, (column, width) in zip(cells, fitted_columns, strict=True):
        # `assemble` makes a copy, as `truncate` works in place. It also turns the whole text's style into a span,
        # as `render` applies only the styles of spans.
        text = Text(one_line(cell)) if isinstance(cell, str) else Text.assemble(cell)
        text.truncate(width, overflow="ellipsis")
        padding = Segment(" " * (width - text.cell_len))
        if column.align_right:
            segments += [padding, *text.render(console)]
        else:
            segments += [*text.render(console), padding]
        segments.append(Segment(" " * COLUMN_GAP))
    return segments
