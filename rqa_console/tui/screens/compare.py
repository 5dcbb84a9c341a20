"""Runs side by side: scores with intervals, pivots, and their curves overlaid."""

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
from rqa_console.lab.seeding import describe_seed_plan
from rqa_console.reports.figure import score_curve_notes
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, key, pane_keys
from rqa_console.tui.screens.dialogs import Confirm, Picker, Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import CURVE_KEYS, CurvesScreen
from rqa_console.tui.widgets import drawings
from rqa_console.tui.widgets.chart import Charts
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.report_table import ReportTable
from rqa_console.tui.widgets.tables import Tables
from rqa_console.workspace.views import Curves, ListedRun, Run

if TYPE_CHECKING:
    from rqa_console.analysis.missing_seeds import SeedPlan
    from rqa_console.reports.scores.comparison_tables import RunComparison

_MAX_CURVES = 6


@dataclass(frozen=True)
class _Options:
    ids: tuple[int, ...]
    group_seeds: bool | None = None
    metric: str = "f1"
    decoder: str | None = None
    pivot: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Reading:
    compared: "RunComparison | None"
    table: Table
    by_dataset: Table
    verdict: Sequence[str]


class CompareScreen(CurvesScreen):
    ABOUT = (
        "Each run is set against the first, on the questions that all of them scored. A 95% interval that holds 0 "
        "may be no difference at all. Columns that do not fit are spelled out under the table."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *pane_keys("Table", "By data set", "Why", "Curves"),
        key("Answers", "Read where the run and the reference answer differently"),
        key("Open", "Read the row's disagreements with the reference", show=False),
        key("Open run", "Show the run"),
        key("Reference", "Set the others against this run"),
        key("Group", "One row for runs that differ only in seed or fold, or a row each"),
        key("Seeds", "Train the seeds that each side lacks, to turn ahead into a firm verdict"),
        key("By metric", "Compare by another metric", show=False),
        key("Pivot", "Lay the scores out by two settings, or list the runs again"),
        key("Decoder", "Use the course decoder's scores, or the runs' own", show=False),
        EXPORT,
        ZOOM,
        *CURVE_KEYS,
    ]
    CURVES_PANE = 4

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__(f"Compare {len(run_ids):,} runs")
        self._options = _Options(tuple(run_ids))
        self._compared: RunComparison | None = None
        self._awaited: tuple[int, ...] = ()
        """The runs to compare, once the list of runs has those that were just queued."""
        self._compared_for: object = None
        self._explained: object = None
        self._by_dataset: Table | None = None
        self._plotted: list[ListedRun] = []
        self._curves: list[tuple[Run, Curves]] = []
        self._verdict, self._remark = Line(id="verdict"), Line(classes="notes")
        self._table, self._grid, self._why, self._charts = ReportTable(), Tables(), Tables(), Charts()

    def compose_body(self) -> ComposeResult:
        yield self._verdict
        curves = Vertical(self._charts, self._remark)
        yield Panes({"Table": self._table, "By data set": self._grid, "Why": self._why, "Curves": curves})

    def catch_up(self) -> None:
        if self._awaited and all(run_id in self.runs for run_id in self._awaited):
            self._options = replace(self._options, ids=self._awaited)
            self._awaited = ()
        runs = [self.runs[run_id] for run_id in self._options.ids if run_id in self.runs]
        if len(runs) < 2:
            self.leave("A run of this comparison has been deleted.")
            return
        if len(runs) < len(self._options.ids):
            self.app.warn("A run of this comparison has been deleted.")
            self._options = replace(self._options, ids=tuple(run.id for run in runs))
        self.show_title(f"Compare {len(runs):,} runs")
        if (state := (self._options, [(run.status, run.name) for run in runs])) != self._compared_for:
            self._compared_for = state
            self.background.read("table", partial(self._compare, runs, self._options), self._show, self._refuse)
        if runs[:_MAX_CURVES] != self._plotted:
            self._plotted = plotted = runs[:_MAX_CURVES]
            cache = self.app.curves
            self.background.read(
                "curves", lambda: [(run, cache.read(run)) for run in self.lab.find(plotted)], self._plot
            )

    def _compare(self, runs: Sequence[ListedRun], options: _Options) -> _Reading:
        scored = [run for run in runs if run.status == "done" and run.f1 is not None] or runs
        how: dict[str, Any] = {"decoder": options.decoder, "metric": options.metric}
        by_dataset = self.lab.compare_by_dataset(*scored, **how)
        try:
            compared = self.lab.compare(*scored, group_seeds=options.group_seeds, **how)
        except InputError:
            why = "These runs have no question in common, so they are set side by side by data set."
            return _Reading(None, Table("", [], [], [why]), by_dataset.method_table(), by_dataset.conclusion.sentences)
        table = compared.pivot(*options.pivot) if options.pivot else compared.table()
        if unscored := [f"{run.id} ({run.status})" for run in runs if run not in scored]:
            table = replace(table, notes=[f"Left out, as they have no result: {', '.join(unscored)}.", *table.notes])
        return _Reading(compared, table, by_dataset.method_table(), compared.conclusion.sentences)

    def _show(self, reading: _Reading) -> None:
        is_first = self._by_dataset is None
        self._compared, self._by_dataset = reading.compared, reading.by_dataset
        first, *others = [one_line(sentence) for sentence in reading.verdict] or [""]
        while others and len(" ".join([first, *others])) > 2.8 * self.size.width:  # The notes say it all again.
            others.pop()
        self._verdict.show(Text.assemble((first, "bold"), *(f" {sentence}" for sentence in others)))
        self._table.show(reading.table)
        self._grid.show(reading.by_dataset)
        self.set_class(not reading.compared, "-apart")
        if is_first and not reading.compared:
            self.action_pane(2)
        self._explain()

    def _refuse(self, why: str) -> None:
        self._compared = None
        self._verdict.show(Text())
        self._table.show_message(why)
        self._grid.show(why)
        self._explain()

    @on(Listing.Moved)
    def _explain(self) -> None:
        """For the row under the cursor."""

        def read(compared: "RunComparison") -> Table | str:
            from rqa_console.reports.scores.why import NOTHING_TO_EXPLAIN, reasons_table

            if not compared.differs(row):
                return NOTHING_TO_EXPLAIN
            return reasons_table(compared.comparison.rows[row], self.lab.why(compared, row), False, compared.labels)

        compared, row = self._compared, (not self._options.pivot and self._table.listing.current) or 1
        if not compared or row >= len(compared.comparison.rows):
            self._why.show("The reasons for a difference need two rows with questions in common.")
        elif (id(compared), row) != self._explained:
            self._explained = id(compared), row
            self.background.read("why", partial(read, compared), self._why.show, self._why.show, pause=0.15)

    def _plot(self, curves: list[tuple[Run, Curves]]) -> None:
        self._curves, self.curves, view = curves, [one for _, one in curves], self.app.curve_view
        self._charts.show([drawings.overlaid(curves, metric, view) for metric in view.metrics_of(*self.curves)])
        more = [f"Only the first {_MAX_CURVES} runs are drawn."] * (len(self._options.ids) > _MAX_CURVES)
        self._remark.show(Text(" ".join([*score_curve_notes(curves), *more])))

    def _choose(self, **changes: Any) -> None:
        self._options = replace(self._options, **changes)
        self.catch_up()

    def _run_at(self, row: int | None) -> int | None:
        if self._options.pivot:
            self.app.warn("A pivot's row is not one run. p lists the runs again.")
        elif self._compared and row is not None and row < len(self._compared.comparison.rows):
            return self._compared.comparison.rows[row].runs[0].id
        return None

    def action_answers(self) -> None:
        if (first := self._run_at(0)) and (count := len(self._table.listing.rows)):
            second = self._run_at(self._table.listing.current or min(1, count - 1))
            self.app.open_answers(*dict.fromkeys([first, second or first]), decoder=self._options.decoder)

    def action_open(self) -> None:
        self.action_answers()

    def action_open_run(self) -> None:
        if run_id := self._run_at(self._table.listing.current):
            self.app.open_run(run_id)

    def action_reference(self) -> None:
        if run_id := self._run_at(self._table.listing.current):
            self._table.listing.action_move(-len(self._options.ids))
            self._choose(ids=tuple(dict.fromkeys([run_id, *self._options.ids])))

    def action_group(self) -> None:
        rows = self._compared.comparison.rows if self._compared else []
        self._choose(group_seeds=not any(len(row.runs) > 1 for row in rows))

    def action_by_metric(self) -> None:
        def ask(titles: dict[str, str]) -> None:
            Picker("Compare by", titles).ask(self.app, lambda chosen: self._choose(metric=chosen[0]))

        self.background.read("metrics", self.lab.metric_titles, ask, self.app.warn)

    def action_seeds(self) -> None:
        """Ask for a number of seeds, say what they cost, and queue them. The table then follows them."""
        plans: list[SeedPlan] = []
        ids = [run_id for run_id in self._options.ids if run_id in self.runs and self.runs[run_id].status == "done"]

        def plan(typed: dict[str, str]) -> None:
            if not typed["Seeds"].strip().isdecimal():
                raise InputError("Give a whole number, such as 3.")
            plans.append(self.lab.plan_seeds(*ids, seeds=int(typed["Seeds"])))

        def confirm(accepted: bool) -> None:
            if plans[-1].repeats:
                Confirm("Add seeds", describe_seed_plan(plans[-1]), "Queue them").ask(self.app, queue)
            else:
                queue(True)

        def queue(agreed: bool) -> None:
            self.app.change(partial(self.lab.add_seeds, plans[-1]), follow)

        def follow(runs: Sequence[Run]) -> None:
            self._awaited = tuple(run.id for run in runs)
            self.catch_up()

        about = (
            "Each trained side gets this many seeds. Choose it now: adding seeds until a gain shows finds one in noise."
        )
        Prompt("Add seeds", [PromptField("Seeds", "3")], plan, about).ask(self.app, confirm)

    def action_decoder(self) -> None:
        self._choose(decoder=None if self._options.decoder else "course")

    def action_pivot(self) -> None:
        from rqa_console.reports.settings import differing

        def ask(chosen: list[str]) -> None:
            if len(chosen) == 2:
                self._choose(pivot=tuple(chosen))
            else:
                left = {field: "" for field in fields if field not in chosen}
                picker = Picker("Columns by" if chosen else "Rows by", left)
                picker.ask(self.app, lambda more: ask(chosen + more))

        if self._options.pivot:
            self._choose(pivot=())
        elif len(fields := differing(self._compared.settings if self._compared else [])) < 2:
            self.app.warn(
                f"A pivot needs two settings that differ. These runs differ in: {', '.join(fields) or 'none'}."
            )
        else:
            ask([])

    def action_export(self) -> None:
        options, table = (
            self._options,
            self._table.table if self._compared and not self._grid.has_class("-current") else self._by_dataset,
        )
        if table:
            figure = partial(self.lab.plot, *options.ids, smoothing=self.app.curve_view.smoothing)
            how: dict[str, Any] = {
                "decoder": options.decoder,
                "group_seeds": options.group_seeds,
                "metric": options.metric,
            }
            page = partial(self.lab.comparison_page, *options.ids, by_dataset=table is self._by_dataset, **how)
            ask_to_export(self, "comparison", [table], figure, page)

    def redraw(self) -> None:
        self._plot(self._curves)
