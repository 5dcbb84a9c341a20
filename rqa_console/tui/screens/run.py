"""One run: its curves, scores, log and spec, live."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import Drawn, labelled
from rqa_console.reports.render.text import printable
from rqa_console.tui.screens.base import BACK
from rqa_console.tui.screens.dialogs import Command
from rqa_console.tui.screens.paned import CURVE, LOG_SCALE, SMOOTH, CurvesScreen
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets import cells, drawings
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.panes import Panes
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
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding("1", "pane('curves')", "Curves", show=False, tooltip="Show the curves"),
        Binding("2", "pane('scores')", "Scores", show=False, tooltip="Show the scores and their breakdown"),
        Binding("3", "pane('log')", "Log", show=False, tooltip="Show the log"),
        Binding("4", "pane('spec')", "Spec", show=False, tooltip="Show the settings, and where the run came from"),
        CURVE,
        SMOOTH,
        LOG_SCALE,
        Binding("m", "metric", "F1/EM", tooltip="Plot EM in place of F1, or the other way round"),
        *RUN_KEYS,
        Binding("ctrl+y", "command", "Command", tooltip="Copy the command that repeats the run"),
    ]

    def __init__(self, run_id: int) -> None:
        super().__init__(f"Run {run_id}")
        self._run_id, self._metrics = run_id, ("f1", "em")
        self._read_for: ListedRun | None = None
        self._details: _Details | None = None
        self._cause, self._summary = Line(id="cause"), Line(id="summary")
        self._charts = {name: Chart(name) for name in ("loss", "scores", "speed", "other-scores")}
        self._texts = {name: Static(markup=False, id=f"{name}-text") for name in ("scores", "log", "spec")}

    def compose_body(self) -> ComposeResult:
        yield from (self._cause, self._summary)
        scrolling = {name.title(): VerticalScroll(text) for name, text in self._texts.items()}
        yield Panes({"Curves": Container(*self._charts.values()), **scrolling})

    def current_run(self) -> ListedRun | None:
        return self.runs.get(self._run_id)

    def catch_up(self) -> None:
        if (run := self.current_run()) is None:
            self.leave(f"Run {self._run_id} has been deleted.")
        elif run is not self._read_for:
            self._read_for = run
            self.show_title(f"{run.title} · {run.recipe}")
            self._cause.show(cells.cause(run))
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
        if not before or before.tables != details.tables:
            drawn = [part for table in details.tables for part in (Drawn(table), Text())]
            texts["scores"].update(Group(*drawn) if drawn else Text("Scores are kept once the run is done.", "dim"))
        if not before or before.log != details.log:
            pane = self.query_one(".log", VerticalScroll)
            texts["log"].update(Text(printable(details.log)) or Text("The run has not started.", "dim"))
            if not before:
                pane.anchor()
        if not before or (before.facts, before.settings) != (details.facts, details.settings):
            texts["spec"].update(Group(labelled(details.settings), Text(), labelled(details.facts)))

    def _plot(self, curves: Curves) -> None:
        self.curves = [curves]
        if run := self.current_run():
            self._charts["loss"].show(drawings.loss(run, curves, self.loss_view))
            self._charts["speed"].show(drawings.own_metric_or_speed(run, curves))
            for name, metric in zip(("scores", "other-scores"), self._metrics, strict=True):
                self._charts[name].show(drawings.scores_by_dataset(run, curves, metric))

    def redraw(self) -> None:
        for curves in self.curves:
            self._plot(curves)

    def action_metric(self) -> None:
        self._metrics = self._metrics[::-1]
        self.redraw()

    def action_command(self) -> None:
        if self._details:
            self.app.push_screen(Command(self._details.command))
