"""What every full screen has: a title, keys, background work, and news of the workspace."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from rqa_console.lab import Lab
from rqa_console.tui.background import Background
from rqa_console.tui.widgets.bars import KeyBar, TitleBar
from rqa_console.workspace.study_progress import StudyProgress
from rqa_console.workspace.views import ListedRun

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp

BACK = Binding("escape", "app.pop_screen", "Back", tooltip="Go back")


class LabScreen(Screen[None]):
    """A full screen, which is told whenever the runs change."""

    ABOUT: ClassVar[str] = ""
    """What the help says before the keys."""

    app: "ConsoleApp"

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self.background = Background(self, lambda message: self.app.warn(message))
        self._title_bar = TitleBar()

    @property
    def lab(self) -> Lab:
        return self.app.lab

    @property
    def runs(self) -> Mapping[int, ListedRun]:
        return self.app.snapshot.runs if self.app.snapshot else {}

    @property
    def studies(self) -> Mapping[str, StudyProgress]:
        return self.app.snapshot.studies if self.app.snapshot else {}

    def compose(self) -> ComposeResult:
        yield self._title_bar
        yield from self.compose_body()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.show_title()
        self.call_later(self.catch_up)

    def show_title(self, heading: str | None = None) -> None:
        self.heading = heading or self.heading
        root, home = self.lab.workspace.root, Path.home()
        place = Path("~", root.relative_to(home)) if root.is_relative_to(home) else root
        self._title_bar.show(self.heading, f"{self.app.doing}…" if self.app.doing else str(place))

    def catch_up(self) -> None:
        """Called when the workspace has changed, and when the screen comes into view."""

    def tick(self) -> None:
        """Called every few seconds."""

    def leave(self, why: str) -> None:
        """With a dialog open over it, the screen stays until that is closed."""
        if self.app.screen is self:
            self.app.warn(why)
            self.app.pop_screen()
