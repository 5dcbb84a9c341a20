"""A passage in which spans are selected with the keyboard or the mouse."""

from bisect import bisect_right
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from engine.data.examples import Span
from engine.data.word_selection import Words
from rqa_console.reports.render.text import terminal_safe
from rqa_console.tui.widgets.live_text import catch_render_errors
from rqa_console.tui.widgets.passage import GOLD_STYLE

_MIN_WIDTH = 10
_MAX_WIDTH = 110  # Longer lines are hard to read.
_SCROLLBAR_WIDTH = 2
_RIGHT_BUTTON = 3
_LAYOUT_TO_SPACE = str.maketrans("\r\n\t", "   ")


def line_starts(text: str, width: int) -> list[int]:
    """The offset at which each line begins, when a text is wrapped at spaces. rich takes too long on a document."""
    starts = [0]
    while True:
        start = starts[-1]
        line = text[start : start + width]
        if not line.isascii() and cell_len(line) > width:
            line = chop_cells(line, width)[0] or line[0]
        if "\n" in line:
            length = line.index("\n") + 1
        elif start + len(line) == len(text):
            return starts
        else:
            length = line.rfind(" ") + 1 or len(line)
        starts.append(start + length)


class SpanSelector(ScrollView, can_focus=True, inherit_bindings=False):
    """Shows a passage with its current span, the spans that were kept, and the matches of a search."""

    ALLOW_SELECT = False  # Textual's own selection would follow the same drag.

    class Changed(Message):
        """The mouse has changed the current span."""

    def __init__(self) -> None:
        super().__init__()
        self.words = Words("")
        self.current: Span | None = None
        self.kept: list[Span] = []
        self.matches: Sequence[Span] = ()
        self._line_starts = [0]
        self._drag_anchor: Span | None = None

    @property
    def spans(self) -> list[Span]:
        """The spans that would be saved."""
        return list(dict.fromkeys([*self.kept, self.current] if self.current else self.kept))

    def show(self, passage: str) -> None:
        """Show a passage from its beginning, with nothing selected."""
        if passage != self.words.text:
            self.words = Words(passage)
            self._wrap()
        self.matches = ()
        self.set_spans(())
        self.scroll_to(y=0, animate=False, immediate=True, force=True)

    def set_spans(self, spans: Sequence[Span]) -> None:
        """Make the last of the spans the current one, and keep the others."""
        self.kept = list(spans[:-1])
        self.select(spans[-1] if spans else None)

    def select(self, span: Span | None, follow_end: bool = False) -> None:
        """Replace the current span, and scroll to its start, or to its end, if that is out of view."""
        self.current = span if span and span.start < span.end else None
        self.refresh()
        if span is None:
            return
        row = self._row_of(span.end - 1 if follow_end else span.start)
        if not self.scroll_offset.y <= row < self.scroll_offset.y + self.size.height:
            self.scroll_to(y=max(0, row - self.size.height // 3), animate=False, immediate=True, force=True)

    def first_word_in_view(self) -> Span:
        offset = self._line_starts[min(self.scroll_offset.y, len(self._line_starts) - 1)]
        return self.words.around(Span(offset, offset))

    def word_on_another_line(self, offset: int, lines: int) -> Span:
        """The word so many lines below a character, in about the same column. Empty lines are passed over."""
        row = self._row_of(offset)
        column = cell_len(self._line(row)[: offset - self._line_starts[row]])
        row += lines
        while 0 < row < len(self._line_starts) and not self._line(row).strip():
            row += 1 if lines > 0 else -1
        return self._word_at(column, row)

    def _row_of(self, offset: int) -> int:
        return max(0, bisect_right(self._line_starts, offset) - 1)

    def _line(self, row: int) -> str:
        """A row's text, safe to print. Every character keeps its position."""
        start, *next_start = self._line_starts[row : row + 2]
        end = next_start[0] if next_start else None
        return terminal_safe(self.words.text[start:end].translate(_LAYOUT_TO_SPACE))

    def _word_at(self, column: int, row: int) -> Span:
        """The word at a cell, or the line's last if the line is shorter."""
        row = min(max(row, 0), len(self._line_starts) - 1)
        line = self._line(row).rstrip()
        index = next((index for index in range(len(line)) if cell_len(line[: index + 1]) > column), len(line) - 1)
        offset = self._line_starts[row] + max(index, 0)
        return self.words.around(Span(offset, offset + 1))

    def on_resize(self) -> None:
        self._wrap()
        self.select(self.current)

    def _wrap(self) -> None:
        width = self.outer_size.width - self.styles.gutter.width - _SCROLLBAR_WIDTH
        self._line_starts = line_starts(self.words.text, min(max(width, _MIN_WIDTH), _MAX_WIDTH))
        self.virtual_size = Size(0, len(self._line_starts))
        # What stands beneath a short passage then stays close to it, even on a tall screen.
        self.styles.max_height = len(self._line_starts) + self.styles.gutter.height

    @catch_render_errors
    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        line = Text(self._line(row) if row < len(self._line_starts) else "", end="")
        if line:
            offset = self._line_starts[row]
            in_line = Span(offset, offset + len(line))
            first_match = bisect_right(self.matches, offset, key=lambda match: match.end)
            nearby_matches = self.matches[first_match : first_match + len(line)]
            current = [self.current] if self.current else []
            for spans, style in ((nearby_matches, "bold yellow"), (self.kept, GOLD_STYLE), (current, "bold reverse")):
                for span in filter(in_line.overlaps, spans):
                    line.stylize(style, max(0, span.start - offset), span.end - offset)
        strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)

    def _word_under(self, event: events.MouseEvent) -> Span:
        position = event.get_content_offset_capture(self)
        return self._word_at(position.x, position.y + self.scroll_offset.y)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """A click selects a word. With the right button or Shift, it extends the current span to that word."""
        extends = self.current is not None and (event.button == _RIGHT_BUTTON or event.shift)
        self._drag_anchor = self._word_under(event)
        if extends and self.current:
            self._drag_anchor = self.words.around(Span(self.current.start, self.current.start))
        self.capture_mouse()
        self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self._drag_anchor:
            word = self._word_under(event)
            span = Span(min(word.start, self._drag_anchor.start), max(word.end, self._drag_anchor.end))
            self.select(span, follow_end=word.end == span.end)
            self.post_message(self.Changed())

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.on_mouse_move(event)
        self._drag_anchor = None
        self.release_mouse()
