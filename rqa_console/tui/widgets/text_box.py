"""Boxes for one line of text."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from rqa_console.reports.render.text import one_line


class TextBox(Input):
    """A one-line input for any text. Control codes are not shown, but survive if the text is not edited."""

    def __init__(self, text: str = "", hint: str = "") -> None:
        super().__init__(one_line(text), one_line(hint), compact=True)
        self._original_text = text
        self._original_as_shown = one_line(text)
        self.cursor_blink = False  # Blinking would repaint twice a second, for ever.

    def set_text(self, text: str) -> None:
        """Show a text on one line, and remember it as given, which `text` returns unless the user edits it."""
        self._original_text = text
        self._original_as_shown = one_line(text)
        self.value = self._original_as_shown

    @property
    def text(self) -> str:
        """What the user typed or, if they changed nothing, the exact text that the box was given."""
        if self.value == self._original_as_shown:
            return self._original_text
        return self.value

    def replace(self, text: str, start: int, end: int) -> None:
        """Insert text without its line breaks and control codes. Textual calls this for both typing and pasting."""
        if not text.isprintable():
            text = one_line(text)
        super().replace(text, start, end)


class SearchBox(TextBox):
    """The box that `/` opens above a list, to filter it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down", "close", "Done", tooltip="Keep the filter, and go back to the list"),
        Binding("escape", "clear", "Clear", tooltip="Clear the filter"),
    ]

    def __init__(self, hint: str, listing: Widget) -> None:
        """`listing` gets the focus back when the box closes."""
        super().__init__(hint=hint)
        self._listing = listing
        self.display = False
        self.add_class("list-filter")  # Letters that are typed here do not wait for the list to be filtered.

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def action_close(self) -> None:
        self.screen.set_focus(self._listing)
        self.display = False

    def action_clear(self) -> None:
        self.value = ""
        self.action_close()
