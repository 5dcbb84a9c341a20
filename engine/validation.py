"""Validating with pydantic, and putting what it finds wrong into plain words."""

import difflib
import json
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from engine.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


class Problem(NamedTuple):
    """One thing that validation found."""

    keys: tuple[Any, ...]
    """The way to the value at fault. It is empty if the fault lies between values."""
    is_unknown_key: bool
    text: str


def problems_in(error: "ValidationError") -> list[Problem]:
    """Unknown keys come first, since a misspelt key also shows up as a missing one."""
    found = []
    for problem in error.errors():
        keys, kind, reason = problem["loc"], problem["type"], problem["msg"].removeprefix("Value error, ")
        key = next((key for key in reversed(keys) if str(key).isidentifier() and key not in ("int", "str")), "")
        text = {"missing": f"{key} is missing.", "extra_forbidden": f"There is no key named {key!r}."}.get(kind)
        subject = f"{key} cannot be {problem['input']!r:.200}" if key else "Impossible settings"
        found.append(Problem(keys, kind == "extra_forbidden", text or f"{subject}: {reason[0].lower()}{reason[1:]}."))
    return sorted(found, key=lambda problem: not problem.is_unknown_key)


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A question that names the closest of `known`, or the empty string if none is close."""
    close = difflib.get_close_matches(typed.lower().replace("-", "_"), list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else ""


def read_stored(kind: type[T], text: str | bytes, source: object) -> T:
    """A dataclass from stored JSON. A field that is missing takes its default, and an unknown key is passed over."""
    from pydantic import ValidationError  # Listing runs reads no such file, and so need not load pydantic.

    try:
        return _adapter(kind).validate_python(json.loads(text))  # type: ignore[arg-type, no-any-return]
    except ValidationError as error:
        raise InputError(f"{source} cannot be read: {problems_in(error)[0].text}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} cannot be read: {error}.") from None


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
