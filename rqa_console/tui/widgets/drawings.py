"""What the charts show of one run, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.events import EVERY_RUNS_METRICS, HAS_AND_NO_ANSWER_F1, POOLED
from rqa_console.reports.figure import NEVER, SCORES, Panel, Points, is_smoothed, metrics_in, points_of, title_of
from rqa_console.reports.render.text import one_line
from rqa_console.workspace.views import Curves, RunState

MAX_CHARTS = 6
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
    foremost: str | None = None
    """The line that stands out."""
    scattered: frozenset[str] = frozenset()
    """The lines whose points are not joined."""
    log_x: bool = False


@dataclass(frozen=True)
class CurveView:
    """What the charts show, and how. It is kept from one run to the next."""

    metrics: Sequence[str] = ()
    """With none chosen: the loss, F1, and the first of a method's own metrics."""
    smoothing: float = 0.0
    log_scale: bool = False
    hidden_datasets: frozenset[str] = frozenset()

    def smoother(self) -> "CurveView":
        return replace(self, smoothing=_SMOOTHINGS[(_SMOOTHINGS.index(self.smoothing) + 1) % len(_SMOOTHINGS)])

    def metrics_of(self, *curves: Curves) -> list[str]:
        own = [name for name in metrics_in(*curves) if name not in EVERY_RUNS_METRICS and not name.endswith("_loss")]
        return list(self.metrics or ["loss", "f1", *own[:1]])[:MAX_CHARTS]

    def drawing(self, metric: str, lines: Mapping[str, Points]) -> Drawing:
        title = "Loss" if metric == "loss" else title_of(metric)
        title = title if title == metric else title[0].upper() + title[1:]
        title += f", smoothed {self.smoothing:g}" * bool(self.smoothing and is_smoothed(metric))
        is_score = metric in (*SCORES, *HAS_AND_NO_ANSWER_F1)
        figure_format = ".2f" if is_score else {"loss": ".2f", "tokens_per_second": ",.0f"}.get(metric, ".3g")
        return Drawing(title, lines, log_scale=self.log_scale and not is_score, figure_format=figure_format)


def of_run(run: RunState, curves: Curves, metric: str, view: CurveView) -> Drawing:
    return _scores(run, curves, metric, view) if metric in SCORES else _logged(run, curves, metric, view)


def datasets_in(curves: Curves) -> list[str]:
    """None where there is only one, which is the pooled score again."""
    names = list(dict.fromkeys(point.dataset for point in curves.evaluations if point.dataset != POOLED))
    return names if len(names) > 1 else []


def _logged(run: RunState, curves: Curves, metric: str, view: CurveView) -> Drawing:
    """The training loss comes with every other loss that the run logged."""
    others = [name for name in metrics_in(curves) if name.endswith("_loss") and metric == "loss"]
    labels = {metric: "train" if others else ""} | {n: n.removesuffix("_loss").replace("_", "-") for n in others}
    lines = {label: points_of(curves, name, smoothing=view.smoothing) for name, label in labels.items()}
    when_empty = "This run does not train." if run.total_steps == 0 else "Nothing is logged yet."
    return replace(view.drawing(metric, lines), when_empty=when_empty, last_step=run.step)


def _scores(run: RunState, curves: Curves, metric: str, view: CurveView) -> Drawing:
    lines = {POOLED: points_of(curves, metric)}
    lines |= {n: () if n in view.hidden_datasets else points_of(curves, metric, n) for n in datasets_in(curves)}
    if run.never_f1 and lines[POOLED]:
        lines[NEVER] = [(0, run.never_f1), (run.step, run.never_f1)]
    mark = None
    if run.total_steps and (pooled := points_of(curves, "f1")):
        best = int(max(pooled, key=lambda point: point[1])[0])
        mark = best, f"best step {best:,}"
    when_empty = "No evaluation yet." if run.active else "No evaluation."
    return replace(view.drawing(metric, lines), when_empty=when_empty, last_step=run.step, mark=mark, foremost=POOLED)


def overlaid(runs: Sequence[tuple[RunState, Curves]], metric: str, view: CurveView) -> Drawing:
    lines = {f"{run.id} {run.name}": points_of(curves, metric, smoothing=view.smoothing) for run, curves in runs}
    return view.drawing(metric, lines)


def of_panel(panel: Panel) -> Drawing:
    lines = {series.label: series.points for series in panel.series} | panel.level_lines
    return Drawing(one_line(panel.heading), lines, figure_format=None, scattered=panel.scattered, log_x=panel.log_x)
