"""The screen that compares runs: scores with confidence intervals, pivots, and overlaid curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from engine.errors import InputError
from rqa_console.lab import Lab
from rqa_console.lab.comparing import metric_titles
from rqa_console.lab.seeding import describe_seed_plan
from rqa_console.reports.figure import score_curve_notes
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.dialogs import Confirm, Picker, Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.widgets.chart import ChartGrid
from rqa_console.tui.widgets.drawings import comparison_drawing
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import ReportTable, TableStack
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.analysis.missing_seeds import SeedPlan
    from rqa_console.reports.scores.comparison_tables import RunComparison

_MAX_RUNS_PLOTTED = 6
_BY_DATASET_PANE = 2
_VERDICT_LINES = 2.8
"""The verdict has three lines, of which wrapping wastes a little."""
_CURSOR_DEBOUNCE_SECONDS = 0.15
_RUN_DELETED = "A run in this comparison has been deleted."


@dataclass(frozen=True)
class _CompareOptions:
    """What the user has chosen to compare, and how. The first run is the reference."""

    run_ids: tuple[int, ...]
    group_seeds: bool | None = None
    """None leaves the choice to the comparison."""
    metric: str = "f1"
    decoder: str | None = None
    pivot: tuple[str, ...] = ()
    """The settings for a pivot's rows and columns, or nothing for a list of runs."""


@dataclass(frozen=True)
class _LoadedComparison:
    """What the screen shows of a comparison, as it was computed in the background."""

    comparison: "RunComparison | None"
    """None if the runs have no question in common."""
    table: Table
    by_dataset: Table
    verdict: Sequence[str]


class CompareScreen(CurvesScreen):
    """A verdict above four panes: the scores, the scores by data set, the reasons for a difference, and the curves."""

    ABOUT = (
        "Each run is compared with the first, the reference, on the questions that all of them answered. If a 95% "
        "interval includes 0, the difference may be noise. Columns that do not fit are written out under the table."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *bind_panes("Table", "By data set", "Why", "Curves"),
        bind("Answers", "Read the questions that this run and the reference answer differently"),
        bind("Open", "Read the questions that this run and the reference answer differently", show=False),
        bind("Open run", "Show this run's curves, scores, log and spec"),
        bind("Reference", "Make this run the reference that the others are compared with"),
        bind("Group", "Switch between one row for all seeds and folds of a method and one row for each run"),
        bind("Seeds", "Train more seeds of each method, to find out whether a lead is more than noise"),
        bind("By metric", "Compare by another metric", show=False),
        bind("Pivot", "Switch between a grid of scores by two settings and the list of runs"),
        bind("Decoder", "Switch between the runs' own decoder and the one behind the published scores", show=False),
        EXPORT,
        ZOOM,
        *CURVE_KEYS,
    ]
    CURVES_PANE = 4

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__(f"Compare {len(run_ids):,} runs")
        self._options = _CompareOptions(tuple(run_ids))
        self._run_ids_with_new_seeds: tuple[int, ...] = ()
        """The runs to compare as soon as a snapshot includes the seeds that were just queued."""
        self._comparison: RunComparison | None = None
        self._by_dataset_table: Table | None = None
        self._runs_and_curves: list[tuple[Run, Curves]] = []

        # What each background read was last started for, so that it is repeated only after a change.
        self._last_compared_inputs: object = None
        self._last_explained_row: object = None
        self._plotted_runs: list[Run] = []

        self._verdict = LiveText(id="verdict")
        self._table = ReportTable()
        self._by_dataset_pane = TableStack()
        self._why_pane = TableStack()
        self._charts = ChartGrid()
        self._chart_notes = LiveText(classes="notes")

    def compose_body(self) -> ComposeResult:
        yield self._verdict
        curves = Vertical(self._charts, self._chart_notes)
        yield Panes(
            {"Table": self._table, "By data set": self._by_dataset_pane, "Why": self._why_pane, "Curves": curves}
        )

    def sync_with_workspace(self) -> None:
        """Drop runs that were deleted, and compare and plot the others again if they have changed."""
        # After the user adds seeds, the comparison takes them in once all the new runs are listed.
        if self._run_ids_with_new_seeds and all(run_id in self.runs for run_id in self._run_ids_with_new_seeds):
            self._options = replace(self._options, run_ids=self._run_ids_with_new_seeds)
            self._run_ids_with_new_seeds = ()
        runs = [self.runs[run_id] for run_id in self._options.run_ids if run_id in self.runs]
        if len(runs) < 2:
            self.close_with_warning(_RUN_DELETED)
            return
        if len(runs) < len(self._options.run_ids):
            self.app.warn(_RUN_DELETED)
            self._options = replace(self._options, run_ids=tuple(run.id for run in runs))
        self.show_title(f"Compare {len(runs):,} runs")

        inputs = self._options, [(run.status, run.name) for run in runs]
        if inputs != self._last_compared_inputs:
            self._last_compared_inputs = inputs
            compare = partial(_load_comparison, self.lab, runs, self._options)
            self.background.read("table", compare, self._show_comparison, self._show_error)
        self._load_curves(runs[:_MAX_RUNS_PLOTTED])

    def _change_options(self, **changes: Any) -> None:
        self._options = replace(self._options, **changes)
        self.sync_with_workspace()

    def _show_comparison(self, loaded: _LoadedComparison) -> None:
        """Fill the panes. If the runs share no questions, start on the scores by data set."""
        is_first_load = self._by_dataset_table is None
        self._comparison = loaded.comparison
        self._by_dataset_table = loaded.by_dataset
        self._show_verdict(loaded.verdict)
        self._table.show(loaded.table)
        self._by_dataset_pane.show(loaded.by_dataset)
        self.set_class(not loaded.comparison, "-no-shared-questions")
        if is_first_load and not loaded.comparison:
            self.action_pane(_BY_DATASET_PANE)
        self._explain_current_row()

    def _show_verdict(self, sentences: Sequence[str]) -> None:
        """Show the first sentence in bold, and as many more as fit. The table's notes repeat those left out."""
        first, *others = [one_line(sentence) for sentence in sentences] or [""]
        while others and len(" ".join([first, *others])) > _VERDICT_LINES * self.size.width:
            others.pop()
        self._verdict.show(Text.assemble((first, "bold"), *(f" {sentence}" for sentence in others)))

    def _show_error(self, message: str) -> None:
        """Show why the runs cannot be compared, in place of both tables, and clear the verdict."""
        self._comparison = None
        self._verdict.show(Text())
        self._table.show_message(message)
        self._by_dataset_pane.show(message)
        self._explain_current_row()  # With no comparison, this replaces the old explanation with a note.

    @on(Listing.CursorMoved)
    def _explain_current_row(self) -> None:
        """Fill the Why pane with the reasons for the difference between the current row and the reference."""
        comparison = self._comparison
        row = self._table.listing.current
        # Row 0 is the reference itself, and a pivot (a grid of scores by two settings) has no row for each run.
        # In both cases, the first row after the reference is explained.
        if self._options.pivot or not row:
            row = 1
        if not comparison or row >= len(comparison.comparison.rows):
            self._why_pane.show("To explain a difference, the comparison needs two rows with questions in common.")
        elif (id(comparison), row) != self._last_explained_row:
            self._last_explained_row = id(comparison), row
            explain = partial(_explain_difference, self.lab, comparison, row)
            show = self._why_pane.show
            self.background.read("why", explain, on_done=show, on_error=show, debounce=_CURSOR_DEBOUNCE_SECONDS)

    def _load_curves(self, runs: list[Run]) -> None:
        """Read the runs' curves in the background and plot them, unless the runs are unchanged."""
        cache = self.app.curve_cache

        def read() -> list[tuple[Run, Curves]]:
            return [(run, cache.read(run)) for run in self.lab.find(runs)]

        if runs != self._plotted_runs:
            self._plotted_runs = runs
            self.background.read("curves", read, self._show_curves)

    def _show_curves(self, runs_and_curves: list[tuple[Run, Curves]]) -> None:
        self._runs_and_curves = runs_and_curves
        self.curves = [curves for _, curves in runs_and_curves]
        self.redraw_curves()

    def redraw_curves(self) -> None:
        view = self.app.curve_view
        metrics = view.metrics_to_plot(*self.curves)
        self._charts.show([comparison_drawing(self._runs_and_curves, metric, view) for metric in metrics])
        notes = score_curve_notes(self._runs_and_curves)
        if len(self._options.run_ids) > _MAX_RUNS_PLOTTED:
            notes.append(f"Only the first {_MAX_RUNS_PLOTTED} runs are plotted.")
        self._chart_notes.show(Text(" ".join(notes)))

    def _run_id_at(self, row: int | None) -> int | None:
        """The id of the first run in a row of the table, if there is one. A row may hold several seeds.

        If the table is a pivot (a grid of scores by two settings), warn that its rows are not runs.
        """
        if self._options.pivot:
            self.app.warn("A row of this grid (a pivot) is not a single run. Press p to list the runs again.")
            return None
        if not self._comparison or row is None or row >= len(self._comparison.comparison.rows):
            return None
        return self._comparison.comparison.rows[row].runs[0].id

    def action_answers(self) -> None:
        """Open the answers of the reference and the current row. On the reference itself, use the row beneath it."""
        reference_id = self._run_id_at(0)
        listing = self._table.listing
        if not reference_id or not listing.rows:
            return
        row = listing.current  # The row's index. Row 0 is the reference, which the others are compared with.
        if not row:
            row = min(1, len(listing.rows) - 1)
        run_ids = [reference_id]
        other_id = self._run_id_at(row)
        if other_id and other_id != reference_id:
            run_ids.append(other_id)
        self.app.open_answers(*run_ids, decoder=self._options.decoder)

    def action_open(self) -> None:
        self.action_answers()

    def action_open_run(self) -> None:
        run_id = self._run_id_at(self._table.listing.current)
        if run_id:
            self.app.open_run(run_id)

    def action_reference(self) -> None:
        """Move the current row's run to the front, which makes it the reference."""
        run_id = self._run_id_at(self._table.listing.current)
        if run_id:
            self._table.listing.action_first_row()
            self._change_options(run_ids=tuple(dict.fromkeys([run_id, *self._options.run_ids])))

    def action_group(self) -> None:
        """Switch between one row for all the seeds and folds of a method, and a row for each run."""
        rows = self._comparison.comparison.rows if self._comparison else []
        is_grouped = any(len(row.runs) > 1 for row in rows)
        self._change_options(group_seeds=not is_grouped)

    def action_by_metric(self) -> None:
        def offer(titles: dict[str, str]) -> None:
            Picker("Compare by", titles).ask(self.app, lambda chosen: self._change_options(metric=chosen[0]))

        self.background.read("metrics", partial(metric_titles, self.lab), offer)

    def action_seeds(self) -> None:
        """Ask how many seeds each method should have, and plan the runs that are missing."""
        finished_ids = [run_id for run_id in self._options.run_ids if self.is_done(run_id)]

        def plan_seeds(typed: dict[str, str]) -> "SeedPlan":
            if not typed["Seeds"].strip().isdecimal():
                raise InputError("Seeds must be a whole number, such as 3.")
            return self.lab.plan_seeds(*finished_ids, seeds=int(typed["Seeds"]))

        about = (
            "Each trained method gets this many seeds in all. Decide on the number now: "
            "if you keep adding seeds until a gain shows, you will find one in noise."
        )
        Prompt("Add seeds", [PromptField("Seeds", "3")], plan_seeds, about).ask(self.app, self._confirm_seeds)

    def _confirm_seeds(self, plan: "SeedPlan") -> None:
        """Show what training the missing seeds costs, and queue them if the user agrees.

        If the runs for all the seeds exist already, add them to the comparison without asking.
        """
        runs_to_queue = plan.repeats
        if runs_to_queue:
            confirm = Confirm("Add seeds", describe_seed_plan(plan), "Queue them")
            confirm.ask(self.app, lambda _: self._queue_seeds(plan))
        else:
            self._queue_seeds(plan)

    def _queue_seeds(self, plan: "SeedPlan") -> None:
        """Queue the missing seeds, and widen the comparison to all the seeds."""

        def compare_when_listed(runs: Sequence[Run]) -> None:
            # `sync_with_workspace` switches the comparison to these runs once all of them are listed.
            self._run_ids_with_new_seeds = tuple(run.id for run in runs)
            self.sync_with_workspace()

        self.app.run_change(partial(self.lab.add_seeds, plan), compare_when_listed)

    def action_decoder(self) -> None:
        # Switch between each run's own decoder (None) and the one behind the published scores.
        self._change_options(decoder=None if self._options.decoder else "course")

    def action_pivot(self) -> None:
        """Ask for two settings, and show a pivot: a grid of scores with one setting down and the other across.

        If a pivot is shown already, go back to the list of runs.
        """
        from rqa_console.reports.settings import differing_settings

        if self._options.pivot:
            self._change_options(pivot=())
            return
        settings = differing_settings(self._comparison.settings if self._comparison else [])
        if len(settings) < 2:
            names = ", ".join(settings) or "none"
            self.app.warn(
                "A pivot (a grid of scores) needs two settings that differ between the runs. "
                f"These runs differ in: {names}."
            )
            return

        def ask_for_columns(rows_by: list[str]) -> None:
            choices = {setting: "" for setting in settings if setting not in rows_by}
            picker = Picker("Columns by", choices)
            picker.ask(self.app, lambda columns_by: self._change_options(pivot=(*rows_by, *columns_by)))

        Picker("Rows by", dict.fromkeys(settings, "")).ask(self.app, ask_for_columns)

    def action_export(self) -> None:
        """Offer to export the main table.

        The scores by data set take its place if their pane is the current one, or if there is no main table because the
        runs share no questions.
        """
        by_dataset = not self._comparison or self._by_dataset_pane.has_class("-current")
        table = self._by_dataset_table if by_dataset else self._table.table
        if not table:
            return
        options = self._options
        make_figure = partial(self.lab.plot, *options.run_ids, smoothing=self.app.curve_view.smoothing)
        make_page = partial(
            self.lab.comparison_page,
            *options.run_ids,
            by_dataset=by_dataset,
            decoder=options.decoder,
            group_seeds=options.group_seeds,
            metric=options.metric,
        )
        ask_to_export(self.app, "comparison", [table], make_figure, make_page)


def _load_comparison(lab: Lab, runs: Sequence[Run], options: _CompareOptions) -> _LoadedComparison:
    """Compare the runs that have scores. If none has, compare them all, so that the error says what is missing."""
    scored = [run for run in runs if run.status == "done" and run.f1 is not None] or runs
    by_dataset = lab.compare_by_dataset(*scored, decoder=options.decoder, metric=options.metric)
    try:
        comparison = lab.compare(
            *scored, group_seeds=options.group_seeds, decoder=options.decoder, metric=options.metric
        )
    except InputError:
        note = "These runs have no question in common, so only their scores by data set can be shown."
        empty_table = Table("", [], [], [note])
        return _LoadedComparison(None, empty_table, by_dataset.method_table(), by_dataset.conclusion.sentences)

    table = comparison.pivot(*options.pivot) if options.pivot else comparison.table()
    unscored = [f"{run.id} ({run.status})" for run in runs if run not in scored]
    if unscored:
        note = f"These runs have no result, and are left out: {', '.join(unscored)}."
        table = replace(table, notes=[note, *table.notes])
    return _LoadedComparison(comparison, table, by_dataset.method_table(), comparison.conclusion.sentences)


def _explain_difference(lab: Lab, comparison: "RunComparison", row: int) -> Table | str:
    """A table of the reasons why a row differs from the reference, or a message if it does not differ."""
    from rqa_console.reports.scores.why import NOTHING_TO_EXPLAIN, reasons_table

    if not comparison.differs_significantly(row):
        return NOTHING_TO_EXPLAIN
    reasons = lab.why(comparison, row)
    return reasons_table(comparison.comparison.rows[row], reasons, all_slices=False, labels=comparison.labels)
