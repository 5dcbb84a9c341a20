"""The application that `rqa` opens: the global keys, the navigation between screens, and recovery from errors.

Screens are imported when they are first opened, so that the first one is painted sooner.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from rich.terminal_theme import TerminalTheme
from textual import on
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen

from engine.display import format_count
from rqa_console.tui.base_app import LabApp, SlowTaskChanged
from rqa_console.tui.feed import MachineMeasured, WorkspacePolled
from rqa_console.tui.keys import bind
from rqa_console.tui.notices import ending_notices
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.runs import RunsScreen
from rqa_console.tui.tabs import TAB_KEYS

if TYPE_CHECKING:
    from rqa_console.analysis.answer_selection import AnswerSelection
    from rqa_console.lab.commands import Command
    from rqa_console.lab.drafts import Draft

T = TypeVar("T")
_FIRST_SCREEN_INDEX = 1
"""Where a tab's first screen is in that tab's stack. An empty screen lies beneath it, so that it can be replaced."""
_SECONDS_BETWEEN_REBUILDS = 2.0

_WHITE = (255, 255, 255)
_BLACK = (0, 0, 0)
_LIGHT_GREY = (224, 224, 224)
_DARK_GREY = (31, 31, 31)
# The terminal's eight colours, dark enough to read on a light background. Textual's own yellow is not.
_COLOURS_ON_WHITE = [
    _DARK_GREY,
    (178, 24, 44),
    (20, 110, 40),
    (135, 80, 0),
    (20, 80, 190),
    (150, 40, 140),
    (0, 105, 140),
    (90, 90, 90),
]


def _bind_tab(tab: str, tooltip: str) -> Binding:
    """Bind a tab's function key. It has priority, since a text area would take F6 to select a line."""
    return Binding(
        TAB_KEYS[tab].lower(), f"tab({tab!r})", f"{tab.title()} tab", show=False, priority=True, tooltip=tooltip
    )


class ConsoleApp(LabApp):
    """The console. It opens the screens, and tells the visible one when the workspace changes."""

    TITLE = "rqa"
    CSS_PATH = "styles.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]  # noqa: RUF012
    # Each tab is one of Textual's modes. It has its own stack of screens, and so keeps its place.
    MODES = dict.fromkeys(TAB_KEYS, Screen)
    DEFAULT_MODE = "runs"
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so Enter could come before the results.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,f1", "help", "Help", tooltip="Explain this screen and list its keys"),
        Binding(
            "ctrl+p",
            "palette",
            "Find",
            show=False,
            priority=True,
            tooltip="Search for a run, a study, a data set or a command",
        ),
        _bind_tab("runs", "Go to Runs. In any tab, its own key goes back to its first screen."),
        _bind_tab("studies", "Go to Studies, to start and follow them"),
        _bind_tab("data", "Go to Data, to read and check your files"),
        _bind_tab("ask", "Go to Ask, to put your own question to two runs"),
        _bind_tab("tools", "Go to Tools: predict, export, import and more"),
        Binding("t", "tab('studies')", show=False),
        bind("Queue", "Show the queue, to pause or reorder it", show=False),
        bind("Notices", "Read the past notices", show=False),
        Binding("q", "quit", "Quit", tooltip="Close the console. Runs continue in the background."),
    ]

    def __init__(self, workspace: Path, describe_command: "Callable[[str], Command]") -> None:
        super().__init__(workspace, describe_command)
        if self.preferences.theme in self.available_themes and "TEXTUAL_THEME" not in os.environ:
            self.theme = self.preferences.theme
        self.animation_level = "none"  # Over SSH an animation is only lag.
        self.ansi_theme_light = TerminalTheme(_WHITE, _DARK_GREY, _COLOURS_ON_WHITE)
        if self.no_color:  # Textual turns colours into greys, and red into one too dark to read.
            self.ansi_theme_dark = TerminalTheme(_BLACK, _LIGHT_GREY, [_LIGHT_GREY] * 8)
            self.ansi_theme_light = TerminalTheme(_WHITE, _DARK_GREY, [_DARK_GREY] * 8)
        self._screens_rebuilt_at = 0.0

    def on_mount(self) -> None:
        self.push_screen(RunsScreen())

    # Recovery from errors

    def _handle_exception(self, error: Exception) -> None:
        """Report a widget's error where Textual would exit, and rebuild the screens, since the widget has stopped."""
        is_app_running = self._running and not self._exit and self._mounted_event.is_set()
        if not is_app_running:
            super()._handle_exception(error)
            return
        self.report_bug(error)
        # Not too often, or a widget that fails at once would be rebuilt for ever.
        if time.monotonic() - self._screens_rebuilt_at > _SECONDS_BETWEEN_REBUILDS:
            self._screens_rebuilt_at = time.monotonic()
            self.call_later(self._rebuild_screens)

    def _rebuild_screens(self) -> None:
        """Close every screen of the current tab, and open its first screen anew."""
        while len(self.screen_stack) > _FIRST_SCREEN_INDEX:
            self.pop_screen()
        self.push_screen(_first_screen(self.current_mode))

    async def _dispatch_message(self, message: Message) -> None:
        """Report an error in a key's action, which would otherwise end the application's message loop."""
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            if not self._mounted_event.is_set():  # The app is still starting, and cannot show a notice.
                raise
            self.report_bug(error)

    # Updates from background threads

    @on(WorkspacePolled)
    def _update_snapshot(self, message: WorkspacePolled) -> None:
        """Store the new snapshot, announce the runs and studies that ended, and update the visible screen."""
        previous = self.snapshot
        self.snapshot = message.snapshot or previous
        if message.snapshot and previous and previous.is_whole:  # The first snapshot has only the newest runs.
            for text, severity in ending_notices(previous, message.snapshot):
                self.show_notice(text, severity)
        screen = self._visible_lab_screen()
        was_asked_for = bool(message.on_shown)
        try:
            with nullcontext() if was_asked_for else self.key_queue.never_holding():
                if screen:
                    screen.sync_with_workspace()
        finally:
            for callback in message.on_shown:
                callback()

    @on(MachineMeasured)
    def _update_machine_state(self, message: MachineMeasured) -> None:
        """Store how busy the CPU and each GPU are, and let the visible screen show that."""
        self.machine_state = message.state
        screen = self._visible_lab_screen()
        if screen:
            screen.show_machine_state()

    @on(SlowTaskChanged)
    def _update_slow_task(self, message: SlowTaskChanged) -> None:
        """Name the slow task that is under way in the title bar or, if its description is empty, remove it."""
        self.slow_task = message.description
        self.refresh_title()

    def refresh_title(self) -> None:
        screen = self._visible_lab_screen()
        if screen:
            screen.show_title()

    def _visible_lab_screen(self) -> LabScreen | None:
        """The topmost screen that is not a dialog. Screens beneath it update themselves when they are shown again."""
        for screen in reversed(self.screen_stack):
            if isinstance(screen, LabScreen) and screen.is_mounted:
                return screen
        return None

    # Keys that work on every screen

    def action_palette(self) -> None:
        from rqa_console.tui.palette import open_palette

        if isinstance(self.screen, LabScreen):
            open_palette(self.screen)

    def action_queue(self) -> None:
        from rqa_console.tui.screens.queue import QueueScreen

        if not isinstance(self.screen, QueueScreen):
            self.push_screen(QueueScreen())

    def action_notices(self) -> None:
        from rqa_console.tui.screens.notices import NoticesScreen

        if not isinstance(self.screen, NoticesScreen):
            self.push_screen(NoticesScreen())

    async def action_quit(self) -> None:
        """Close the console. Tasks end with it, unlike runs, so ask first if there are any."""
        from rqa_console.tui.screens.dialogs import Confirm

        running = [task.title for task in self.tasks if task.is_running]
        if not running:
            self.exit()
            return
        text = "\n".join([*running, "", "Tasks stop when the console closes. Runs continue."])
        confirm = Confirm(f"Stop {format_count(len(running), 'task')} and quit?", text, "Quit", "Stay")
        confirm.ask(self, lambda _: self.exit())

    def action_help(self) -> None:
        from rqa_console.tui.screens.help import HelpDialog

        if isinstance(self.screen, LabScreen):
            self.push_screen(HelpDialog(self.screen))

    # Navigation

    def open_run(self, run_id: int) -> None:
        from rqa_console.tui.screens.run import RunScreen

        self.push_screen(RunScreen(run_id))

    def open_form(self, draft: "Draft | None" = None) -> None:
        """Open the form for a new run, filled from `draft` or else as the user last left it."""
        from rqa_console.tui.screens.compose import ComposeScreen

        self.push_screen(ComposeScreen(draft or self.last_draft))

    def open_comparison(self, run_ids: Sequence[int]) -> None:
        from rqa_console.tui.screens.compare import CompareScreen

        self.push_screen(CompareScreen(run_ids))

    def open_answers(self, selection: "AnswerSelection") -> None:
        from rqa_console.tui.screens.answers import AnswersScreen

        self.push_screen(AnswersScreen(selection))

    def open_tool(self, command: str, texts: Mapping[str, str] | None = None) -> None:
        from rqa_console.tui.screens.tools.command_form import open_command_form

        if isinstance(self.screen, LabScreen):
            open_command_form(self.screen, command, texts or {})

    def open_study(self, source: str) -> None:
        """Open a study. `source` is its file, or the name of a bundled one."""
        from rqa_console.tui.screens.study import StudyScreen

        self.push_screen(StudyScreen(source))

    def open_data(self, paths: Sequence[str]) -> None:
        from rqa_console.tui.screens.data.browsing import BrowsingScreen

        self.push_screen(BrowsingScreen(paths))

    def open_ask(self, **changes: Any) -> None:
        """Open the Ask screen with its last `runs`, `question` and `passage`, except those given in `changes`."""
        from rqa_console.tui.screens.ask import AskScreen

        self.ask_inputs = replace(self.ask_inputs, **changes)
        if "passage" in changes:
            self.ask_inputs = replace(self.ask_inputs, files="")
        self.push_screen(AskScreen())

    def open_in_tab(self, tab: str, open_screen: Callable[[T], None], target: T) -> None:
        self._switch_to_tab(tab)
        self._return_to_first_screen()
        open_screen(target)

    def show_in_runs(self, run_id: int) -> None:
        if self.current_mode != "runs":
            self.pop_screen()  # The form that queued the run. Its tab keeps the place that it had before.
        self._switch_to_tab("runs")
        self._return_to_first_screen()
        cast(RunsScreen, self.screen).select_when_listed(run_id)

    def action_tab(self, name: str) -> None:
        """Go to a tab, where the user left it. If they are in that tab already, go to its first screen."""
        is_dialog_open = not isinstance(self.screen, LabScreen)
        if is_dialog_open:  # It must be answered before the user can go elsewhere.
            return
        if name == self.current_mode:
            self._return_to_first_screen()
        else:
            self._switch_to_tab(name)

    async def action_back(self) -> None:
        """Close the top screen or, from a tab's first screen, go to Runs."""
        if len(self.screen_stack) > _FIRST_SCREEN_INDEX + 1:
            self.pop_screen()
        else:
            self._switch_to_tab("runs")

    def _switch_to_tab(self, name: str) -> None:
        if name != self.current_mode:
            self.clear_notifications()  # They were about the tab that is being left, and N still shows them.
            self.switch_mode(name)
        if len(self.screen_stack) <= _FIRST_SCREEN_INDEX:
            self.push_screen(_first_screen(name))

    def _return_to_first_screen(self) -> None:
        while len(self.screen_stack) > _FIRST_SCREEN_INDEX + 1:
            self.pop_screen()


def _first_screen(tab: str) -> LabScreen:
    """Build the screen with which a tab opens."""
    if tab == "studies":
        from rqa_console.tui.screens.studies import StudiesScreen

        return StudiesScreen()
    if tab == "data":
        from rqa_console.tui.screens.data.files import FilesScreen

        return FilesScreen()
    if tab == "ask":
        from rqa_console.tui.screens.ask import AskScreen

        return AskScreen()
    if tab == "tools":
        from rqa_console.tui.screens.tools.listing import ToolsScreen

        return ToolsScreen()
    return RunsScreen()
