"""Which column of a flat row holds what, under the names that people and tools give them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# A later group of names counts only where no earlier one is present. Two names from one group are ambiguous.
_NAMES = {
    "id": ["id", "qid", "questionid", "qasid", "exampleid", "uid"],
    "question": ["question", "questions questiontext", "query"],
    "passage": ["context", "contexts contexttext passage paragraph", "document documenttext story article", "text"],
    "answers": [
        "answers answer goldanswer goldanswers",
        "answertext answerstext",
        "gold groundtruth groundtruths referenceanswer expectedanswer correctanswer",
        "spans text",
    ],
    "starts": ["answerstart answerstarts answersanswerstart", "start startposition startindex startchar offset"],
    "impossible": ["isimpossible", "impossible unanswerable"],
}


class Columns(NamedTuple):
    id: str | None
    question: str | None
    passage: str | None
    answers: str | None
    starts: str | None
    impossible: str | None
    ambiguity: str | None

    @property
    def are_enough(self) -> bool:
        return bool(self.question and self.passage)


@lru_cache(maxsize=64)
def columns_in(names: tuple[str, ...]) -> Columns:
    """Letter case, blanks and punctuation in a name do not matter."""
    chosen: dict[str, str | None] = {}
    ambiguity = None
    for role, groups in _NAMES.items():
        free = [name for name in names if name not in chosen.values()]
        found = next(filter(None, (_among(free, group.split()) for group in groups)), [])
        chosen[role] = found[0] if found else None
        if len(found) > 1:
            ambiguity = f"has both {found[0]!r} and {found[1]!r}, and either may hold the {role}. Rename one."
    return Columns(**chosen, ambiguity=ambiguity)


def _among(names: Iterable[str], wanted: list[str]) -> list[str]:
    return [name for name in names if re.sub(r"[\W_]", "", name.lower()) in wanted]
