"""A passage with answers marked in it, scrolled to the first mark."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rqa_console.reports.render.passages import Bracketed, bracketed
from rqa_console.tui.widgets.lines import drawn_safely


class PassageView(ScrollView, can_focus=True):
    def __init__(self) -> None:
        super().__init__()
        self._shown: object = None
        self._text, self._styles = Text(), list[str]()
        self._lines: Sequence[Text] = ()
        self._marked_lines: list[int] = []
        self._at_mark = 0

    def show(self, passage: str, marks: Sequence[Bracketed]) -> None:
        if (passage, tuple(marks)) != self._shown:
            self.show_text(bracketed(passage, marks), [mark.style for mark in marks])
            self._shown = passage, tuple(marks)

    def show_text(self, text: Text, styles: Sequence[str] | None = None) -> None:
        """It scrolls to the first stretch in each of `styles`, which by default are all that the text has."""
        self._shown, self._text = None, text
        self._styles = list(dict.fromkeys(str(span.style) for span in text.spans) if styles is None else styles)
        self._wrap()

    def on_resize(self) -> None:
        self._wrap()

    def next_mark(self) -> None:
        if self._marked_lines:
            self._at_mark = (self._at_mark + 1) % len(self._marked_lines)
            self._centre(self._marked_lines[self._at_mark], self._marked_lines[self._at_mark])

    @drawn_safely
    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        segments = self._lines[row].render(self.app.console) if row < len(self._lines) else ()
        return Strip(segments).apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)

    def _wrap(self) -> None:
        width = max(10, self.outer_size.width - self.styles.gutter.width - 2)
        self._lines = list(self._text.wrap(self.app.console, width, overflow="fold"))
        by_style = [
            [row for row, line in enumerate(self._lines) if any(span.style == style for span in line.spans)]
            for style in self._styles
        ]
        self._marked_lines, self._at_mark = list(dict.fromkeys(rows[0] for rows in by_style if rows)), 0
        self.virtual_size = Size(0, len(self._lines))
        self.refresh()
        rows = self._marked_lines or [0]
        all_fit = max(rows) - min(rows) < self.size.height - 1
        self._centre(*((min(rows), max(rows)) if all_fit else (rows[0], rows[0])))

    def _centre(self, first: int, last: int) -> None:
        self.scroll_to(y=max(0, (first + last + 1 - self.size.height) // 2), immediate=True, force=True)
