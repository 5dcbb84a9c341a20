"""The keys that screens with panes share: going to a pane, and choosing curves and how they are drawn."""

from collections.abc import Sequence
from dataclasses import replace

from engine.events import METRIC_TITLES
from rqa_console.reports.figure import metrics_in
from rqa_console.tui.keys import key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.drawings import CurveView
from rqa_console.tui.widgets.panes import Panes
from rqa_console.workspace.views import Curves

CURVE_KEYS = [
    key("Metrics", "Choose what to plot"),
    key("Smooth", "Smooth the curves more, and then not at all", show=False),
    key("Log scale", "Show losses and rates on a log scale, or a linear one", show=False),
]


class PanedScreen(LabScreen):
    def action_pane(self, number: int) -> None:
        for panes in self.query(Panes):
            panes.go_to(number)


class CurvesScreen(PanedScreen):
    """A screen with a chart for each metric of `curves` that the user picks."""

    CURVES_PANE = 1
    curves: Sequence[Curves] = ()

    def redraw(self) -> None:
        raise NotImplementedError

    def view_curves(self, view: CurveView) -> None:
        self.app.curve_view = view
        self.action_pane(self.CURVES_PANE)
        self.redraw()

    def action_metrics(self) -> None:
        view = self.app.curve_view
        plotted = view.metrics_of(*self.curves)
        titles = {name: METRIC_TITLES.get(name, "") for name in [*metrics_in(*self.curves), *plotted]}
        picker = Picker("Metrics", titles, several=True, ticked=plotted)
        picker.ask(self.app, lambda chosen: self.view_curves(replace(view, metrics=chosen)))

    def action_smooth(self) -> None:
        self.view_curves(self.app.curve_view.smoother())

    def action_log_scale(self) -> None:
        self.view_curves(replace(self.app.curve_view, log_scale=not self.app.curve_view.log_scale))
