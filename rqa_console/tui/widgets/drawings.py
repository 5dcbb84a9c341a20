"""What the charts show of one run, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.events import POOLED
from rqa_console.reports.figure import Points, points_of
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
    smoothing: float = 0.0
    log_scale: bool = False

    def smoother(self) -> "LossView":
        return replace(self, smoothing=_SMOOTHINGS[(_SMOOTHINGS.index(self.smoothing) + 1) % len(_SMOOTHINGS)])

    def other_scale(self) -> "LossView":
        return replace(self, log_scale=not self.log_scale)

    @property
    def title(self) -> str:
        return f"Loss, smoothed {self.smoothing:g}" if self.smoothing else "Loss"


def loss(run: RunState, curves: Curves, view: LossView) -> Drawing:
    lines = {"train" if curves.meta_val_loss else "": points_of(curves, "loss", smoothing=view.smoothing)}
    lines["meta-val"] = curves.meta_val_loss
    when_empty = "This run does not train." if run.total_steps == 0 else "No step yet."
    return Drawing(view.title, lines, when_empty, run.step, log_scale=view.log_scale)


def speed(run: RunState, curves: Curves) -> Drawing:
    return replace(
        loss(run, curves, LossView()), title="Tokens a second", lines={"": curves.speed}, figure_format=",.0f"
    )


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
    is_loss = metric == "loss"
    return Drawing(view.title if is_loss else f"Val {metric.upper()}", lines, log_scale=is_loss and view.log_scale)
