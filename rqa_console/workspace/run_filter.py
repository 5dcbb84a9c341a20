"""Filters for runs, such as `lr=0.001 f1>50 status=done`. A bare word is looked for in a run's name and labels."""

import operator
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from engine.errors import InputError
from engine.validation import did_you_mean
from rqa_console.workspace.run import Run

_OPERATOR = r"!=|<=|>=|==|=|<|>|~"
_CONDITION = re.compile(rf"(?P<field>[A-Za-z][\w-]*)(?P<operator>{_OPERATOR})(?P<values>.*)", re.DOTALL)
_INEQUALITIES: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SCORES = ("f1", "em", "test_f1", "has_answer_f1", "no_answer_f1", "abstained")
# The fields that come from the run itself. All others are looked up in its spec.
_RUN_FIELDS = (*_SCORES, "id", "name", "status", "study", "note", "loss", "step", "seconds", "tag", "from", "warning")
_RUNS_SEARCHED_FOR_SUGGESTIONS = 200


class _Condition(NamedTuple):
    """One term of a filter, such as `status=done,failed`."""

    field: str
    operator: str
    values: Sequence[str]
    """The alternatives that were typed, in lower case."""

    def holds(self, run: Run) -> bool:
        """Whether the run meets the condition. For a list, such as its tags, one matching item is enough."""
        actual = _field_value(run, self.field)
        if not isinstance(actual, list):
            items = [actual]
        elif actual:
            items = actual
        else:
            items = [None]  # So that `tag=none` finds the runs without tags.
        has_match = any(self._matches(item, typed) for item in items for typed in self.values)
        return not has_match if self.operator == "!=" else has_match

    def _matches(self, value: Any, typed: str) -> bool:
        """Whether one of a run's values matches one typed value. `!=` is treated as `=`, and `holds` negates it."""
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if self.operator in _INEQUALITIES:
            return is_number and _INEQUALITIES[self.operator](value, float(typed))
        if self.operator == "~":
            return value is not None and typed in str(value).casefold()
        if is_number:
            if self.field in _SCORES:  # Compare a score as a table shows it.
                value = round(value, 2)
            return _parse_number(typed) == float(value)
        return str(value).casefold() == (typed or "none")


def filter_runs(runs: Iterable[Run], text: str) -> list[Run]:
    """The runs that pass every term of the filter `text`. Commas between values mean "or", and `~` means "contains"."""
    runs = list(runs)
    words = []
    conditions = []
    for term in _split_terms(text):
        match = _CONDITION.fullmatch(term)
        if match:
            conditions.append(_parse_condition(match, runs))
        else:
            words.append(term.casefold())
    return [run for run in runs if _has_words(run, words) and all(condition.holds(run) for condition in conditions)]


def _split_terms(text: str) -> list[str]:
    """Split a filter as a shell would. Unless it has quotes, spaces around an operator are allowed, as in `f1 > 50`."""
    if '"' not in text and "'" not in text:
        text = re.sub(rf"\s*({_OPERATOR})\s*", r"\1", text)
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"The filter cannot be read: {error}.") from None


def _parse_condition(match: re.Match[str], runs: Sequence[Run]) -> _Condition:
    """The condition in a match of `_CONDITION`. Raises if none of the `runs` has its field."""
    field = match["field"].lower().replace("-", "_")
    condition = _Condition(field, match["operator"], match["values"].casefold().split(","))
    if runs and field not in _RUN_FIELDS and not any(field in run.spec for run in runs):
        known_fields = set(_RUN_FIELDS)
        for run in runs[-_RUNS_SEARCHED_FOR_SUGGESTIONS:]:
            known_fields.update(run.spec)
        raise InputError(f"No run has a setting or a metric named {field!r}.", did_you_mean(field, known_fields))
    if condition.operator in _INEQUALITIES and any(_parse_number(value) is None for value in condition.values):
        raise InputError(f"{field}{condition.operator} takes a number, and not {match['values']!r}.")
    return condition


def _parse_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _field_value(run: Run, field: str) -> Any:
    """The run's value for a field that a filter names, or None if it has no such field."""
    if field == "warning":
        return [warning["kind"] for warning in run.warnings]
    if field == "tag":
        return run.tags
    if field == "from":
        return run.parents
    if field in _RUN_FIELDS:
        return getattr(run, field)
    return run.spec.get(field)


def _has_words(run: Run, words: Sequence[str]) -> bool:
    """Whether each word occurs in the run's id, name, recipe, status, study, note or tags."""
    if not words:
        return True
    text = " ".join([str(run.id), run.name, run.recipe, run.status, run.study or "", run.note, *run.tags]).casefold()
    return all(word in text for word in words)
