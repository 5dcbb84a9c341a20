"""The first screen: the table of all runs, above the curves of the run under the cursor."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Input, Static

from engine.events import NO_DECODER
from rqa_console.tui.arranging import SORT_KEYS, TREE_ORDER, ArrangedRow, RunTableLayout
from rqa_console.tui.keys import bind
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.screens.run_preview import RunPreview
from rqa_console.tui.widgets.bars import MachineStrip
from rqa_console.tui.widgets.cells import MARK
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.run_columns import ROWS_SAMPLED, RunColumns
from rqa_console.tui.widgets.text_box import SearchBox
from rqa_console.workspace.run import Run
from rqa_console.workspace.snapshot import Snapshot

_WELCOME = (
    "There are no runs in this workspace yet.\n\n"
    "The demo trains a tiny BERT on bundled data in a minute or two,\n"
    "and compares a baseline, fine-tuning, augmentation and Reptile.\n\n"
    "To start from a file of your own questions, go to Data."
)
_ACTIONS_WITHOUT_RUNS = ("new_run", "demo", "focus_next", "focus_previous")
_DEFAULT_COLUMNS = "(default columns)"


class _ArrangedRuns(NamedTuple):
    """A snapshot with the rows and columns that were made from it in the background."""

    snapshot: Snapshot
    rows: list[ArrangedRow]
    columns: RunColumns


def _arrange_runs(snapshot: Snapshot, arrangement: RunTableLayout) -> _ArrangedRuns:
    rows = arrangement.apply(snapshot.runs, snapshot.studies)
    return _ArrangedRuns(snapshot, rows, RunColumns(snapshot, rows))


class RunsScreen(RunActions):
    """The table of runs, with marking, filtering, sorting and grouping. An empty workspace shows a welcome instead."""

    ABOUT = (
        f"A key acts on the marked runs ({MARK}) or, if none is marked, on the row under the cursor. The runs of a "
        "study, a sweep or a method's seeds share one row: press → to open it and ← to fold it. "
        "F1 and EM are measured on the validation data, and ± gives the standard deviation."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("Open", "Show the run's curves, scores, log and spec, or open or fold a group"),
        bind("New run", "Set up a new run or a sweep"),
        bind("Mark", "Mark or unmark the runs in this row"),
        bind("Mark all", "Mark every run that is listed", show=False),
        bind("Back", "Clear the marks or, if there are none, the filter", show=False),
        bind("Queue", "Show the queue, to pause or reorder it", "app.queue"),
        *RUN_KEYS,
        bind("Filter", "Filter the runs by words or settings, as in lr=0.001 f1>50 status=done"),
        bind("Sort", "Choose the sort order. Choose the same one again to reverse it.", show=False),
        bind("Group", "Switch the grouping of studies, sweeps and seeds off or on", show=False),
        bind("Columns", "Choose the columns. The console remembers your choice.", show=False),
        bind("Zoom", "Enlarge the table to fill the screen, or restore it", show=False),
        bind("Demo", "Run the demo study"),
        Binding("left", "fold(False)", show=False),
        Binding("right", "fold(True)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Runs")
        self._marked_ids: dict[int, None] = {}
        """An ordered set: the first run that was marked is a comparison's reference."""
        self._arrangement = self.app.preferences.run_table_layout  # How the table is sorted, filtered and grouped.
        self._chosen_columns = self.app.preferences.run_table_columns
        self._shown_snapshot = Snapshot()
        self._columns = RunColumns(self._shown_snapshot, [])
        self._filter_error = ""
        self._run_to_select: int | None = None  # A run that was just launched, and is not listed yet.
        self._cursor_jumps_to_running_run = True
        """Whether the cursor moves on to each run that starts, until the user moves it or sorts the table."""
        self._selected_statuses: Collection[str] = ()

        self.listing = Listing[ArrangedRow](row_key=lambda row: row.key)
        self.listing.empty_message = "Reading the runs…"
        self._machine_strip = MachineStrip()
        self._search_box = SearchBox("Type words or settings, as in: lr=0.001 f1>50 status=done", self.listing)
        self._preview = RunPreview(self.background)

    def compose_body(self) -> ComposeResult:
        yield self._machine_strip
        yield Vertical(self._search_box, self.listing, self._preview, id="runs")

    def on_mount(self) -> None:
        """Show the app's first snapshot, which has only the newest runs, at once, so that the first paint has rows."""
        snapshot = self.app.snapshot
        if snapshot and not snapshot.is_whole:
            self._show_runs(_arrange_runs(snapshot, self._arrangement))
        self.call_after_refresh(self.app.start_watching)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Tell Textual which keys work: only a few in an empty workspace, and otherwise all but the demo."""
        if self.has_class("-empty"):
            return action in _ACTIONS_WITHOUT_RUNS
        return action != "demo"

    def _runs_under_cursor(self) -> Sequence[Run]:
        row = self.listing.current
        return row.runs if row else ()

    def current_run(self) -> Run | None:
        """The run under the cursor. On a group, its first running run, or else its oldest."""
        runs = self._runs_under_cursor()
        if not runs:
            return None
        run = next((run for run in runs if run.status == "running"), runs[0])
        return self.runs.get(run.id)

    def selected_runs(self) -> list[Run]:
        """The marked runs or, if none is marked, the runs in the row under the cursor."""
        run_ids = list(self._marked_ids) or [run.id for run in self._runs_under_cursor()]
        return [self.runs[run_id] for run_id in run_ids if run_id in self.runs]

    def selected_statuses(self) -> Collection[str]:
        return self._selected_statuses  # Kept from the last move, since a row may hold thousands of runs.

    def is_key_useful(self, action: str) -> bool:
        if action == "app.queue":
            return bool(self._shown_snapshot.queued or self._shown_snapshot.is_paused)
        return super().is_key_useful(action)

    def select_when_listed(self, run_id: int) -> None:
        """Clear the filter, and put the cursor on a newly queued run as soon as the table lists it."""
        self._run_to_select = run_id
        self._cursor_jumps_to_running_run = True  # Once that run has ended, the cursor moves on to the next.
        self._search_box.value = ""

    # Filling the table

    def sync_with_workspace(self) -> None:
        """Filter, group and sort the latest runs in the background, and then show them in the table."""
        if self.app.snapshot:
            arrange = partial(_arrange_runs, self.app.snapshot, self._arrangement)
            self.background.read("rows", arrange, self._show_runs, self._show_filter_error)

    def show_machine_state(self) -> None:
        """Update the strip above the table, which shows the queue and how busy the CPU and each GPU are."""
        is_scrolled = self.listing.scroll_offset.y > 0
        # It describes the runs that the table shows, and not newer ones, so that the two never disagree.
        self._machine_strip.show_state(self._shown_snapshot, self.app.machine_state, is_scrolled)

    def _show_filter_error(self, message: str) -> None:
        self._filter_error = message
        self._update_heading()

    def _show_runs(self, arranged: _ArrangedRuns) -> None:
        """Put new rows into the table, and unmark runs that were deleted.

        The cursor goes to a run that was just launched (`_run_to_select`). Otherwise, unless the user has moved it,
        it jumps from a run that has ended to one that is running.
        """
        snapshot = arranged.snapshot
        self._shown_snapshot = snapshot
        self._columns = arranged.columns
        self._filter_error = ""
        is_empty = not snapshot.runs
        shows_welcome = self.has_class("-empty")
        if is_empty != shows_welcome:
            self._toggle_welcome(is_empty)
        for run_id in self._marked_ids.keys() - snapshot.runs.keys():
            del self._marked_ids[run_id]

        row_to_select = None
        if self._run_to_select in snapshot.runs:
            row_to_select = _innermost_row_key(arranged.rows, self._run_to_select)
            self._run_to_select = None
        elif self._cursor_jumps_to_running_run and snapshot.running and not self._is_cursor_on_active_run(snapshot):
            row_to_select = _first_running_row_key(arranged.rows)

        self.listing.empty_message = "No run matches the filter. Press Esc to clear it."
        columns = self._columns.build(self._chosen_columns, self._marked_ids, self._arrangement)
        self.listing.show(arranged.rows, columns, row_to_select)
        self._update_heading()
        self.show_machine_state()

    def _is_cursor_on_active_run(self, snapshot: Snapshot) -> bool:
        """Whether the cursor is on a single run that is queued or running in `snapshot`."""
        row = self.listing.current
        if not row or row.group:
            return False
        run = snapshot.runs.get(row.run.id)
        return run is not None and run.active

    def _toggle_welcome(self, is_shown: bool) -> None:
        """Show the welcome in place of the table, or the reverse. It is built late, since most starts never need it."""
        self.set_class(is_shown, "-empty")
        if is_shown and not self.query("#welcome"):
            buttons = Horizontal(
                Button("Run the demo (D)", "primary", action="screen.demo", compact=True),
                Button("Data (F4)", action="app.tab('data')", compact=True),
                Button("New run (n)", action="screen.new_run", compact=True),
                classes="buttons",
            )
            self.mount(Vertical(Static(_WELCOME), buttons, id="welcome"), before="#runs")
        self.call_after_refresh(self._focus_welcome_or_table)
        self.refresh_bindings()

    def _focus_welcome_or_table(self) -> None:
        if self.has_class("-empty"):
            first_button = next(iter(self.query(Button)), None)
            self.set_focus(first_button)
        else:
            self.set_focus(self.listing)

    def _update_heading(self) -> None:
        """Say in the title what the filter matches, how many runs are marked, and whether decoders differ."""
        parts = ["Runs"]
        filter_text = self._arrangement.filter_text
        if self._filter_error:
            parts.append(f"✗ {self._filter_error}")
        elif filter_text:
            parts.append(f"{len(self.listing.rows):,} of {len(self._shown_snapshot.runs):,} match “{filter_text}”")
        if self._marked_ids:
            parts.append(f"{len(self._marked_ids):,} marked: press c to compare")
        # A decoder turns logits into an answer span. Scores from different decoders are not comparable.
        decoders = {row.run.decoder for row in self.listing.rows[:ROWS_SAMPLED]} - {NO_DECODER}
        if len(decoders) > 1:
            parts.append("these runs use different decoders")
        self.show_title(" · ".join(parts))

    @on(Listing.CursorMoved)
    def _follow_cursor(self, message: Listing.CursorMoved) -> None:
        """Preview the current run, and note which keys suit the selection."""
        if message.by_user:
            self._cursor_jumps_to_running_run = False
        self._selected_statuses = super().selected_statuses()
        self.refresh_footer()
        run = self.current_run()
        self._preview.visible = run is not None
        if run and self._shown_snapshot.is_whole:  # A method's colour depends on all the runs.
            self._preview.show(run, self.runs, is_browsing=message.by_user)

    # Filtering, sorting and grouping

    def _set_arrangement(self, arrangement: RunTableLayout) -> None:
        """Change how the table is sorted, filtered and grouped, and list the runs again."""
        if arrangement != self._arrangement:
            self._arrangement = arrangement
            self._cursor_jumps_to_running_run = False  # The user is browsing, so the cursor stays put.
            self.sync_with_workspace()

    @on(Input.Changed)
    def _apply_filter(self, event: Input.Changed) -> None:
        self._set_arrangement(replace(self._arrangement, filter_text=event.value.strip()))

    @on(Listing.HeaderClicked)
    def _sort_by_column(self, message: Listing.HeaderClicked) -> None:
        title = message.title.rstrip("↑↓")
        if title in SORT_KEYS:
            self._sort_by(title)

    def _sort_by(self, order: str) -> None:
        """Sort by an order or, if the table already has that order, flip its direction."""
        reverse = order == self._arrangement.order and not self._arrangement.reverse
        self._set_arrangement(replace(self._arrangement, order=order, reverse=reverse))
        self.app.remember(order=order, reverse=reverse)

    def action_filter(self) -> None:
        self._search_box.open()

    def action_sort(self) -> None:
        orders = {TREE_ORDER: "each run under its parent, newest first"} | dict.fromkeys(SORT_KEYS, "")
        picker = Picker("Sort by", orders, select=self._arrangement.order)
        picker.ask(self.app, lambda chosen: self._sort_by(chosen[0]))

    def action_group(self) -> None:
        self._set_arrangement(replace(self._arrangement, grouped=not self._arrangement.grouped))

    def action_fold(self, should_open: bool) -> None:
        """Open or fold the group under the cursor.

        Folding on a single run, or on a group that is folded already, folds the nearest group above that holds it.
        """
        current = self.listing.current
        if not current:
            return
        if current.group and current.is_open != should_open:
            self.listing.action_move(0)  # Any move by the user stops the cursor from jumping to running runs.
            self._set_arrangement(self._arrangement.with_group(current.group, should_open))
        elif not should_open:
            rows_above = reversed(self.listing.rows[: self.listing.cursor_row])
            for distance, row in enumerate(rows_above, 1):
                if row.group and current.runs[0] in row.group.runs:
                    self.listing.action_move(-distance)
                    self._set_arrangement(self._arrangement.with_group(row.group, is_open=False))
                    return

    def action_columns(self) -> None:
        """Ask which columns to show, and remember the answer."""

        def use_columns(chosen: Sequence[str]) -> None:
            self._chosen_columns = None if _DEFAULT_COLUMNS in chosen else list(chosen)
            self.app.remember(columns=self._chosen_columns)
            self.sync_with_workspace()

        shown = self._columns.default_titles if self._chosen_columns is None else self._chosen_columns
        choices = dict.fromkeys([_DEFAULT_COLUMNS, *self._columns.optional_titles, *shown], "")
        Picker("Columns", choices, multiple=True, ticked=shown, enter_toggles=True).ask(self.app, use_columns)

    # Other keys

    def action_open(self) -> None:
        """Open or fold the group under the cursor, or open the run's screen."""
        row = self.listing.current
        run = self.current_run()
        if row and row.group:
            self.action_fold(not row.is_open)
        elif run:
            self.app.open_run(run.id)

    def action_new_run(self) -> None:
        self.app.open_form()

    def action_mark(self) -> None:
        """Mark the runs under the cursor or, if all of them are marked, unmark them. Then move down."""
        run_ids = [run.id for run in self._runs_under_cursor()]
        if not run_ids:
            return
        if all(run_id in self._marked_ids for run_id in run_ids):
            for run_id in run_ids:
                del self._marked_ids[run_id]
        else:
            self._marked_ids.update(dict.fromkeys(run_ids))
        self.listing.action_move(1)
        self.listing.refresh()
        self._update_heading()

    def action_mark_all(self) -> None:
        """Mark every listed run. They are marked oldest first, so that a comparison has the oldest as reference."""
        listed_ids = {run.id for row in self.listing.rows for run in row.runs}
        self._marked_ids.update(dict.fromkeys(sorted(listed_ids)))
        self.sync_with_workspace()

    async def action_back(self) -> None:
        """Clear the marks or, if there are none, the filter."""
        if self._marked_ids:
            self._marked_ids.clear()
            self.sync_with_workspace()
        else:
            self.clear_filter()

    def action_demo(self) -> None:
        """Queue the bundled demo study."""
        if self.app.unfinished_changes:  # An earlier press of the key is still queueing the demo.
            return
        self.app.show_slow_task("starting the demo")
        notice = "The demo is queued. Its data was written by a language model."
        self.app.run_change(partial(self.lab.run_study, "demo"), lambda _: self.app.show_notice(notice))


def _innermost_row_key(rows: Sequence[ArrangedRow], run_id: int | None) -> int | str | None:
    """The key of a run's own row or, if that is folded away, of the innermost group that holds the run."""
    # A group's row comes before its members' rows, so the last row that holds the run is the innermost.
    for row in reversed(rows):
        if any(run.id == run_id for run in row.runs):
            return row.key
    return None


def _first_running_row_key(rows: Sequence[ArrangedRow]) -> int | str | None:
    """The key of the first row that is a single running run."""
    return next((row.key for row in rows if not row.group and row.run.status == "running"), None)
