"""One run: its curves, scores, log and spec, live."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from engine.events import POOLED
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import labelled
from rqa_console.reports.render.text import printable
from rqa_console.tui.keys import BACK, ZOOM, key, pane_keys
from rqa_console.tui.screens.dialogs import Command, Picker
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets import cells, drawings
from rqa_console.tui.widgets.chart import Charts
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import Tables
from rqa_console.workspace.views import Curves, ListedRun

_MAX_LOG_LINES = 200


@dataclass(frozen=True)
class _Details:
    tables: list[Table]
    facts: list[tuple[str, str]]
    settings: list[tuple[str, str]]
    command: str
    log: str


class RunScreen(RunActions, CurvesScreen):
    ABOUT = "The vertical line marks the evaluation with the best pooled F1. A large terminal shows every pane at once."
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *pane_keys("Curves", "Scores", "Log", "Spec"),
        *CURVE_KEYS,
        key("By data set", "Choose the data sets whose scores are plotted"),
        ZOOM,
        *RUN_KEYS,
        key("Command", "Copy the command that repeats the run", show=False),
    ]

    def __init__(self, run_id: int) -> None:
        super().__init__(f"Run {run_id}")
        self._run_id = run_id
        self._read_for: ListedRun | None = None
        self._details: _Details | None = None
        self._cause, self._summary = Line(id="cause"), Line(id="summary")
        self._charts, self._scores = Charts(), Tables()
        self._texts = {name: Static(markup=False) for name in ("log", "spec")}
        self._scrolling = {name.title(): VerticalScroll(text) for name, text in self._texts.items()}

    def compose_body(self) -> ComposeResult:
        yield from (self._cause, self._summary)
        yield Panes({"Curves": self._charts, "Scores": self._scores, **self._scrolling})

    def current_run(self) -> ListedRun | None:
        return self.runs.get(self._run_id)

    def catch_up(self) -> None:
        if (run := self.current_run()) is None:
            self.leave(f"Run {self._run_id} has been deleted.")
        elif run is not self._read_for:
            self._read_for = run
            self.show_title(f"{run.title} · {run.recipe}")
            self._cause.show(cells.cause(run))
            self._cause.set_class(not run.error, "-warning")
            share = (
                Text.assemble(cells.bar(run.step / run.total_steps, 12), " ") if run.active and run.total_steps else ""
            )
            self._summary.show(Text() if run.error else Text.assemble(share, cells.summary(run)))
            self.background.read("curves", partial(self.app.curves.read, run), self._plot)
            self.background.read("details", partial(self._read, run, self._details), self._show, lambda gone: None)

    def _read(self, listed: ListedRun, earlier: _Details | None) -> _Details:
        from rqa_console.reports.provenance import facts, repeat_command
        from rqa_console.reports.settings import spec_rows

        run = self.lab.run(listed)
        log, has_more = self.lab.log_tail(run)
        lines = log.splitlines()
        if has_more or len(lines) > _MAX_LOG_LINES:
            lines = [f"… `rqa logs {run.id}` prints it all.", *lines[-_MAX_LOG_LINES:]]
        tables = earlier.tables if earlier and earlier.tables else self.lab.score_tables(run) if run.results else []
        return _Details(
            tables, facts(run, self.lab.history(run)), spec_rows(run), repeat_command(run), "\n".join(lines)
        )

    def _show(self, details: _Details) -> None:
        before, self._details, texts = self._details, details, self._texts
        self._scores.show(*details.tables, *["Scores are kept once the run is done."] * (not details.tables))
        if not before or before.log != details.log:
            pane = self._scrolling["Log"]
            texts["log"].update(Text(printable(details.log)) or Text("The run has not started.", "dim"))
            if not before:
                pane.anchor()
        if not before or (before.facts, before.settings) != (details.facts, details.settings):
            texts["spec"].update(Group(labelled(details.settings), Text(), labelled(details.facts)))

    def _plot(self, curves: Curves) -> None:
        self.curves, view = [curves], self.app.curve_view
        if run := self.current_run():
            self._charts.show([drawings.of_run(run, curves, metric, view) for metric in view.metrics_of(curves)])

    def redraw(self) -> None:
        for curves in self.curves:
            self._plot(curves)

    def action_by_data_set(self) -> None:
        view, names = self.app.curve_view, [name for curves in self.curves for name in drawings.datasets_in(curves)]
        if not names:
            self.app.warn("It was validated on one data set, or has not been yet.")
            return
        shown = [POOLED, *(name for name in names if name not in view.hidden_datasets)]
        remarks = {POOLED: "always shown; Enter here hides the others"} | dict.fromkeys(names, "")
        picker = Picker("Data sets", remarks, several=True, ticked=shown)
        picker.ask(
            self.app, lambda chosen: self.view_curves(replace(view, hidden_datasets=frozenset(names) - {*chosen}))
        )

    def action_command(self) -> None:
        if self._details:
            self.app.push_screen(Command(self._details.command))
