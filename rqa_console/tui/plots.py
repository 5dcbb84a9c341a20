"""A run's curves."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static
from textual_plot import HiResMode, PlotWidget

from engine.events import POOLED
from rqa_console.workspace.views import Curves, Run

Points = Sequence[tuple[int, float]]
_LINES = (("cyan", "●"), ("magenta", "◆"))
_MAX_POINTS_TO_MARK = 12


class _Plot(Vertical):
    def __init__(self) -> None:
        super().__init__(classes="plot")
        self.lines: dict[str, Points] = {}

    def compose(self) -> ComposeResult:
        plot = PlotWidget(allow_pan_and_zoom=False)
        plot.can_focus = plot.display = False
        yield plot
        yield Static(classes="empty")

    def on_mount(self) -> None:
        plot = self.query_one(PlotWidget)
        plot.margin_top, plot.margin_bottom, plot.margin_left = 0, 1, 6

    def _draw(self, run: Run, lines: dict[str, Points], when_empty: str) -> None:
        self.lines = {label: points for label, points in lines.items() if points}
        plot, empty = self.query_one(PlotWidget), self.query_one(".empty", Static)
        plot.display, empty.display = bool(self.lines), not self.lines
        empty.update(when_empty)
        legend = [
            Text.assemble((marker, colour), f" {label} {points[-1][1]:.2f}")
            for (label, points), (colour, marker) in zip(self.lines.items(), _LINES, strict=False)
        ]
        self.border_title = Text("  ").join(legend) or Text(", ".join(list(lines)[:2]))
        self.border_subtitle = "by step" if self.lines else ""
        if not self.lines:
            return
        plot.clear()
        for points, (colour, marker) in zip(self.lines.values(), _LINES, strict=False):
            steps, values = zip(*points, strict=True)
            plot.plot(steps, values, line_style=colour, hires_mode=HiResMode.BRAILLE)
            if len(points) <= _MAX_POINTS_TO_MARK:
                plot.scatter(steps, values, marker=marker, marker_style=colour)
        everything = [value for points in self.lines.values() for _, value in points]
        margin = (max(everything) - min(everything)) * 0.08 or 0.5
        plot.set_xlimits(0, max(run.total_steps or 0, 5))
        plot.set_ylimits(min(everything) - margin, max(everything) + margin)


class LossPlot(_Plot):
    def show(self, run: Run, curves: Curves) -> None:
        lines: dict[str, Points] = {"loss": curves.loss}
        if curves.meta_val_loss:
            lines["meta-val"] = curves.meta_val_loss
        self._draw(run, lines, "This run does not train." if run.total_steps == 0 else "No step yet.")


class ScorePlot(_Plot):
    def show(self, run: Run, curves: Curves) -> None:
        pooled = [point for point in curves.evaluations if point.dataset == POOLED]
        lines: dict[str, Points] = {
            "val F1": [(point.step, point.f1) for point in pooled],
            "EM": [(point.step, point.em) for point in pooled],
        }
        self._draw(run, lines, "No evaluation yet." if run.spec["val"] else "This run has no val data.")
