"""The keys that screens with panes share: going to a pane, and choosing a curve and how it is drawn."""

from collections.abc import Sequence
from dataclasses import replace

from textual.binding import Binding

from engine.events import METRIC_TITLES
from rqa_console.reports.figure import metrics_in
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.drawings import LossView
from rqa_console.tui.widgets.panes import Panes
from rqa_console.workspace.views import Curves

SMOOTH = Binding("s", "smooth", "Smooth", tooltip="Smooth the loss more, and then not at all")
CURVE = Binding("c", "curve", "Curve", tooltip="Plot any other metric in place of the loss")
LOG_SCALE = Binding("l", "log_scale", "Log scale", tooltip="Show the loss on a log scale, or a linear one")


class PanedScreen(LabScreen):
    def action_pane(self, name: str) -> None:
        self.query_one(Panes).go_to(name)


class CurvesScreen(PanedScreen):
    """A screen whose first chart shows the loss, or any other metric of `curves`."""

    loss_view = LossView()
    curves: Sequence[Curves] = ()

    def redraw(self) -> None:
        raise NotImplementedError

    def action_curve(self) -> None:
        def show(chosen: list[str]) -> None:
            self.loss_view = replace(self.loss_view, metric=chosen[0])
            self.action_pane("curves")
            self.redraw()

        titles = {name: METRIC_TITLES.get(name, "") for name in metrics_in(*self.curves) or ["loss"]}
        Picker("Curve", titles, at=self.loss_view.metric).ask(self.app, show)

    def action_smooth(self) -> None:
        self.loss_view = self.loss_view.smoother()
        self.redraw()

    def action_log_scale(self) -> None:
        self.loss_view = self.loss_view.other_scale()
        self.redraw()
