"""A field of the form: its name, a box, and beside them its help or its error."""

from dataclasses import dataclass

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Static

from rqa_console.reports.render.text import one_line
from rqa_console.tui.widgets.text_box import TextBox


class FieldRow(Horizontal):
    @dataclass
    class PickerWanted(Message):
        row: "FieldRow"

    def __init__(self, field: str) -> None:
        super().__init__(id=f"field-{field}")
        self.field, self.box = field, TextBox()
        self.help, self.error, self.has_picker = "", "", False
        self._arrow, self._remark = Static(classes="arrow"), Static(classes="remark")

    def compose(self) -> ComposeResult:
        yield from (Static(self.field, classes="label"), self.box, self._arrow, self._remark)

    def describe(self, default: str, help: str, has_picker: bool) -> None:
        self.box.placeholder, self.help, self.has_picker = default, help, has_picker
        self._arrow.update("▾" * has_picker)
        self._show_remark()

    def show_error(self, error: str) -> None:
        if error != self.error:
            self.error = error
            self.set_class(bool(error), "-wrong")
            self._show_remark()

    @on(events.DescendantFocus)
    @on(events.DescendantBlur)
    def _follow_focus(self) -> None:
        """Textual does not restyle a row's children when only `:focus-within` changes."""
        self.set_class(self.screen.focused is self.box, "-current")

    def on_click(self, event: events.Click) -> None:
        self.box.focus()
        if event.widget is self._arrow and self.has_picker:
            self.post_message(self.PickerWanted(self))

    def _show_remark(self) -> None:
        self._remark.update(Text(one_line(f"✗ {self.error}" if self.error else self.help)))
