"""What the charts show of one run, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.events import EVERY_RUNS_METRICS, POOLED
from rqa_console.reports.figure import Points, is_smoothed, metrics_in, points_of, title_of
from rqa_console.workspace.views import Curves, RunState

_SMOOTHINGS = (0.0, 0.6, 0.9, 0.98)


@dataclass(frozen=True)
class Drawing:
    title: str
    lines: Mapping[str, Points]
    when_empty: str = "Nothing is logged yet."
    last_step: float = 0
    mark: tuple[int, str] | None = None
    """A step to draw a vertical line at, and what it is."""
    log_scale: bool = False
    figure_format: str | None = ".2f"
    """How the legend writes each line's latest value, if it does."""


@dataclass(frozen=True)
class LossView:
    """What a screen's first chart shows, and how."""

    metric: str = "loss"
    smoothing: float = 0.0
    log_scale: bool = False

    def smoother(self) -> "LossView":
        return replace(self, smoothing=_SMOOTHINGS[(_SMOOTHINGS.index(self.smoothing) + 1) % len(_SMOOTHINGS)])

    def other_scale(self) -> "LossView":
        return replace(self, log_scale=not self.log_scale)

    @property
    def title(self) -> str:
        title = "Loss" if self.metric == "loss" else title_of(self.metric)
        title = title if title == self.metric else title[0].upper() + title[1:]
        return f"{title}, smoothed {self.smoothing:g}" if self.smoothing and is_smoothed(self.metric) else title

    def drawing(self, lines: Mapping[str, Points]) -> Drawing:
        figure_format = {"loss": ".2f", "tokens_per_second": ",.0f"}.get(self.metric, ".3g")
        return Drawing(self.title, lines, log_scale=self.log_scale, figure_format=figure_format)


def loss(run: RunState, curves: Curves, view: LossView) -> Drawing:
    """The view's metric. The training loss comes with every other loss that the run logged."""
    others = [name for name in metrics_in(curves) if name.endswith("_loss") and view.metric == "loss"]
    labels = {view.metric: "train" if others else ""} | {n: n.removesuffix("_loss").replace("_", "-") for n in others}
    lines = {label: points_of(curves, name, smoothing=view.smoothing) for name, label in labels.items()}
    when_empty = "This run does not train." if run.total_steps == 0 else "No step yet."
    return replace(view.drawing(lines), when_empty=when_empty, last_step=run.step)


def own_metric_or_speed(run: RunState, curves: Curves) -> Drawing:
    own = (name for name in metrics_in(curves) if name not in EVERY_RUNS_METRICS and not name.endswith("_loss"))
    return loss(run, replace(curves, metrics=curves.means), LossView(next(own, "tokens_per_second")))


def pooled_scores(run: RunState, curves: Curves) -> Drawing:
    lines = {metric.upper(): points_of(curves, metric) for metric in ("f1", "em")}
    return Drawing("Val", lines, "No evaluation yet." if run.active else "No evaluation.", run.step)


def scores_by_dataset(run: RunState, curves: Curves, metric: str) -> Drawing:
    names = list(dict.fromkeys(point.dataset for point in curves.evaluations))
    lines = {name: points_of(curves, metric, name) for name in (names if len(names) > 2 else names[1:])}
    mark = None
    if run.total_steps and (pooled := points_of(curves, "f1", POOLED)):
        best = int(max(pooled, key=lambda point: point[1])[0])
        mark = best, f"best step {best:,}"
    return replace(pooled_scores(run, curves), title=f"Val {metric.upper()}", lines=lines, mark=mark)


def overlaid(runs: Sequence[tuple[RunState, Curves]], metric: str, view: LossView) -> Drawing:
    lines = {f"{run.id} {run.name}": points_of(curves, metric, smoothing=view.smoothing) for run, curves in runs}
    return view.drawing(lines) if metric == view.metric else Drawing(f"Val {metric.upper()}", lines)
