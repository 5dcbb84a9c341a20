"""A passage with answers marked in it, scrolled so that the marks are in view."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rqa_console.reports.render.passages import Bracketed, bracketed
from rqa_console.tui.widgets.live_text import catch_render_errors

GOLD_STYLE = "underline green"
GOLD_BRACKETS = "«»"
MAX_QUESTION_LENGTH = 300
"""How much of a question is shown above its passage."""
_MIN_WIDTH = 10
_RIGHT_MARGIN = 2


def gold_marks(spans: Sequence[Sequence[int]]) -> list[Bracketed]:
    """A bracketed highlight for each distinct (start, end) of the gold answers."""
    distinct_spans = dict.fromkeys((start, end) for start, end in spans)
    return [Bracketed(start, end, GOLD_STYLE, GOLD_BRACKETS) for start, end in distinct_spans]


class PassageView(ScrollView, can_focus=True):
    """A wrapped, scrolling passage that draws only the lines in view."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_passage: tuple[str, tuple[Bracketed, ...]] | None = None
        self._text = Text()
        # A mark is a highlighted span, such as an answer. It is found in the wrapped lines by its style.
        self._mark_styles: list[str] = []
        self._lines: Sequence[Text] = ()
        self._marked_rows: list[int] = []
        self._current_mark = 0  # The index in `_marked_rows` that was scrolled to last.

    def show(self, passage: str, marks: Sequence[Bracketed]) -> None:
        """Show a passage with `marks` highlighted and in brackets. Showing it again keeps the scroll position."""
        if (passage, tuple(marks)) != self._shown_passage:
            self.show_text(bracketed(passage, marks), [mark.style for mark in marks])
            self._shown_passage = passage, tuple(marks)

    def show_text(self, text: Text, mark_styles: Sequence[str] | None = None) -> None:
        """Show styled text, and scroll to its highlights.

        These are the first span in each of `mark_styles` or, by default, in each style that the text uses.
        """
        if mark_styles is None:
            mark_styles = list(dict.fromkeys(str(span.style) for span in text.spans))
        self._shown_passage = None
        self._text = text
        self._mark_styles = list(mark_styles)
        self._wrap()

    def on_resize(self) -> None:
        self._wrap()

    def scroll_to_next_mark(self) -> None:
        """Scroll to the next row that has a highlighted answer or, after the last, to the first."""
        if self._marked_rows:
            self._current_mark = (self._current_mark + 1) % len(self._marked_rows)
            row = self._marked_rows[self._current_mark]
            self._centre_rows(row, row)

    @catch_render_errors
    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        segments = self._lines[row].render(self.app.console) if row < len(self._lines) else ()
        return Strip(segments).apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)

    def _wrap(self) -> None:
        """Wrap the text to the widget's width, and scroll to all its highlights or, if they do not fit, the first."""
        width = max(_MIN_WIDTH, self.outer_size.width - self.styles.gutter.width - _RIGHT_MARGIN)
        self._lines = list(self._text.wrap(self.app.console, width, overflow="fold"))
        self._marked_rows = self._find_marked_rows()
        self._current_mark = 0
        self.virtual_size = Size(0, len(self._lines))
        self.refresh()

        rows = self._marked_rows or [0]
        if max(rows) - min(rows) < self.size.height - 1:
            self._centre_rows(min(rows), max(rows))
        else:
            self._centre_rows(rows[0], rows[0])

    def _find_marked_rows(self) -> list[int]:
        """The rows on which highlights begin: for each highlight style, the first wrapped line that uses it."""
        rows = []
        for style in self._mark_styles:
            for row, line in enumerate(self._lines):
                if any(span.style == style for span in line.spans):
                    rows.append(row)
                    break
        return list(dict.fromkeys(rows))

    def _centre_rows(self, first: int, last: int) -> None:
        top_row = (first + last + 1 - self.size.height) // 2
        self.scroll_to(y=max(0, top_row), immediate=True, force=True)
