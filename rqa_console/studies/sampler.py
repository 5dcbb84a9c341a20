"""Drawing the settings of a search's trials, with Optuna."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, product
from random import Random
from typing import Any, Literal

from engine.extras import require_extra
from rqa_console.studies.search import (
    Categorical,
    Range,
    SearchKeys,
    Settings,
    Space,
    combinations,
    spread,
    starting_points,
)

Usability = Literal["new", "repeated", "impossible"]

# TPE may propose its favourite again and again, so after this many tries the trial is drawn at random.
_TRIES_BY_OPTUNA = 3
_MAX_RANDOM_DRAWS = 2000


class Sampler:
    """Optuna's study, replayed from the start. The same results in the same order give the same trials."""

    def __init__(self, keys: SearchKeys, space: Space) -> None:
        require_extra("A search", "search", "optuna")
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler: optuna.samplers.BaseSampler
        if keys.sampler == "tpe":
            sampler = optuna.samplers.TPESampler(seed=keys.seed, n_startup_trials=0)
        else:
            sampler = optuna.samplers.RandomSampler(keys.seed)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._keys = keys
        self._space = space
        self._distributions = {field: _distribution(dimension) for field, dimension in space.items()}
        self._first = spread(keys, space)
        self._spare = _spare_settings(keys, space)
        self._numbers: list[int] = []
        """Optuna's number for each trial. It also counts the proposals that were turned down."""

    def results_needed(self, trial: int) -> int:
        """How many of the earlier trials this one learns from. Trials count from 0 here."""
        after_the_first = trial - len(self._first)
        if after_the_first < 0 or self._keys.sampler != "tpe":
            return 0
        return trial - after_the_first % self._keys.at_once

    def draw(self, accept: Callable[[Settings], Usability]) -> bool:
        """Offer settings for the next trial until `accept` calls one new. Returns False if there are none left."""
        trial = len(self._numbers)
        if trial >= len(self._first) and any(self._offer_proposal(accept) for _ in range(_TRIES_BY_OPTUNA)):
            return True
        for settings in chain(self._first[trial : trial + 1], self._spare):
            if accept(settings) == "new":
                self._study.enqueue_trial(self._as_params(settings))
                self._numbers.append(self._study.ask(self._distributions).number)
                return True
        return False

    def tell(self, trial: int, score: float) -> None:
        self._study.tell(self._numbers[trial], score)

    def _offer_proposal(self, accept: Callable[[Settings], Usability]) -> bool:
        from optuna.trial import TrialState

        proposal = self._study.ask(self._distributions)
        usability = accept(self._as_settings(proposal.params))
        if usability == "new":
            self._numbers.append(proposal.number)
        elif usability == "impossible":
            self._study.tell(proposal, -math.inf)  # It ranks last, so that TPE learns to keep away.
        else:
            self._study.tell(proposal, state=TrialState.FAIL)  # Samplers ignore a failed trial.
        return usability == "new"

    def _as_params(self, settings: Settings) -> dict[str, Any]:
        """Optuna knows a choice by its index, since a value may be a list."""
        params = dict(settings)
        for field, dimension in self._space.items():
            if isinstance(dimension, Categorical):
                params[field] = dimension.values.index(settings[field])
        return params

    def _as_settings(self, params: dict[str, Any]) -> Settings:
        settings = {}
        for field, dimension in self._space.items():
            if isinstance(dimension, Categorical):
                settings[field] = dimension.values[params[field]]
            else:
                settings[field] = dimension.tidied(params[field])
        return settings


def _distribution(dimension: Range | Categorical) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(dimension, Categorical):
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _spare_settings(keys: SearchKeys, space: Space) -> Iterator[Settings]:
    """Random settings, to replace those that are turned down. A small space gives each of its combinations once."""
    random = Random(f"spare {keys.seed}")
    if combinations(space) <= _MAX_RANDOM_DRAWS:
        every = list(product(*(dimension.values for dimension in space.values())))
        random.shuffle(every)
        for values in every:
            yield dict(zip(space, values, strict=True))
        return
    for _ in range(_MAX_RANDOM_DRAWS):
        yield {field: dimension.at(random.random()) for field, dimension in space.items()}
    # What is possible may be a corner that is too small to hit by chance.
    yield from starting_points(keys, space)
