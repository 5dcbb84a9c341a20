"""The help that `?` opens."""

from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Dialog
from rqa_console.tui.widgets.bars import active_keys


class HelpDialog(Dialog[None]):
    """A screen's description, and what each of its keys does."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,f1,q", "dismiss", show=False)]

    def __init__(self, screen: LabScreen) -> None:
        super().__init__("Help", "↑↓ scroll · esc close")
        self._about = screen.ABOUT
        self._keys = list(active_keys(screen))

    def compose_body(self) -> ComposeResult:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        for key in self._keys:
            grid.add_row(Text(key.label), Text(key.binding.tooltip))
        yield VerticalScroll(Static(Text(self._about), classes="about"), Static(grid))
