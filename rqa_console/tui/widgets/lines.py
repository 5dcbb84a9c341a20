"""Text that changes often."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, TypeVar, cast

from rich.cells import cell_len
from rich.text import Text
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp

W = TypeVar("W", bound=Widget)
_GAP = "  "


def drawn_safely(render_line: Callable[[W, int], Strip]) -> Callable[[W, int], Strip]:
    """An error costs one blank line and a notice. Raised, it would keep the whole screen from being drawn."""

    @wraps(render_line)
    def guarded(widget: W, y: int) -> Strip:
        try:
            return render_line(widget, y)
        except Exception as error:
            cast("ConsoleApp", widget.app).fault(error)
            return Strip.blank(widget.size.width, widget.rich_style)

    return guarded


class Line(Static):
    """It costs a repaint only when it changes, and a new layout only when its height may have."""

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes, markup=False)
        self.display = False
        self.shown: Text | Content = Text()

    def show(self, text: Text | Content) -> None:
        if (text.plain, text.spans) != (self.shown.plain, self.shown.spans):
            before, after = (each.plain.split("\n") for each in (self.shown, text))
            same_height = len(before) == len(after) and max(map(cell_len, before + after)) <= self.size.width
            self.shown, self.display = text, bool(text.plain)
            # Textual would take a text's own style for a CSS colour, and not for the theme's.
            self.update(Text.assemble(text) if isinstance(text, Text) else text, layout=not same_height)


class Flow(Line):
    """Entries side by side. A line is broken between them, never inside one."""

    _entries: Sequence[Text | Content] = ()

    def show_entries(self, entries: Sequence[Text | Content]) -> None:
        self._entries = entries
        parts: list[Content | str] = []
        used = 0
        for entry in entries:
            width = cell_len(entry.plain)
            fits = used + len(_GAP) + width <= (self.size.width or self.app.size.width - self.styles.gutter.width)
            parts += [_GAP if fits else "\n"] * bool(parts)
            used = used + len(_GAP) + width if fits and parts else width
            parts.append(Content.from_rich_text(entry, self.app.console) if isinstance(entry, Text) else entry)
        self.show(Content.assemble(*parts))

    def on_resize(self) -> None:
        self.show_entries(self._entries)

    def notify_style_update(self) -> None:
        """A change of theme changes what the colours' names mean."""
        super().notify_style_update()
        if self.is_mounted:
            self.show_entries(self._entries)
