"""A figure as data, and runs' curves as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from engine.errors import InputError
from engine.events import POOLED
from rqa_console.workspace.views import Curves, Run

Points = Sequence[tuple[float, float]]
METRICS = {"loss": "training loss", "meta-val": "meta-validation loss", "f1": "val F1", "em": "val EM"}


@dataclass(frozen=True)
class Series:
    label: str
    points: Points
    published: Points = ()


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    series: Sequence[Series]
    levels: Mapping[str, float] = field(default_factory=dict)
    """Drawn as horizontal lines."""


@dataclass(frozen=True)
class Figure:
    title: str
    panels: Sequence[Panel]
    notes: Sequence[str] = ()


def points_of(curves: Curves, metric: str, dataset: str = POOLED, smoothing: float = 0.0) -> Points:
    """Only the training loss is smoothed."""
    if metric == "loss" and smoothing:
        return smoothed(curves.mean_loss, smoothing)
    if metric in ("f1", "em"):
        return [(point.step, getattr(point, metric)) for point in curves.evaluations if point.dataset == dataset]
    return curves.loss if metric == "loss" else curves.meta_val_loss


def smoothed(points: Points, weight: float) -> Points:
    """An exponential moving average, corrected so that it does not start from 0."""
    total = mass = 0.0
    averaged = []
    for x, y in points:
        total, mass = weight * total + y, weight * mass + 1
        averaged.append((x, total / mass))
    return averaged


def curves_figure(runs: Sequence[tuple[Run, Curves]], metrics: Sequence[str], smoothing: float) -> Figure:
    for metric in set(metrics) - METRICS.keys():
        raise InputError(f"There is no curve {metric!r}. Choose from: {', '.join(METRICS)}.")
    panels = []
    for metric in metrics or METRICS:
        weight = smoothing if metric == "loss" else 0.0
        series = [Series(f"{run.id} {run.name}", points_of(curves, metric, smoothing=weight)) for run, curves in runs]
        if any(line.points for line in series):
            panels.append(Panel("step", METRICS[metric] + " (smoothed)" * (weight > 0), series))
    if not panels:
        raise InputError(f"There is nothing to plot: no {' or '.join(metrics) or 'step or evaluation'} is logged yet.")
    return Figure("", panels, score_curve_notes(runs) if {"f1", "em"} & set(metrics or METRICS) else [])


def score_curve_notes(runs: Sequence[tuple[Run, Curves]]) -> list[str]:
    judged = {
        (run.spec["decoder"], run.spec["limit"], *(file.sha256 for file in run.record.data.get("val", ())))
        for run, curves in runs
        if curves.evaluations
    }
    note = "These runs differ in val data or decoder, so their F1 and EM curves are not comparable."
    return [note] * (len(judged) > 1)
