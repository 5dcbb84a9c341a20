"""Examples, and data sets of them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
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
    columns: tuple[tuple[str, str], ...] = ()
    """The name and value of each other column that its file gave it."""
    original: tuple[str, str] | None = None
    """For an example that a probe made: the `content_keys` of the one that it was made from."""
    has_label: bool = True
    """False for a training question that only a teacher answers. It has no answers, and yet is not unanswerable."""
    trained_on: bool = False
    """For a question that a run is scored on: whether the run or an ancestor trained on its passage."""
    chosen_on: bool = False
    """Likewise, whether its score helped to choose an ancestor's weights or the run's settings."""
    other_id: str = ""
    """A second id that its file gave it, as MRQA keeps the `id` of the original data set beside its own `qid`."""

    @property
    def unlocated(self) -> bool:
        return bool(self.answers) and not self.spans


def content_keys(passage: str, question: str, answers: Iterable[str]) -> tuple[str, str]:
    """Hashes that name a passage, and a question on it with its gold answers, in any file and run."""

    def hashed(content: object) -> str:
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]

    return (key := hashed(passage)), hashed([key, question, sorted(answers)])


DATA_PROBLEMS = {
    "repaired": "answers with a wrong offset, moved to where the passage has them",
    "respelled": "answers that the passage spaces, punctuates or writes another way, taken as it has them",
    "abridged": "answers that leave out words between their offsets, trained on whole and scored as written",
    "guessed": "answers with no offset that occur more than once, placed at the first",
    "doubtful": "answers found only inside a longer word, and placed there",
    "unlocated": "questions whose answer is not in the passage, scored but not trained on",
    "unlabelled": "questions that nobody labelled, left out of training and scoring",
    "repeated_ids": "questions that repeat another's id, all kept",
}


@dataclass
class DataProblem:
    """How often one of `DATA_PROBLEMS` occurs in a file, and the first few cases."""

    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DataSet:
    """The examples of one file, with counts of what was wrong in it."""

    name: str
    examples: tuple[Example, ...]
    labelled: bool = True
    """False for a file of questions whose answers are withheld."""
    own_cut: bool = False
    flaws: Mapping[str, DataProblem] = field(default_factory=dict)
    left_out: tuple[Example, ...] = ()
    """The questions without a label in a file that has labels."""
    advice: str = ""
    """For a file without answers that has other columns: how to say which of them holds the answers."""

    def count(self, flaw: str) -> int:
        return self.flaws.get(flaw, DataProblem()).count

    @property
    def unanswerable(self) -> int:
        return sum(not example.answers for example in self.examples) if self.labelled else 0

    def with_left_out(self) -> Self:
        """For uses that need no label."""
        return replace(self, examples=self.examples + self.left_out, left_out=())

    def with_unlabelled(self) -> Self:
        """Every question, with those that nobody labelled marked as such."""
        labelled, others = (self.examples, self.left_out) if self.labelled else ((), self.examples + self.left_out)
        flaws = {kind: flaw for kind, flaw in self.flaws.items() if kind != "unlabelled"}
        marked = (replace(example, has_label=False) for example in others)
        return replace(self, examples=(*labelled, *marked), left_out=(), flaws=flaws)

    def limited(self, limit: int | None, seed: int | None = None) -> Self:
        """Keep `limit` examples, in the file's order. Their content picks them, and a larger limit only adds some."""
        if limit is None or limit >= len(self.examples):
            return self
        salt = "" if seed is None else f"{seed}\0"
        ranks = [
            hashlib.sha256(f"{salt}{example.id}\0{example.question}".encode()).digest() for example in self.examples
        ]
        chosen = sorted(range(len(ranks)), key=ranks.__getitem__)[:limit]
        return replace(self, examples=tuple(self.examples[index] for index in sorted(chosen)))

    def problems(self) -> list[str]:
        """What the user should know about this data, one sentence each."""
        return [
            f"{self.name}: {what}: {self.count(flaw):,}" for flaw, what in DATA_PROBLEMS.items() if self.count(flaw)
        ]
