"""Which column of a flat row holds what: under the names that people and tools give them, or as the user says."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from engine.errors import InputError

# A later group of names counts only where no earlier one is present. Two names from one group are ambiguous.
_NAMES = {
    "id": ["id", "qid", "questionid", "qasid", "exampleid", "uid"],
    "question": ["question", "questions questiontext", "query"],
    "context": ["context", "contexts contexttext passage paragraph", "document documenttext story article", "text"],
    "answer": [
        "answers answer goldanswer goldanswers",
        "answertext answerstext",
        "gold groundtruth groundtruths referenceanswer expectedanswer correctanswer",
        "spans text",
    ],
    "answer_start": ["answerstart answerstarts answersanswerstart", "start startposition startindex startchar offset"],
    "answer_end": [],
    "is_impossible": ["isimpossible", "impossible unanswerable"],
}
RESERVED = "reserved"
"""In place of a field in `ReadOptions.columns`: the column holds none of the fields, whatever its name."""
_ALSO_TYPED = {"answer_start": "starts offsets span", "answer_end": "answerend end"}


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that does not explain itself."""

    columns: tuple[tuple[str, str], ...] = ()
    """A field, and the name of its column."""
    no_answer_texts: tuple[str, ...] = ()
    encoding: str = "utf-8"


class Columns(NamedTuple):
    """The name of each field's column, or None."""

    id: str | None
    question: str | None
    context: str | None
    answer: str | None
    answer_start: str | None
    answer_end: str | None
    is_impossible: str | None
    ambiguity: str | None

    @property
    def are_enough(self) -> bool:
        return bool(self.question and self.context)


def named_columns(typed: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """A field may be typed under any name that its column could have."""
    named: dict[str, str] = {}
    for key, column in typed.items():
        fields = (
            f for f, groups in _NAMES.items() if plain(key) in " ".join([*groups, _ALSO_TYPED.get(f, "")]).split()
        )
        if (field := next(fields, None)) is None:
            raise InputError(f"There is no field {key!r} for a column. Choose from: {', '.join(_NAMES)}.")
        if named.setdefault(field, column) != column:
            raise InputError(f"The {field} is given two columns, {named[field]!r} and {column!r}. Keep one.")
    return tuple(named.items())


@lru_cache(maxsize=64)
def columns_in(names: tuple[str, ...], named: tuple[tuple[str, str], ...] = ()) -> Columns:
    """Letter case, blanks and punctuation in a name do not matter."""
    chosen = {field: column_called(column, names) for field, column in named}
    ambiguity = None
    for field in [field for field in _NAMES if field not in chosen]:
        free = [name for name in names if name not in chosen.values()]
        found = next(filter(None, ([n for n in free if plain(n) in group.split()] for group in _NAMES[field])), [])
        chosen[field] = found[0] if found else None
        if len(found) > 1:
            ambiguity = (
                f"has both {found[0]!r} and {found[1]!r}, and either may hold the {field}. "
                f"Rename one, or choose with `rqa data convert --column {field}=NAME`."
            )
    chosen.pop(RESERVED, None)
    return Columns(**chosen, ambiguity=ambiguity)


def column_called(typed: str, names: Iterable[str]) -> str | None:
    alike = [name for name in names if name and plain(name) == plain(typed)]
    return typed.strip().lower() if typed.strip().lower() in alike else next(iter(alike), None)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
