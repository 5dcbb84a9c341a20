"""The first screen of the Tools tab: the commands that run from a form, and the tasks that were started so."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.lab.command_process import CommandProcess
from rqa_console.reports.render.text import one_line
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.counterparts import TOOLS
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.tools.task import TaskScreen, task_state
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText

_REFRESH_SECONDS = 0.5

_ToolRow = str | CommandProcess
"""A command's name, or a task that was started."""


class ToolsScreen(LabScreen):
    """A list of the tools, and beneath them the tasks that they have started, newest first."""

    ABOUT = (
        "Each tool runs one of rqa's commands, from a form with the same flags. "
        "A task continues while you use other screens, and stops when the console closes."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [BACK, bind("Open", "Open the tool's form, or the task's output")]

    def __init__(self) -> None:
        super().__init__("Tools")
        self._help_texts: dict[str, str] = {}
        self._details = LiveText(classes="beneath-list")
        columns = [
            ListColumn("Tool", max(map(len, TOOLS.values())) + len("· "), _title_cell),
            ListColumn("What it does", 20, self._summary_cell, preferred_width=70),
            ListColumn("Command", 20, _command_cell, max_width=100, hide_priority=1),
        ]
        self.listing = Listing[_ToolRow](row_key=lambda row: row, columns=columns)

    def compose_body(self) -> ComposeResult:
        yield self.listing
        yield self._details

    def on_mount(self) -> None:
        self.background.preview("help", partial(_read_help_texts, self.app), self._show_help_texts)
        self.set_interval(_REFRESH_SECONDS, self._refresh_tasks)

    def _show_help_texts(self, help_texts: dict[str, str]) -> None:
        self._help_texts = help_texts
        self.sync_with_workspace()

    def _refresh_tasks(self) -> None:
        if self.is_current and self.app.tasks:
            self.listing.refresh()

    def sync_with_workspace(self) -> None:
        self.listing.show([*TOOLS, *reversed(self.app.tasks)])

    def _summary_cell(self, row: _ToolRow, width: int) -> Text | str:
        """The first sentence of a tool's help, or a task's state."""
        if isinstance(row, str):
            return self._help_texts.get(row, "").partition(". ")[0].rstrip(".")
        return task_state(row)

    @on(Listing.CursorMoved)
    def _show_details(self) -> None:
        row = self.listing.current
        if row:
            self._details.show(
                Text(self._help_texts.get(row, " ") if isinstance(row, str) else one_line(row.shell_line))
            )

    def action_open(self) -> None:
        row = self.listing.current
        if isinstance(row, str):
            self.app.open_tool(row)
        elif row:
            self.app.push_screen(TaskScreen(row))


def _read_help_texts(app: LabApp) -> dict[str, str]:
    return {command: app.describe_command(command).help for command in TOOLS}


def _title_cell(row: _ToolRow, width: int) -> Text:
    return Text(TOOLS[row], "bold") if isinstance(row, str) else Text(f"· {row.title}")


def _command_cell(row: _ToolRow, width: int) -> Text:
    return Text(f"rqa {row}" if isinstance(row, str) else one_line(row.shell_line), "dim")
