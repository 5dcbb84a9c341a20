"""A figure as plain data, and the figure of runs' training curves."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from engine.display import truncate
from engine.errors import InputError
from engine.events import ALL_DATASETS, EVERY_RUNS_METRICS, HAS_AND_NO_ANSWER_F1, METRIC_TITLES

# Code that builds a figure imports the figure and its panels from this module.
from rqa_console.reports.figure_panels import NEVER as NEVER
from rqa_console.reports.figure_panels import AnyPanel, Points
from rqa_console.reports.figure_panels import Bar as Bar
from rqa_console.reports.figure_panels import Bars as Bars
from rqa_console.reports.figure_panels import HeatMap as HeatMap
from rqa_console.reports.figure_panels import Panel as Panel
from rqa_console.reports.figure_panels import Series as Series
from rqa_console.reports.method_curves import PlottedMethod, mean_series
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

SCORES = ("f1", "em")
"""The metrics that come from evaluations, and not from training steps."""
SEEDS_NOTE = (
    "Where a method has several seeds, its line is their mean, and the shading spans the lowest to the highest."
)


@dataclass(frozen=True)
class Figure:
    """Panels under one title, with notes beneath them. A notebook shows a figure as a picture."""

    title: str
    panels: Sequence[AnyPanel]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        labels = [panel.label if isinstance(panel, HeatMap) else panel.y_label for panel in self.panels]
        return f"<Figure of {truncate(', '.join(labels))}>"

    def _repr_png_(self) -> bytes:
        return self.to_image("png")

    def to_image(self, image_format: str) -> bytes:
        """Render the figure as the contents of a `png`, `svg` or `pdf` file."""
        from rqa_console.reports.figure_images import render_image  # matplotlib is slow to import.

        return render_image(self.title, self.panels, self.notes, image_format)

    def as_uri(self) -> str:
        """Render the figure as an SVG data URI, for an `img` tag."""
        return svg_as_uri(self.to_image("svg"))


def svg_as_uri(svg: bytes) -> str:
    """An SVG image as a data URI, for an `img` tag."""
    encoded = base64.b64encode(svg).decode()
    return f"data:image/svg+xml;base64,{encoded}"


def logged_metrics(*runs_curves: Curves) -> list[str]:
    """The metrics that any of the runs logged: the loss, method-specific ones, and then the common ones."""
    logged: set[str] = set()
    for curves in runs_curves:
        logged.update(curves.metrics)
        if curves.evaluations:
            logged.update(SCORES)
    method_specific = sorted(logged - EVERY_RUNS_METRICS.keys())
    in_order = dict.fromkeys(["loss", *method_specific, *EVERY_RUNS_METRICS])
    return [name for name in in_order if name in logged]


def metric_title(metric: str) -> str:
    return METRIC_TITLES.get(metric, metric)


def is_smoothable(metric: str) -> bool:
    """Whether smoothing applies to a metric. Validation metrics are always shown as they were measured."""
    is_validation = metric.endswith("val_loss") or metric in (*SCORES, *HAS_AND_NO_ANSWER_F1)
    return not is_validation


def points_of(curves: Curves, metric: str, dataset: str = ALL_DATASETS, smoothing: float = 0.0) -> Points:
    """The (step, value) points of one metric of a run. F1 and EM are on `dataset`, by default on all data sets."""
    if metric in SCORES:
        evaluations = [evaluation for evaluation in curves.evaluations if evaluation.dataset == dataset]
        return [(evaluation.step, getattr(evaluation, metric)) for evaluation in evaluations]
    if smoothing and is_smoothable(metric):
        # A long curve is thinned to each bucket's extremes, which would bias an average. So use the buckets' means.
        return _moving_average(curves.means.get(metric, []), smoothing)
    return curves.metrics.get(metric, [])


def method_series(method: PlottedMethod, metric: str, smoothing: float = 0.0) -> Series:
    """A method's line in the chart of one metric: its run's curve, or the mean and range of its seeds' curves."""
    points_by_seed = []
    for curves in method.curves:
        points = points_of(curves, metric, smoothing=smoothing)
        if len(method.curves) > 1 and not smoothing:
            # A thinned curve jumps between each bucket's extremes, which cannot be averaged over seeds.
            points = curves.means.get(metric, points)
        points_by_seed.append(points)
    return mean_series(method.label, method.colour, points_by_seed)


def _moving_average(points: Points, decay: float) -> Points:
    """An exponential moving average of y, with bias correction so that it does not start from 0."""
    weighted_sum = 0.0
    total_weight = 0.0
    averaged = []
    for x, y in points:
        weighted_sum = decay * weighted_sum + y
        total_weight = decay * total_weight + 1
        averaged.append((x, weighted_sum / total_weight))
    return averaged


def curves_figure(methods: Sequence[PlottedMethod], metrics: Sequence[str], smoothing: float) -> Figure:
    """A figure with a panel for each metric, and in each panel a line for each method.

    If `metrics` is empty, it shows the loss, the method-specific metrics, F1 and EM.
    """
    runs = [pair for method in methods for pair in zip(method.runs, method.curves, strict=True)]
    logged = logged_metrics(*(curves for _, curves in runs))
    if metrics:
        requested = [_resolve_metric_name(name, logged) for name in metrics]
        plotted = [name for name in requested if name in logged]
    else:
        plotted = [name for name in logged if name in ("loss", *SCORES) or name not in EVERY_RUNS_METRICS]
    if not plotted:
        missing = " or ".join(metrics) or "training step or evaluation"
        raise InputError(f"There is nothing to plot, because no {missing} has been logged.")

    panels = [_metric_panel(methods, metric, smoothing) for metric in plotted]
    shows_scores = any(metric in SCORES for metric in plotted)
    notes = score_curve_notes(runs) if shows_scores else []
    return Figure("", panels, [*seeds_notes(methods), *notes])


def seeds_notes(methods: Sequence[PlottedMethod]) -> list[str]:
    """A note that explains the lines and their shading if a method has several runs, and otherwise no notes."""
    if any(len(method.runs) > 1 for method in methods):
        return [SEEDS_NOTE]
    return []


def _metric_panel(methods: Sequence[PlottedMethod], metric: str, smoothing: float) -> Panel:
    """A panel of one metric by step, with a line for each method."""
    y_label = metric_title(metric)
    if smoothing > 0 and is_smoothable(metric):
        y_label += " (smoothed)"
    series = [method_series(method, metric, smoothing) for method in methods]
    return Panel("step", y_label, series)


def _resolve_metric_name(typed: str, logged: Sequence[str]) -> str:
    """Find the metric that the user means. Case is ignored, `-` stands for `_`, and `val` is short for `val_loss`."""
    if typed in logged:
        return typed
    by_lower_case = {name.lower(): name for name in (*METRIC_TITLES, *logged)}
    normalized = typed.lower().replace("-", "_")
    metric = by_lower_case.get(normalized) or by_lower_case.get(f"{normalized}_loss")
    if not metric:
        choices = ", ".join(logged or EVERY_RUNS_METRICS)
        raise InputError(f"There is no curve named {typed!r}. Choose from: {choices}.")
    return metric


def score_curve_notes(runs: Sequence[tuple[Run, Curves]]) -> list[str]:
    """A caveat if the runs were not all validated in the same way, and otherwise no notes."""
    validation_setups = set()
    for run, curves in runs:
        if curves.evaluations:
            # These set how logits become an answer, how many questions are used, and how answers are scored.
            settings = [run.spec.get(name) for name in ("decoder", "limit", "language")]
            file_hashes = [file.sha256 for file in run.record.data.get("val", ())]
            validation_setups.add((*settings, *file_hashes))
    if len(validation_setups) <= 1:
        return []
    return ["These runs differ in validation data, decoder or language, so their F1 and EM curves are not comparable."]
