"""What every full screen has: a title, keys, background work, and news of the workspace."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.screen import Screen

from rqa_console.lab import Lab
from rqa_console.tui.background import Background
from rqa_console.tui.widgets.bars import KeyBar, TitleBar
from rqa_console.workspace.study_progress import StudyProgress
from rqa_console.workspace.views import ListedRun

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp


class LabScreen(Screen[None]):
    """A full screen, which is told whenever the runs change."""

    ABOUT: ClassVar[str] = ""
    """What the help says before the keys."""
    TAB: ClassVar[str | None] = None
    """The tab that it is the first screen of."""

    app: "ConsoleApp"

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self._lab = self.app.lab  # Work in the background may outlast the screen, which then has no app.
        self.background = Background(self, lambda message: self.app.warn(message), lambda error: self.app.fault(error))
        self._title_bar = TitleBar()

    @property
    def lab(self) -> Lab:
        return self._lab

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
        self.call_later(lambda: self.catch_up() if self.is_current else None)

    def show_title(self, heading: str | None = None) -> None:
        self.heading = heading or self.heading
        root, home = self.lab.workspace.root, Path.home()
        place = Path("~", root.relative_to(home)) if root.is_relative_to(home) else root
        stack = [screen for screen in self.app.screen_stack if isinstance(screen, LabScreen)]
        stack = stack[: stack.index(self) + 1] if self in stack else [self]
        first = 1 if len(stack) > 1 and stack[1].TAB else 0
        crumbs = [*(screen.heading.partition(" · ")[0] for screen in stack[first:-1]), self.heading]
        self._title_bar.show(stack[first].TAB or "runs", crumbs, f"{self.app.doing}…" if self.app.doing else str(place))

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def catch_up(self) -> None:
        """Called when the workspace has changed, and when the screen comes into view."""

    def tick(self) -> None:
        """Called every few seconds."""

    def leave(self, why: str) -> None:
        """With a dialog open over it, the screen stays until that is closed."""
        if self.app.screen is self:
            self.app.warn(why)
            self.app.pop_screen()
