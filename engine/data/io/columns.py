"""Which column of a flat row holds the question, the passage and each other *field* of an example.

A column is known by one of the names that people and tools usually give it, or because the user has named it.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from engine.errors import InputError

NameGroups = Sequence[Sequence[str]]
"""Normalized column names in order of preference. A later group counts only if no name of an earlier one is present."""

# Two columns with names from the same group are ambiguous.
_USUAL_NAMES: dict[str, NameGroups] = {
    "id": [["id"], ["qid"], ["questionid"], ["qasid"], ["exampleid"], ["uid"]],
    "question": [["question"], ["questions", "questiontext"], ["query"]],
    "context": [
        ["context"],
        ["contexts", "contexttext", "passage", "paragraph"],
        ["document", "documenttext", "story", "article"],
        ["text"],
    ],
    "answer": [
        ["answers", "answer", "goldanswer", "goldanswers"],
        ["answertext", "answerstext"],
        ["gold", "groundtruth", "groundtruths", "referenceanswer", "expectedanswer", "correctanswer"],
        ["spans", "text"],
    ],
    "answer_start": [
        ["answerstart", "answerstarts", "answersanswerstart"],
        ["start", "startposition", "startindex", "startchar", "offset"],
    ],
    "answer_end": [],
    "is_impossible": [["isimpossible"], ["impossible", "unanswerable"]],
}
_FIELD_ALIASES = {"answer_start": ["starts", "offsets", "span"], "answer_end": ["answerend", "end"]}
"""More names that a user may type for a field. A column is not recognized by these."""

RESERVED = "reserved"
"""In place of a field in `ReadOptions.columns`: the column holds none of the fields, whatever its name."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that rqa cannot read unaided."""

    columns: tuple[tuple[str, str], ...] = ()
    """Pairs of a field and the name of its column."""
    no_answer_texts: tuple[str, ...] = ()
    """Answer texts that mean that the question is unanswerable."""
    encoding: str = "utf-8"


class FieldColumns(NamedTuple):
    """The name of the column that holds each field, or None if no column does."""

    id: str | None = None
    question: str | None = None
    context: str | None = None
    answer: str | None = None
    answer_start: str | None = None
    answer_end: str | None = None
    is_impossible: str | None = None
    ambiguity: str | None = None
    """If two columns could hold the same field: an error message, to follow the words that name the row."""

    @property
    def has_question_and_context(self) -> bool:
        return bool(self.question and self.context)


def parse_column_flags(typed: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Turn each `--column FIELD=NAME` that the user typed into a pair of a field, such as "context", and a column."""
    column_by_field: dict[str, str] = {}
    for typed_field, column in typed.items():
        field = _resolve_field(typed_field)
        earlier_column = column_by_field.setdefault(field, column)
        if earlier_column != column:
            raise InputError(f"The {field} is given two columns, {earlier_column!r} and {column!r}. Keep one.")
    return tuple(column_by_field.items())


def _resolve_field(typed_field: str) -> str:
    """The part of an example that the user means, such as "context" for "passage". Any usual column name will do."""
    name = normalize_column_name(typed_field)
    for field, groups in _USUAL_NAMES.items():
        if any(name in group for group in groups) or name in _FIELD_ALIASES.get(field, ()):
            return field
    raise InputError(
        f"There is no field {typed_field!r} in --column FIELD=NAME. Choose from: {', '.join(_USUAL_NAMES)}."
    )


@lru_cache(maxsize=64)
def match_columns(names: tuple[str, ...], named: tuple[tuple[str, str], ...] = ()) -> FieldColumns:
    """Work out which of a row's column `names` holds each field of an example: the question, the context and so on.

    `named` has the pairs of field and column that the user gave. The other fields are found by their usual names.
    """
    column_by_field = {field: find_column(column, names) for field, column in named}
    ambiguity = None
    for field, usual_names in _USUAL_NAMES.items():
        if field in column_by_field:
            continue
        unassigned = [name for name in names if name not in column_by_field.values()]
        candidates = match_usual_names(unassigned, usual_names)
        column_by_field[field] = candidates[0] if candidates else None
        if len(candidates) > 1:
            ambiguity = (
                f"has both {candidates[0]!r} and {candidates[1]!r}, and either may hold the {field}. "
                f"Rename one, or choose with `rqa data convert --column {field}=NAME`."
            )
    # A caller names a column as `RESERVED`, as for one of predictions, only to keep it from being taken for a field.
    column_by_field.pop(RESERVED, None)
    return FieldColumns(**column_by_field, ambiguity=ambiguity)


def match_usual_names(names: Collection[str], usual_names: NameGroups) -> list[str]:
    """The column `names` that match a usual name. Case and punctuation are ignored.

    `usual_names` has groups of names in order of preference. Only the first group with any match counts.
    """
    for group in usual_names:
        matches = [name for name in names if normalize_column_name(name) in group]
        if matches:
            return matches
    return []


def find_column(typed: str, names: Iterable[str]) -> str | None:
    """The column among `names` that the user means by `typed`, or None.

    Letter case, spaces and punctuation need not match, but a name that has the same spaces and punctuation wins.
    """
    matches = [name for name in names if name and normalize_column_name(name) == normalize_column_name(typed)]
    if not matches:
        return None
    exact_name = typed.strip().lower()
    if exact_name in matches:
        return exact_name
    return matches[0]


def normalize_column_name(name: str) -> str:
    """A column's name in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())
