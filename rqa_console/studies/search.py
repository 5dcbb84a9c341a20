"""A stage's `search`: its space, and the settings of its trials."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from engine.extras import require_extra
from engine.spec import SPLITS, Reads, Spec
from engine.spec.marks import marks_of

MAX_TRIALS = 200
# With these, trials would be scored on other questions or by another rule, or would read what has not been checked.
_QUESTION_FIELDS = (*SPLITS, "limit", "holdout", "folds", "fold", "group", "leave_out")
_NOT_SEARCHED = (*_QUESTION_FIELDS, "model", "seed", "language", "probe", "preset")


MetricName = Annotated[str, AfterValidator(lambda typed: typed.strip().lower())]


class SearchKeys(BaseModel):
    """The other keys are the fields to search."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS, strict=True)]
    sampler: Literal["tpe", "random"] = "tpe"
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    at_once: Annotated[int, Field(ge=1, strict=True)] = 1
    metric: MetricName | None = None


class Range(NamedTuple):
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, share: float) -> float:
        low, high = (self.low - 0.5, self.high + 0.5) if self.whole else self[:2]
        return self.tidied(low * (high / low) ** share if self.log else low + (high - low) * share)

    def tidied(self, value: float) -> float:
        """To three digits of the value or of a narrow range, so that a trial's name gives its very settings."""
        scale = min(abs(value) or math.inf, self.high - self.low)
        rounded = round(value) if self.whole else round(value, 2 - math.floor(math.log10(scale)))
        return min(max(rounded, self.low), self.high)


class Choices(NamedTuple):
    values: Sequence[Any]

    def at(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]


Space = Mapping[str, Range | Choices]


def dimension(kind: type[Spec], field: str, typed: Any) -> Range | Choices:
    """Raises a ValueError for what cannot be searched."""
    if field in _NOT_SEARCHED or field in marks_of(kind, Reads):
        raise ValueError(f"{field} cannot be searched. A list of its values in the stage gives each its own search.")
    if isinstance(typed, dict) and len(typed) == 1:
        ((form, values),) = typed.items()
    else:
        form, values = "choices", typed
    if form not in ("choices", "range", "log") or not isinstance(values, list) or not values:
        raise ValueError("Give { range = [LOW, HIGH] }, { log = [LOW, HIGH] }, or a list of choices.")
    if form == "choices":
        return Choices(values)
    annotation = kind.model_fields[field].annotation
    types = {annotation, *get_args(annotation)} & {int, float}
    if not types:
        raise ValueError(f"{field} is no number, so it has no range. Give a list of choices.")
    whole = float not in types
    is_pair = len(values) == 2 and all(type(end) in (int, *types) and math.isfinite(end) for end in values)
    if not is_pair or values[0] >= values[1]:
        raise ValueError(f"A range is two {'whole ' * whole}numbers, the lower one first.")
    if form == "log" and values[0] <= 0:
        raise ValueError("A log range must begin above 0.")
    return Range(values[0], values[1], form == "log", whole)


def extremes(space: Space) -> list[dict[str, Any]]:
    """Each end of a range and each choice, by itself."""
    return [{field: value} for field, one in space.items() for value in (one[:2] if isinstance(one, Range) else one[0])]


def spread(keys: SearchKeys, space: Space) -> list[dict[str, Any]]:
    """The first half of the trials, as a Latin hypercube: each range is cut evenly, and each choice is tried."""
    choices = [len(one.values) for one in space.values() if isinstance(one, Choices)]
    count, random = min(keys.trials, max(2, math.ceil(keys.trials / 2), *choices)), Random(keys.seed)
    slots = [list(range(count)) if not place else random.sample(range(count), count) for place in range(len(space))]
    return [
        {field: one.at((own[trial] + 0.5) / count) for (field, one), own in zip(space.items(), slots, strict=True)}
        for trial in range(count)
    ]


class Sampler:
    """Optuna's study, replayed from the start. The same results in the same order give the same trials."""

    def __init__(self, keys: SearchKeys, space: Space) -> None:
        require_extra("A search", "search", "optuna")
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._asked = space, 0
        self._distributions: dict[str, Any] = {
            field: CategoricalDistribution(range(len(one.values)))
            if isinstance(one, Choices)
            else IntDistribution(int(one.low), int(one.high), one.log)
            if one.whole
            else FloatDistribution(one.low, one.high, one.log)
            for field, one in space.items()
        }
        sampler = (
            optuna.samplers.TPESampler(seed=keys.seed, n_startup_trials=0)
            if keys.sampler == "tpe"
            else optuna.samplers.RandomSampler(keys.seed)
        )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self.first = spread(keys, space)
        """The trials that need no results."""
        for settings in self.first:
            self._study.enqueue_trial(
                {
                    f: one.values.index(settings[f]) if isinstance(one, Choices) else settings[f]
                    for f, one in space.items()
                }
            )

    def ask(self) -> dict[str, Any]:
        """The next trial's settings."""
        drawn, self._asked = self._study.ask(self._distributions).params, self._asked + 1
        if self._asked <= len(self.first):
            return self.first[self._asked - 1]
        return {
            field: one.values[drawn[field]] if isinstance(one, Choices) else one.tidied(drawn[field])
            for field, one in self._space.items()
        }

    def tell(self, trial: int, merit: float) -> None:
        """Trials count from 0 here."""
        self._study.tell(trial, merit)
