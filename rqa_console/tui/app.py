"""The application that `rqa` opens: the global keys, the navigation between screens, and recovery from errors.

Screens are imported when they are first opened, so that the first one is painted sooner.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from rich.terminal_theme import TerminalTheme
from textual import on
from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen

from rqa_console.tui.base_app import LabApp, SlowTaskChanged
from rqa_console.tui.feed import LoadMeasured, SnapshotTaken
from rqa_console.tui.notices import ending_notices
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.runs import RunsScreen
from rqa_console.tui.widgets.bars import active_keys

if TYPE_CHECKING:
    from rqa_console.lab.drafts import Draft

T = TypeVar("T")
_RUNS_SCREEN_INDEX = 1
"""Where the table of runs is in the screen stack. An empty screen lies beneath it, so that it can be replaced."""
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


class ConsoleApp(LabApp):
    """The console. It opens the screens, and tells the visible one when the workspace changes."""

    TITLE = "rqa"
    CSS_PATH = "styles.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (38, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,f1", "help", "Help", tooltip="Explain this screen and list its keys"),
        Binding(
            "ctrl+p",
            "command_palette",
            "Commands",
            show=False,
            priority=True,
            tooltip="Search for a run, a study, a data set or a command",
        ),
        Binding("f2", "tab('runs')", "Runs", show=False, tooltip="Go to the table of runs"),
        Binding("f3,t", "tab('studies')", "Studies", show=False, tooltip="Go to Studies, to start and follow them"),
        Binding("f4", "tab('data')", "Data", show=False, tooltip="Go to Data, to read and check your files"),
        Binding("f5", "tab('ask')", "Ask tab", show=False, tooltip="Go to Ask, to put your own question to two runs"),
        Binding("q", "quit", "Quit", tooltip="Close the console. Runs continue in the background."),
    ]

    def __init__(self, workspace: Path) -> None:
        super().__init__(workspace)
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
        """Close every screen, and open a new table of runs."""
        while len(self.screen_stack) > _RUNS_SCREEN_INDEX:
            self.pop_screen()
        self.push_screen(RunsScreen())

    async def _dispatch_message(self, message: Message) -> None:
        """Report an error in a key's action, which would otherwise end the application's message loop."""
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            if not self._mounted_event.is_set():  # The app is still starting, and cannot show a notice.
                raise
            self.report_bug(error)

    # Updates from background threads

    @on(SnapshotTaken)
    def _update_snapshot(self, message: SnapshotTaken) -> None:
        """Store the new snapshot, announce the runs and studies that ended, and update the visible screen."""
        previous = self.snapshot
        self.snapshot = message.snapshot
        if previous and previous.is_whole:  # The first snapshot is partial: it has only the newest runs.
            for text, severity in ending_notices(previous, self.snapshot):
                self.show_notice(text, severity)
        screen = self._visible_lab_screen()
        if screen:
            screen.sync_with_workspace()

    @on(LoadMeasured)
    def _update_loads(self, message: LoadMeasured) -> None:
        """Store how busy the CPU and each GPU are, and let the visible screen show that."""
        self.device_loads = message.loads
        screen = self._visible_lab_screen()
        if screen:
            screen.show_machine_state()

    @on(SlowTaskChanged)
    def _update_slow_task(self, message: SlowTaskChanged) -> None:
        """Name the slow task that is under way in the title bar or, if its description is empty, remove it."""
        self.slow_task = message.description
        screen = self._visible_lab_screen()
        if screen:
            screen.show_title()

    def _visible_lab_screen(self) -> LabScreen | None:
        """The topmost screen that is not a dialog. Screens beneath it update themselves when they are shown again."""
        for screen in reversed(self.screen_stack):
            if isinstance(screen, LabScreen) and screen.is_mounted:
                return screen
        return None

    # The command palette and help

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Offer each of the screen's keys, and the choice of theme, in the command palette."""
        for key_name, binding, owner in active_keys(screen):
            if binding.action != "command_palette":
                run_action = partial(self.run_action, binding.action, owner)
                yield SystemCommand(f"{binding.description} ({key_name})", binding.tooltip, run_action)
        yield SystemCommand("Theme", "Choose a light or a dark theme", self.action_change_theme)

    def action_command_palette(self) -> None:
        from rqa_console.tui.palette import JumpProvider, Palette

        if not self._is_dialog_open():
            placeholder = "Search for a run, a study, a data set or a command"
            self.push_screen(Palette([*self.COMMANDS, JumpProvider], placeholder=placeholder))

    def search_themes(self) -> None:
        """Open the list of themes. Textual's version would use its own palette, which fast typing can break."""
        from textual.theme import ThemeProvider

        from rqa_console.tui.palette import Palette

        self.push_screen(Palette([ThemeProvider], placeholder="Search for a theme"))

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

    def open_answers(self, *run_ids: int, decoder: str | None = None) -> None:
        from rqa_console.tui.screens.answers import AnswersScreen

        self.push_screen(AnswersScreen(run_ids, decoder))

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
        self.push_screen(AskScreen())

    def open_in_tab(self, tab: str, open_screen: Callable[[T], None], target: T) -> None:
        self.action_tab(tab)
        open_screen(target)

    def show_in_runs(self, run_id: int) -> None:
        self._return_to_runs().select_when_listed(run_id)

    def action_tab(self, name: str) -> None:
        """Go to the first screen of a tab. The table of runs stays beneath the other tabs."""
        if self._is_dialog_open():
            return
        self._return_to_runs()
        if name == "studies":
            from rqa_console.tui.screens.studies import StudiesScreen

            self.push_screen(StudiesScreen())
        elif name == "data":
            from rqa_console.tui.screens.data.files import FilesScreen

            self.push_screen(FilesScreen())
        elif name == "ask":
            self.open_ask()

    async def action_back(self) -> None:
        """Close the top screen, unless it is the table of runs."""
        if len(self.screen_stack) > _RUNS_SCREEN_INDEX + 1:
            self.pop_screen()

    def _return_to_runs(self) -> RunsScreen:
        """Close every screen above the table of runs, and return that one."""
        while len(self.screen_stack) > _RUNS_SCREEN_INDEX + 1:
            self.pop_screen()
        return cast(RunsScreen, self.screen)

    def _is_dialog_open(self) -> bool:
        """Whether a dialog is on top. It must be answered before the user can go elsewhere."""
        return not isinstance(self.screen, LabScreen)
