"""A JSON object or a table's row that knows its location in its file, for error messages."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from engine.data.spans import without_surrogates
from engine.errors import InputError

SUPPORTED_FORMATS = (
    "rqa reads SQuAD JSON, MRQA JSON Lines, and rows with a question and a context in JSON, CSV, Excel or Parquet."
)
# The names, including the empty one, under which pandas and R write row numbers as a column of their own.
_INDEX_COLUMN = re.compile(r"|unnamed: \d+|__index_level_\d+__|\.\.\.\d+")
_GROUPED_DIGITS = re.compile(r"([1-9][0-9]{0,2}(?:[,.'\s][0-9]{3})+)(?:[.,]0{1,2})?")
_DECIMAL_COMMA_AND_ZEROS = re.compile(r",0{1,2}$")
_BOOLEANS = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}


def parse_offset(value: Any) -> int | None:
    """A value as an integer, with any fraction dropped, or None if it is no number.

    pandas writes 1250 as `1250.0`, and spreadsheets as `1,250`, `1.250` or `1 250`.
    """
    if isinstance(value, str):
        text = value.strip()
        grouped_digits = _GROUPED_DIGITS.fullmatch(text)
        if grouped_digits:
            text = re.sub("[^0-9]", "", grouped_digits[1])
        value = _DECIMAL_COMMA_AND_ZEROS.sub("", text)
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


class Node:
    """A JSON object or a table's row from a user's file. Keys are in lower case, and a null counts as absent.

    A value of the wrong type raises an InputError that names the file and the `location`, such as "line 3 qas[0]".
    """

    def __init__(self, value: Any, path: Path, location: str) -> None:
        self.path = path
        self.location = location
        if not isinstance(value, dict):
            raise self.error(f"is not a JSON object. {SUPPORTED_FORMATS}")
        all_fields = {str(key).strip().lower(): field for key, field in value.items()}
        self.keys = tuple(all_fields)
        """All keys, including those whose value is null."""
        self.fields = {key: field for key, field in all_fields.items() if field is not None}

    def error(self, problem: str) -> InputError:
        """An error about this node. `problem` continues a sentence that begins with the node's location."""
        return InputError(f"{self.path}: {self.location or 'the top level'} {problem}")

    def has(self, key: str | None) -> bool:
        return key in self.fields

    def get(self, key: str) -> Any:
        """The value under a key that must be present."""
        if key not in self.fields:
            raise self.error(f"has no {key!r}. {SUPPORTED_FORMATS}")
        return self.fields[key]

    def optional(self, key: str | None) -> Any:
        """The value under a key, or None if it is absent. `key` is None for a field that has no column."""
        if key is None:
            return None
        return self.fields.get(key)

    def as_text(self, value: Any, key: str) -> str:
        """A text or a number as text. `key` is where the value came from, for the error message."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f"has a value of {key!r} that is not text.")
        return without_surrogates(str(value))

    def as_offset(self, value: Any, key: str) -> int:
        """A value as a whole number. `key` is where the value came from, for the error message."""
        offset = parse_offset(value)
        if offset is None:
            raise self.error(f"has a value of {key!r} that is not a whole number: {value!r:.40}.")
        return offset

    def text(self, key: str) -> str:
        """The text under a key that must be present."""
        value = self.fields.get(key)
        if type(value) is str and value.isascii():  # The fast path, for text that needs no conversion.
            return value
        return self.as_text(self.get(key), key)

    def boolean(self, key: str | None) -> bool | None:
        """The value under a key as true or false, or None if it is absent or says neither."""
        if key not in self.fields:
            return None
        return _BOOLEANS.get(str(self.fields[key]).strip().lower())

    def extra_columns(self, used_keys: Container[str | None]) -> tuple[tuple[str, str], ...]:
        """The name and text of each single value that is not under one of `used_keys`.

        An object, such as `meta`, gives the values in it. Lists, empty texts and row numbers are left out.
        """
        values: dict[str, Any] = {}
        for key, value in self.fields.items():
            if key in used_keys:
                continue
            if isinstance(value, dict):
                values |= self.child(value, key).fields
            else:
                values[key] = value

        columns = []
        for name, value in values.items():
            if isinstance(value, list | dict | bytes) or _INDEX_COLUMN.fullmatch(name):
                continue
            text = str(value)
            if text:
                columns.append((without_surrogates(name), without_surrogates(text)))
        return tuple(columns)

    def items(self, key: str) -> list[Any]:
        """The list under a key that must be present."""
        value = self.get(key)
        if not isinstance(value, list):
            raise self.error(f"has a value of {key!r} that is not a list.")
        return value

    def child(self, value: Any, step: str) -> "Node":
        """A node for an object inside this one. `step` extends the location, as in "qas[0]"."""
        return Node(value, self.path, f"{self.location} {step}".lstrip())

    def children(self, key: str) -> Iterator["Node"]:
        """A node for each object in the list under a key."""
        for index, value in enumerate(self.items(key)):
            yield self.child(value, f"{key}[{index}]")
