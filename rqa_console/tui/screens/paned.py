"""The keys that screens with panes share: going to a pane, and changing how the loss is drawn."""

from textual.binding import Binding

from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.widgets.drawings import LossView
from rqa_console.tui.widgets.panes import Panes

SMOOTH = Binding("s", "smooth", "Smooth", tooltip="Smooth the loss more, and then not at all")
LOG_SCALE = Binding("l", "log_scale", "Log scale", tooltip="Show the loss on a log scale, or a linear one")


class PanedScreen(LabScreen):
    def action_pane(self, name: str) -> None:
        self.query_one(Panes).go_to(name)


class CurvesScreen(PanedScreen):
    loss_view = LossView()

    def redraw(self) -> None:
        raise NotImplementedError

    def action_smooth(self) -> None:
        self.loss_view = self.loss_view.smoother()
        self.redraw()

    def action_log_scale(self) -> None:
        self.loss_view = self.loss_view.other_scale()
        self.redraw()
