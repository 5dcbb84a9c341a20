"""A JSON object or a table's row that knows its place in its file, for error messages."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.data.spans import without_surrogates
from engine.errors import InputError

EXPECTED = "rqa reads SQuAD JSON, MRQA JSON Lines, and rows with a question and a context in JSON, CSV, TSV or Parquet."


class Node:
    """Its keys are in lower case, and a null counts as absent."""

    def __init__(self, value: Any, path: Path, place: str) -> None:
        self.path, self.place = path, place
        if not isinstance(value, dict):
            raise self.error(f"is not a JSON object. {EXPECTED}")
        self.fields = {str(key).strip().lower(): field for key, field in value.items() if field is not None}

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.place or 'the top level'} {problem}")

    def has(self, key: str) -> bool:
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
        try:
            return int(float(value))  # pandas writes 159.0 in a column that has gaps.
        except (TypeError, ValueError, OverflowError):
            raise self.error(f"has a value of {key!r} that is not a whole number: {value!r:.40}.") from None

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if type(value) is str and value.isascii() else self.as_text(self.get(key), key)

    def is_true(self, key: str) -> bool:
        return str(self.fields.get(key)).strip().lower() in ("true", "1", "1.0", "yes")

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
