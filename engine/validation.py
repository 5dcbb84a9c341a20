"""Validating with pydantic, and putting what it finds wrong into plain words."""

import difflib
import json
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from engine.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import ErrorDetails

T = TypeVar("T")


class Problem(NamedTuple):
    """One problem that validation found."""

    keys: tuple[Any, ...]
    """The path of keys to the wrong value. It is empty if the problem lies between several values."""
    is_unknown_key: bool
    text: str


def describe_validation_errors(error: "ValidationError") -> list[Problem]:
    """Describe each problem in a pydantic error. Unknown keys come first, as a misspelt key is also a missing one."""
    problems = []
    for details in error.errors():
        is_unknown_key = details["type"] == "extra_forbidden"
        problems.append(Problem(details["loc"], is_unknown_key, _describe(details)))
    return sorted(problems, key=lambda problem: not problem.is_unknown_key)


def _describe(details: "ErrorDetails") -> str:
    """Put one of pydantic's errors into a sentence."""
    # Besides field names, the location holds list indices and the names of a union's member types.
    names = [key for key in details["loc"] if str(key).isidentifier() and key not in ("int", "str")]
    key = names[-1] if names else ""
    if details["type"] == "missing":
        return f"{key} is missing."
    if details["type"] == "extra_forbidden":
        return f"There is no key named {key!r}."
    reason = details["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    if not key:
        return f"The settings are not valid: {reason}."
    return f"{key} cannot be {details['input']!r:.200}: {reason}."


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Suggest the known name that is closest to a mistyped one. Returns the empty string if none is close."""
    matches = difflib.get_close_matches(typed.lower().replace("-", "_"), list(known), n=1)
    return f"Did you mean {matches[0]!r}?" if matches else ""


def read_stored(kind: type[T], text: str | bytes, source: object) -> T:
    """Parse stored JSON into the dataclass `kind`. `source` names the file in an error.

    A missing field takes its default and an unknown key is ignored, so that other releases' files can be read.
    """
    from pydantic import ValidationError  # Listing runs reads no such file, and so need not load pydantic.

    try:
        return _adapter(kind).validate_python(json.loads(text))  # type: ignore[arg-type, no-any-return]
    except ValidationError as error:
        raise InputError(f"{source} cannot be read: {describe_validation_errors(error)[0].text}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} cannot be read: {error}.") from None


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
