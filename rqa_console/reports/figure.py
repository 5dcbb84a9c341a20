"""A figure as data, and runs' curves as one."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.display import clipped
from engine.errors import InputError
from engine.events import EVERY_RUNS_METRICS, HAS_AND_NO_ANSWER_F1, METRIC_TITLES, POOLED
from rqa_console.workspace.views import Curves, Run

Points = Sequence[tuple[float, float]]
SCORES = ("f1", "em")
NEVER = "never answering"


@dataclass(frozen=True)
class Series:
    label: str
    points: Points
    published: Points = ()
    joined: bool = True
    intervals: Sequence[tuple[float, float]] = ()
    """For each point, if given, the ends of its interval."""


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    series: Sequence[Series]
    levels: Mapping[str, float] = field(default_factory=dict)
    """Drawn as horizontal lines."""
    log_x: bool = False
    categories: Sequence[str] = ()
    """The names of x = 0, 1 and so on, where x is no number."""

    @property
    def heading(self) -> str:
        """What the axes are, for a plot that cannot label them."""
        key = ", ".join(f"{place} is {name}" for place, name in enumerate(self.categories))
        return f"{self.y_label} by {self.x_label}{key and f': {key}'}"

    @property
    def level_lines(self) -> dict[str, Points]:
        xs = [x for series in self.series for x, _ in series.points]
        return {label: [(min(xs), level), (max(xs), level)] for label, level in self.levels.items()}

    @property
    def scattered(self) -> frozenset[str]:
        """The labels of the series whose points are not joined."""
        return frozenset(series.label for series in self.series if not series.joined)


class Bar(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Bars:
    """A group of bars for each category, with their intervals."""

    y_label: str
    categories: Sequence[str]
    series: Sequence[str]
    bars: Sequence[Sequence[Bar | None]]
    """By series, and then by category."""
    levels: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class HeatMap:
    label: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]


@dataclass(frozen=True)
class Figure:
    title: str
    panels: Sequence[Panel | Bars | HeatMap]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        labels = (panel.label if isinstance(panel, HeatMap) else panel.y_label for panel in self.panels)
        return f"<Figure of {clipped(', '.join(labels))}>"

    def _repr_png_(self) -> bytes:
        from rqa_console.reports.figure_files import rendered

        return rendered(self, "png")

    def as_uri(self) -> str:
        from rqa_console.reports.figure_files import rendered

        return f"data:image/svg+xml;base64,{base64.b64encode(rendered(self, 'svg')).decode()}"


def metrics_in(*curves: Curves) -> list[str]:
    """The names of all that these runs logged: the loss, then their methods' own, then what every run logs."""
    logged = {name for one in curves for name in (*one.metrics, *(SCORES if one.evaluations else ()))}
    names = dict.fromkeys(["loss", *sorted(logged - EVERY_RUNS_METRICS.keys()), *EVERY_RUNS_METRICS])
    return [name for name in names if name in logged]


def title_of(metric: str) -> str:
    return METRIC_TITLES.get(metric, metric)


def is_smoothed(metric: str) -> bool:
    """What validation measures is left as it is."""
    return not metric.endswith("val_loss") and metric not in (*SCORES, *HAS_AND_NO_ANSWER_F1)


def points_of(curves: Curves, metric: str, dataset: str = POOLED, smoothing: float = 0.0) -> Points:
    if metric in SCORES:
        return [(point.step, getattr(point, metric)) for point in curves.evaluations if point.dataset == dataset]
    if smoothing and is_smoothed(metric):
        return smoothed(curves.means.get(metric, []), smoothing)
    return curves.metrics.get(metric, [])


def smoothed(points: Points, weight: float) -> Points:
    """An exponential moving average, corrected so that it does not start from 0."""
    total = mass = 0.0
    averaged = []
    for x, y in points:
        total, mass = weight * total + y, weight * mass + 1
        averaged.append((x, total / mass))
    return averaged


def curves_figure(runs: Sequence[tuple[Run, Curves]], metrics: Sequence[str], smoothing: float) -> Figure:
    """A panel for each of `metrics` or, with none given, for the loss, the methods' own metrics and the scores."""
    logged = metrics_in(*(curves for _, curves in runs))
    usual = [name for name in logged if name in ("loss", *SCORES) or name not in EVERY_RUNS_METRICS]
    if not (
        chosen := [name for typed in metrics if (name := _metric_named(typed, logged)) in logged] if metrics else usual
    ):
        raise InputError(f"There is nothing to plot: no {' or '.join(metrics) or 'step or evaluation'} is logged yet.")
    panels = [
        Panel(
            "step",
            title_of(metric) + " (smoothed)" * (smoothing > 0 and is_smoothed(metric)),
            [Series(f"{run.id} {run.name}", points_of(curves, metric, smoothing=smoothing)) for run, curves in runs],
        )
        for metric in chosen
    ]
    return Figure("", panels, score_curve_notes(runs) if {*SCORES} & {*chosen} else [])


def _metric_named(typed: str, logged: Sequence[str]) -> str:
    """Letter case does not count, a dash stands for `_`, and `_loss` may be left out: `val` is `val_loss`."""
    known, name = {name.lower(): name for name in (*METRIC_TITLES, *logged)}, typed.lower().replace("-", "_")
    if not (found := typed if typed in logged else known.get(name) or known.get(f"{name}_loss")):
        raise InputError(f"There is no curve {typed!r}. Choose from: {', '.join(logged or EVERY_RUNS_METRICS)}.")
    return found


def score_curve_notes(runs: Sequence[tuple[Run, Curves]]) -> list[str]:
    judged = {
        (
            *map(run.spec.get, ("decoder", "limit", "language")),
            *(file.sha256 for file in run.record.data.get("val", ())),
        )
        for run, curves in runs
        if curves.evaluations
    }
    note = "These runs differ in val data, decoder or language, so their F1 and EM curves are not comparable."
    return [note] * (len(judged) > 1)
