"""The time forecast: how long a run and the queue will take, from the speed of earlier runs in this workspace.

A recipe's spec states its work in steps and tokens, as a `Workload`. This module turns that into seconds.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import median_low
from typing import NamedTuple, Self

from engine.errors import InputError
from engine.events import Status
from engine.files import atomic_write, prepare_output_file
from engine.validation import read_stored
from engine.workload import TRAINING_TO_SCORING_RATIO, Workload
from rqa_console.workspace.paths import Workspace

_SECONDS_BETWEEN_RUNS = 1.0
_TIMINGS_PER_ESTIMATE = 5


class WorkDone(NamedTuple):
    """How far a run has come, and the seconds that it has spent. The store reads one from a run's row."""

    id: int
    status: Status
    backend: str
    workload: Workload | None
    """All the work that the run was expected to do. None for a run that rqa 0.1 queued."""
    step: int
    total_steps: int | None
    evaluations: int
    seconds: float
    seconds_training: float
    seconds_scoring: float
    seconds_left: float | None
    """The worker's own estimate, once it has taken some steps."""
    computed_share: float = 1.0
    """The share of the scored windows that went through an encoder. The logit cache had the others."""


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
    computed_share: float = 1.0
    """The share of the scored tokens that were not in the logit cache. The others say nothing of the model's speed."""

    @classmethod
    def of(cls, run: WorkDone, workload: Workload) -> Self:
        """The work that a run has done so far, out of its whole planned `workload`, and the seconds that it took."""
        done = replace(workload, steps=run.step, evaluations=run.evaluations)
        if run.status != "done":  # The test data is scored only at the end.
            done = replace(done, test_tokens=0)
        other_seconds = run.seconds - run.seconds_training - run.seconds_scoring  # Starting up and saving.
        return cls(done, run.backend, run.seconds_training, run.seconds_scoring, other_seconds, run.computed_share)

    @property
    def trained_tokens(self) -> int:
        """The tokens trained on during the `training` seconds, or 0 if no such time was measured."""
        return _tokens_after_first_step(self.done) if self.training else 0

    @property
    def scored_tokens(self) -> int:
        """The tokens computed during the `scoring` seconds, or 0 if no such time was measured."""
        return round(self.done.scored_tokens * self.computed_share) if self.scoring else 0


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


_RELATIVE_COSTS = _TimeCosts(overhead=0, per_trained_token=TRAINING_TO_SCORING_RATIO, per_scored_token=1)
"""For a model that has not been timed. These give no seconds, but still the fraction that is validation."""


class Forecaster:
    """Estimates run times from the latest timings of the same model and back end.

    Timings with the same precision and recipe are preferred.
    """

    def __init__(self, workspace: Workspace, timed_runs: Sequence[WorkDone], active_runs: Sequence[WorkDone]) -> None:
        """`timed_runs` give the speeds, and come newest first. `active_runs` are those that are queued or running."""
        self._timings = [*_timings_of(timed_runs), *_stored_timings(workspace)]
        self._active_runs = active_runs
        self._cached_costs: dict[tuple[str, ...], _TimeCosts | None] = {}
        """The seconds of overhead and per token, by model, back end, precision and recipe. None if never timed."""

    def estimate(self, work: Workload, backend: str) -> TimeEstimate:
        """How long a run with this workload will take on this back end.

        The estimate also has the share of that time which goes into validation. If the model was never timed there,
        its seconds are None, and the share comes from the usual ratio of training to scoring costs.
        """
        key = (work.model, backend, work.precision, work.recipe)
        if key not in self._cached_costs:
            self._cached_costs[key] = self._measured_costs(work, backend)
        measured = self._cached_costs[key]
        costs = measured or _RELATIVE_COSTS

        # The first step is counted in the overhead, as part of starting up.
        training_seconds = _tokens_after_first_step(work) * costs.per_trained_token
        scoring_seconds = work.scored_tokens * costs.per_scored_token
        seconds = costs.overhead + training_seconds + scoring_seconds
        validation_seconds = work.evaluations * work.val_tokens * costs.per_scored_token
        return TimeEstimate(work.steps, seconds if measured else None, validation_seconds / (seconds or 1))

    def remaining_by_run(self) -> dict[int, TimeEstimate | None]:
        """What is left of each queued or running run, by id. None for a run that has no workload to estimate from."""
        return {run.id: self._remaining(run) for run in self._active_runs}

    def forecast_queue(self) -> Forecast:
        """How long each queued run and the whole queue will take. It is empty if nothing is queued."""
        queued_ids = {run.id for run in self._active_runs if run.status == "queued"}
        if not queued_ids:
            return Forecast()
        remaining = self.remaining_by_run()  # It has both the queued and the running runs.
        seconds = total_seconds(remaining.values())
        if seconds:
            # As many runs as are running now are assumed to run at once. The queue still lasts as long as its longest.
            running_count = len(remaining) - len(queued_ids)
            workers = max(1, running_count)
            longest_run = max(estimate.seconds or 0 for estimate in remaining.values() if estimate)
            seconds = max(seconds / workers, longest_run)
        queued = {run_id: estimate for run_id, estimate in remaining.items() if estimate and run_id in queued_ids}
        return Forecast(queued, seconds)

    def _remaining(self, run: WorkDone) -> TimeEstimate | None:
        """What is left of a run: by its steps if it has taken any, and otherwise by its time so far."""
        if run.seconds_left is not None:  # The worker's own estimate is the best there is.
            return TimeEstimate(run.total_steps or 0, run.seconds_left)
        if run.workload is None:
            return None
        whole = self.estimate(run.workload, run.backend)
        if not whole.seconds or not (run.step or run.seconds):
            return whole
        if run.step and run.total_steps:
            seconds = whole.seconds * (1 - run.step / run.total_steps)
        else:
            seconds = whole.seconds - run.seconds
        return whole._replace(seconds=max(0.0, seconds))

    def _measured_costs(self, work: Workload, backend: str) -> _TimeCosts | None:
        """The seconds of overhead, per trained token and per scored token, from the most similar earlier runs.

        Returns None if the model was never timed on this back end.
        """
        # A timing has the work that an earlier run did (`done`), and its seconds of `training` and of `scoring`.
        timings = [timing for timing in self._timings if timing.done.model == work.model and timing.backend == backend]
        of_training = _most_similar([timing for timing in timings if timing.trained_tokens], work)
        of_scoring = _most_similar([timing for timing in timings if timing.scored_tokens], work)
        if not of_training and not of_scoring:
            return None

        trained_tokens = sum(timing.trained_tokens for timing in of_training)
        per_trained_token = sum(timing.training for timing in of_training) / (trained_tokens or 1)
        scored_tokens = sum(timing.scored_tokens for timing in of_scoring)
        per_scored_token = sum(timing.scoring for timing in of_scoring) / (scored_tokens or 1)
        # `rest` is the time spent starting up and saving. The low median is taken, because it is far higher for a
        # distillation run that waited for its teacher.
        overhead = median_low(timing.rest for timing in _most_similar(timings, work))
        # Where only one of the two costs was measured, the other follows from their usual ratio.
        return _TimeCosts(
            overhead + _SECONDS_BETWEEN_RUNS,
            per_trained_token or per_scored_token * TRAINING_TO_SCORING_RATIO,
            per_scored_token or per_trained_token / TRAINING_TO_SCORING_RATIO,
        )


def _timings_of(runs: Iterable[WorkDone]) -> list[Timing]:
    """The timing of each of the runs that has a workload."""
    return [Timing.of(run, run.workload) for run in runs if run.workload]


def _most_similar(newest_first: Sequence[Timing], work: Workload) -> list[Timing]:
    """The latest few of the timings that best match the workload: in precision first, and then in recipe."""

    def similarity(timing: Timing) -> tuple[bool, bool]:
        timed_work = timing.done
        return timed_work.precision == work.precision, timed_work.recipe == work.recipe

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


def _stored_timings(workspace: Workspace) -> list[Timing]:
    """The timings that `rqa study plan --time` measured, newest first. Its runs are not kept in the database."""
    try:
        return read_stored(_TimingsFile, workspace.timings.read_bytes(), workspace.timings).timings
    except (OSError, InputError):  # A damaged file only means timing again.
        return []


def store_timings(workspace: Workspace, runs: Sequence[WorkDone]) -> None:
    """Add the runs' timings to the front of the workspace's file of timings, so that they outlast the runs."""
    content = _TimingsFile([*_timings_of(runs), *_stored_timings(workspace)])
    with atomic_write(prepare_output_file(workspace.timings)) as partial:
        partial.write_text(json.dumps(asdict(content)))
