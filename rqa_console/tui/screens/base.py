"""What every full screen has: a title bar, a footer of keys, background work, and the latest state of the workspace."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.screen import Screen

from rqa_console.lab import Lab
from rqa_console.tui.background import BackgroundTasks
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.widgets.bars import KeyBar, TitleBar
from rqa_console.workspace.run import Run
from rqa_console.workspace.study_progress import StudyProgress


class LabScreen(Screen[None]):
    """The base class of full screens. The app calls `sync_with_workspace` whenever the runs change."""

    ABOUT: ClassVar[str] = ""
    """The paragraph that the help shows above the keys."""
    TAB: ClassVar[str | None] = None
    """The name of the tab, if this is a tab's first screen."""

    app: LabApp

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self._lab = self.app.lab  # Background work may outlast the screen, which then has no app.
        self.background = BackgroundTasks(self, self.app.warn, self.app.report_bug)
        self._title_bar = TitleBar()

    @property
    def lab(self) -> Lab:
        return self._lab

    @property
    def runs(self) -> Mapping[int, Run]:
        """The runs in the latest snapshot, by id."""
        return self.app.snapshot.runs if self.app.snapshot else {}

    @property
    def studies(self) -> Mapping[str, StudyProgress]:
        """The studies that have been started, by name."""
        return self.app.snapshot.studies if self.app.snapshot else {}

    def runs_newest_first(self) -> list[Run]:
        return [self.runs[run_id] for run_id in sorted(self.runs, reverse=True)]

    def is_done(self, run_id: int) -> bool:
        """Whether the run exists and has finished successfully."""
        return run_id in self.runs and self.runs[run_id].status == "done"

    def compose(self) -> ComposeResult:
        yield self._title_bar
        yield from self.compose_body()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        """Yield the widgets between the title bar and the footer."""
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.show_title()
        self.call_later(self._sync_if_current)

    def _sync_if_current(self) -> None:
        if self.is_current:
            self.sync_with_workspace()

    def sync_with_workspace(self) -> None:
        """Update the screen from the latest snapshot. Called when that changes, and when the screen comes into view."""

    def show_machine_state(self) -> None:
        """Update whatever shows the machine's load. Called every few seconds."""

    def show_title(self, heading: str | None = None) -> None:
        """Update the title bar, with a new heading if one is given."""
        if heading:
            self.heading = heading
        screens = self._screens_in_this_tab()
        # An earlier screen's heading, such as "Runs · 2 marked", is cut to the part before the dot.
        breadcrumbs = [screen.heading.partition(" · ")[0] for screen in screens[:-1]]
        breadcrumbs.append(self.heading)
        workspace_path = str(_abbreviate_home(self.lab.workspace.root))
        status = f"{self.app.slow_task}…" if self.app.slow_task else workspace_path
        tab_name = screens[0].TAB or "runs"
        self._title_bar.show(tab_name, breadcrumbs, status)

    def _screens_in_this_tab(self) -> list["LabScreen"]:
        """The open screens from the current tab's first one up to this one."""
        stack = [screen for screen in self.app.screen_stack if isinstance(screen, LabScreen)]
        if self not in stack:
            return [self]
        stack = stack[: stack.index(self) + 1]
        # The table of runs is always `stack[0]`. Another tab's first screen, which alone has a `TAB`, lies on top.
        is_in_another_tab = len(stack) > 1 and stack[1].TAB
        if is_in_another_tab:
            return stack[1:]
        return stack

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def close_with_warning(self, message: str) -> None:
        """Close the screen and say why. This does nothing while a dialog or another screen is open above it."""
        if self.app.screen is self:
            self.app.warn(message)
            self.app.pop_screen()


def _abbreviate_home(path: Path) -> Path:
    """Write the user's home folder as `~`."""
    if path.is_relative_to(Path.home()):
        return Path("~", path.relative_to(Path.home()))
    return path
