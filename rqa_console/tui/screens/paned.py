"""Base classes for screens with panes, and for those among them that plot curves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual import on

from engine.events import METRIC_TITLES
from rqa_console.reports.figure import logged_metrics
from rqa_console.tui.keys import bind, bind_cursor
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.chart import ChartGrid
from rqa_console.tui.widgets.drawings import CurveView
from rqa_console.tui.widgets.panes import Panes
from rqa_console.workspace.curves import Curves

CURVE_KEYS = [
    *bind_cursor("Move a cursor along the curves, to read every line's value at a step"),
    bind("Metrics", "Choose the metrics to plot"),
    bind("Smooth", "Smooth the curves more. After the strongest setting, smoothing is off again.", show=False),
    bind("Log scale", "Switch losses and rates between a log scale and a linear one", show=False),
]


class PanedScreen(LabScreen):
    """A screen whose number keys go to its panes. In a large terminal, it may show them all at once."""

    SIZE_FOR_ALL_PANES: ClassVar[tuple[int, int] | None] = None
    """The least width and height at which all panes are shown. With None, they always stand behind tabs."""

    def on_resize(self) -> None:
        self._choose_layout()

    def action_zoom(self) -> None:
        super().action_zoom()
        self._choose_layout()

    def _choose_layout(self) -> None:
        has_room = False
        if self.SIZE_FOR_ALL_PANES:
            min_width, min_height = self.SIZE_FOR_ALL_PANES
            has_room = self.size.width >= min_width and self.size.height >= min_height
        self.set_class(has_room and not self.has_class("-zoomed"), "-all-panes")

    def action_pane(self, pane_number: int) -> None:
        """Show and focus a pane. They are counted from 1, like the keys that go to them."""
        for panes in self.query(Panes):
            panes.go_to(pane_number)
        self.refresh_footer()


class CurvesScreen(PanedScreen):
    """A screen with a pane of charts, and keys that choose their metrics, smoothing and scale."""

    CURVES_PANE = 1
    """The number of the pane with the charts."""
    curves: Sequence[Curves] = ()
    """The curves of each run that is plotted."""

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self.charts = ChartGrid()

    @on(ChartGrid.Resized)
    def _refit_charts(self) -> None:
        self.redraw_curves()

    def action_cursor(self, direction: int) -> None:
        """Move the charts' cursor left (-1) or right (1), after bringing them into view."""
        if not self.charts.region.area:
            self.action_pane(self.CURVES_PANE)
        self.charts.move_cursor(direction)

    def redraw_curves(self) -> None:
        """Fill the charts from `curves`, as the app's `curve_view` says."""
        raise NotImplementedError

    def set_curve_view(self, view: CurveView) -> None:
        """Remember a new view for all screens, go to the charts, and redraw them."""
        self.app.curve_view = view
        self.action_pane(self.CURVES_PANE)
        self.redraw_curves()

    def action_metrics(self) -> None:
        view = self.app.curve_view
        plotted = view.metrics_to_plot(*self.curves)
        choices = {name: METRIC_TITLES.get(name, "") for name in [*logged_metrics(*self.curves), *plotted]}
        picker = Picker("Metrics", choices, multiple=True, ticked=plotted)
        picker.ask(self.app, lambda chosen: self.set_curve_view(replace(view, metrics=chosen)))

    def action_smooth(self) -> None:
        self.set_curve_view(self.app.curve_view.with_next_smoothing())

    def action_log_scale(self) -> None:
        view = self.app.curve_view
        self.set_curve_view(replace(view, log_scale=not view.log_scale))
