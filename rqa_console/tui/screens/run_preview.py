"""The summary and the curves of the run under the cursor, beneath the table of runs."""

from collections.abc import Mapping
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from rqa_console.reports.render.text import one_line
from rqa_console.tui.background import BackgroundTasks
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.widgets.cells import run_summary
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import PlottedRun, f1_and_em_drawing, run_drawing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.workspace.run import Run

_CURSOR_DEBOUNCE_SECONDS = 0.12


class RunPreview(Vertical):
    """A run's state in one line, above a chart of its loss and one of its F1 and EM."""

    app: LabApp

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__(id="preview")
        self._background = background
        self._requested: tuple[int, int] | None = None
        """The id of the run whose curves were last asked for, and how much of its event log had been read."""
        self._summary = LiveText(id="summary")
        self._loss_chart = Chart()
        self._score_chart = Chart()

    def compose(self) -> ComposeResult:
        yield self._summary
        yield Horizontal(self._loss_chart, self._score_chart)

    def show(self, run: Run, all_runs: Mapping[int, Run], is_browsing: bool) -> None:
        """Preview a run. Its curves are read again only if it is another run, or has logged more.

        While the user `is_browsing`, they are read only once the cursor rests.
        """
        # `journal_offset` grows whenever the run logs something.
        if self._requested == (run.id, run.journal_offset):
            self._show_summary(run)
            return
        self._requested = run.id, run.journal_offset
        read_curves = partial(self.app.curve_cache.read_run, run, all_runs)
        debounce = _CURSOR_DEBOUNCE_SECONDS if is_browsing else 0
        self._background.preview("curves", read_curves, self._show_curves, debounce=debounce)

    def _show_summary(self, run: Run) -> None:
        device = self.app.machine_state.device_by_run.get(run.id, "") if run.status == "running" else ""
        self._summary.show(run_summary(run, device))
        title = Text(one_line(run.title))
        if self.border_title != title.markup:  # Setting the title repaints, even if it is the same.
            self.border_title = title

    def _show_curves(self, plotted: PlottedRun) -> None:
        """Show a run's summary and curves, unless the cursor has moved to another run meanwhile."""
        if self._requested and self._requested[0] == plotted.run.id:
            self._show_summary(plotted.run)
            self._loss_chart.show(run_drawing(plotted, "loss", self.app.curve_view))
            self._score_chart.show(f1_and_em_drawing(plotted))
