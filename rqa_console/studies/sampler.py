"""Drawing the settings of a search's trials, with Optuna."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, product
from random import Random
from typing import Any, Literal

from engine.errors import require_extra
from rqa_console.studies.search import (
    Categorical,
    Range,
    SearchKeys,
    Space,
    TrialSettings,
    count_combinations,
    latin_hypercube,
    starting_points,
)

Usability = Literal["new", "repeated", "impossible"]
"""Whether proposed settings give a new run, repeat an earlier trial, or are invalid."""

# TPE may propose its favourite again and again, so after this many tries the trial is drawn at random.
_TRIES_BY_OPTUNA = 3
_MAX_RANDOM_DRAWS = 2000


class Sampler:
    """Draws a search's trials in order.

    Nothing is stored: each plan replays the Optuna study from its start, and the same results give the same trials.
    """

    def __init__(self, options: SearchKeys, space: Space) -> None:
        require_extra("A search", "search", "optuna")
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler: optuna.samplers.BaseSampler
        if options.sampler == "tpe":
            # TPE needs no random trials to start with, since `_first_trials` below cover the space evenly.
            sampler = optuna.samplers.TPESampler(seed=options.seed, n_startup_trials=0)
        else:
            sampler = optuna.samplers.RandomSampler(options.seed)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._options = options
        self._space = space
        self._distributions = {field: _distribution(dimension) for field, dimension in space.items()}
        self._first_trials = latin_hypercube(options, space)
        self._spare_settings = _spare_settings(options, space)  # Used where a proposal is invalid or a repeat.
        self._optuna_numbers: list[int] = []
        """Optuna's number for each trial. Optuna also numbers the proposals that were rejected."""

    def results_needed(self, trial: int) -> int:
        """How many earlier trials must finish before `trial` can be drawn. Trials count from 0."""
        # The first trials are spread over the space in advance (a Latin hypercube), so they need no results.
        trials_since_hypercube = trial - len(self._first_trials)
        if trials_since_hypercube < 0 or self._options.sampler != "tpe":
            return 0
        # TPE proposes `at_once` trials together, all from the same results.
        position_in_batch = trials_since_hypercube % self._options.at_once
        return trial - position_in_batch

    def draw(self, accept: Callable[[TrialSettings], Usability]) -> bool:
        """Find the next trial's settings. Returns False if there are none left.

        Settings are offered to `accept` until it answers "new", which means that they are valid and not a repeat.
        """
        trial = len(self._optuna_numbers)  # That list has an entry for each trial so far.
        if trial < len(self._first_trials):
            fixed_in_advance = [self._first_trials[trial]]
        else:
            fixed_in_advance = []
            for _ in range(_TRIES_BY_OPTUNA):
                if self._offer_proposal(accept):
                    return True

        for settings in chain(fixed_in_advance, self._spare_settings):  # The spare settings are random.
            if accept(settings) == "new":
                # Optuna learns only from its own trials, so these settings are queued as its next one, and asked for.
                self._study.enqueue_trial(self._as_params(settings))
                self._optuna_numbers.append(self._study.ask(self._distributions).number)
                return True
        return False

    def tell(self, trial: int, score: float) -> None:
        """Give Optuna a trial's result. Trials count from 0."""
        self._study.tell(self._optuna_numbers[trial], score)

    def _offer_proposal(self, accept: Callable[[TrialSettings], Usability]) -> bool:
        """Ask Optuna for settings and offer them to `accept`. Returns whether they became the next trial."""
        from optuna.trial import TrialState

        proposal = self._study.ask(self._distributions)
        usability = accept(self._as_settings(proposal.params))
        if usability == "new":
            self._optuna_numbers.append(proposal.number)
        elif usability == "impossible":
            self._study.tell(proposal, -math.inf)  # Invalid settings rank last, so that TPE learns to avoid them.
        else:
            self._study.tell(proposal, state=TrialState.FAIL)  # A repeat is marked as failed, so that it is ignored.
        return usability == "new"

    def _as_params(self, settings: TrialSettings) -> dict[str, Any]:
        """Settings as Optuna's parameters. Optuna knows a choice by its index, since a value may be a list."""
        params = dict(settings)
        for field, dimension in self._space.items():
            if isinstance(dimension, Categorical):
                params[field] = dimension.values.index(settings[field])
        return params

    def _as_settings(self, params: dict[str, Any]) -> TrialSettings:
        """Optuna's parameters as settings, with choices looked up and numbers rounded."""
        settings = {}
        for field, dimension in self._space.items():
            if isinstance(dimension, Categorical):
                settings[field] = dimension.values[params[field]]
            else:
                settings[field] = dimension.rounded(params[field])
        return settings


def _distribution(dimension: Range | Categorical) -> Any:
    """The Optuna distribution for a searched field."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(dimension, Categorical):  # Optuna picks a choice's index, since it does not take lists as choices.
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _spare_settings(options: SearchKeys, space: Space) -> Iterator[TrialSettings]:
    """Random settings to use in place of rejected ones. A small space gives each of its combinations once."""
    random = Random(f"spare {options.seed}")
    if count_combinations(space) <= _MAX_RANDOM_DRAWS:
        combinations = list(product(*(dimension.values for dimension in space.values())))
        random.shuffle(combinations)
        for values in combinations:
            yield dict(zip(space, values, strict=True))
        return
    for _ in range(_MAX_RANDOM_DRAWS):
        yield {field: dimension.at(random.random()) for field, dimension in space.items()}
    # The valid settings may be too rare to hit by chance. The search was checked to have one among these.
    yield from starting_points(options, space)
