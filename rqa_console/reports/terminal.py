"""Tables for a terminal. Users' text is always a `Text`, so it is never read as markup."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from rqa_console.reports.table import Table
from rqa_console.reports.text import one_line

STATUS_COLUMN = "Status"
STATUS_STYLES = {
    "queued": "dim",
    "running": "cyan",
    "done": "green",
    "failed": "red",
    "cancelled": "yellow",
    "interrupted": "yellow",
}


def draw(table: Table) -> RenderableType:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        justify = "left" if column.number_format is None else "right"
        drawn.add_column(Text(one_line(column.title)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    rows = table.shown_rows()
    for index, (column, drawn_column) in enumerate(zip(table.columns, drawn.columns, strict=True)):
        if not column.wraps:  # A narrow terminal folds titles and prose, but never a number.
            words = [*column.title.split(), *(row[index] for row in rows)]
            drawn_column.min_width = max((Text(word).cell_len for word in words), default=0)
    for row in rows:
        drawn.add_row(
            *(
                Text(cell, STATUS_STYLES.get(cell, "") if column.title == STATUS_COLUMN else "")
                for column, cell in zip(table.columns, row, strict=True)
            )
        )
    heading = [Text(one_line(table.title), "bold")] if table.title else []
    return Group(*heading, drawn, *(Text(one_line(note), "dim") for note in table.notes))
