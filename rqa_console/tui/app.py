"""The application that `rqa` opens: what all screens share, and the ways between them.

Screens are imported when they are first opened, so that the first one is painted sooner.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from rich.terminal_theme import TerminalTheme
from textual import on
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.notifications import Notify, SeverityLevel
from textual.screen import Screen

from rqa_console.lab import Lab
from rqa_console.reports.render.text import printable
from rqa_console.tui.background import Background, Failed
from rqa_console.tui.curve_cache import CurveCache
from rqa_console.tui.faults import log_fault
from rqa_console.tui.feed import Changed, Feed, Measured
from rqa_console.tui.notices import Toast, notices
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.runs import RunsScreen
from rqa_console.tui.widgets.bars import keys_of
from rqa_console.tui.widgets.drawings import CurveView
from rqa_console.workspace.views import Load, Snapshot

if TYPE_CHECKING:
    from rqa_console.lab.drafts import Draft

T = TypeVar("T")
_HOME = 1
"""The place of the runs in the stack of screens. An empty one lies beneath, so that they can be replaced."""
_SECONDS_BETWEEN_REBUILDS = 2.0
_PALE, _INK = (224, 224, 224), (31, 31, 31)
# The terminal's eight colours, dark enough to read on a light ground. Textual's yellow is not.
_ON_WHITE = [
    _INK,
    (178, 24, 44),
    (20, 110, 40),
    (135, 80, 0),
    (20, 80, 190),
    (150, 40, 140),
    (0, 105, 140),
    (90, 90, 90),
]


@dataclass
class Working(Message):
    task: str


@dataclass(frozen=True)
class Asked:
    """What the tab Ask holds, which is kept while another is shown."""

    runs: tuple[int, ...] = ()
    question: str = ""
    passage: str = ""


class ConsoleApp(App[None]):
    """The Textual application. It owns the lab, the feed of changes, and the latest snapshot of the runs."""

    TITLE = "rqa"
    CSS_PATH = "styles.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (38, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,f1", "help", "Help", tooltip="List this screen's keys"),
        Binding(
            "ctrl+p", "command_palette", "Commands", show=False, priority=True, tooltip="Jump to a run, a study or data"
        ),
        Binding("f2", "tab('runs')", "Runs", show=False, tooltip="Go to the runs"),
        Binding("f3,t", "tab('studies')", "Studies", show=False, tooltip="Start and follow studies"),
        Binding("f4", "tab('data')", "Data", show=False, tooltip="Look at data before any run"),
        Binding("f5", "tab('ask')", "Ask tab", show=False, tooltip="Ask two runs a question"),
        Binding("q", "quit", "Quit", tooltip="Close the console. Runs go on."),
    ]

    def __init__(self, workspace: Path) -> None:
        super().__init__()
        self.animation_level = "none"  # Over SSH an animation is only lag.
        self.ansi_theme_light = TerminalTheme((255, 255, 255), _INK, _ON_WHITE)
        if self.no_color:  # Textual turns colours into greys, and red into one too dark to read.
            self.ansi_theme_dark = TerminalTheme((0, 0, 0), _PALE, [_PALE] * 8)
            self.ansi_theme_light = TerminalTheme((255, 255, 255), _INK, [_INK] * 8)
        self.lab = Lab(workspace, warn=self.warn, on_task=self.set_task, progress=False)
        self.curves = CurveCache(self.lab)
        self.last_draft: Draft | None = None
        self.curve_view, self.asked, self.asker = CurveView(), Asked(), self.lab.asker()
        self.faults: list[BaseException] = []
        self._rebuilt_at = 0.0
        self.snapshot: Snapshot | None = self.lab.watcher().glance()
        self.loads: list[Load] = []
        self.doing = ""
        self.unfinished_changes = 0
        self._errands = Background(self, self.warn, self.fault)
        self._feed = Feed(self.lab, self.post_message, self.warn, self.fault)

    def on_mount(self) -> None:
        self.push_screen(RunsScreen())

    def on_ready(self) -> None:
        self._feed.start()

    def on_unmount(self) -> None:
        self._feed.stop()
        self.asker.close()

    def fault(self, error: BaseException) -> None:
        """An error of the console's own becomes a notice and a log entry. Safe to call from any thread."""
        if repr(error) not in map(repr, self.faults):
            self.faults.append(error)
            log = log_fault(self.lab.workspace, error)
            told = f"The console met an error of its own, which no run feels: {type(error).__name__}: {error}"[:300]
            self.say(told + f"\nThe traceback is in {log}." * bool(log), "error")

    def _handle_exception(self, error: Exception) -> None:
        """Textual would exit. It has also stopped the widget that raised, so the screens are made anew."""
        if not self._running or self._exit or not self._mounted_event.is_set():
            super()._handle_exception(error)
            return
        self.fault(error)
        if time.monotonic() - self._rebuilt_at > _SECONDS_BETWEEN_REBUILDS:
            self._rebuilt_at = time.monotonic()
            self.call_later(self._rebuild)

    def _rebuild(self) -> None:
        while len(self.screen_stack) > _HOME:
            self.pop_screen()
        self.push_screen(RunsScreen())

    async def _dispatch_message(self, message: Message) -> None:
        """Keys' actions run here, and an error in one would end the application's own loop."""
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            if not self._mounted_event.is_set():
                raise
            self.fault(error)

    def say(self, message: str, severity: SeverityLevel = "information") -> None:
        """Safe to call from any thread, and with users' text."""
        self.post_message(Notify(Toast(printable(message), "", severity, 4 + len(message) / 25, markup=False)))

    def warn(self, message: str) -> None:
        self.say(message, "warning")

    def set_task(self, task: str) -> None:
        """What slow thing is being done, for the title bar. Safe to call from any thread."""
        self.post_message(Working(task))

    def change(self, work: Callable[[], T], then: Callable[[T], object], failed: Failed | None = None) -> None:
        """Do something to the workspace, and show its effect at once."""

        def finish(deliver: Callable[[Any], object], outcome: Any) -> None:
            self.unfinished_changes -= 1
            self.set_task("")
            self._feed.hurry()
            deliver(outcome)

        self.unfinished_changes += 1
        self._errands.write(work, partial(finish, then), partial(finish, failed or self.warn))

    @on(Changed)
    def _take_snapshot(self, message: Changed) -> None:
        before, self.snapshot = self.snapshot, message.snapshot
        for text, severity in notices(before, self.snapshot) if before and before.is_whole else ():
            self.say(text, severity)
        if screen := self._top_screen():
            screen.catch_up()

    @on(Measured)
    def _take_loads(self, message: Measured) -> None:
        self.loads = message.loads
        if screen := self._top_screen():
            screen.tick()

    @on(Working)
    def _take_task(self, message: Working) -> None:
        self.doing = message.task
        if screen := self._top_screen():
            screen.show_title()

    def _top_screen(self) -> LabScreen | None:
        """Screens beneath it catch up when they are shown again."""
        return next((s for s in reversed(self.screen_stack) if isinstance(s, LabScreen) and s.is_mounted), None)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key, binding, owner in keys_of(screen):
            if binding.action != "command_palette":
                run = partial(self.run_action, binding.action, owner)
                yield SystemCommand(f"{binding.description} ({key})", binding.tooltip, run)
        yield SystemCommand("Theme", "Choose a light or a dark theme", self.action_change_theme)

    def action_command_palette(self) -> None:
        from rqa_console.tui.palette import Palette, Places

        if isinstance(self.screen, LabScreen):  # A dialog is answered first.
            hint = "A run, a study, some data, or what to do"
            self.push_screen(Palette([*self.COMMANDS, Places], placeholder=hint))

    def search_themes(self) -> None:
        from textual.theme import ThemeProvider

        from rqa_console.tui.palette import Palette

        self.push_screen(Palette([ThemeProvider], placeholder="A theme"))

    def action_help(self) -> None:
        from rqa_console.tui.screens.help import Help

        if isinstance(self.screen, LabScreen):
            self.push_screen(Help(self.screen))

    def open_run(self, run_id: int) -> None:
        from rqa_console.tui.screens.run import RunScreen

        self.push_screen(RunScreen(run_id))

    def open_form(self, draft: "Draft | None" = None) -> None:
        from rqa_console.tui.screens.compose import ComposeScreen

        self.push_screen(ComposeScreen(draft or self.last_draft))

    def open_comparison(self, run_ids: Sequence[int]) -> None:
        from rqa_console.tui.screens.compare import CompareScreen

        self.push_screen(CompareScreen(run_ids))

    def open_answers(self, *run_ids: int, decoder: str | None = None) -> None:
        from rqa_console.tui.screens.answers import AnswersScreen

        self.push_screen(AnswersScreen(run_ids, decoder))

    def open_study(self, source: str) -> None:
        from rqa_console.tui.screens.study import StudyScreen

        self.push_screen(StudyScreen(source))

    def open_data(self, entries: Sequence[str]) -> None:
        from rqa_console.tui.screens.data.browsing import BrowsingScreen

        self.push_screen(BrowsingScreen(entries))

    def open_ask(self, **changes: Any) -> None:
        from rqa_console.tui.screens.ask import AskScreen

        self.asked = replace(self.asked, **changes)
        self.push_screen(AskScreen())

    def action_tab(self, name: str) -> None:
        if not isinstance(self.screen, LabScreen):  # A dialog is answered first.
            return
        self._go_home()
        if name == "studies":
            from rqa_console.tui.screens.studies import StudiesScreen

            self.push_screen(StudiesScreen())
        elif name == "data":
            from rqa_console.tui.screens.data.files import FilesScreen

            self.push_screen(FilesScreen())
        elif name == "ask":
            self.open_ask()

    def jump(self, tab: str, open_it: Callable[[T], None], place: T) -> None:
        self.action_tab(tab)
        open_it(place)

    async def action_back(self) -> None:
        if len(self.screen_stack) > _HOME + 1:
            self.pop_screen()

    def show_in_runs(self, run_id: int) -> None:
        """Go back to the table, with the cursor on a run that may not be listed yet."""
        self._go_home().go_to(run_id)

    def _go_home(self) -> RunsScreen:
        while len(self.screen_stack) > _HOME + 1:
            self.pop_screen()
        return cast(RunsScreen, self.screen)
