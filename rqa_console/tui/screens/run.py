"""The screen of one run: its curves, scores, log and spec, updated live."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from engine.events import ALL_DATASETS
from rqa_console.lab.queue import log_tail
from rqa_console.lab.run_reports import score_tables
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import label_grid
from rqa_console.reports.render.text import terminal_safe
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.dialogs import CommandDialog, Picker
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets.cells import progress_bar, run_problems, run_summary
from rqa_console.tui.widgets.chart import ChartGrid
from rqa_console.tui.widgets.drawings import run_drawing, separate_datasets
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import TableStack
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

_MAX_LOG_LINES = 200


@dataclass(frozen=True)
class _LoadedRunDetails:
    """What the screen shows of a run besides its curves, as it was read in the background."""

    score_tables: list[Table]
    provenance: list[tuple[str, str]]
    settings: list[tuple[str, str]]
    command: str
    log: str


class RunScreen(RunActions, CurvesScreen):
    """A run's error, warnings and state, above four panes: curves, scores, log and spec."""

    ABOUT = (
        "In the F1 chart, the vertical line marks the evaluation with the best F1 over all validation data. "
        "A large terminal shows all panes at once."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *bind_panes("Curves", "Scores", "Log", "Spec"),
        *CURVE_KEYS,
        bind("By data set", "Choose the data sets whose scores are plotted"),
        ZOOM,
        *RUN_KEYS,
        bind("Command", "Copy the command that repeats the run", show=False),
    ]

    def __init__(self, run_id: int) -> None:
        super().__init__(f"Run {run_id}")
        self._run_id = run_id
        self._shown_run: Run | None = None
        self._details: _LoadedRunDetails | None = None
        self._problems = LiveText(id="problems")
        self._summary = LiveText(id="summary")
        self._charts = ChartGrid()
        self._scores = TableStack()
        self._log_text = Static(markup=False)
        self._log_pane = VerticalScroll(self._log_text)
        self._spec_text = Static(markup=False)

    def compose_body(self) -> ComposeResult:
        yield self._problems
        yield self._summary
        spec_pane = VerticalScroll(self._spec_text)
        yield Panes({"Curves": self._charts, "Scores": self._scores, "Log": self._log_pane, "Spec": spec_pane})

    def current_run(self) -> Run | None:
        return self.runs.get(self._run_id)

    def sync_with_workspace(self) -> None:
        """If the run has changed, update its state at once, and its curves and details in the background."""
        run = self.current_run()
        if run is None:
            self.close_with_warning(f"Run {self._run_id} has been deleted.")
            return
        if run is self._shown_run:  # An unchanged run is the same object in each snapshot of the workspace.
            return
        self._shown_run = run
        self._show_state(run)
        self.background.read("curves", partial(self.app.curve_cache.read, run), self._show_curves)
        read_details = partial(self._read_details, run, self._details)
        # Errors are ignored. Reading fails if the run has just been deleted, and the next call then closes the screen.
        self.background.read("details", read_details, self._show_details, on_error=lambda message: None)

    def _show_state(self, run: Run) -> None:
        """Show the title, any error or warnings, and a summary line unless there is an error."""
        self.show_title(f"{run.title} · {run.recipe}")
        self._problems.show(run_problems(run))
        self._problems.set_class(not run.error, "-warning")  # Styles the box as a warning, and not as an error.
        if run.error:
            self._summary.show(Text())
        elif run.active and run.total_steps:
            self._summary.show(Text.assemble(progress_bar(run.step / run.total_steps, 12), " ", run_summary(run)))
        else:
            self._summary.show(run_summary(run))

    def _read_details(self, listed_run: Run, earlier: _LoadedRunDetails | None) -> _LoadedRunDetails:
        """Read a run's details. Score tables never change, so those in `earlier` are reused."""
        from rqa_console.reports.provenance import describe_run_facts, repeat_command
        from rqa_console.reports.settings import spec_rows

        run = self.lab.run(listed_run)  # Read again, as it is now.
        log = self._read_log_tail(run)
        tables = earlier.score_tables if earlier else []
        if run.results and not tables:
            tables = score_tables(self.lab, run)
        provenance = describe_run_facts(run, self.lab.history(run))
        return _LoadedRunDetails(tables, provenance, spec_rows(run), repeat_command(run), log)

    def _read_log_tail(self, run: Run) -> str:
        """The last lines of a run's log, after a note if there are more."""
        log, has_more = log_tail(self.lab, run)
        lines = log.splitlines()
        if has_more or len(lines) > _MAX_LOG_LINES:
            lines = [f"… Run `rqa logs {run.id}` to see the whole log.", *lines[-_MAX_LOG_LINES:]]
        return "\n".join(lines)

    def _show_details(self, details: _LoadedRunDetails) -> None:
        """Update the scores, the log and the spec, each only if it has changed."""
        previous = self._details
        self._details = details
        if details.score_tables:
            self._scores.show(*details.score_tables)
        else:
            self._scores.show("Scores appear here once the run is done.")
        if not previous or previous.log != details.log:
            self._log_text.update(Text(terminal_safe(details.log)) or Text("The run has not started.", "dim"))
        if not previous:
            self._log_pane.anchor()  # Follow the end of the log, until the user scrolls away.
        if not previous or (previous.provenance, previous.settings) != (details.provenance, details.settings):
            self._spec_text.update(Group(label_grid(details.settings), Text(), label_grid(details.provenance)))

    def _show_curves(self, curves: Curves) -> None:
        self.curves = [curves]
        self.redraw_curves()

    def redraw_curves(self) -> None:
        run = self.current_run()
        if run and self.curves:
            curves = self.curves[0]
            view = self.app.curve_view
            self._charts.show([run_drawing(run, curves, metric, view) for metric in view.metrics_to_plot(curves)])

    def action_by_data_set(self) -> None:
        """Ask which data sets get a line of their own in the score charts."""
        view = self.app.curve_view
        datasets = separate_datasets(self.curves[0]) if self.curves else []
        if not datasets:
            self.app.warn("There are no data sets to choose from: the run was validated on fewer than two.")
            return

        def show_only(chosen: list[str]) -> None:
            self.set_curve_view(replace(view, hidden_datasets=frozenset(datasets) - set(chosen)))

        choices = {ALL_DATASETS: "always shown; choose it to hide the others"} | dict.fromkeys(datasets, "")
        shown = [ALL_DATASETS, *(name for name in datasets if name not in view.hidden_datasets)]
        Picker("Data sets", choices, multiple=True, ticked=shown).ask(self.app, show_only)

    def action_command(self) -> None:
        if self._details:
            self.app.push_screen(CommandDialog(self._details.command))
