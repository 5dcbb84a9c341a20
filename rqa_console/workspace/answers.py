"""A run's answers and their grades, as plain data that the store fills and reports read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from engine.display import Record, ShownList, clipped
from rqa_console.workspace.views import Run

T = TypeVar("T")


class Answer(NamedTuple):
    """A run's prediction for one question. `key` is the same wherever the question, passage and gold are."""

    key: str
    id: str
    dataset: str
    question: str
    passage: str
    gold: list[str]
    gold_spans: list[list[int]]
    text: str
    start: int
    f1: float
    em: float
    columns: Mapping[str, str] = {}
    """The other columns that its data file had."""
    confidence: float | None = None
    margin: float | None = None
    span_f1: float | None = None
    gold_tokens: int | None = None
    """These four are as in `engine.events.Prediction`. Only a run's own decoder has them, and no run of rqa 0.1."""

    def __repr__(self) -> str:
        return f"<{clipped(self.question)!r}: {clipped(self.text)!r}, F1 {self.f1:.0f}>"


class Answers(ShownList[Answer]):
    def _summary(self) -> str:
        return f"{len(self):,} answers"

    def _records(self) -> Sequence[Record]:
        """The data's own columns come last, and replace none of these."""
        own = ({n: v for n, v in answer._asdict().items() if n not in ("key", "columns")} for answer in self)
        return [record | dict(answer.columns) | record for record, answer in zip(own, self, strict=True)]

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        return ["dataset", "question", "gold", "text", "f1", "confidence"]


class Grade(NamedTuple):
    """A run's score on one question, with the passage's hash, by which intervals are clustered."""

    passage: str
    dataset: str
    f1: float
    em: float
    has_answer: bool = True
    abstained: bool = False


@dataclass(frozen=True)
class Graded:
    """A run's score on each question, under one decoder."""

    run: Run
    decoder: str
    splits: Mapping[str, Mapping[str, Grade]]
    chosen_on: frozenset[str] = frozenset()
    """The questions on which its weights or settings, or an ancestor's, were chosen."""
    other_folds: Sequence[Run] = ()
    """The runs whose questions have been pooled with its own."""
    trained_on: frozenset[str] = frozenset()
    """The questions on passages that it or an ancestor trained on."""


def keyed(questions: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A question that a data set asks twice counts twice, so each repeat gets a key of its own."""
    found: dict[str, T] = {}
    for key, value in questions:
        unique = key
        while unique in found:
            unique += "+"
        found[unique] = value
    return found
