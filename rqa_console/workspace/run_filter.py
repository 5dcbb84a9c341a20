"""Filters for runs, such as `lr=0.001 f1>50 status=done`. A word by itself is looked for in a run's labels."""

import operator
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from engine.errors import InputError
from engine.validation import did_you_mean
from rqa_console.workspace.views import ListedRun, Run

R = TypeVar("R", Run, ListedRun)
_SIGN = r"!=|<=|>=|==|=|<|>|~"
_CONDITION = re.compile(rf"([A-Za-z][\w-]*)({_SIGN})(.*)", re.DOTALL)
_ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SCORES = ("f1", "em", "test_f1", "has_answer_f1", "no_answer_f1", "abstained")
_OWN = (*_SCORES, "id", "name", "status", "study", "note", "loss", "step", "seconds", "tag", "from", "warning")


class _Condition(NamedTuple):
    field: str
    sign: str
    values: Sequence[str]

    def holds(self, run: Run | ListedRun) -> bool:
        found = _value(run, self.field)
        each = (found or [None]) if isinstance(found, list) else [found]
        return any(self._matches(one, typed) for one in each for typed in self.values) != (self.sign == "!=")

    def _matches(self, value: Any, typed: str) -> bool:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if self.sign in _ORDERINGS:
            return is_number and _ORDERINGS[self.sign](value, float(typed))
        if self.sign == "~":
            return value is not None and typed in str(value).casefold()
        if is_number:  # A score equals what a table shows of it.
            return _number(typed) == float(round(value, 2) if self.field in _SCORES else value)
        return str(value).casefold() == (typed or "none")


def where(runs: Iterable[R], text: str) -> list[R]:
    """The runs that pass every term. A comma between values means any of them, and `~` means contains."""
    runs = list(runs)
    try:
        terms = shlex.split(re.sub(rf"\s*({_SIGN})\s*", r"\1", text) if not {*"'\""} & {*text} else text)
    except ValueError as error:
        raise InputError(f"The filter cannot be read: {error}.") from None
    words = [term.casefold() for term in terms if not _CONDITION.fullmatch(term)]
    conditions = [_condition(found, runs) for term in terms if (found := _CONDITION.fullmatch(term))]
    return [run for run in runs if _has_words(run, words) and all(one.holds(run) for one in conditions)]


def _condition(found: re.Match[str], runs: Sequence[R]) -> _Condition:
    field, sign, values = found[1].lower().replace("-", "_"), found[2], found[3].casefold().split(",")
    if runs and field not in _OWN and not any(field in run.spec for run in runs):
        known = {*_OWN, *(name for run in runs[-200:] for name in run.spec)}
        raise InputError(f"No run has a setting or a figure named {field!r}.", did_you_mean(field, known))
    if sign in _ORDERINGS and None in map(_number, values):
        raise InputError(f"{field}{sign} takes a number, and not {found[3]!r}.")
    return _Condition(field, sign, values)


def _number(typed: str) -> float | None:
    with suppress(ValueError):
        return float(typed)
    return None


def _value(run: Run | ListedRun, field: str) -> Any:
    if field == "warning":
        return [warning["kind"] for warning in run.warnings]
    return getattr(run, {"tag": "tags", "from": "parents"}.get(field, field)) if field in _OWN else run.spec.get(field)


def _has_words(run: Run | ListedRun, words: Sequence[str]) -> bool:
    if not words:
        return True
    text = " ".join([str(run.id), run.name, run.recipe, run.status, run.study or "", run.note, *run.tags]).casefold()
    return all(word in text for word in words)
