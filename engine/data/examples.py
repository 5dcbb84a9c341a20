"""Examples, and data sets of them."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

OWN_CUT = "mrqa-2019-cut-by-rqa-1"
"""The `version` of a SQuAD file that `rqa data fetch` cut."""


class Span(NamedTuple):
    """Characters `start` up to, but not including, `end`."""

    start: int
    end: int

    def of(self, passage: str) -> str:
        return passage[self.start : self.end]


@dataclass(frozen=True, slots=True)
class Example:
    """A question, its passage, its gold answers, and where in the passage they are."""

    id: str
    question: str
    passage: str
    answers: tuple[str, ...] = ()
    """The texts that predictions are scored against. An unanswerable question has none."""
    spans: tuple[Span, ...] = ()
    """Verified places of answers in the passage. Training uses the first."""

    @property
    def unlocated(self) -> bool:
        return bool(self.answers) and not self.spans


@dataclass(frozen=True)
class DataSet:
    """The examples of one file, with counts of what was wrong in it."""

    name: str
    examples: tuple[Example, ...]
    labelled: bool = True
    """False for a file of questions whose answers are withheld."""
    repaired: int = 0
    """How many of the file's answers had a wrong offset."""
    own_cut: bool = False

    @property
    def unanswerable(self) -> int:
        return sum(not example.answers for example in self.examples) if self.labelled else 0

    def limited(self, limit: int | None) -> Self:
        """Keep `limit` examples, in the file's order. Their content picks them, so no seed changes the choice."""
        if limit is None or limit >= len(self.examples):
            return self
        ranks = [hashlib.sha256(f"{example.id}\0{example.question}".encode()).digest() for example in self.examples]
        chosen = sorted(range(len(ranks)), key=ranks.__getitem__)[:limit]
        return replace(self, examples=tuple(self.examples[index] for index in sorted(chosen)))

    def problems(self) -> list[str]:
        """What the user should know about this data, one sentence each."""
        ids = Counter(example.id for example in self.examples)
        counts = {
            "answers with a wrong offset, moved to the nearest occurrence": self.repaired,
            "questions whose answer is not in the passage, scored but not trained on": sum(
                example.unlocated for example in self.examples
            ),
            "questions that repeat another's id, all kept": len(self.examples) - len(ids),
        }
        return [f"{self.name}: {what}: {count:,}" for what, count in counts.items() if count]
