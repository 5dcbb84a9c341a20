"""The table of runs, above the selected run's plots."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Header, Static

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.reports.text import one_line
from rqa_console.tui.plots import LossPlot, ScorePlot
from rqa_console.tui.runs_table import RunsTable
from rqa_console.workspace.views import Curves, Run

REFRESH_SECONDS = 0.5
_POINTS_PER_PLOT = 400
_EMPTY = "There are no runs here yet. In another terminal, try `rqa demo` or `rqa run --help`."


class RunsScreen(Screen[None]):
    @dataclass
    class RunsRead(Message):
        runs: list[Run]

    @dataclass
    class CurvesRead(Message):
        run: Run
        curves: Curves

    def __init__(self, lab: Lab, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._lab, self._warn = lab, warn
        self._selected: int | None = None
        self._runs: dict[int, Run] = {}
        self._wake, self._closing_down = threading.Event(), threading.Event()

    def compose(self) -> ComposeResult:
        yield Header(icon="≡")
        yield RunsTable()
        yield Static(id="summary")
        with Horizontal(id="plots"):
            yield LossPlot()
            yield ScorePlot()
        yield Footer()

    def on_mount(self) -> None:
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def on_unmount(self) -> None:
        self._closing_down.set()
        self._wake.set()

    def _keep_reading(self) -> None:
        """All database and file work happens here, off the UI thread."""
        plotted: tuple[int, int] | None = None
        last_trouble = ""
        while not self._closing_down.is_set():
            self._wake.clear()
            try:
                runs = self._lab.runs()
                self.post_message(self.RunsRead(runs))
                run = next((run for run in runs if run.id == self._selected), None)
                if run and plotted != (run.id, run.journal_offset):
                    self.post_message(self.CurvesRead(run, self._lab.curves(run, _POINTS_PER_PLOT)))
                plotted, last_trouble = (run.id, run.journal_offset) if run else None, ""
            except (RqaError, OSError) as trouble:
                if str(trouble) != last_trouble:
                    self._warn(last_trouble := str(trouble))
            self._wake.wait(REFRESH_SECONDS)

    @on(RunsRead)
    def _show_runs(self, message: RunsRead) -> None:
        self._runs = {run.id: run for run in message.runs}
        self.query_one(RunsTable).show(message.runs)
        self.query_one("#plots").display = bool(message.runs)
        self._show_summary()

    @on(CurvesRead)
    def _show_curves(self, message: CurvesRead) -> None:
        self.query_one(LossPlot).show(message.run, message.curves)
        self.query_one(ScorePlot).show(message.run, message.curves)

    @on(DataTable.RowHighlighted)
    def _select(self, message: DataTable.RowHighlighted) -> None:
        if message.row_key and message.row_key.value:
            self._selected = int(message.row_key.value)
            self._show_summary()
            self._wake.set()

    def _show_summary(self) -> None:
        run = self._runs.get(self._selected or 0)
        self.query_one("#summary", Static).update(_summary(run) if run else Text("" if self._runs else _EMPTY))


def _summary(run: Run) -> Text:
    parts = [run.error or run.activity or run.status]
    if run.status == "running" and run.loss is not None:
        parts += [f"loss {run.loss:.3f}", f"{run.tokens_per_second or 0:,.0f} tokens/s"]
    if run.status == "done" and run.total_steps:
        parts.append(f"weights of step {run.kept_step:,}")
    return Text.assemble((one_line(run.title), "bold"), "  ", one_line(" · ".join(parts)))
