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

from engine.display import format_count
from engine.errors import InputError
from rqa_console.lab import Lab
from rqa_console.lab.comparing import metric_titles
from rqa_console.lab.data_listing import describe_data_choices
from rqa_console.reports.figure import score_curve_notes, seeds_notes
from rqa_console.reports.method_curves import PlottedMethod
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.adding_seeds import ask_to_add_seeds
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.widgets.drawings import comparison_drawing
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import NO_ANSWERS_IN_CELL, ReportTable
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.reports.scores.by_dataset import DatasetTable
    from rqa_console.reports.scores.comparison_tables import RunComparison

_MAX_METHODS_PLOTTED = 6
_BY_DATASET_PANE = 2
_WHY_PANE = 3
_VERDICT_LINES = 2.8
"""The verdict has three lines, of which wrapping wastes a little."""
_CURSOR_DEBOUNCE_SECONDS = 0.15
_STORED_LABELS = "(the stored labels)"
_RUN_DELETED = "A run in this comparison has been deleted."


@dataclass(frozen=True)
class _CompareOptions:
    """What the user has chosen to compare, and how. The first run is the reference."""

    run_ids: tuple[int, ...]
    group_seeds: bool | None = None
    """None leaves the choice to the comparison."""
    metric: str = "f1"
    decoder: str | None = None
    labels: tuple[str, ...] = ()
    """Data whose gold answers replace the stored ones."""
    pivot: tuple[str, ...] = ()
    """The settings for a pivot's rows and columns, or nothing for a list of runs."""


@dataclass(frozen=True)
class _LoadedComparison:
    """What the screen shows of a comparison, as it was computed in the background."""

    comparison: "RunComparison | None"
    """None if the runs have no question in common."""
    table: Table
    by_dataset: "DatasetTable"
    by_dataset_table: Table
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
        bind("Open", "Read the answers behind this row or cell"),
        bind("Answers", "Read the questions that this run and the reference answer differently", show=False),
        bind("Seeds", "Train more seeds of each method, to find out whether a lead is more than noise"),
        bind("Open run", "Show this run, from where its model can be exported"),
        EXPORT,
        bind("Reference", "Make this run the reference that the others are compared with"),
        bind("Group", "Switch between one row for all seeds and folds of a method and one row for each run"),
        bind("By metric", "Compare by another metric", show=False),
        bind("Other labels", "Score the stored answers against other labels, such as corrected ones", show=False),
        bind("Pivot", "Switch between a grid of scores by two settings and the list of runs"),
        bind("Cascade", "Find how many questions the reference must pass on to this run, to be as good as it"),
        bind("Decoder", "Switch between the runs' own decoder and the one behind the published scores", show=False),
        ZOOM,
        *CURVE_KEYS,
    ]
    CURVES_PANE = 4
    SIZE_FOR_ALL_PANES = (100, 34)

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__(f"Compare {len(run_ids):,} runs")
        self._options = _CompareOptions(tuple(run_ids))
        self._run_ids_with_new_seeds: tuple[int, ...] = ()
        """The runs to compare as soon as a snapshot includes the seeds that were just queued."""
        self._comparison: RunComparison | None = None
        self._by_dataset: DatasetTable | None = None
        self._explained_row = 1
        self._methods: list[PlottedMethod] = []
        self._method_count = 0

        # What each background read was last started for, so that it is repeated only after a change.
        self._last_compared_inputs: object = None
        self._last_explained_row: object = None
        self._last_plotted_inputs: object = None

        self._verdict = LiveText(id="verdict")
        self._table = ReportTable()
        self._by_dataset_pane = ReportTable()
        self._why_pane = ReportTable()
        self._chart_notes = LiveText(classes="notes")
        self._curves_pane = Vertical(self.charts, self._chart_notes)
        self._curves_pane.can_focus = True  # So that the arrow keys move the charts' cursor there.

    def compose_body(self) -> ComposeResult:
        yield self._verdict
        tables = {"Table": self._table, "By data set": self._by_dataset_pane, "Why": self._why_pane}
        yield Panes({**tables, "Curves": self._curves_pane}, sharing_a_row=2)

    def action_pane(self, pane_number: int) -> None:
        super().action_pane(pane_number)
        self._explain_current_row(is_wanted_now=pane_number == _WHY_PANE)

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
        self.show_title(" · ".join([f"Compare {len(runs):,} runs", *self._options.labels]))

        inputs = self._options, [(run.status, run.name) for run in runs]
        if inputs != self._last_compared_inputs:
            self._last_compared_inputs = inputs
            compare = partial(_load_comparison, self.lab, runs, self._options)
            self.background.read("table", compare, self._show_comparison, self._show_error)
        self._load_curves(runs)

    def _change_options(self, **changes: Any) -> None:
        self._options = replace(self._options, **changes)
        self.sync_with_workspace()

    def _show_comparison(self, loaded: _LoadedComparison) -> None:
        """Fill the panes. If the runs share no questions, start on the scores by data set."""
        is_first_load = self._by_dataset is None
        self._comparison = loaded.comparison
        self._by_dataset = loaded.by_dataset
        self._show_verdict(loaded.verdict)
        self._table.show(loaded.table)
        self._by_dataset_pane.show(loaded.by_dataset_table)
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
        self._by_dataset_pane.show_message(message)
        self._explain_current_row()  # With no comparison, this replaces the old explanation with a note.

    @on(Listing.CursorMoved)
    def _follow_cursor(self) -> None:
        self._explain_current_row()

    def _explain_current_row(self, is_wanted_now: bool = False) -> None:
        """Fill the Why pane with the reasons for the difference between the current row and the reference.

        Keys wait for them only if they are wanted now, since the user has gone to that pane.
        """
        comparison = self._comparison
        row = self._table.listing.current
        # Row 0 is the reference itself, and a pivot (a grid of scores by two settings) has no row for each run.
        # In both cases, the first row after the reference is explained.
        if self._options.pivot or not row:
            row = 1
        if not comparison or row >= len(comparison.comparison.rows):
            self._show_reasons(row, "To explain a difference, the comparison needs two rows with questions in common.")
            return
        if (id(comparison), row) == self._last_explained_row and not is_wanted_now:
            return
        self._last_explained_row = id(comparison), row
        explain = partial(_explain_difference, self.lab, comparison, row)
        show = partial(self._show_reasons, row)
        if is_wanted_now:
            self.background.read("why", explain, show, show)
        else:
            self.background.preview("why", explain, show, show, debounce=_CURSOR_DEBOUNCE_SECONDS)

    def _show_reasons(self, row: int, reasons: Table | str) -> None:
        """Show the table that explains a row, or a message that says why there is none."""
        self._explained_row = row
        self.set_class(isinstance(reasons, Table), "-has-reasons")
        self._curves_pane.border_subtitle = "press 3 for why they differ" if isinstance(reasons, Table) else None
        if isinstance(reasons, str):
            self._why_pane.show_message(reasons)
        else:
            self._why_pane.show(replace(reasons, notes=[f"{reasons.title}.", *reasons.notes]))

    def _load_curves(self, runs: list[Run]) -> None:
        """Read the runs' curves in the background and plot them by method, unless nothing has changed."""
        group_seeds = self._options.group_seeds is not False
        if (runs, group_seeds) != self._last_plotted_inputs:
            self._last_plotted_inputs = runs, group_seeds
            read = partial(self.app.curve_cache.read_methods, runs, self.runs, group_seeds, _MAX_METHODS_PLOTTED)
            self.background.read("curves", read, self._show_curves)

    def _show_curves(self, methods_and_count: tuple[list[PlottedMethod], int]) -> None:
        self._methods, self._method_count = methods_and_count
        self.curves = [curves for method in self._methods for curves in method.curves]
        self.redraw_curves()

    def redraw_curves(self) -> None:
        view = self.app.curve_view
        metrics = view.metrics_to_plot(*self.curves)
        if not view.metrics and not self.charts.has_room_for_three:
            metrics = metrics[:2]  # The loss and F1.
        self.charts.show([comparison_drawing(self._methods, metric, view) for metric in metrics])
        runs_and_curves = [pair for method in self._methods for pair in zip(method.runs, method.curves, strict=True)]
        notes = [*score_curve_notes(runs_and_curves), *seeds_notes(self._methods)]
        if self._method_count > len(self._methods):
            notes.append(f"Only the first {len(self._methods)} of {self._method_count} are plotted.")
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
        """Open the answers on which the current row and the reference differ. For the reference, use the next row."""
        if not self._comparison or not self._run_id_at(0):
            return
        rows = self._comparison.comparison.rows
        row = rows[self._table.listing.current or min(1, len(rows) - 1)]
        self.app.open_answers(row.answers().filtered(disagreeing=not row.is_reference))

    def action_cascade(self) -> None:
        """Open the cascade from the reference to the current row. For the reference itself, use the next row."""
        from rqa_console.tui.screens.cascade import CascadeScreen

        if not self._comparison or not self._run_id_at(1):
            return
        rows = self._comparison.comparison.rows
        small, large = rows[0], rows[self._table.listing.current or 1]
        self.app.push_screen(
            CascadeScreen([run.id for run in small.runs], [run.id for run in large.runs], self._options.labels)
        )

    def action_open(self) -> None:
        """Open the answers behind what the cursor is on: a method, its score on one data set, or a reason."""
        if self._by_dataset_pane.has_focus_within:
            self._open_answers_of_dataset()
        elif self._why_pane.has_focus_within:
            self._open_answers_of_reason()
        else:
            self.action_answers()

    def _open_answers_of_dataset(self) -> None:
        row = self._by_dataset_pane.listing.current
        column = self._by_dataset_pane.current_column or ""
        if self._by_dataset and row is not None:
            selection = self._by_dataset.scores.answers_at((row, column))
            if selection:
                self.app.open_answers(selection)
            else:
                self.app.warn(NO_ANSWERS_IN_CELL)

    def _open_answers_of_reason(self) -> None:
        cells = self._why_pane.current_cells
        if self._comparison and cells and self._explained_row < len(self._comparison.comparison.rows):
            row = self._comparison.comparison.rows[self._explained_row]
            self.app.open_answers(row.answers().in_group(row.matrix, str(cells["By"]), str(cells["Group"])))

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

    def action_other_labels(self) -> None:
        def use(chosen: list[str]) -> None:
            self._last_compared_inputs = None  # The same file may have more labels by now.
            self._change_options(labels=tuple(entry for entry in chosen if entry != _STORED_LABELS))

        def offer(descriptions: dict[str, str]) -> None:
            label_files = {path: about for path, about in descriptions.items() if path.endswith(".labels")}
            choices = {**label_files, _STORED_LABELS: "those that each run was scored on", **descriptions}
            Picker("Score against", choices, multiple=True).ask(self.app, use)

        self.background.read("labels", partial(describe_data_choices, self.lab.workspace), offer)

    def action_seeds(self) -> None:
        """Offer to train more seeds of each method, and widen the comparison to all of them."""

        def compare_when_listed(runs: Sequence[Run]) -> None:
            # `sync_with_workspace` switches the comparison to these runs once all of them are listed.
            self._run_ids_with_new_seeds = tuple(run.id for run in runs)

        finished_ids = [run_id for run_id in self._options.run_ids if self.is_done(run_id)]
        ask_to_add_seeds(self.app, finished_ids, compare_when_listed)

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
        table = self._by_dataset_pane.table if by_dataset else self._table.table
        if not table or not table.columns:
            return
        options = self._options
        is_grouped = any(len(method.runs) > 1 for method in self._methods)
        smoothing = self.app.curve_view.smoothing
        make_figure = partial(self.lab.plot, *options.run_ids, smoothing=smoothing, group_seeds=is_grouped)
        make_page = partial(
            self.lab.comparison_page,
            *options.run_ids,
            by_dataset=by_dataset,
            decoder=options.decoder,
            group_seeds=options.group_seeds,
            metric=options.metric,
            labels=options.labels,
        )
        ask_to_export(self.app, "comparison", [table], make_figure, make_page)


def _load_comparison(lab: Lab, runs: Sequence[Run], options: _CompareOptions) -> _LoadedComparison:
    """Compare the runs that have scores. If none has, compare them all, so that the error says what is missing."""
    scored = [run for run in runs if run.status == "done" and run.f1 is not None] or runs
    by_dataset = lab.compare_by_dataset(*scored, decoder=options.decoder, metric=options.metric, labels=options.labels)
    try:
        comparison = lab.compare(
            *scored,
            group_seeds=options.group_seeds,
            decoder=options.decoder,
            metric=options.metric,
            labels=options.labels,
        )
    except InputError:
        note = "These runs have no question in common, so only their scores by data set can be shown."
        empty_table = Table("", [], [], [note])
        return _LoadedComparison(
            None, empty_table, by_dataset, by_dataset.method_table(), by_dataset.conclusion.sentences
        )

    table = comparison.pivot(*options.pivot) if options.pivot else comparison.table()
    verdict = list(comparison.conclusion.sentences)
    unscored = [f"{run.id} ({run.status})" for run in runs if run not in scored]
    if unscored:
        note = f"These runs have no result, and are left out: {', '.join(unscored)}."
        table = replace(table, notes=[note, *table.notes])
    active_count = sum(run.active for run in runs)
    if active_count:
        verdict.insert(0, f"Waiting for {format_count(active_count, 'run')}. So far:")
    return _LoadedComparison(comparison, table, by_dataset, by_dataset.method_table(), verdict)


def _explain_difference(lab: Lab, comparison: "RunComparison", row: int) -> Table | str:
    """A table of the reasons why a row differs from the reference, or a message if it does not differ."""
    from rqa_console.reports.scores.why import NOTHING_TO_EXPLAIN, reasons_table

    if not comparison.differs_significantly(row):
        return NOTHING_TO_EXPLAIN
    reasons = lab.why(comparison, row)
    return reasons_table(comparison.comparison.rows[row], reasons, all_slices=False, labels=comparison.labels)
