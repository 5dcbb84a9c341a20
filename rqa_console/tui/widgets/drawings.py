"""What a chart shows, as plain data, and how that is built from runs' curves or from a figure's panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

from engine.events import ALL_DATASETS, EVERY_RUNS_METRICS, HAS_AND_NO_ANSWER_F1
from rqa_console.reports.figure import SCORES, is_smoothable, logged_metrics, method_series, metric_title, points_of
from rqa_console.reports.figure_panels import COLOURS, NEVER, Panel, Series
from rqa_console.reports.method_curves import PlottedMethod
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
    series: Sequence[Series]
    levels: Mapping[str, float] = field(default_factory=dict)
    """Horizontal reference lines: the y value of each, by label."""
    empty_message: str = "Nothing has been logged yet."
    last_step: float = 0
    """The x axis reaches at least this far."""
    kept_step: int | None = None
    """The step whose weights the run keeps, which is marked by a vertical line."""
    log_x: bool = False
    log_y: bool = False
    value_format: str | None = ".2f"
    """The format of the values in the legend. None leaves them out."""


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

        By default they are the loss, F1, EM, and the first metric that only some recipes log and that is not a loss.
        """
        if self.metrics:
            return list(self.metrics[:MAX_CHARTS])
        logged = logged_metrics(*runs_curves)
        method_specific = [name for name in logged if name not in EVERY_RUNS_METRICS and not name.endswith("_loss")]
        return ["loss", *SCORES, *method_specific[:1]]


@dataclass(frozen=True)
class PlottedRun:
    """One run, with what its charts need besides."""

    run: Run
    curves: Curves
    colour: str
    """Its method's colour."""
    parent: Run | None

    @property
    def never_trains(self) -> bool:
        """Whether the run is known to take no steps. One that only scores a file of predictions reports no total."""
        return self.run.total_steps == 0 or (self.run.status == "done" and not self.run.total_steps)

    def parent_score(self, metric: str) -> float | None:
        """The parent's F1 or EM on this run's val questions, if that is known."""
        if not self.parent:
            return None
        scored_on = self.run.scored_on
        parent_scored_on = self.parent.scored_on
        has_same_questions = scored_on and parent_scored_on and scored_on.identity == parent_scored_on.identity
        if has_same_questions and self.parent.status == "done":
            score: float | None = getattr(self.parent, metric)
            return score
        # Before its first step, a run that trains still has its only parent's weights.
        has_parents_weights = self.run.total_steps and len(self.run.parents) == 1
        return dict(points_of(self.curves, metric)).get(0) if has_parents_weights else None


def run_drawing(plotted: PlottedRun, metric: str, view: CurveView) -> Drawing:
    """The chart of one metric of one run."""
    if metric in SCORES:  # F1 or EM, which come from evaluations. Other metrics are logged by step.
        return _score_drawing(plotted, metric, view)
    return _step_metric_drawing(plotted, metric, view)


def f1_and_em_drawing(plotted: PlottedRun) -> Drawing:
    """One chart of a run's F1 and EM over all its data, for where there is no room for two."""
    f1_drawing = _score_drawing(plotted, "f1", CurveView())
    series = [
        Series("F1", points_of(plotted.curves, "f1"), colour=plotted.colour),
        Series("EM", points_of(plotted.curves, "em"), colour=_other_colours(plotted)[0]),
    ]
    levels = {f"{label} F1": value for label, value in f1_drawing.levels.items()}
    return replace(f1_drawing, title="Val", series=series, levels=levels)


def comparison_drawing(methods: Sequence[PlottedMethod], metric: str, view: CurveView) -> Drawing:
    """The chart of one metric, with a line for each method."""
    return _metric_drawing(metric, [method_series(method, metric, view.smoothing) for method in methods], view)


def panel_drawing(panel: Panel) -> Drawing:
    """The chart for one line plot of a report's figure."""
    return Drawing(one_line(panel.heading), panel.series, panel.levels, value_format=None, log_x=panel.log_x)


def separate_datasets(curves: Curves) -> list[str]:
    """The validation data sets that get a line of their own, beside the score over all of them together.

    A single data set gets none, since the two lines would be the same.
    """
    names = list(dict.fromkeys(point.dataset for point in curves.evaluations if point.dataset != ALL_DATASETS))
    return names if len(names) > 1 else []


def _other_colours(plotted: PlottedRun) -> list[str]:
    """The colours for a run's further lines, such as those of single data sets."""
    return [colour for colour in reversed(COLOURS) if colour != plotted.colour]


def _metric_drawing(metric: str, series: Sequence[Series], view: CurveView) -> Drawing:
    """A drawing of `series` with the metric's title, number format and scale. Scores never use a log scale."""
    title = "Loss" if metric == "loss" else metric_title(metric)
    if title != metric:  # A plug-in's metric has its own name as its title, and that is not capitalized.
        title = title[0].upper() + title[1:]
    if view.smoothing and is_smoothable(metric):
        title += f", smoothed {view.smoothing:g}"
    if metric in (*SCORES, *HAS_AND_NO_ANSWER_F1):
        return Drawing(title, series)
    return Drawing(title, series, log_y=view.log_scale, value_format=_VALUE_FORMATS.get(metric, ".3g"))


def _step_metric_drawing(plotted: PlottedRun, metric: str, view: CurveView) -> Drawing:
    """The chart of a metric that is logged by step. The training loss is shown with the run's other losses."""
    curves = plotted.curves
    label = "train" if metric == "loss" else ""
    series = [Series(label, points_of(curves, metric, smoothing=view.smoothing), colour=plotted.colour)]
    if metric == "loss":
        other_losses = [name for name in logged_metrics(curves) if name.endswith("_loss")]
        for name, colour in zip(other_losses, cycle(_other_colours(plotted))):
            label = name.removesuffix("_loss").replace("_", "-")
            series.append(Series(label, points_of(curves, name, smoothing=view.smoothing), colour=colour))

    drawing = replace(_metric_drawing(metric, series, view), last_step=plotted.run.step)
    if plotted.never_trains:
        return replace(drawing, empty_message="This run does not train.")
    return drawing


def _score_drawing(plotted: PlottedRun, metric: str, view: CurveView) -> Drawing:
    """The chart of F1 or EM: a line for all the data together and one for each data set, with the kept step marked.

    Horizontal lines give the parent's score, and that of never answering if some questions have no answer.
    """
    run = plotted.run
    datasets = separate_datasets(plotted.curves)
    series = [Series(ALL_DATASETS if datasets else "", points_of(plotted.curves, metric), colour=plotted.colour)]
    for dataset, colour in zip(datasets, cycle(_other_colours(plotted))):
        if dataset not in view.hidden_datasets:
            series.append(Series(dataset, points_of(plotted.curves, metric, dataset), colour=colour))

    levels = {}
    parent_score = plotted.parent_score(metric)
    if parent_score is not None:
        levels["parent"] = parent_score
    if run.never_f1:
        levels[NEVER] = run.never_f1
    # A run that keeps its last weights has a kept step only once it is done.
    has_kept_step = run.chose_weights or (run.total_steps and run.status == "done")
    return replace(
        _metric_drawing(metric, series, view),
        levels=levels,
        empty_message="No evaluation yet." if run.active else "This run has no evaluation.",
        last_step=run.step,
        kept_step=run.kept_step if has_kept_step else None,
    )
