"""A stage's `search`: its keys, the space of settings that it explores, and its first trials."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from engine.spec import SPLITS, Reads, Spec
from engine.spec.marks import marks_of

MAX_TRIALS = 200
# Beyond these ends, the sampler's arithmetic overflows, or cannot tell neighbouring whole numbers apart.
_SMALLEST_END = 1e-100
_LARGEST_END = 1e100
_LARGEST_WHOLE_END = 1e9
# If these fields varied, trials would be scored on other questions or by another rule, or would read unchecked inputs.
_QUESTION_FIELDS = (*SPLITS, "limit", "holdout", "folds", "fold", "group", "leave_out")
_UNSEARCHABLE_FIELDS = (*_QUESTION_FIELDS, "model", "seed", "language", "probe", "preset")
_SIGNIFICANT_DIGITS = 3

MetricName = Annotated[str, AfterValidator(lambda typed: typed.strip().lower())]


class SearchKeys(BaseModel):
    """The `search` table of a stage. Any key that is not listed here names a field to search."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS, strict=True)]
    sampler: Literal["tpe", "random"] = "tpe"
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    at_once: Annotated[int, Field(ge=1, strict=True)] = 1
    """How many trials TPE proposes together."""
    metric: MetricName | None = None


class Range(NamedTuple):
    """A searched range of numbers, with both ends included."""

    low: float
    high: float
    log: bool
    """Whether values are spread evenly on a log scale."""
    whole: bool
    """Whether the field takes only whole numbers."""

    @property
    def values(self) -> range:
        """The whole numbers in the range."""
        return range(math.ceil(self.low), math.floor(self.high) + 1)

    def at(self, fraction: float) -> float:
        """The value that lies `fraction` (0 to 1) of the way through the range."""
        low, high = self.low, self.high
        if self.whole:  # For whole numbers, the range is widened so that rounding gives its ends as often as the rest.
            low -= 0.5
            high += 0.5
        if self.log:
            return self.rounded(low * (high / low) ** fraction)
        return self.rounded(low + (high - low) * fraction)

    def rounded(self, value: float) -> float:
        """Round a value and clamp it to the range, so that a trial's name can give its exact settings.

        A real number keeps three significant digits. In a narrow range, such as 0.99 to 0.999, the digits are counted
        from the range's width, so that nearby values stay distinct.
        """
        if self.whole:
            rounded: float = round(value)
        else:
            scale = min(abs(value) or math.inf, self.high - self.low)
            decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale))
            rounded = round(value, decimals)
        return min(max(rounded, self.low), self.high)


class Categorical(NamedTuple):
    """A searched list of choices."""

    values: Sequence[Any]

    def at(self, fraction: float) -> Any:
        """The choice that lies `fraction` (0 to 1) of the way through the list."""
        index = int(fraction * len(self.values))
        return self.values[min(index, len(self.values) - 1)]


Space = Mapping[str, Range | Categorical]
"""The range or the choices of each searched field."""
TrialSettings = dict[str, Any]
"""A value for each searched field."""


def parse_dimension(spec_type: type[Spec], field: str, typed: Any) -> Range | Categorical:
    """Parse what a search gives for one field: `{ range = [LOW, HIGH] }`, `{ log = [LOW, HIGH] }` or a list.

    Raises a ValueError if that is malformed, or if the field cannot be searched.
    """
    names_an_input = field in marks_of(spec_type, Reads)  # Such as `teacher`.
    if field in _UNSEARCHABLE_FIELDS or names_an_input:
        raise ValueError(f"{field} cannot be searched. List its values in the stage, and each gets its own search.")
    if isinstance(typed, dict) and len(typed) == 1:
        form, values = next(iter(typed.items()))
    else:
        form, values = "choices", typed
    if form not in ("choices", "range", "log") or not isinstance(values, list) or not values:
        raise ValueError("Give { range = [LOW, HIGH] }, { log = [LOW, HIGH] }, or a list of choices.")
    if form == "choices":
        return Categorical(values)
    return _parse_range(spec_type, field, values, log=form == "log")


def _parse_range(spec_type: type[Spec], field: str, ends: list[Any], log: bool) -> Range:
    """The range between two `ends`. Raises a ValueError if they do not suit the field."""
    annotation = spec_type.model_fields[field].annotation
    number_types = {annotation, *get_args(annotation)} & {int, float}
    if not number_types:
        raise ValueError(f"{field} is not a number, so it has no range. Give a list of choices.")
    whole = float not in number_types

    is_pair = len(ends) == 2 and all(type(end) in (int, *number_types) for end in ends)
    if not is_pair or not ends[0] < ends[1]:
        numbers = "whole numbers" if whole else "numbers"
        raise ValueError(f"A range is two {numbers}, the lower one first.")
    smallest = 1 if whole else _SMALLEST_END
    largest = _LARGEST_WHOLE_END if whole else _LARGEST_END
    if not all(end == 0 or smallest <= abs(end) <= largest for end in ends):
        raise ValueError(f"Each end of a range must be 0, or have an absolute value from {smallest:g} to {largest:g}.")
    if log and ends[0] <= 0:
        raise ValueError("A log range must begin above 0.")
    return Range(ends[0], ends[1], log, whole)


def extreme_settings(space: Space) -> list[TrialSettings]:
    """Each end of each range, and each choice, as settings of that one field."""
    settings: list[TrialSettings] = []
    for field, dimension in space.items():
        values = (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension.values
        settings += [{field: value} for value in values]
    return settings


def latin_hypercube(options: SearchKeys, space: Space) -> list[TrialSettings]:
    """Settings for the first half of the trials, which cover each range evenly and try each choice."""
    choice_counts = [len(dimension.values) for dimension in space.values() if isinstance(dimension, Categorical)]
    # Half the trials, but at least two, and enough for the longest list of choices.
    count = min(options.trials, max(2, math.ceil(options.trials / 2), *choice_counts))
    random = Random(options.seed)

    # Each dimension is cut into `count` slots, and each trial takes the middle of one. The first field ascends.
    trials: list[TrialSettings] = [{} for _ in range(count)]
    for position, (field, dimension) in enumerate(space.items()):
        slots = range(count) if position == 0 else random.sample(range(count), count)
        for settings, slot in zip(trials, slots, strict=True):
            settings[field] = dimension.at((slot + 0.5) / count)
    return trials


def starting_points(options: SearchKeys, space: Space) -> list[TrialSettings]:
    """Settings of which at least one must be valid for a search to start.

    The settings of the first trials come first. Then come copies of trial 1's, each with one field changed to an end
    of its range or to one of its choices.
    """
    first_trials = latin_hypercube(options, space)
    return first_trials + [first_trials[0] | extreme for extreme in extreme_settings(space)]


def count_combinations(space: Space) -> float:
    """The number of different settings in the space. It is infinite if there is a range of real numbers."""
    count = 1.0
    for dimension in space.values():
        if isinstance(dimension, Categorical):
            count *= len(dimension.values)
        elif dimension.whole:
            count *= dimension.high - dimension.low + 1
        else:
            count *= math.inf
    return count
