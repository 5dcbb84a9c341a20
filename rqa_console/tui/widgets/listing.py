"""A table with a cursor that draws only the rows in view. Textual's DataTable measures every row that it is given."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.lines import drawn_safely

T = TypeVar("T")
_GAP = 2
_CURSOR = "▸"


@dataclass(frozen=True)
class ListColumn(Generic[T]):
    title: str
    width: int
    cell: Callable[[T, int], Text | str]
    """From a row and the width that the column was given. A string is shown as text, on one line."""
    right: bool = False
    widest: int = 0
    """It grows up to this, if there is room."""
    wanted: int = 0
    """It grows up to this before any column with a rank is let in."""
    rank: int = 0
    """Where not all fit, the highest ranks are left out first. Rank 0 always stays."""


def fit(columns: Sequence[ListColumn[T]], width: int) -> list[tuple[ListColumn[T], int]]:
    widths: dict[int, int] = {}
    room = width + _GAP
    for rank in sorted({column.rank for column in columns}):
        members = {index: column.width for index, column in enumerate(columns) if column.rank == rank}
        needed = sum(members.values()) + _GAP * len(members)
        if rank and needed > room:
            break
        widths, room = widths | members, room - needed
        for index in members:
            more = max(0, min(room, columns[index].wanted - widths[index]))
            widths[index], room = widths[index] + more, room - more
    while room > 0 and (growing := [index for index in widths if widths[index] < columns[index].widest]):
        for index in growing[:room]:
            widths[index] += 1
        room -= len(growing)
    return [(columns[index], widths[index]) for index in sorted(widths)]


class Listing(ScrollView, Generic[T], can_focus=True):
    """A scrolling table with a cursor."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"listing--header", "listing--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
    ]

    @dataclass
    class Moved(Message):
        """The cursor is on another row, or its row was replaced."""

        by_user: bool

    @dataclass
    class HeaderClicked(Message):
        title: str

    def __init__(self, key: Callable[[T], Hashable], columns: Sequence[ListColumn[T]] = ()) -> None:
        super().__init__()
        self.rows: Sequence[T] = ()
        self.at_row = 0
        self.when_empty = ""
        self._key, self._columns = key, columns
        self._fitted: list[tuple[ListColumn[T], int]] = []

    @property
    def current(self) -> T | None:
        return self.rows[self.at_row] if self.rows else None

    @property
    def left_out(self) -> list[ListColumn[T]]:
        return [column for column in self._columns if all(column is not fitted for fitted, _ in self._fitted)]

    def place_of(self, column: int) -> tuple[int, int]:
        """Where a column begins, and its width."""
        widths = [width for _, width in self._fitted]
        return len(_CURSOR) + sum(widths[:column]) + _GAP * column, sum(widths[column : column + 1])

    def show(self, rows: Sequence[T], columns: Sequence[ListColumn[T]] | None = None, at: Hashable = None) -> None:
        """The cursor goes to the row whose key is `at`, or else stays on its row, at the same place on the screen."""
        wanted = at if at is not None or self.current is None else self._key(self.current)
        before, place = self.at_row, self.at_row - self.scroll_offset.y
        self.rows, self._columns = rows, self._columns if columns is None else columns
        if not (before < len(rows) and self._key(rows[before]) == wanted):
            found = (index for index, row in enumerate(rows) if self._key(row) == wanted)
            self.at_row = next(found, max(0, min(before, len(rows) - 1)))
        self._lay_out()
        if self.at_row != before:
            if self.scroll_offset.y:
                self.scroll_to(y=self.at_row - place, immediate=True, force=True)
            self._keep_cursor_in_view()
        self.post_message(self.Moved(by_user=False))

    def on_resize(self) -> None:
        self._lay_out()
        if self.at_row < self.size.height - 1:  # It may have scrolled while it was still small.
            self.scroll_to(y=0, immediate=True, force=True)
        self._keep_cursor_in_view()
        self.post_message(self.Moved(by_user=False))

    def action_move(self, rows: int) -> None:
        before, self.at_row = self.at_row, max(0, min(self.at_row + rows, len(self.rows) - 1))
        for row in (before, self.at_row):
            self.refresh_line(row + 1)
        self._keep_cursor_in_view()
        self.post_message(self.Moved(by_user=True))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.size.height - 2))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if offset.y == 0:
            end = len(_CURSOR)
            for column, width in self._fitted:
                if offset.x < (end := end + width + _GAP):
                    self.post_message(self.HeaderClicked(column.title))
                    return
        elif (row := offset.y - 1 + self.scroll_offset.y) < len(self.rows):
            self.action_move(row - self.at_row)
            if event.chain == 2:
                self.app.simulate_key("enter")

    @drawn_safely
    def render_line(self, y: int) -> Strip:
        row, style, cells = y - 1 + self.scroll_offset.y, self.rich_style, list[Text | str]()
        if y == 0:
            style += self.get_component_rich_style("listing--header")
            cells = [column.title for column, _ in self._fitted]
        elif row < len(self.rows):
            style += self.get_component_rich_style("listing--cursor") if row == self.at_row else Style.null()
            cells = [column.cell(self.rows[row], width) for column, width in self._fitted]
        segments = [Segment(_CURSOR if y and cells and row == self.at_row else " ")]
        if y == 1 and not self.rows:
            segments.append(Segment(one_line(self.when_empty), Style(dim=True)))
        for cell, (column, width) in zip(cells, self._fitted, strict=False):
            text = Text(one_line(cell)) if isinstance(cell, str) else Text.assemble(cell)
            text.truncate(width, overflow="ellipsis")
            padding = Segment(" " * (width - text.cell_len))
            drawn = list(text.render(self.app.console))
            segments += [*([padding, *drawn] if column.right else [*drawn, padding]), Segment(" " * _GAP)]
        return Strip(segments).apply_style(style).adjust_cell_length(self.size.width, style)

    def _lay_out(self) -> None:
        self._fitted = fit(self._columns, self.outer_size.width - self.styles.gutter.width - len(_CURSOR) - 1)
        before, self.virtual_size = self.virtual_size, Size(0, max(1, len(self.rows)) + 1)
        self.refresh()
        if before != self.virtual_size:  # If a layout was already pending, Textual keeps the height that it cached.
            self.call_after_refresh(self.refresh, layout=True)

    def _keep_cursor_in_view(self) -> None:
        if self.size.height > 1:
            top = min(max(self.scroll_offset.y, self.at_row - self.size.height + 2), self.at_row)
            if top != self.scroll_offset.y:
                self.scroll_to(y=top, immediate=True, force=True)
