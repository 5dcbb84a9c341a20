"""What screens and widgets may use of the application: shared state, notices, changes, and navigation.

`app.py` imports the screens, so they depend on this base class and never on that module.
"""

import gc
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App
from textual.message import Message
from textual.notifications import Notify, SeverityLevel

from rqa_console.lab import Lab
from rqa_console.lab.models import answer_client
from rqa_console.lab.reading import watch_runs
from rqa_console.reports.render.text import terminal_safe
from rqa_console.tui.background import BackgroundTasks, ErrorHandler
from rqa_console.tui.curve_cache import CurveCache
from rqa_console.tui.feed import MachineState, WorkspaceFeed
from rqa_console.tui.key_queue import KeyQueue, UserInput
from rqa_console.tui.notices import PastNotice, SafeNotification
from rqa_console.tui.preferences import Preferences
from rqa_console.tui.widgets.drawings import CurveView
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from rqa_console.analysis.answer_selection import AnswerSelection
    from rqa_console.lab.command_process import CommandProcess
    from rqa_console.lab.commands import Command
    from rqa_console.lab.drafts import Draft

T = TypeVar("T")
_MIN_NOTICE_SECONDS = 4
_SECONDS_TO_SEE_A_NOTICE = 1.5
_CHARACTERS_READ_PER_SECOND = 25
_MAX_BUG_NOTICE_LENGTH = 300
_MAX_TOAST_LENGTH = 160
_MAX_PAST_NOTICES = 1000
# At Python's default of 700, the garbage collector walks every listed run often enough to delay key presses.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@dataclass
class SlowTaskChanged(Message):
    """A slow task has begun or, if `description` is empty, has ended."""

    description: str


@dataclass(frozen=True)
class AskInputs:
    """The runs, question and passage in the Ask tab, which are remembered while another tab is shown."""

    runs: tuple[int, ...] = ()
    question: str = ""
    passage: str = ""
    files: str = ""
    """Files and folders to ask about in place of the passage, with commas between them."""


class LabApp(App[None]):
    """The state and services that all screens share. `ConsoleApp` implements the navigation methods."""

    def __init__(self, workspace: Path, describe_command: "Callable[[str], Command]") -> None:
        """`describe_command` gives the flags of a command such as "data fetch", from which its form is built."""
        super().__init__()
        self.describe_command = describe_command
        self.preferences = Preferences()
        self.past_notices: deque[PastNotice] = deque(maxlen=_MAX_PAST_NOTICES)
        self.tasks: list[CommandProcess] = []  # The commands that were started from the console, oldest first.
        self.key_queue = KeyQueue(self, super().on_event, self._filters_a_list, self.refresh_title)
        self.lab = Lab(workspace, warn=self.warn, on_task=self.show_slow_task, progress=False)
        self.curve_cache = CurveCache(self.lab)
        self.answer_client = answer_client(self.lab)  # Puts the user's own questions to models, in another process.

        # What the user last chose or typed, which outlasts the screen that it was entered on.
        self.last_draft: Draft | None = None
        self.curve_view = CurveView()
        self.ask_inputs = AskInputs()

        # A snapshot is the state of the runs and studies. `_feed` polls the workspace for later ones.
        # The first has only the newest runs, so that the first paint need not wait for the rest.
        self.snapshot: Snapshot | None = watch_runs(self.lab).glance()
        self.machine_state = MachineState()
        self.slow_task = ""  # What the title bar says that the user is waiting for, if anything.
        self.unfinished_changes = 0  # How many background threads are changing the workspace.
        self.reported_bugs: list[BaseException] = []
        self._background = BackgroundTasks(self, self.key_queue, self.warn, self.report_bug)
        self._feed = WorkspaceFeed(self.lab, self.post_message, self.warn, self.report_bug)
        self._feed.poll_now(self.key_queue.hold())  # The first keys wait until all the runs are known.

    def start_watching(self) -> None:
        """Start the background threads. The first screen calls this once it is drawn, so that they do not delay it."""
        if self._feed.is_started:
            return
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        gc.enable()
        self._feed.start()

    def on_unmount(self) -> None:
        self._feed.stop()
        self.answer_client.close()
        for task in self.tasks:
            task.abandon()

    async def on_event(self, event: events.Event) -> None:
        """Put keys and pasted text into the key queue, which passes them on to Textual when their turn comes."""
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._clear_read_notices()
            self.key_queue.put(event)
        else:
            await super().on_event(event)

    def _clear_read_notices(self) -> None:
        """Take notices off the screen, where they cover the user's work, once there has been time to see them."""
        has_been_seen = self.past_notices and time.time() - self.past_notices[-1].time > _SECONDS_TO_SEE_A_NOTICE
        if has_been_seen and self._notifications:
            self.clear_notifications()

    def _filters_a_list(self, event: UserInput) -> bool:
        is_editing = isinstance(event, events.Paste) or event.is_printable or event.key == "backspace"
        return is_editing and self.focused is not None and self.focused.has_class("list-filter")

    @property
    def paths_being_written(self) -> list[Path]:
        """The files that running tasks will write."""
        return [path for task in self.tasks if task.is_running for path in task.output_paths]

    def remember(self, **preferences: Any) -> None:
        """Keep some of the user's choices for the next time that the console is opened."""
        self.preferences.update(**preferences)
        self.run_change(self.preferences.save)

    def show_notice(self, message: str, severity: SeverityLevel = "information") -> None:
        """Show a notice for long enough to read it. Safe to call from any thread, and with users' text."""
        message = terminal_safe(message)
        self.past_notices.append(PastNotice(time.time(), severity, message))
        toast = message.partition("\n")[0][:_MAX_TOAST_LENGTH]
        if toast != message:
            toast += " … Press N to read all of it."
        seconds = _MIN_NOTICE_SECONDS + len(toast) / _CHARACTERS_READ_PER_SECOND
        self.post_message(Notify(SafeNotification(toast, "", severity, seconds, markup=False)))

    def warn(self, message: str) -> None:
        self.show_notice(message, "warning")

    def report_bug(self, error: BaseException) -> None:
        """Log an unexpected error and show a notice, once for each distinct error. Safe to call from any thread."""
        if any(repr(error) == repr(earlier) for earlier in self.reported_bugs):
            return
        self.reported_bugs.append(error)
        log_path = _log_traceback(self.lab.workspace, error)
        message = f"The console hit an internal error. Your runs are not affected. {type(error).__name__}: {error}"
        message = message[:_MAX_BUG_NOTICE_LENGTH]
        if log_path:
            message += f"\nThe traceback is in {log_path}."
        self.show_notice(message, "error")

    def show_slow_task(self, description: str) -> None:
        """Name a slow task in the title bar, or clear it with an empty text. Safe to call from any thread."""
        self.post_message(SlowTaskChanged(description))

    def run_change(
        self,
        work: Callable[[], T],
        on_done: Callable[[T], object] | None = None,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Run `work`, which changes the workspace, in a thread, and then poll at once so that its effect shows.

        `on_done` gets the result. `on_error` gets an error's message, which by default is shown as a warning. Keys
        wait until the effect shows.
        """
        release_keys = self.key_queue.hold()

        def finish(callback: Callable[[Any], object] | None, outcome: Any) -> None:
            self.unfinished_changes -= 1
            self.show_slow_task("")  # Clears the title bar's note on the work.
            self._feed.poll_now(release_keys)
            if callback:
                callback(outcome)

        self.unfinished_changes += 1
        self._background.write(work, partial(finish, on_done), partial(finish, on_error or self.warn))

    def refresh_title(self) -> None:
        """Draw the visible screen's title bar again."""
        raise NotImplementedError

    def open_run(self, run_id: int) -> None:
        raise NotImplementedError

    def open_form(self, draft: "Draft | None" = None) -> None:
        """Open the form for a new run, filled from `draft` or else as the user last left it."""
        raise NotImplementedError

    def open_comparison(self, run_ids: Sequence[int]) -> None:
        raise NotImplementedError

    def open_answers(self, selection: "AnswerSelection") -> None:
        raise NotImplementedError

    def open_tool(self, command: str, texts: Mapping[str, str] | None = None) -> None:
        """Open the form for a command such as "predict", with `texts` in the boxes of some of its flags."""
        raise NotImplementedError

    def open_study(self, source: str) -> None:
        """Open a study, given its file or the name of a bundled one."""
        raise NotImplementedError

    def open_data(self, paths: Sequence[str]) -> None:
        raise NotImplementedError

    def open_ask(self, **changes: Any) -> None:
        """Open the Ask screen. `changes` replace fields of the remembered `AskInputs`."""
        raise NotImplementedError

    def open_in_tab(self, tab: str, open_screen: Callable[[T], None], target: T) -> None:
        """Go to a tab's first screen, and then call one of the `open_` methods with `target`."""
        raise NotImplementedError

    def show_in_runs(self, run_id: int) -> None:
        """Go back to the table of runs, and put the cursor on a run as soon as it is listed."""
        raise NotImplementedError


def _log_traceback(workspace: Workspace, error: BaseException) -> Path | None:
    """Append an error's traceback to the console's log. Return the log's path, or None if it cannot be written."""
    path = workspace.internal / "console.log"
    timestamp = time.strftime("%Y-%m-%d %H:%M:%S")
    trace = "".join(traceback.format_exception(error))
    try:
        workspace.internal.mkdir(exist_ok=True)
        with path.open("a", errors="backslashreplace") as log:
            log.write(f"{timestamp}\n{trace}\n")
    except OSError:
        return None
    return path
