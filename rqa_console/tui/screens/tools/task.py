"""The screen of one task: a command that the console started, with its progress and its output."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.lab.command_process import CommandProcess
from rqa_console.reports.render.text import format_duration, one_line
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.data.preparing import strip_suggested_command
from rqa_console.tui.screens.dialogs import CommandDialog, Confirm
from rqa_console.tui.widgets.cells import progress_bar, status_text
from rqa_console.tui.widgets.live_text import FollowingScroll, LiveText

_REFRESH_SECONDS = 0.2
_BAR_WIDTH = 16
_MAPPING_HINT = "\n\nOr open the file in Data (F4), which writes a copy with its columns mapped. Then use that copy."


class TaskScreen(LabScreen):
    """A task's state and command, above its output."""

    ABOUT = (
        "The task continues if you leave this screen, and is listed in Tools (F6). It stops when the console closes."
    )
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Open", "Answer the task's question", "answer"),
        bind("Cancel", "Stop the task. If it does not stop, press the key again to kill it."),
        bind("Command", "Copy the command"),
    ]

    def __init__(self, task: CommandProcess) -> None:
        super().__init__("Output")
        self._command_process = task
        self._shown_lines: list[str] = []
        self._state = LiveText(id="summary")
        self._output = LiveText()
        self._output_pane = FollowingScroll(self._output, classes="beneath-list")

    def compose_body(self) -> ComposeResult:
        command = LiveText(classes="notes")
        command.show(Text(one_line(self._command_process.shell_line)))
        yield self._state
        yield command
        yield self._output_pane

    def on_mount(self) -> None:
        self._show_task()
        self.set_interval(_REFRESH_SECONDS, self._show_task)

    def is_key_useful(self, action: str) -> bool:
        if action == "answer":
            return bool(self._command_process.question)
        return action != "cancel" or self._command_process.is_running

    def _show_task(self) -> None:
        """Show the task's state and its new output."""
        self._state.show(task_state(self._command_process))
        self.refresh_footer()
        lines = list(self._command_process.lines)
        if lines != self._shown_lines:
            self._shown_lines = lines
            output = Text.from_ansi("\n".join(lines))
            if strip_suggested_command(output.plain) != output.plain:
                output.append(_MAPPING_HINT, "bold")
            self._output.show(output)

    def action_answer(self) -> None:
        task = self._command_process
        if task.question:
            confirm = Confirm(task.title, task.question, "Go ahead", "Do nothing")
            self.app.push_screen(confirm, lambda agrees: task.answer(bool(agrees)))

    def action_cancel(self) -> None:
        if self._command_process.is_running:
            self._command_process.stop()

    def action_command(self) -> None:
        self.app.push_screen(CommandDialog(self._command_process.shell_line))


def task_state(task: CommandProcess) -> Text:
    """One line on a task: its question, its progress, or how it ended."""
    if task.is_running and task.is_stopping:
        return Text("■ stopping…", "yellow")
    if task.question:
        return Text(f"? {one_line(task.question)} Press Enter to answer.", "bold yellow")
    text = Text.assemble(status_text(task.status), "  ", format_duration(task.seconds))
    if task.is_running and task.fraction is not None:
        text.append_text(Text.assemble("  ", progress_bar(task.fraction, _BAR_WIDTH), f" {task.fraction:.0%}"))
    if task.is_running:
        text.append(f"  {one_line(task.task)}")
    return text


def announce_end(app: LabApp, task: CommandProcess) -> None:
    """Show a notice on how a task ended. Safe to call from any thread."""
    if task.status == "failed":
        lines = [Text.from_ansi(line).plain for line in task.lines]
        errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
        cause = (errors or lines or [""])[-1]
        app.show_notice(f"{task.title} failed. {cause}", "error")
    elif task.status == "done":
        app.show_notice(f"{task.title}: done.")
