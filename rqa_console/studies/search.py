"""A stage's `search`: its keys, its space, and the settings that it begins with."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from engine.spec import SPLITS, Reads, Spec
from engine.spec.marks import marks_of

MAX_TRIALS = 200
# Beyond these, the sampler's arithmetic overflows, or can no longer tell neighbouring whole numbers apart.
_SMALLEST_END, _LARGEST_END, _LARGEST_WHOLE_END = 1e-100, 1e100, 1e9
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

    @property
    def values(self) -> range:
        """The whole numbers in it."""
        return range(math.ceil(self.low), math.floor(self.high) + 1)

    def at(self, share: float) -> float:
        low, high = (self.low - 0.5, self.high + 0.5) if self.whole else self[:2]
        return self.tidied(low * (high / low) ** share if self.log else low + (high - low) * share)

    def tidied(self, value: float) -> float:
        """To three digits of the value or of a narrow range, so that a trial's name gives its very settings."""
        scale = min(abs(value) or math.inf, self.high - self.low)
        rounded = round(value) if self.whole else round(value, 2 - math.floor(math.log10(scale)))
        return min(max(rounded, self.low), self.high)


class Categorical(NamedTuple):
    values: Sequence[Any]

    def at(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]


Space = Mapping[str, Range | Categorical]
Settings = dict[str, Any]
"""A value for each searched field."""


def dimension(kind: type[Spec], field: str, typed: Any) -> Range | Categorical:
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
        return Categorical(values)
    annotation = kind.model_fields[field].annotation
    types = {annotation, *get_args(annotation)} & {int, float}
    if not types:
        raise ValueError(f"{field} is no number, so it has no range. Give a list of choices.")
    whole = float not in types
    is_pair = len(values) == 2 and all(type(end) in (int, *types) for end in values)
    if not is_pair or not values[0] < values[1]:
        raise ValueError(f"A range is two {'whole ' * whole}numbers, the lower one first.")
    smallest, largest = (1, _LARGEST_WHOLE_END) if whole else (_SMALLEST_END, _LARGEST_END)
    if not all(end == 0 or smallest <= abs(end) <= largest for end in values):
        raise ValueError(f"Each end of a range must be 0, or from {smallest:g} to {largest:g} in size.")
    if form == "log" and values[0] <= 0:
        raise ValueError("A log range must begin above 0.")
    return Range(values[0], values[1], form == "log", whole)


def extremes(space: Space) -> list[Settings]:
    """Each end of a range and each choice, by itself."""
    return [{field: value} for field, one in space.items() for value in (one[:2] if isinstance(one, Range) else one[0])]


def spread(keys: SearchKeys, space: Space) -> list[Settings]:
    """The first half of the trials, as a Latin hypercube: each range is cut evenly, and each choice is tried."""
    choices = [len(one.values) for one in space.values() if isinstance(one, Categorical)]
    count, random = min(keys.trials, max(2, math.ceil(keys.trials / 2), *choices)), Random(keys.seed)
    slots = [list(range(count)) if not place else random.sample(range(count), count) for place in range(len(space))]
    return [
        {field: one.at((own[trial] + 0.5) / count) for (field, one), own in zip(space.items(), slots, strict=True)}
        for trial in range(count)
    ]


def starting_points(keys: SearchKeys, space: Space) -> list[Settings]:
    """The first trials, and then the first with each extreme. A search needs one of them to be possible."""
    first_trials = spread(keys, space)
    return [*first_trials, *(first_trials[0] | extreme for extreme in extremes(space))]


def combinations(space: Space) -> float:
    """How many different settings it has. That is infinite with a range of real numbers."""
    count = 1.0
    for one in space.values():
        if isinstance(one, Categorical):
            count *= len(one.values)
        else:
            count *= one.high - one.low + 1 if one.whole else math.inf
    return count
