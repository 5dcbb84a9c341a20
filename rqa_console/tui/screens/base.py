"""What every full screen has: a title bar, a footer of keys, background work, and the latest state of the workspace."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.screen import Screen

from rqa_console.lab import Lab
from rqa_console.tui.background import BackgroundTasks
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.widgets.bars import KeyBar, TitleBar
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.text_box import SearchBox
from rqa_console.workspace.run import Run
from rqa_console.workspace.study_progress import StudyProgress


class LabScreen(Screen[None]):
    """The base class of full screens. The app calls `sync_with_workspace` whenever the runs change."""

    ABOUT: ClassVar[str] = ""
    """The paragraph that the help shows above the keys."""

    app: LabApp

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self._lab = self.app.lab  # Background work may outlast the screen, which then has no app.
        self.background = BackgroundTasks(self, self.app.key_queue, self.app.warn, self.app.report_bug)
        self._title_bar = TitleBar()
        self._key_bar = KeyBar(self.is_key_useful)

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
        yield self._key_bar

    def compose_body(self) -> ComposeResult:
        """Yield the widgets between the title bar and the footer."""
        raise NotImplementedError

    def is_key_useful(self, action: str) -> bool:
        """Whether the footer offers a key, given its action, for what is selected now. The key works either way."""
        return True

    @on(Listing.CursorMoved)
    def refresh_footer(self) -> None:
        self._key_bar.list_keys()

    def on_unmount(self) -> None:
        self.background.release_keys()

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
        stack = [screen for screen in self.app.screen_stack if isinstance(screen, LabScreen)]
        if self not in stack:  # It is in another tab, and draws its title when it is shown again.
            return
        # An earlier screen's heading, such as "Runs · 2 marked", is cut to the part before the dot.
        breadcrumbs = [screen.heading.partition(" · ")[0] for screen in stack[: stack.index(self)]]
        self._title_bar.show(self.app.current_mode, [*breadcrumbs, self.heading], self._title_status())

    def _title_status(self) -> str:
        """What the user is waiting for or, if nothing, the workspace's path."""
        if self.app.key_queue.is_waiting_long:
            return f"{self.app.slow_task or 'working'}… Keys wait; esc drops them"
        if self.app.slow_task:
            return f"{self.app.slow_task}…"
        return str(_abbreviate_home(self.lab.workspace.root))

    async def action_back(self) -> None:
        """Clear the text that the screen's list is filtered by or, if there is none, leave the screen."""
        if not self.clear_filter():
            await self.app.action_back()

    def clear_filter(self) -> bool:
        """Clear the text that the screen's list is filtered by. Returns whether there was any."""
        filled_boxes = [box for box in self.query(SearchBox) if box.value]
        for box in filled_boxes:
            box.value = ""
        return bool(filled_boxes)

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
