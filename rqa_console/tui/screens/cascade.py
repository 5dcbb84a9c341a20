"""The screen of a cascade, in which one run passes its least confident questions on to another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.reports.figure import Panel
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import panel_drawing
from rqa_console.tui.widgets.tables import TableStack

if TYPE_CHECKING:
    from rqa_console.reports.scores.cascade import CascadeReport


class CascadeScreen(LabScreen):
    """The smallest share of questions to pass on that matches the large model, above the curve of F1 by that share."""

    ABOUT = (
        "In a cascade, the small model answers first, and passes the questions that it is least confident of to the "
        "large one. It uses the stored answers, so no model is asked."
    )
    BINDINGS: ClassVar[list[BindingType]] = [BACK, bind("Reference", "Swap the small model and the large one"), EXPORT]

    def __init__(self, small_ids: Sequence[int], large_ids: Sequence[int], labels: Sequence[str] = ()) -> None:
        """`labels` is data whose gold answers replace the stored ones."""
        super().__init__("Cascade")
        self._sides = (list(small_ids), list(large_ids))
        self._labels = labels
        self._report: CascadeReport | None = None
        self._tables = TableStack()
        self._chart = Chart()

    def compose_body(self) -> ComposeResult:
        yield self._tables
        yield self._chart

    def on_mount(self) -> None:
        self._load()

    def _load(self) -> None:
        compute = partial(self.lab.cascade, *self._sides, labels=self._labels)
        self.background.read("cascade", compute, self._show, self._show_error)

    def _show(self, report: "CascadeReport") -> None:
        self._report = report
        self._tables.show(report.table())
        (panel,) = report.figure().panels
        assert isinstance(panel, Panel)
        self._chart.display = True
        self._chart.show(replace(panel_drawing(panel), title="F1, by % of questions passed on"))

    def _show_error(self, message: str) -> None:
        self._report = None
        self._tables.show(message)
        self._chart.display = False

    def action_reference(self) -> None:
        small_ids, large_ids = self._sides
        self._sides = (large_ids, small_ids)
        self._load()

    def action_export(self) -> None:
        if self._report:
            ask_to_export(self.app, "cascade", [self._report.table()], self._report.figure)
