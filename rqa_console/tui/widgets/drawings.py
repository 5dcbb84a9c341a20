"""What a chart shows, as plain data, and how that is built from runs' curves or from a figure's panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from engine.events import ALL_DATASETS, EVERY_RUNS_METRICS, HAS_AND_NO_ANSWER_F1
from rqa_console.reports.figure import SCORES, is_smoothable, logged_metrics, metric_title, points_of
from rqa_console.reports.figure_panels import NEVER, Panel, Points
from rqa_console.reports.render.text import one_line
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

MAX_CHARTS = 6
_SMOOTHING_LEVELS = (0.0, 0.6, 0.9, 0.98)
_VALUE_FORMATS = {"loss": ".2f", "tokens_per_second": ",.0f"}


@dataclass(frozen=True)
class Drawing:
    """The contents of one chart."""

    title: str
    lines: Mapping[str, Points]
    """The points of each line, by its label."""
    empty_message: str = "Nothing has been logged yet."
    last_step: float = 0
    """The x axis reaches at least this far."""
    best_step: int | None = None
    """The step of the best evaluation, which is marked by a vertical line."""
    log_x: bool = False
    log_y: bool = False
    value_format: str | None = ".2f"
    """The format of each line's latest value in the legend. None leaves the values out."""
    highlighted: str | None = None
    """The label of the line that is drawn in bold."""
    scattered: frozenset[str] = frozenset()
    """The labels of the lines whose points are not joined."""


@dataclass(frozen=True)
class CurveView:
    """The user's choice of which curves to show, and how. It carries over from one run to the next."""

    metrics: Sequence[str] = ()
    smoothing: float = 0.0
    log_scale: bool = False
    hidden_datasets: frozenset[str] = frozenset()

    def with_next_smoothing(self) -> "CurveView":
        """A copy with stronger smoothing or, after the strongest, with none."""
        next_index = (_SMOOTHING_LEVELS.index(self.smoothing) + 1) % len(_SMOOTHING_LEVELS)
        return replace(self, smoothing=_SMOOTHING_LEVELS[next_index])

    def metrics_to_plot(self, *runs_curves: Curves) -> list[str]:
        """The metrics that the user chose.

        By default they are the loss, F1, and the first metric that only some recipes log and that is not a loss.
        """
        if self.metrics:
            return list(self.metrics[:MAX_CHARTS])
        logged = logged_metrics(*runs_curves)
        method_specific = [name for name in logged if name not in EVERY_RUNS_METRICS and not name.endswith("_loss")]
        return ["loss", "f1", *method_specific[:1]]


def run_drawing(run: Run, curves: Curves, metric: str, view: CurveView) -> Drawing:
    """The chart of one metric of one run."""
    if metric in SCORES:  # F1 or EM, which come from evaluations. Other metrics are logged by step.
        return _score_drawing(run, curves, metric, view)
    return _step_metric_drawing(run, curves, metric, view)


def comparison_drawing(runs: Sequence[tuple[Run, Curves]], metric: str, view: CurveView) -> Drawing:
    """The chart of one metric, with a line for each run."""
    lines = {f"{run.id} {run.name}": points_of(curves, metric, smoothing=view.smoothing) for run, curves in runs}
    return _metric_drawing(metric, lines, view)


def panel_drawing(panel: Panel) -> Drawing:
    """The chart for one line plot of a report's figure, with its series and its horizontal reference lines."""
    lines = {series.label: series.points for series in panel.series} | panel.level_lines
    return Drawing(one_line(panel.heading), lines, value_format=None, scattered=panel.scattered, log_x=panel.log_x)


def separate_datasets(curves: Curves) -> list[str]:
    """The validation data sets that get a line of their own, beside the score over all of them together.

    A single data set gets none, since the two lines would be the same.
    """
    names = list(dict.fromkeys(point.dataset for point in curves.evaluations if point.dataset != ALL_DATASETS))
    return names if len(names) > 1 else []


def _metric_drawing(metric: str, lines: Mapping[str, Points], view: CurveView) -> Drawing:
    """A drawing of `lines` with the metric's title, number format and scale. Scores never use a log scale."""
    title = "Loss" if metric == "loss" else metric_title(metric)
    if title != metric:  # A plug-in's metric has its own name as its title, and that is not capitalized.
        title = title[0].upper() + title[1:]
    if view.smoothing and is_smoothable(metric):
        title += f", smoothed {view.smoothing:g}"
    if metric in (*SCORES, *HAS_AND_NO_ANSWER_F1):
        return Drawing(title, lines)
    return Drawing(title, lines, log_y=view.log_scale, value_format=_VALUE_FORMATS.get(metric, ".3g"))


def _step_metric_drawing(run: Run, curves: Curves, metric: str, view: CurveView) -> Drawing:
    """The chart of a metric that is logged by step. The training loss is shown with the run's other losses."""
    other_losses = []
    if metric == "loss":
        other_losses = [name for name in logged_metrics(curves) if name.endswith("_loss")]
    labels = {metric: "train" if other_losses else ""}
    for name in other_losses:
        labels[name] = name.removesuffix("_loss").replace("_", "-")
    lines = {label: points_of(curves, name, smoothing=view.smoothing) for name, label in labels.items()}

    drawing = replace(_metric_drawing(metric, lines, view), last_step=run.step)
    if run.total_steps == 0:
        return replace(drawing, empty_message="This run does not train.")
    return drawing


def _score_drawing(run: Run, curves: Curves, metric: str, view: CurveView) -> Drawing:
    """The chart of F1 or EM, with the step of the best F1 marked.

    It has a line for all the data together, one for each data set, and a horizontal one (`NEVER`) for the
    score of never answering, which is above 0 if some questions have no answer.
    """
    lines = {ALL_DATASETS: points_of(curves, metric)}
    for dataset in separate_datasets(curves):
        # A hidden data set keeps an empty line, so that the others keep their colours.
        lines[dataset] = () if dataset in view.hidden_datasets else points_of(curves, metric, dataset)
    if run.never_f1 and lines[ALL_DATASETS]:
        lines[NEVER] = [(0, run.never_f1), (run.step, run.never_f1)]

    best_step = None
    pooled_f1 = points_of(curves, "f1")
    if run.total_steps and pooled_f1:
        step, _ = max(pooled_f1, key=lambda point: point[1])
        best_step = int(step)
    return replace(
        _metric_drawing(metric, lines, view),
        empty_message="No evaluation yet." if run.active else "This run has no evaluation.",
        last_step=run.step,
        best_step=best_step,
        highlighted=ALL_DATASETS,
    )
