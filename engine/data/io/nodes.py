"""A JSON object or a table's row that knows its place in its file, for error messages."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from engine.data.spans import without_surrogates
from engine.errors import InputError

EXPECTED = (
    "rqa reads SQuAD JSON, MRQA JSON Lines, and rows with a question and a context in JSON, CSV, Excel or Parquet."
)
# The row numbers that pandas and R write as a column of their own.
_INDEX = re.compile(r"|unnamed: \d+|__index_level_\d+__|\.\.\.\d+")
_GROUPED_DIGITS = re.compile(r"([1-9][0-9]{0,2}(?:[,.'\s][0-9]{3})+)(?:[.,]0{1,2})?")
_ZERO_DECIMALS = re.compile(r",0{1,2}$")
_TRUTH = dict.fromkeys(["true", "1", "1.0", "yes"], True) | dict.fromkeys(["false", "0", "0.0", "no"], False)


def offset_in(value: Any) -> int | None:
    """The whole number in a value, or None. pandas writes `1250.0`, and spreadsheets `1,250`, `1.250` or `1 250`."""
    if isinstance(value, str):
        grouped = _GROUPED_DIGITS.fullmatch(value.strip())
        value = re.sub("[^0-9]", "", grouped[1]) if grouped else _ZERO_DECIMALS.sub("", value.strip())
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


class Node:
    """Its keys are in lower case, and a null counts as absent."""

    def __init__(self, value: Any, path: Path, place: str) -> None:
        self.path, self.place = path, place
        if not isinstance(value, dict):
            raise self.error(f"is not a JSON object. {EXPECTED}")
        everything = {str(key).strip().lower(): field for key, field in value.items()}
        self.keys = tuple(everything)
        """With those whose value is null."""
        self.fields = {key: field for key, field in everything.items() if field is not None}

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.place or 'the top level'} {problem}")

    def has(self, key: str | None) -> bool:
        return key in self.fields

    def get(self, key: str) -> Any:
        if key not in self.fields:
            raise self.error(f"has no {key!r}. {EXPECTED}")
        return self.fields[key]

    def as_text(self, value: Any, key: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f"has a value of {key!r} that is not text.")
        return without_surrogates(str(value))

    def as_offset(self, value: Any, key: str) -> int:
        offset = offset_in(value)
        if offset is None:
            raise self.error(f"has a value of {key!r} that is not a whole number: {value!r:.40}.")
        return offset

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if type(value) is str and value.isascii() else self.as_text(self.get(key), key)

    def truth(self, key: str | None) -> bool | None:
        """None if it says neither."""
        return _TRUTH.get(str(self.fields[key]).strip().lower()) if key in self.fields else None

    def other_columns(self, used: Container[str | None]) -> tuple[tuple[str, str], ...]:
        """The single values under all other keys, as text. An object, such as `meta`, gives those in it."""
        found: dict[str, Any] = {}
        for key, value in self.fields.items():
            if key not in used:
                found |= self.child(value, key).fields if isinstance(value, dict) else {key: value}
        plain = ((name, str(value)) for name, value in found.items() if not isinstance(value, list | dict | bytes))
        return tuple((without_surrogates(n), without_surrogates(v)) for n, v in plain if v and not _INDEX.fullmatch(n))

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if not isinstance(value, list):
            raise self.error(f"has a value of {key!r} that is not a list.")
        return value

    def child(self, value: Any, step: str) -> "Node":
        return Node(value, self.path, f"{self.place} {step}".lstrip())

    def children(self, key: str) -> Iterator["Node"]:
        for index, value in enumerate(self.items(key)):
            yield self.child(value, f"{key}[{index}]")
