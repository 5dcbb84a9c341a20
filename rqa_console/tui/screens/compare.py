"""Runs side by side: scores with intervals, pivots, and their curves overlaid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from rqa_console.reports.figure import score_curve_notes
from rqa_console.reports.render.table import Table
from rqa_console.tui.screens.base import BACK
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import CURVE, LOG_SCALE, SMOOTH, CurvesScreen
from rqa_console.tui.widgets import drawings
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.report_table import ReportTable
from rqa_console.workspace.views import Curves, ListedRun, Run

if TYPE_CHECKING:
    from rqa_console.reports.scores.comparison_tables import RunComparison

_MAX_CURVES = 6


@dataclass(frozen=True)
class _Options:
    ids: tuple[int, ...]
    group_seeds: bool = False
    decoder: str | None = None
    pivot: tuple[str, ...] = ()


class CompareScreen(CurvesScreen):
    ABOUT = (
        "Each run is set against the first, on the questions that all of them scored. A 95% interval that holds 0 "
        "may be no difference at all. Columns that do not fit are spelled out under the table."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding("1", "pane('table')", "Table", show=False, tooltip="Show the table"),
        Binding("2", "pane('curves')", "Curves", show=False, tooltip="Show the curves"),
        Binding(
            "enter,a", "answers", "Disagreements", tooltip="Read where the run and the reference answer differently"
        ),
        Binding("o", "open", "Open", tooltip="Show the run"),
        Binding("r", "reference", "Reference", tooltip="Set the others against this run"),
        Binding("g", "group", "Group seeds", tooltip="One row for runs that differ only in seed, or a row each"),
        Binding("p", "pivot", "Pivot", tooltip="Lay the scores out by two settings, or list the runs again"),
        Binding("d", "decoder", "Decoder", tooltip="Use the course decoder's scores, or the runs' own"),
        EXPORT,
        CURVE,
        SMOOTH,
        LOG_SCALE,
        Binding("m", "metric", "F1/EM", show=False, tooltip="Plot EM in place of F1, or the other way round"),
    ]

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__(f"Compare {len(run_ids):,} runs")
        self._options, self._metric = _Options(tuple(run_ids)), "f1"
        self._compared: RunComparison | None = None
        self._compared_for: object = None
        self._plotted: list[ListedRun] = []
        self._curves: list[tuple[Run, Curves]] = []
        self._table, self._loss, self._scores, self._remark = (
            ReportTable(),
            Chart("loss"),
            Chart("scores"),
            Line(classes="notes"),
        )

    def compose_body(self) -> ComposeResult:
        yield Panes({"Table": self._table, "Curves": Vertical(Horizontal(self._loss, self._scores), self._remark)})

    def catch_up(self) -> None:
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

    def _compare(self, runs: Sequence[ListedRun], options: _Options) -> "tuple[RunComparison, Table]":
        scored = [run for run in runs if run.status == "done" and run.f1 is not None]
        compared = self.lab.compare(*(scored or runs), decoder=options.decoder, group_seeds=options.group_seeds)
        table = compared.pivot(*options.pivot) if options.pivot else compared.table()
        if unscored := [f"{run.id} ({run.status})" for run in runs if run not in scored]:
            table = replace(table, notes=[f"Left out, as they have no result: {', '.join(unscored)}.", *table.notes])
        return compared, table

    def _show(self, found: "tuple[RunComparison, Table]") -> None:
        self._compared = found[0]
        self._table.show(found[1])

    def _refuse(self, why: str) -> None:
        self._compared = None
        self._table.show_message(why)

    def _plot(self, curves: list[tuple[Run, Curves]]) -> None:
        self._curves, self.curves = curves, [one for _, one in curves]
        self._loss.show(drawings.overlaid(curves, self.loss_view.metric, self.loss_view))
        self._scores.show(drawings.overlaid(curves, self._metric, self.loss_view))
        more = [f"Only the first {_MAX_CURVES} runs are drawn."] * (len(self._options.ids) > _MAX_CURVES)
        self._remark.show(Text(" ".join([*score_curve_notes(curves), *more])))

    def _choose(self, **changes: Any) -> None:
        self._options = replace(self._options, **changes)
        self.catch_up()

    def _run_at(self, row: int | None) -> int | None:
        if self._options.pivot:
            self.app.warn("A pivot's row is not one run. p lists the runs again.")
        elif self._compared and row is not None:
            return self._compared.comparison.rows[row].side.runs[0].run.id
        return None

    def action_answers(self) -> None:
        if (first := self._run_at(0)) and (count := len(self._table.listing.rows)):
            second = self._run_at(self._table.listing.current or min(1, count - 1))
            self.app.open_answers(*dict.fromkeys([first, second or first]), decoder=self._options.decoder)

    def action_open(self) -> None:
        if run_id := self._run_at(self._table.listing.current):
            self.app.open_run(run_id)

    def action_reference(self) -> None:
        if run_id := self._run_at(self._table.listing.current):
            self._table.listing.action_move(-len(self._options.ids))
            self._choose(ids=tuple(dict.fromkeys([run_id, *self._options.ids])))

    def action_group(self) -> None:
        self._choose(group_seeds=not self._options.group_seeds)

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
        if self._compared and self._table.table:
            figure = partial(self.lab.plot, *self._options.ids, smoothing=self.loss_view.smoothing)
            ask_to_export(self, "comparison", [self._table.table], figure)

    def redraw(self) -> None:
        self._plot(self._curves)

    def action_metric(self) -> None:
        self._metric = "em" if self._metric == "f1" else "f1"
        self.redraw()
