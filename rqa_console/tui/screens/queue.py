"""The screen of the queue: which run has which device, and in what order the others will start."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.lab.queue_control import QueueEntry, QueueState
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import format_run_time
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.run_actions import CANCEL, RunActions
from rqa_console.tui.widgets.bars import MachineStrip
from rqa_console.tui.widgets.cells import progress_text, shorten, status_text
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.workspace.forecast import TimeEstimate
from rqa_console.workspace.run import Run

_MOVING_ACTIONS = ("earlier", "later", "first")


class QueueScreen(RunActions):
    """The running runs with their devices, above the queued runs in the order in which they will start."""

    ABOUT = (
        "Queued runs start from the top, as devices come free. A run that needs another waits for it, wherever it "
        "stands. While the queue is paused, running runs continue and none of your others starts."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Pause", "Pause the queue, or let it continue"),
        bind("Earlier", "Move this run one place up"),
        bind("Later", "Move this run one place down"),
        bind("First", "Make this run the next to start"),
        CANCEL,
        bind("Open", "Show this run"),
    ]

    def __init__(self) -> None:
        super().__init__("Queue")
        self._is_paused = False
        self._machine_strip = MachineStrip()
        self._details = LiveText(classes="beneath-list")
        self.listing = Listing[QueueEntry](row_key=lambda entry: entry.run.id, columns=self._columns())
        self.listing.empty_message = "Reading the queue…"

    def compose_body(self) -> ComposeResult:
        yield self._machine_strip
        yield self.listing
        yield self._details

    def current_run(self) -> Run | None:
        entry = self.listing.current
        return entry.run if entry else None

    def is_key_useful(self, action: str) -> bool:
        entry = self.listing.current
        if action in _MOVING_ACTIONS:
            return any(row.position for row in self.listing.rows)
        if action == "open":
            return entry is not None
        return super().is_key_useful(action)

    def sync_with_workspace(self) -> None:
        self.background.read("queue", self.lab.queue_state, self._show_queue)

    def show_machine_state(self) -> None:
        if self.app.snapshot:
            self._machine_strip.show_state(self.app.snapshot, self.app.machine_state, is_scrolled=False)

    def _show_queue(self, state: QueueState) -> None:
        self._is_paused = state.is_paused
        self.listing.empty_message = "No run is queued or running."
        self.listing.show(state.entries)
        self.show_machine_state()
        self.show_title("Queue · paused: press h to continue" if state.is_paused else "Queue")

    @on(Listing.CursorMoved)
    def _show_details(self) -> None:
        """Write out the current run's name and what it is doing, for which its row may be too short."""
        entry = self.listing.current
        text = Text()
        if entry:
            doing = " on ".join(filter(None, [entry.run.activity, entry.device]))
            text = Text.assemble((one_line(entry.run.title), "bold"), "  ", one_line(doing))
        self._details.show(text)

    def _columns(self) -> list[ListColumn[QueueEntry]]:
        return [
            ListColumn("Place", 5, lambda entry, _: str(entry.position or ""), align_right=True),
            ListColumn("Id", 5, lambda entry, _: str(entry.run.id), align_right=True),
            ListColumn(
                "Name", 16, lambda entry, width: shorten(entry.run.name, width), preferred_width=28, max_width=36
            ),
            ListColumn("Status", 9, lambda entry, _: status_text(entry.run.status)),
            ListColumn("Progress", 9, self._progress_cell, align_right=True, max_width=20, hide_priority=2),
            ListColumn("Time", 11, self._time_cell, align_right=True, hide_priority=1),
            ListColumn("On, or waits for", 16, _device_or_reason_cell, preferred_width=20, max_width=120),
        ]

    def _estimate(self, run: Run) -> TimeEstimate | None:
        return self.app.snapshot.forecast.queued.get(run.id) if self.app.snapshot else None

    def _progress_cell(self, entry: QueueEntry, width: int) -> Text:
        return progress_text(entry.run, width, self._estimate(entry.run))

    def _time_cell(self, entry: QueueEntry, width: int) -> str:
        return format_run_time(entry.run, self._estimate(entry.run))

    def action_open(self) -> None:
        run = self.current_run()
        if run:
            self.app.open_run(run.id)

    def action_pause(self) -> None:
        self.app.run_change(self.lab.resume_queue if self._is_paused else self.lab.pause_queue)

    def action_earlier(self) -> None:
        self._move_current_run(lambda position: max(1, position - 1))

    def action_later(self) -> None:
        self._move_current_run(lambda position: position + 1)

    def action_first(self) -> None:
        self._move_current_run(lambda position: 1)

    def _move_current_run(self, new_position: Callable[[int], int]) -> None:
        """Move the run under the cursor to the place that `new_position` gives for its present one."""
        entry = self.listing.current
        if entry and entry.position:
            self.app.run_change(partial(self.lab.move_in_queue, entry.run, new_position(entry.position)))
        elif entry:
            self.app.warn(f"{entry.run.title} is running, so it has no place in the queue.")


def _device_or_reason_cell(entry: QueueEntry, width: int) -> Text | str:
    """A running run's device, or what a queued run waits for."""
    if entry.device:
        return Text(shorten(entry.device, width), "bold")
    return (entry.run.activity or "").removeprefix("waiting for ")
