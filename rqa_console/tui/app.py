"""The application that `rqa` opens."""

from pathlib import Path
from typing import ClassVar

from textual.app import App
from textual.binding import BindingType

from rqa_console.lab import Lab
from rqa_console.reports.text import one_line, printable
from rqa_console.tui.runs_screen import RunsScreen


class ConsoleApp(App[None]):
    TITLE = "rqa"
    CSS_PATH = "styles.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [("q", "quit", "Quit (runs go on)")]

    def __init__(self, workspace: Path) -> None:
        super().__init__()
        self.lab = Lab(workspace, warn=self.warn)
        self.sub_title = one_line(str(workspace))

    def get_default_screen(self) -> RunsScreen:
        return RunsScreen(self.lab, self.warn)

    def warn(self, message: str) -> None:
        """Safe to call from any thread."""
        self.notify(printable(message), severity="warning", markup=False)
