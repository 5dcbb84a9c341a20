"""A run's metrics by step, as plain data that the store fills and that plots and trackers read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.display import Record, Shown
from engine.events import ALL_DATASETS

Points = list[tuple[int, float]]
"""(step, value) pairs, in the order of the steps."""


class Evaluation(NamedTuple):
    """The val scores on one data set at one training step."""

    step: int
    dataset: str
    f1: float
    em: float


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Shown):
    """A run's metrics by step. A long curve is thinned, by dividing its steps into buckets."""

    metrics: dict[str, Points]
    """Each metric's points. A bucket gives its lowest and its highest value, so that spikes survive."""
    means: dict[str, Points]
    """Each metric's mean in each bucket. Smoothing uses these, since an average of the extremes would be biased."""
    evaluations: list[Evaluation]
    bucket_size: int = 1
    attempt: tuple[int, float] | None = None
    """The latest attempt's number and start time. A later read can extend these curves only if it is unchanged."""

    def __eq__(self, other: object) -> bool:
        """Whether two runs learned the same, however fast each was."""
        if not isinstance(other, Curves):
            return False
        # Both runs' speeds are overwritten with the same empty curve, which takes them out of the comparison.
        blank_speed: dict[str, Points] = {"tokens_per_second": []}
        has_same_metrics = (self.metrics | blank_speed) == (other.metrics | blank_speed)
        return self.evaluations == other.evaluations and has_same_metrics

    def _summary(self) -> str:
        text = f"Curves of {', '.join(self.metrics) or 'nothing yet'}"
        if self.bucket_size > 1:  # Only some of the steps' values were kept.
            text += ", thinned"
        return text

    def _records(self) -> Sequence[Record]:
        """A row for each step, with its metrics and, if it was evaluated, its F1 and EM over all the data sets."""
        values_by_step: dict[int, dict[str, float]] = {}
        for name, points in self.metrics.items():
            for step, value in points:
                values_by_step.setdefault(step, {})[name] = value
        for evaluation in self.evaluations:
            if evaluation.dataset == ALL_DATASETS:  # The name under which the score over all the data sets is stored.
                values_by_step.setdefault(evaluation.step, {}).update(f1=evaluation.f1, em=evaluation.em)
        return [{"step": step, **values_by_step[step]} for step in sorted(values_by_step)]


class MetricValue(NamedTuple):
    """One value of a metric or a score, as it is sent to a tracker."""

    name: str
    step: int
    value: float
    time: float
