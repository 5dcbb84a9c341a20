"""One line to type in."""

from textual.widgets import Input

from rqa_console.reports.render.text import one_line


class TextBox(Input):
    def __init__(self, text: str = "", hint: str = "") -> None:
        super().__init__(one_line(text), one_line(hint), compact=True)
        self._given, self._given_as_shown = text, one_line(text)
        self.cursor_blink = False  # A blink is a repaint twice a second, for ever.

    def set_text(self, text: str) -> None:
        """Control codes cannot be shown in a box, but survive if it is left as it was."""
        self._given, self._given_as_shown = text, one_line(text)
        self.value = self._given_as_shown

    @property
    def text(self) -> str:
        return self._given if self.value == self._given_as_shown else self.value

    def replace(self, text: str, start: int, end: int) -> None:
        """Typing and pasting both end here."""
        super().replace(text if text.isprintable() else one_line(text), start, end)
