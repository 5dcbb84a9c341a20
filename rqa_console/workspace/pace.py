"""How long work takes in this workspace, going by the runs that it has timed."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median_low
from typing import NamedTuple

from engine.errors import InputError
from engine.files import ready_for_writing, replacing
from engine.validation import read_stored
from engine.workload import Workload
from rqa_console.workspace.paths import Workspace

# A backward pass takes about twice as long as a forward pass.
_TRAINED_TOKEN_IN_SCORED_TOKENS = 3.2
_SECONDS_BETWEEN_RUNS = 1.0
_LATEST = 5


@dataclass(frozen=True)
class Timing:
    """The work that a run has done, and the seconds that it took. Its first step counts as starting up."""

    done: Workload
    backend: str
    training: float
    scoring: float
    rest: float

    @property
    def trained_tokens(self) -> int:
        return _trained_tokens(self.done) if self.training else 0

    @property
    def scored_tokens(self) -> int:
        return self.done.scored_tokens if self.scoring else 0


class TimeEstimate(NamedTuple):
    steps: int
    seconds: float | None
    """None where its model has not been timed."""
    evaluating: float = 0.0
    """The share of its work that is validation."""


@dataclass(frozen=True)
class Forecast:
    """What is left of each queued run, and of the whole queue."""

    queued: Mapping[int, TimeEstimate] = field(default_factory=dict)
    seconds: float | None = None
    """With as many runs at once as are running now. None if any run's time is unknown."""


class _Pace(NamedTuple):
    rest: float
    trained_token: float
    scored_token: float


class Paces:
    """Estimates from the latest timings of the same model and back end, and if possible precision and recipe."""

    def __init__(self, newest_first: Sequence[Timing]) -> None:
        self._timings = newest_first
        self._paces: dict[tuple[str, ...], _Pace | None] = {}

    def estimate(self, work: Workload, backend: str) -> TimeEstimate:
        if (key := (work.model, backend, work.precision, work.recipe)) not in self._paces:
            self._paces[key] = self._pace(work, backend)
        rest, trained, scored = (pace := self._paces[key]) or _Pace(0, _TRAINED_TOKEN_IN_SCORED_TOKENS, 1)
        seconds = rest + _trained_tokens(work) * trained + work.scored_tokens * scored
        return TimeEstimate(
            work.steps, seconds if pace else None, work.evaluations * work.val_tokens * scored / (seconds or 1)
        )

    def _pace(self, work: Workload, backend: str) -> _Pace | None:
        def likeness(timing: Timing) -> tuple[bool, bool]:
            return timing.done.precision == work.precision, timing.done.recipe == work.recipe

        def nearest(has_figure: Callable[[Timing], object]) -> list[Timing]:
            own = [t for t in self._timings if (t.done.model, t.backend) == (work.model, backend) and has_figure(t)]
            best = max(map(likeness, own), default=None)
            return [timing for timing in own if likeness(timing) == best][:_LATEST]

        trained, scored = nearest(lambda t: t.trained_tokens), nearest(lambda t: t.scored_tokens)
        if not trained and not scored:
            return None
        per_trained = sum(t.training for t in trained) / (sum(t.trained_tokens for t in trained) or 1)
        per_scored = sum(t.scoring for t in scored) / (sum(t.scored_tokens for t in scored) or 1)
        return _Pace(
            # The low one of two, because a run that waited for its teacher is far off.
            median_low(timing.rest for timing in nearest(lambda t: True)) + _SECONDS_BETWEEN_RUNS,
            per_trained or per_scored * _TRAINED_TOKEN_IN_SCORED_TOKENS,
            per_scored or per_trained / _TRAINED_TOKEN_IN_SCORED_TOKENS,
        )


def as_json_keys(estimate: TimeEstimate | None) -> dict[str, float | None]:
    return {"estimated_steps": estimate and estimate.steps, "estimated_seconds": estimate and estimate.seconds}


def total_seconds(estimates: Iterable[TimeEstimate | None]) -> float | None:
    seconds = [estimate.seconds if estimate else None for estimate in estimates]
    return None if None in seconds else sum(filter(None, seconds))


def _trained_tokens(work: Workload) -> int:
    return max(0, work.steps - 1) * work.tokens_per_step


@dataclass(frozen=True)
class _Stored:
    timings: list[Timing]


def stored_timings(workspace: Workspace) -> list[Timing]:
    """Those of `study plan --time`, whose runs are not kept. A damaged file only means timing again."""
    try:
        return read_stored(_Stored, workspace.timings.read_bytes(), workspace.timings).timings
    except (OSError, InputError):
        return []


def store_timings(workspace: Workspace, new: Sequence[Timing]) -> None:
    timings = _Stored([*new, *stored_timings(workspace)])
    with replacing(ready_for_writing(workspace.timings)) as partial:
        partial.write_text(json.dumps(asdict(timings)))
