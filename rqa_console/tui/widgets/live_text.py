"""Widgets for text that changes often, and a guard for widgets that draw themselves."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeVar, cast

from rich.cells import cell_len
from rich.text import Text
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from rqa_console.tui.base_app import LabApp

W = TypeVar("W", bound=Widget)
_ENTRY_GAP = "  "


def catch_render_errors(render_line: Callable[[W, int], Strip]) -> Callable[[W, int], Strip]:
    """Decorate `render_line` so that an error costs one blank line and a notice, and not the whole screen."""

    @wraps(render_line)
    def guarded(widget: W, y: int) -> Strip:
        try:
            return render_line(widget, y)
        except Exception as error:
            cast(LabApp, widget.app).report_bug(error)
            return Strip.blank(widget.size.width, widget.rich_style)

    return guarded


class LiveText(Static):
    """Text that is cheap to update, and takes no room while it is empty."""

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes, markup=False)
        self.display = False
        self._shown_text: Text | Content = Text()

    def show(self, text: Text | Content) -> None:
        """Show a text. Repaint only if it has changed, and redo the layout only if its height may have."""
        if (text.plain, text.spans) == (self._shown_text.plain, self._shown_text.spans):
            return
        old_lines = self._shown_text.plain.split("\n")
        new_lines = text.plain.split("\n")
        keeps_height = len(old_lines) == len(new_lines) and max(map(cell_len, old_lines + new_lines)) <= self.size.width
        self._shown_text = text
        self.display = bool(text.plain)
        if isinstance(text, Text):
            # Turn the whole text's style into a span. Otherwise Textual reads "red" as CSS red, not the theme's red.
            text = Text.assemble(text)
        self.update(text, layout=not keeps_height)


class FlowText(LiveText):
    """Entries side by side. A line is broken between two entries, and never inside one."""

    _entries: Sequence[Text | Content] = ()

    def show_entries(self, entries: Sequence[Text | Content]) -> None:
        """Show entries side by side, starting a new line whenever the next one does not fit."""
        self._entries = entries
        parts: list[Content | str] = []
        line_width = 0
        for entry in entries:
            entry_width = cell_len(entry.plain)
            if not parts:
                line_width = entry_width
            elif line_width + len(_ENTRY_GAP) + entry_width <= self._available_width():
                parts.append(_ENTRY_GAP)
                line_width += len(_ENTRY_GAP) + entry_width
            else:
                parts.append("\n")
                line_width = entry_width
            if isinstance(entry, Text):
                entry = Content.from_rich_text(entry, self.app.console)
            parts.append(entry)
        self.show(Content.assemble(*parts))

    def _available_width(self) -> int:
        """The widget's width or, before its first layout, the width that the terminal leaves for it."""
        return self.size.width or self.app.size.width - self.styles.gutter.width

    def on_resize(self) -> None:
        self.show_entries(self._entries)

    def notify_style_update(self) -> None:
        """Draw the entries again, since a new theme gives the names of colours new meanings."""
        super().notify_style_update()
        if self.is_mounted:
            self.show_entries(self._entries)


class FollowingScroll(VerticalScroll):
    """A pane that follows the end of its growing text, until the user scrolls away."""

    _is_following = False

    def watch_virtual_size(self, size: Size) -> None:
        # Textual would also move a text that is shorter than the pane to its bottom.
        if not self._is_following and 0 < self.container_size.height < size.height:
            self._is_following = True
            self.anchor()
