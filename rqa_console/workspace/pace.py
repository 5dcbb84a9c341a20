"""Estimates of how long runs will take, from the measured speed of earlier runs in this workspace."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median_low
from typing import NamedTuple

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from engine.validation import read_stored
from engine.workload import Workload
from rqa_console.workspace.paths import Workspace

# How much longer it takes to train on a token than to score it. A backward pass costs about two forward passes.
_TRAINING_TO_SCORING_RATIO = 3.2
_SECONDS_BETWEEN_RUNS = 1.0
_TIMINGS_PER_ESTIMATE = 5


@dataclass(frozen=True)
class Timing:
    """The work that a run has done, and the seconds that it took."""

    done: Workload
    backend: str
    training: float
    """Seconds spent on training steps after the first."""
    scoring: float
    """Seconds spent on evaluating and testing."""
    rest: float
    """All other seconds: starting up, which includes the first step, and saving."""

    @property
    def trained_tokens(self) -> int:
        """The tokens that `training` was spent on, or 0 if it was not measured."""
        return _tokens_after_first_step(self.done) if self.training else 0

    @property
    def scored_tokens(self) -> int:
        """The tokens that `scoring` was spent on, or 0 if it was not measured."""
        return self.done.scored_tokens if self.scoring else 0


class TimeEstimate(NamedTuple):
    """A run's expected number of steps and duration."""

    steps: int
    seconds: float | None
    """None if no run of the model has been timed."""
    evaluating: float = 0.0
    """The fraction of the time that goes into validation."""


@dataclass(frozen=True)
class Forecast:
    """The time that each queued run still needs, and the time until the whole queue is done."""

    queued: Mapping[int, TimeEstimate] = field(default_factory=dict)
    seconds: float | None = None
    """Assumes as many runs at once as are running now. None if any run's time is unknown."""


class _TimeCosts(NamedTuple):
    """The seconds that one kind of run takes: a fixed overhead, and a cost for each token."""

    overhead: float
    per_trained_token: float
    per_scored_token: float


_RELATIVE_COSTS = _TimeCosts(overhead=0, per_trained_token=_TRAINING_TO_SCORING_RATIO, per_scored_token=1)
"""For a model that has not been timed. These give no seconds, but still the fraction that is validation."""


class Paces:
    """Estimates run times from the latest timings of the same model and back end.

    Timings with the same precision and recipe are preferred.
    """

    def __init__(self, newest_first: Sequence[Timing]) -> None:
        self._timings = newest_first
        self._cached_costs: dict[tuple[str, ...], _TimeCosts | None] = {}

    def estimate(self, work: Workload, backend: str) -> TimeEstimate:
        """How long a run with this workload will take on this back end."""
        key = (work.model, backend, work.precision, work.recipe)
        if key not in self._cached_costs:
            self._cached_costs[key] = self._measured_costs(work, backend)
        measured = self._cached_costs[key]
        costs = measured or _RELATIVE_COSTS

        training_seconds = _tokens_after_first_step(work) * costs.per_trained_token
        scoring_seconds = work.scored_tokens * costs.per_scored_token
        seconds = costs.overhead + training_seconds + scoring_seconds
        validation_seconds = work.evaluations * work.val_tokens * costs.per_scored_token
        return TimeEstimate(work.steps, seconds if measured else None, validation_seconds / (seconds or 1))

    def _measured_costs(self, work: Workload, backend: str) -> _TimeCosts | None:
        """The costs that the most similar timings show, or None if the model was never timed on this back end."""
        timings = [timing for timing in self._timings if timing.done.model == work.model and timing.backend == backend]
        of_training = _most_similar([timing for timing in timings if timing.trained_tokens], work)
        of_scoring = _most_similar([timing for timing in timings if timing.scored_tokens], work)
        if not of_training and not of_scoring:
            return None

        trained_tokens = sum(timing.trained_tokens for timing in of_training)
        per_trained_token = sum(timing.training for timing in of_training) / (trained_tokens or 1)
        scored_tokens = sum(timing.scored_tokens for timing in of_scoring)
        per_scored_token = sum(timing.scoring for timing in of_scoring) / (scored_tokens or 1)
        # The low median, because a run that waited for its teacher has a far higher overhead.
        overhead = median_low(timing.rest for timing in _most_similar(timings, work))
        # Where only one of the two costs was measured, the other follows from their usual ratio.
        return _TimeCosts(
            overhead + _SECONDS_BETWEEN_RUNS,
            per_trained_token or per_scored_token * _TRAINING_TO_SCORING_RATIO,
            per_scored_token or per_trained_token / _TRAINING_TO_SCORING_RATIO,
        )


def _most_similar(newest_first: Sequence[Timing], work: Workload) -> list[Timing]:
    """The latest few of the timings that best match the workload: in precision first, and then in recipe."""

    def similarity(timing: Timing) -> tuple[bool, bool]:
        return timing.done.precision == work.precision, timing.done.recipe == work.recipe

    best = max(map(similarity, newest_first), default=None)
    matching = [timing for timing in newest_first if similarity(timing) == best]
    return matching[:_TIMINGS_PER_ESTIMATE]


def _tokens_after_first_step(work: Workload) -> int:
    """The tokens trained on, without the first step, which counts as starting up."""
    return max(0, work.steps - 1) * work.tokens_per_step


def as_json_keys(estimate: TimeEstimate | None) -> dict[str, float | None]:
    """An estimate as the keys that `--json` prints."""
    if estimate is None:
        return {"estimated_steps": None, "estimated_seconds": None}
    return {"estimated_steps": estimate.steps, "estimated_seconds": estimate.seconds}


def total_seconds(estimates: Iterable[TimeEstimate | None]) -> float | None:
    """The sum of the estimates, or None if any of them is unknown."""
    total: float = 0
    for estimate in estimates:
        if estimate is None or estimate.seconds is None:
            return None
        total += estimate.seconds
    return total


@dataclass(frozen=True)
class _TimingsFile:
    """The content of `.rqa/timings.json`."""

    timings: list[Timing]


def stored_timings(workspace: Workspace) -> list[Timing]:
    """The timings that `rqa study plan --time` measured, newest first. Its runs are not kept in the database."""
    try:
        return read_stored(_TimingsFile, workspace.timings.read_bytes(), workspace.timings).timings
    except (OSError, InputError):  # A damaged file only means timing again.
        return []


def store_timings(workspace: Workspace, new: Sequence[Timing]) -> None:
    """Add timings to the front of the workspace's file of timings."""
    content = _TimingsFile([*new, *stored_timings(workspace)])
    with replacing(ready_for_writing(workspace.timings)) as partial:
        partial.write_text(json.dumps(asdict(content)))
