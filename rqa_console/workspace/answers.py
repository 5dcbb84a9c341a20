"""A run's answers and their grades, as plain data that the store fills and reports read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from engine.display import Record, ShownList, clipped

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
    start: int | None
    """None if the text is no quotation, or its place is not known."""
    f1: float
    em: float
    columns: Mapping[str, str] = {}
    """The other columns that its data file had."""
    confidence: float | None = None
    margin: float | None = None
    span_f1: float | None = None
    gold_tokens: int | None = None
    """These four are as in `engine.events.StoredPrediction`. Only a run's own decoder has them."""

    mistake: str | None = None
    """Its kind, one of `engine.evaluation.mistakes.KINDS`. None for a right answer."""

    @property
    def span(self) -> tuple[int, int] | None:
        """The characters of the passage that the answer quotes, if that is known."""
        return (self.start, self.start + len(self.text)) if self.text and self.start is not None else None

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


class ScoredQuestion(NamedTuple):
    """A question as a run was scored on it."""

    key: str
    """The same wherever its text, its passage and its gold answers are. Under a probe, it is that of the original."""
    passage: str
    """A hash."""
    text: str
    dataset: str
    has_answer: bool
    columns: str | None
    """The other columns that its data file had, as JSON. They name its document."""
    question_word: str = "other"
    answer_words: int = 0
    """The length of its first gold answer."""
    passage_words: int = 0

    @property
    def identity(self) -> tuple[str, str]:
        """Which question this is, whatever its gold answers."""
        return self.passage, self.text


def keyed(questions: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A question that a data set asks twice counts twice, so each repeat gets a key of its own."""
    found: dict[str, T] = {}
    for key, value in questions:
        unique = key
        while unique in found:
            unique += "+"
        found[unique] = value
    return found
