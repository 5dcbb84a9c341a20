"""The screen of one run: its progress, curves and scores as they come in, and its breakdown, log and spec."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from engine.events import ALL_DATASETS
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.lab.answer_sheets import RunBreakdown, run_breakdown
from rqa_console.lab.queue import log_tail
from rqa_console.lab.reading import read_prices
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import label_grid
from rqa_console.reports.render.text import terminal_safe
from rqa_console.reports.runs import scores_table
from rqa_console.reports.scores.live_scores import evaluation_table
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.dialogs import CommandDialog, Picker
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.screens.run_actions import RUN_KEYS, RunActions
from rqa_console.tui.widgets.cells import run_problems, run_summary
from rqa_console.tui.widgets.drawings import PlottedRun, f1_and_em_drawing, run_drawing, separate_datasets
from rqa_console.tui.widgets.live_text import FollowingScroll, LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import ReportTable, TableStack
from rqa_console.workspace.run import Run

_MAX_LOG_LINES = 200
_LOG_LINES_IN_OVERVIEW = 4


@dataclass(frozen=True)
class _LoadedRunDetails:
    """What the screen shows of a run besides its curves, as it was read in the background."""

    final_scores: Table | None
    breakdown: RunBreakdown | None
    provenance: list[tuple[str, str]]
    settings: list[tuple[str, str]]
    command: str
    log: str


class RunScreen(RunActions, CurvesScreen):
    """A run's progress and problems, above four panes: curves with scores, a breakdown, the log and the spec."""

    ABOUT = (
        "The table has the scores of the latest evaluation, or of the one at the cursor. "
        "The legend names the horizontal lines, such as the parent's score. Enter opens the answers behind a row."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *bind_panes("Overview", "Breakdown", "Log", "Spec"),
        bind("Open", "Read the answers behind this row"),
        *CURVE_KEYS,
        *RUN_KEYS,
        bind("By data set", "Choose the data sets whose scores are plotted", show=False),
        ZOOM,
        bind("Command", "Copy the command that repeats the run", show=False),
    ]

    def __init__(self, run_id: int) -> None:
        super().__init__(f"Run {run_id}")
        self._run_id = run_id
        self._shown_run: Run | None = None
        self._plotted: PlottedRun | None = None
        self._details: _LoadedRunDetails | None = None
        self._problems = LiveText(id="problems")
        self._summary = LiveText(id="summary")
        self._scores = ReportTable()
        self._latest_log = LiveText(id="latest-log", classes="notes")
        self._breakdown = ReportTable()
        self._risk = TableStack()
        self._log_text = Static(markup=False)
        self._log_pane = FollowingScroll(self._log_text)
        self._spec_text = Static(markup=False)

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield self._problems
        panes = {
            "Overview": Vertical(self.charts, self._scores, self._latest_log),
            "Breakdown": Vertical(self._breakdown, self._risk),
            "Log": self._log_pane,
            "Spec": VerticalScroll(self._spec_text),
        }
        yield Panes(panes)

    def current_run(self) -> Run | None:
        return self.runs.get(self._run_id)

    def is_key_useful(self, action: str) -> bool:
        if action == "open":
            has_table_focus = self._scores.has_focus_within or self._breakdown.has_focus_within
            return has_table_focus and self.is_done(self._run_id)
        if action in ("cursor", "metrics"):
            return self._scores.has_focus_within
        return super().is_key_useful(action)

    def sync_with_workspace(self) -> None:
        """If the run has changed, update its state at once, and its curves and details in the background."""
        run = self.current_run()
        if run is None:
            self.close_with_warning(f"Run {self._run_id} has been deleted.")
            return
        if run is self._shown_run:  # An unchanged run is the same object in each snapshot of the workspace.
            return
        self._shown_run = run
        self.show_title(f"{run.title} · {run.recipe}")
        self.show_machine_state()
        self.refresh_footer()
        self.background.read("curves", partial(self.app.curve_cache.read_run, run, self.runs), self._show_curves)
        read_details = partial(self._read_details, run, self._details)
        # Errors are ignored. Reading fails if the run has just been deleted, and the next call then closes the screen.
        self.background.read("details", read_details, self._show_details, on_error=lambda message: None)

    def show_machine_state(self) -> None:
        """Show the run's progress and device, and its error or warnings."""
        run = self.current_run()
        if not run:
            return
        device = self.app.machine_state.device_by_run.get(run.id, "") if run.status == "running" else ""
        self._summary.show(Text() if run.error else run_summary(run, device))
        self._problems.show(run_problems(run))
        self._problems.set_class(not run.error, "-warning")  # Styles the box as a warning, and not as an error.

    def _read_details(self, listed_run: Run, earlier: _LoadedRunDetails | None) -> _LoadedRunDetails:
        """Read a run's details. Its breakdown never changes, so the one in `earlier` is reused."""
        from rqa_console.reports.provenance import describe_run_facts, repeat_command
        from rqa_console.reports.settings import spec_rows

        run = self.lab.run(listed_run)  # Read again, as it is now.
        final_scores = None
        breakdown = earlier.breakdown if earlier else None
        if run.results:
            final_scores = _without_warnings(scores_table(run, on_screen=True), run)
            breakdown = breakdown or run_breakdown(self.lab, run)
        provenance = describe_run_facts(run, self.lab.history(run), read_prices(self.lab))
        log = self._read_log_tail(run)
        return _LoadedRunDetails(final_scores, breakdown, provenance, spec_rows(run), repeat_command(run), log)

    def _read_log_tail(self, run: Run) -> str:
        """The last lines of a run's log, after a note if there are more."""
        log, has_more = log_tail(self.lab, run)
        lines = log.splitlines()
        if has_more or len(lines) > _MAX_LOG_LINES:
            lines = [f"… Run `rqa logs {run.id}` to see the whole log.", *lines[-_MAX_LOG_LINES:]]
        return terminal_safe("\n".join(lines))

    def _show_details(self, details: _LoadedRunDetails) -> None:
        """Update the scores, the breakdown, the log and the spec, each only if it has changed."""
        previous = self._details
        self._details = details
        self._show_scores()
        if details.breakdown:
            self._breakdown.show(details.breakdown.table)
        else:
            self._breakdown.show_message("Mistakes and slices of the questions appear here once the run is done.")
        has_risk_table = details.breakdown is not None and bool(details.breakdown.risk_table.rows)
        self._risk.display = has_risk_table
        if details.breakdown and has_risk_table:
            self._risk.show(details.breakdown.risk_table)

        latest_lines = [] if details.final_scores else details.log.splitlines()[-_LOG_LINES_IN_OVERVIEW:]
        self._latest_log.show(Text("\n".join(latest_lines)))
        if not previous or previous.log != details.log:
            self._log_text.update(Text(details.log) or Text("The run has not started.", "dim"))
        if not previous or (previous.provenance, previous.settings) != (details.provenance, details.settings):
            self._spec_text.update(Group(label_grid(details.settings), Text(), label_grid(details.provenance)))

    def _show_scores(self) -> None:
        """Show the scores by data set: those at the charts' cursor, or else the final or the latest ones."""
        cursor_step = self.charts.cursor_step
        table = self._details.final_scores if self._details and cursor_step is None else None
        if not table and self._plotted:
            table = evaluation_table(self._plotted.curves, cursor_step)
        if table:
            self._scores.show(table)
        else:
            self._scores.show_message("The scores by data set appear here at the first evaluation.")

    def _show_curves(self, plotted: PlottedRun) -> None:
        self._plotted = plotted
        self.curves = [plotted.curves]
        self.redraw_curves()
        self._show_scores()

    def redraw_curves(self) -> None:
        """Draw a chart for each metric. In a narrow terminal, F1 and EM share one unless the user chose otherwise."""
        plotted = self._plotted
        if not plotted:
            return
        view = self.app.curve_view
        metrics = view.metrics_to_plot(plotted.curves)
        self.set_class(plotted.never_trains, "-no-training")  # It has no curves, so the table gets the room.
        if view.metrics or self.charts.has_room_for_three:
            self.charts.show([run_drawing(plotted, metric, view) for metric in metrics])
        else:
            self.charts.show([run_drawing(plotted, metrics[0], view), f1_and_em_drawing(plotted)])

    def action_cursor(self, direction: int) -> None:
        super().action_cursor(direction)
        self._show_scores()

    def action_open(self) -> None:
        """Open the answers behind the row under the cursor: a data set, a kind of mistake or a slice."""
        if not self._details or not self._details.breakdown:
            self.app.warn("A run's answers are stored when it is done.")
            return
        breakdown_row = self._breakdown.listing.current
        cells = self._scores.current_cells
        run = self.current_run()
        if self._breakdown.has_focus_within and breakdown_row is not None:
            self.app.open_answers(self._details.breakdown.selections[breakdown_row])
        elif run and cells.get("At step", run.kept_step) != run.kept_step:
            self.app.warn(f"Only the answers of the kept step, {run.kept_step or 0:,}, are stored.")
        elif self._scores.has_focus_within and cells:
            selection = AnswerSelection.of_runs(self._run_id, split=str(cells["Split"]))
            dataset = cells["Data set"]
            self.app.open_answers(selection if dataset == ALL_DATASETS else selection.filtered(dataset=dataset))

    def action_by_data_set(self) -> None:
        """Ask which data sets get a line of their own in the score charts."""
        view = self.app.curve_view
        datasets = separate_datasets(self.curves[0]) if self.curves else []
        if not datasets:
            self.app.warn("There are no data sets to choose from: the run was validated on fewer than two.")
            return

        def show_only(chosen: list[str]) -> None:
            # A narrow terminal's shared chart of F1 and EM has no lines for data sets, so F1 gets its own.
            is_shared = not view.metrics and not self.charts.has_room_for_three
            metrics = ("loss", "f1") if is_shared else view.metrics
            self.set_curve_view(replace(view, metrics=metrics, hidden_datasets=frozenset(datasets) - set(chosen)))

        choices = {ALL_DATASETS: "always shown; choose it to hide the others"} | dict.fromkeys(datasets, "")
        shown = [ALL_DATASETS, *(name for name in datasets if name not in view.hidden_datasets)]
        Picker("Data sets", choices, multiple=True, ticked=shown).ask(self.app, show_only)

    def action_command(self) -> None:
        if self._details:
            self.app.push_screen(CommandDialog(self._details.command))


def _without_warnings(table: Table, run: Run) -> Table:
    """A table without the notes that repeat the run's warnings, which have a box of their own."""
    warnings = {warning["message"] for warning in run.warnings}
    return replace(table, notes=[note for note in table.notes if note not in warnings])
