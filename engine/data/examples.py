"""Examples, data sets of them, and the problems that reading a file can find."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from engine.display import format_count

OWN_CUT_VERSION = "mrqa-2019-cut-by-rqa-1"
"""The `version` of a SQuAD file that `rqa data fetch` split off the MRQA data, which is not the paper's split."""

_CONTENT_KEY_LENGTH = 24


class Span(NamedTuple):
    """Characters `start` up to, but not including, `end`."""

    start: int
    end: int

    def of(self, passage: str) -> str:
        """The text that this span covers in `passage`."""
        return passage[self.start : self.end]

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True, slots=True)
class Example:
    """A question, its passage, its gold answers, and where in the passage they are."""

    id: str
    question: str
    passage: str
    answers: tuple[str, ...] = ()
    """The texts that predictions are scored against. An unanswerable question has none."""
    spans: tuple[Span, ...] = ()
    """Verified positions of answers in the passage. Training uses the first."""
    columns: tuple[tuple[str, str], ...] = ()
    """The name and value of each extra column in the file, such as a title or a topic."""
    original: tuple[str, str] | None = None
    """For an example that a probe made: the `content_keys` of the example that it was made from."""
    has_label: bool = True
    """False for a training question that only a teacher answers. It has no answers, and yet is not unanswerable."""
    trained_on: bool = False
    """For a question that a run is scored on: whether the run or an ancestor trained on its passage."""
    chosen_on: bool = False
    """For a question that a run is scored on: whether it was used to select an ancestor's weights or the settings."""
    other_id: str = ""
    """A second id from the file. MRQA keeps the `id` of the original data set beside its own `qid`."""
    answers_are_parts: bool = False
    """Whether the file's format says that the gold answers are parts of one answer, and not alternatives."""

    @property
    def unlocated(self) -> bool:
        """Whether the question has gold answers, but none of them was found in the passage."""
        return bool(self.answers) and not self.spans


def content_keys(passage: str, question: str, answers: Iterable[str]) -> tuple[str, str]:
    """Two hashes that hold across files and runs: one of the passage, and one of passage, question and gold answers."""
    passage_key = _hash_json(passage)
    question_key = _hash_json([passage_key, question, sorted(answers)])
    return passage_key, question_key


def _hash_json(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:_CONTENT_KEY_LENGTH]


DATA_PROBLEMS = {
    "repaired": "answers had a wrong offset. The nearest occurrence in the passage is used",
    "respelled": (
        "answers differed from the passage in spacing, punctuation or notation. The passage's spelling is used"
    ),
    "abridged": (
        "answers left out words between the start and end offsets. "
        "Training uses the whole span, and scoring uses the text as written"
    ),
    "guessed": "answers had no offset and occurred more than once in the passage. The first occurrence is used",
    "doubtful": "answers occurred only inside a longer word. That part of the word is used",
    "unlocated": "questions had an answer that is not in the passage. Such questions are scored, but not trained on",
    "unlabelled": "questions had no label. Such questions are left out of training and scoring",
    "repeated_ids": "questions repeated another question's id. No question is dropped for that",
}
"""Each kind of problem in a data file, with the words that follow its count. They begin with a plural noun."""


def describe_problem(kind: str, count: int) -> str:
    """Tell the user how often one of the `DATA_PROBLEMS` occurred, and what rqa does about it."""
    # A description begins with a plural noun, as in "answers had a wrong offset". A count of 1 needs the singular.
    plural_noun, rest = DATA_PROBLEMS[kind].split(" ", 1)
    return f"{format_count(count, plural_noun.removesuffix('s'))} {rest}."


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
    """Whether the file is part of rqa's own split of the benchmark, whose scores differ from the paper's."""
    problems: Mapping[str, DataProblem] = field(default_factory=dict)
    """The problems that reading the file found, under their keys in `DATA_PROBLEMS`."""
    unlabelled_examples: tuple[Example, ...] = ()
    """The questions without a label in a file that has labels."""
    advice: str = ""
    """For a file without answers that has other columns: how to say which of them holds the answers."""

    def count(self, kind: str) -> int:
        """How often one of the `DATA_PROBLEMS` occurs in the file."""
        return self.problems.get(kind, DataProblem()).count

    @property
    def unanswerable(self) -> int:
        """The number of questions that are labelled as having no answer."""
        if not self.labelled:
            return 0
        return sum(not example.answers for example in self.examples)

    def with_unlabelled(self) -> Self:
        """A copy whose `examples` include the unlabelled questions, for uses that need no label."""
        return replace(self, examples=self.examples + self.unlabelled_examples, unlabelled_examples=())

    def with_unlabelled_marked(self) -> Self:
        """A copy for a teacher model to label: `examples` include the unlabelled questions, with `has_label` false."""
        if self.labelled:
            labelled = self.examples
            unlabelled = self.unlabelled_examples  # A file with labels has its unlabelled questions set aside there.
        else:
            labelled = ()
            unlabelled = self.examples + self.unlabelled_examples
        marked = tuple(replace(example, has_label=False) for example in unlabelled)
        # These questions are trained on after all, so the warning that they are left out is dropped.
        return replace(self.without_problem("unlabelled"), examples=labelled + marked, unlabelled_examples=())

    def without_problem(self, kind: str) -> Self:
        """A copy that does not report one of the `DATA_PROBLEMS`."""
        remaining = dict(self.problems)
        remaining.pop(kind, None)
        return replace(self, problems=remaining)

    def limited(self, limit: int | None, seed: int | None = None) -> Self:
        """A copy with at most `limit` examples, in the file's order.

        A hash of each example and the seed picks them, so a larger limit only adds to the same selection.
        """
        if limit is None or limit >= len(self.examples):
            return self
        salt = "" if seed is None else f"{seed}\0"
        hashes = [
            hashlib.sha256(f"{salt}{example.id}\0{example.question}".encode()).digest() for example in self.examples
        ]
        shuffled_indices = sorted(range(len(hashes)), key=hashes.__getitem__)
        chosen_indices = sorted(shuffled_indices[:limit])
        return replace(self, examples=tuple(self.examples[index] for index in chosen_indices))

    def describe_problems(self) -> list[str]:
        """A warning for each kind of problem in the file, starting with the data set's name."""
        warnings = []
        for kind in DATA_PROBLEMS:
            count = self.count(kind)
            if count:
                warnings.append(f"{self.name}: {describe_problem(kind, count)}")
        return warnings
