"""The first screen: every run, above the curves of the one under the cursor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Input, Static

from engine.events import NO_DECODER
from rqa_console.reports.render.text import one_line
from rqa_console.tui.arranging import FAMILY, ORDERS, ArrangedRow, Arrangement
from rqa_console.tui.keys import key
from rqa_console.tui.preferences import choose_columns, chosen_columns
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets import cells, drawings
from rqa_console.tui.widgets.bars import MachineStrip
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.run_columns import MARK, RunColumns
from rqa_console.tui.widgets.search_box import SearchBox
from rqa_console.workspace.views import Curves, ListedRun, Snapshot

_WELCOME = (
    "There are no runs in this workspace yet.\n\n"
    "The demo trains a tiny BERT on bundled data, in a minute or two:\n"
    "a baseline, fine-tuning, augmentation and Reptile, and then a table.\n\n"
    "To start from a file of your own questions, go to Data."
)
_SECONDS_FOR_THE_CURSOR_TO_REST = 0.12
_WITHOUT_RUNS = ("new_run", "demo", "focus_next", "focus_previous")
_USUAL_COLUMNS = "(the usual ones)"


class RunsScreen(RunActions):
    ABOUT = (
        f"A key acts on the marked runs ({MARK}), or else on the row under the cursor. Studies, sweeps and seeds fold "
        "into one row, and ← and → fold and open it. F1 and EM are on the validation data; ± is the standard deviation."
    )
    TAB = "runs"
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("Open", "Show the run's curves, scores, log and spec. On a group, fold or open it."),
        key("New run", "Compose a run or a sweep"),
        key("Mark", "Mark or unmark the row's runs"),
        key("Mark all", "Mark every run that is listed", show=False),
        key("Back", "Drop the marks, or else the filter", show=False),
        *RUN_KEYS,
        key("Filter", "List only runs with these words or settings, as in lr=0.001 f1>50 status=done"),
        key("Sort", "Choose the order. Choosing it again reverses it.", show=False),
        key("Group", "List every run by itself, or fold studies, sweeps and seeds again", show=False),
        key("Columns", "Choose the columns, which are remembered", show=False),
        key("Zoom", "Let the table fill the screen, or share it again", show=False),
        key("Demo", "Run the demo study"),
        Binding("left", "fold(False)", show=False),
        Binding("right", "fold(True)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Runs")
        self.marked: dict[int, None] = {}
        self.listing = Listing[ArrangedRow](lambda row: row.key)
        self.listing.when_empty = "Reading the runs…"
        self._arrangement, self._shown, self._chosen_columns = Arrangement(), Snapshot(), chosen_columns()
        self._columns = RunColumns(self._shown, [])
        self._wanted: int | None = None
        self._cursor_follows_the_queue, self._filter_problem = True, ""
        self._plotted: tuple[int, int] | None = None
        self._strip, self._summary = MachineStrip(), Line(id="summary")
        self._search = SearchBox("words, or such as: lr=0.001 f1>50 status=done", over=self.listing)
        self._charts = {"loss": Chart(), "f1": Chart()}
        self._preview = Vertical(self._summary, Horizontal(*self._charts.values()), id="preview")

    def compose_body(self) -> ComposeResult:
        yield self._strip
        yield Vertical(self._search, self.listing, self._preview, id="runs")

    def on_mount(self) -> None:
        if (snapshot := self.app.snapshot) and not snapshot.is_whole:  # So that the first paint has rows.
            self._list(self._arranged(snapshot, self._arrangement))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in _WITHOUT_RUNS if self.has_class("-empty") else action != "demo"

    def current_run(self) -> ListedRun | None:
        """Of a group, one that is running, or else its first."""
        runs = row.runs if (row := self.listing.current) else ()
        return next((self.runs.get(run.id) for run in (*(r for r in runs if r.status == "running"), *runs[:1])), None)

    def chosen_runs(self) -> list[ListedRun]:
        runs = row.runs if (row := self.listing.current) else ()
        ids = self.marked or [run.id for run in runs]
        return [self.runs[run_id] for run_id in ids if run_id in self.runs]

    def go_to(self, run_id: int) -> None:
        self._wanted, self._cursor_follows_the_queue, self._search.value = run_id, True, ""

    def catch_up(self) -> None:
        if snapshot := self.app.snapshot:
            self.tick()
            self.background.read("rows", partial(self._arranged, snapshot, self._arrangement), self._list, self._refuse)

    def tick(self) -> None:
        if self.app.snapshot:
            self._strip.show_state(self.app.snapshot, self.app.loads, scrolled=self.listing.scroll_offset.y > 0)

    @staticmethod
    def _arranged(snapshot: Snapshot, arrangement: Arrangement) -> tuple[Snapshot, list[ArrangedRow], RunColumns]:
        rows = arrangement.apply(snapshot.runs)
        return snapshot, rows, RunColumns(snapshot, rows)

    def _refuse(self, why: str) -> None:
        self._filter_problem = why
        self._show_heading()

    def _list(self, arranged: tuple[Snapshot, list[ArrangedRow], RunColumns]) -> None:
        (snapshot, rows, self._columns), self._filter_problem = arranged, ""
        if self.has_class("-empty") != (not snapshot.runs):
            self._welcome(not snapshot.runs)
        self._shown, self.listing.when_empty, at = snapshot, "No run matches. Esc drops the filter.", None
        for run_id in self.marked.keys() - snapshot.runs.keys():
            del self.marked[run_id]
        if self._wanted in snapshot.runs:
            holding = [row.key for row in rows if any(run.id == self._wanted for run in row.runs)]
            at, self._wanted = holding[-1] if holding else None, None
        elif self._cursor_follows_the_queue and snapshot.running:
            under = self.listing.current and snapshot.runs.get(self.listing.current.key)  # type: ignore[arg-type]
            running = (row.key for row in rows if not row.group and row.run.status == "running")
            at = None if under and under.active else next(running, None)
        self.listing.show(rows, self._columns.build(self._chosen_columns, self.marked, self._arrangement), at)
        self._show_heading()

    def _welcome(self, is_empty: bool) -> None:
        """It is made only when it is needed, since most starts have runs to show."""
        self.set_class(is_empty, "-empty")
        if is_empty and not self.query("#welcome"):
            buttons = [
                Button("Run the demo (D)", "primary", action="screen.demo", compact=True),
                Button("Data (F4)", action="app.tab('data')", compact=True),
                Button("Compose a run (n)", action="screen.new_run", compact=True),
            ]
            self.mount(
                Vertical(Static(_WELCOME), Horizontal(*buttons, classes="buttons"), id="welcome"), before="#runs"
            )
        self.call_after_refresh(
            lambda: self.set_focus(next(iter(self.query(Button)), None) if self.has_class("-empty") else self.listing)
        )
        self.refresh_bindings()

    def _show_heading(self) -> None:
        words, runs = self._arrangement.words, self._shown.runs
        matching = f"{len(self.listing.rows):,} of {len(runs):,} match “{words}”" * bool(words)
        parts = ["Runs", f"✗ {self._filter_problem}" if self._filter_problem else matching]
        parts.append(f"{len(self.marked):,} marked: c compares them" * bool(self.marked))
        parts.append("decoders differ" * (len({row.run.decoder for row in self.listing.rows[:300]} - {NO_DECODER}) > 1))
        self.show_title(" · ".join(filter(None, parts)))

    @on(Listing.Moved)
    def _show_preview(self, message: Listing.Moved) -> None:
        self._cursor_follows_the_queue &= not message.by_user
        run = self.current_run()
        self._preview.visible = bool(run)
        if run and self._plotted != (run.id, run.journal_offset):
            self._plotted, pause = (run.id, run.journal_offset), _SECONDS_FOR_THE_CURSOR_TO_REST * message.by_user
            self.background.read("curves", partial(self.app.curves.read, run), partial(self._plot, run), pause=pause)
        elif run:
            self._describe(run)

    def _describe(self, run: ListedRun) -> None:
        self._summary.show(cells.summary(run))
        if self._preview.border_title != (title := Text(one_line(run.title))).markup:
            self._preview.border_title = title

    def _plot(self, run: ListedRun, curves: Curves) -> None:
        if self._plotted and self._plotted[0] == run.id:
            self._describe(run)
            hidden = frozenset(drawings.datasets_in(curves) if not self.has_class("-tall") else ())
            view = replace(self.app.curve_view, hidden_datasets=hidden | self.app.curve_view.hidden_datasets)
            for metric, chart in self._charts.items():
                chart.show(drawings.of_run(run, curves, metric, view))

    @on(Input.Changed)
    def _filter(self, event: Input.Changed) -> None:
        self._arrange(replace(self._arrangement, words=event.value.strip()))

    @on(Listing.HeaderClicked)
    def _sort_by_column(self, message: Listing.HeaderClicked) -> None:
        if (title := message.title.rstrip("↑↓")) in ORDERS:
            self._sort(title)

    def _sort(self, order: str) -> None:
        now = self._arrangement
        self._arrange(replace(now, order=order, reverse=order == now.order and not now.reverse))

    def _arrange(self, changed: Arrangement) -> None:
        if changed != self._arrangement:
            self._arrangement, self._cursor_follows_the_queue = changed, False
            self.catch_up()

    def action_open(self) -> None:
        if (row := self.listing.current) and row.group:
            self.action_fold(not row.is_open)
        elif run := self.current_run():
            self.app.open_run(run.id)

    def action_fold(self, opening: bool) -> None:
        """Within a group, folding goes to the group's own row."""
        if not (current := self.listing.current):
            return
        for steps, row in enumerate(reversed(self.listing.rows[: self.listing.at_row + 1])):
            is_own = row is current and row.is_open != opening
            if row.group and (is_own or (row is not current and not opening and current.runs[0] in row.group.runs)):
                self.listing.action_move(-steps)
                self._arrange(self._arrangement.with_group(row.group, opening))
                return

    def action_group(self) -> None:
        self._arrange(replace(self._arrangement, grouped=not self._arrangement.grouped))

    def action_new_run(self) -> None:
        self.app.open_form()

    def action_mark(self) -> None:
        if row := self.listing.current:
            ids = dict.fromkeys(run.id for run in row.runs)
            if ids.keys() <= self.marked.keys():
                for run_id in ids:
                    del self.marked[run_id]
            else:
                self.marked |= ids
            self.listing.action_move(1)
            self.listing.refresh()
            self._show_heading()

    def action_mark_all(self) -> None:
        self.marked |= dict.fromkeys(sorted({run.id for row in self.listing.rows for run in row.runs}))
        self.catch_up()

    def action_back(self) -> None:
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

    def action_columns(self) -> None:
        def choose(chosen: Sequence[str]) -> None:
            titles = self._chosen_columns = None if _USUAL_COLUMNS in chosen else list(chosen)
            self.app.change(partial(choose_columns, titles), lambda _: None)
            self.catch_up()

        ticked = self._columns.usual if self._chosen_columns is None else self._chosen_columns
        remarks = dict.fromkeys([_USUAL_COLUMNS, *self._columns.choices, *ticked], "")
        Picker("Columns", remarks, several=True, ticked=ticked, keeps_ticks=True).ask(self.app, choose)

    def action_demo(self) -> None:
        if not self.app.unfinished_changes:
            self.app.set_task("starting the demo")
            told = "The demo is queued. Its data is model-written."
            self.app.change(lambda: self.lab.run_study("demo"), lambda _: self.app.say(told))
