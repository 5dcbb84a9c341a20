"""The first screen: every run, above the curves of the one under the cursor."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Input, Static

from rqa_console.reports.render.text import one_line
from rqa_console.tui.arranging import FAMILY, ORDERS, Arrangement, Placed
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets import cells, drawings
from rqa_console.tui.widgets.bars import MachineStrip
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.run_columns import MARK, run_columns
from rqa_console.tui.widgets.search_box import SearchBox
from rqa_console.workspace.views import Curves, ListedRun, Snapshot

_WELCOME = (
    "There are no runs in this workspace yet.\n\n"
    "The demo trains a tiny BERT on bundled data, in a minute or two:\n"
    "a baseline, fine-tuning, augmentation and Reptile, and then a table."
)
_SECONDS_FOR_THE_CURSOR_TO_REST = 0.12
_WITHOUT_RUNS = ("new", "studies", "demo")


class RunsScreen(RunActions):
    ABOUT = (
        f"Each run stands under its parent. A key acts on the marked runs ({MARK}), or else on the one under the "
        "cursor. F1 and EM are the latest validation scores, and for a finished run its result."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", tooltip="Show the run's curves, scores, log and spec"),
        Binding("n", "new", "New", tooltip="Compose a run or a sweep"),
        Binding("space", "mark", "Mark", key_display="spc", tooltip="Mark or unmark the run"),
        Binding("asterisk", "mark_all", "Mark all", show=False, tooltip="Mark every run that is listed"),
        Binding("escape", "clear", "Clear", show=False, tooltip="Drop the marks, or else the filter"),
        Binding("c", "compare", "Compare", tooltip="Compare the marked runs, or a run with its parent"),
        *RUN_KEYS,
        Binding("slash", "filter", "Filter", tooltip="List only runs with these words in their name, status or labels"),
        Binding("s", "sort", "Sort", tooltip="Choose the order. Choosing it again reverses it."),
        Binding("t", "studies", "Studies", tooltip="Start and follow studies"),
        Binding("D", "demo", "Demo", tooltip="Run the demo study"),
    ]

    def __init__(self) -> None:
        super().__init__("Runs")
        self.marked: dict[int, None] = {}
        self.listing = Listing[Placed](lambda row: row.id)
        self.listing.when_empty = "Reading the runs…"
        self._arrangement, self._shown = Arrangement(), Snapshot()
        self._wanted: int | None = None
        self._cursor_follows_the_queue = True
        self._plotted: tuple[int, int] | None = None
        self._strip, self._summary = MachineStrip(), Line(id="summary")
        self._search = SearchBox("filter by name, status, recipe, tag, note or study", over=self.listing)
        self._loss, self._scores = Chart("loss"), Chart("scores")

    def compose_body(self) -> ComposeResult:
        yield self._strip
        with Vertical(id="welcome"):
            yield Static(_WELCOME)
            with Horizontal(classes="buttons"):
                yield Button("Run the demo (D)", "primary", id="demo", action="screen.demo", compact=True)
                yield Button("Compose a run (n)", action="screen.new", compact=True)
        with Vertical(id="runs"):
            yield from (self._search, self.listing)
            with Vertical(id="preview"):
                yield self._summary
                yield Horizontal(self._loss, self._scores)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in _WITHOUT_RUNS if self.has_class("-empty") else action != "demo"

    def current_run(self) -> ListedRun | None:
        return self.runs.get(row.id) if (row := self.listing.current) else None

    def chosen_runs(self) -> list[ListedRun]:
        return [self.runs[run_id] for run_id in self.marked if run_id in self.runs] or super().chosen_runs()

    def go_to(self, run_id: int) -> None:
        self._wanted, self._cursor_follows_the_queue, self._search.value = run_id, False, ""

    def catch_up(self) -> None:
        if snapshot := self.app.snapshot:
            self.tick()
            self.background.read("rows", partial(self._arrangement.apply, snapshot.runs), partial(self._list, snapshot))

    def tick(self) -> None:
        if self.app.snapshot:
            self._strip.show_state(self.app.snapshot, self.app.loads)

    def _list(self, snapshot: Snapshot, rows: list[Placed]) -> None:
        if self.has_class("-empty") != (not snapshot.runs):
            self.set_class(not snapshot.runs, "-empty")
            self.set_focus(self.listing if snapshot.runs else self.query_one("#demo"))
            self.refresh_bindings()
        self._shown, self.listing.when_empty, at = snapshot, "No run matches. Esc drops the filter.", None
        for run_id in self.marked.keys() - snapshot.runs.keys():
            del self.marked[run_id]
        if self._wanted in snapshot.runs:
            at, self._wanted = self._wanted, None
        elif self._cursor_follows_the_queue and snapshot.running:
            current = self.listing.current and snapshot.runs.get(self.listing.current.id)
            if not current or current.status != "running":
                at = next((row.id for row in rows if snapshot.runs[row.id].status == "running"), None)
        self.listing.show(rows, run_columns(snapshot, self.marked, self._arrangement), at)
        self._show_heading()

    def _show_heading(self) -> None:
        words, runs = self._arrangement.words, self._shown.runs
        parts = ["Runs", f"{len(self.listing.rows):,} of {len(runs):,} match “{words}”" * bool(words)]
        parts.append(f"{len(self.marked):,} marked" * bool(self.marked))
        parts.append("decoders differ" * (len({run.decoder for run in runs.values()}) > 1))
        self.show_title(" · ".join(filter(None, parts)))

    @on(Listing.Moved)
    def _preview(self, message: Listing.Moved) -> None:
        self._cursor_follows_the_queue &= not message.by_user
        run = self.current_run()
        self.query_one("#preview").visible = bool(run)
        if run is None:
            return
        self._summary.show(cells.summary(run))
        self.query_one("#preview").border_title = Text(one_line(run.title))
        if self._plotted != (run.id, run.journal_offset):
            self._plotted = run.id, run.journal_offset
            self.background.read(
                "curves",
                partial(self.app.curves.read, run),
                partial(self._plot, run),
                pause=_SECONDS_FOR_THE_CURSOR_TO_REST if message.by_user else 0,
            )

    def _plot(self, run: ListedRun, curves: Curves) -> None:
        if self._plotted and self._plotted[0] == run.id:
            self._loss.show(drawings.loss(run, curves, drawings.LossView()))
            self._scores.show(drawings.pooled_scores(run, curves))

    @on(Input.Changed)
    def _filter(self, event: Input.Changed) -> None:
        self._arrange(words=event.value.strip())

    @on(Listing.HeaderClicked)
    def _sort_by_column(self, message: Listing.HeaderClicked) -> None:
        if (title := message.title.rstrip("↑↓")) in ORDERS:
            self._sort(title)

    def _sort(self, order: str) -> None:
        self._arrange(order=order, reverse=order == self._arrangement.order and not self._arrangement.reverse)

    def _arrange(self, **changes: Any) -> None:
        if (changed := replace(self._arrangement, **changes)) != self._arrangement:
            self._arrangement, self._cursor_follows_the_queue = changed, False
            self.catch_up()

    def action_open(self) -> None:
        if run := self.current_run():
            self.app.open_run(run.id)

    def action_new(self) -> None:
        self.app.open_form()

    def action_studies(self) -> None:
        self.app.open_studies()

    def action_mark(self) -> None:
        if row := self.listing.current:
            if row.id in self.marked:
                del self.marked[row.id]
            else:
                self.marked[row.id] = None
            self.listing.action_move(1)
            self._show_heading()

    def action_mark_all(self) -> None:
        self.marked |= dict.fromkeys(sorted(row.id for row in self.listing.rows))
        self.catch_up()

    def action_clear(self) -> None:
        if self.marked:
            self.marked.clear()
            self.catch_up()
        else:
            self._search.value = ""

    def action_filter(self) -> None:
        self._search.open()

    def action_sort(self) -> None:
        orders = {FAMILY: "children under their parents, newest first"} | dict.fromkeys(ORDERS, "")
        Picker("Sort by", orders, at=self._arrangement.order).ask(self.app, lambda chosen: self._sort(chosen[0]))

    def action_compare(self) -> None:
        if run := self.current_run():
            others = [*self.marked] or [parent for parent in run.parents if parent in self.runs]
            ids = others if len(self.marked) > 1 else list(dict.fromkeys([*others, run.id]))
            if len(ids) > 1:
                self.app.open_comparison(ids)
            else:
                self.app.warn("Mark the runs to compare with space. The first one marked is the reference.")

    def action_demo(self) -> None:
        if not self.app.unfinished_changes:
            self.app.set_task("starting the demo")
            told = "The demo is queued. Its data is model-written."
            self.app.change(lambda: self.lab.run_study("demo"), lambda _: self.app.say(told))
