"""The line that `/` opens over a list."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from rqa_console.tui.widgets.text_box import TextBox


class SearchBox(TextBox):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down", "close", "Done", tooltip="Keep the filter, and go back to the list"),
        Binding("escape", "forget", "Clear", tooltip="Drop the filter"),
    ]

    def __init__(self, hint: str, over: Widget) -> None:
        super().__init__(hint=hint)
        self._over, self.display = over, False

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def action_close(self) -> None:
        self.screen.set_focus(self._over)
        self.display = False

    def action_forget(self) -> None:
        self.value = ""
        self.action_close()
