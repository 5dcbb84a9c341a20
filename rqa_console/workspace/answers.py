"""A run's answers and their scores, as plain data that the store fills and reports read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from engine.display import Record, ShownList, truncate
from engine.systems.base import AnswerPart, Prediction

T = TypeVar("T")


class Answer(NamedTuple):
    """A run's prediction for one question, with the question, its gold answers and the prediction's scores."""

    key: str
    """A hash of the question, the passage and the gold answers, by which runs' answers are paired."""
    id: str
    dataset: str
    question: str
    passage: str
    gold: list[str]
    gold_spans: list[list[int]]
    text: str
    start: int | None
    """The answer's offset in the passage. None if the text is not a quotation, or its place is not known."""
    f1: float
    em: float
    columns: Mapping[str, str] = {}
    """The extra columns of the data file."""

    # The next four are explained in `engine.events.StoredPrediction`. They are set only for a run's own decoder.
    confidence: float | None = None
    margin: float | None = None
    span_f1: float | None = None
    gold_tokens: int | None = None

    mistake: str | None = None
    """The kind of mistake, one of `engine.evaluation.mistakes.KINDS`. None for a right answer."""
    reply: str | None = None
    """All that a generative model wrote, from which `text` was parsed."""
    parts: Sequence[AnswerPart] | None = None
    withheld_parts: Sequence[AnswerPart] = ()
    """With `answers=all`, the spans that `text` joins, and those whose confidence was too low."""
    retrieved: float | None = None
    """If only some windows were read: how much of the gold answer they held, from 0 to 1."""
    document: str | None = None
    """The name of the document that the answer is from, if that is not the question's own."""

    @property
    def prediction(self) -> Prediction:
        """The answer as metrics take it."""
        extras = {} if self.retrieved is None else {"retrieved": self.retrieved}
        is_missing = self.mistake == "missing"
        return Prediction(
            self.text, self.start, is_missing=is_missing, extras=extras, parts=self.parts, document=self.document
        )

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The start and end in the passage of the answer, or of each of its parts, where they are known."""
        parts = self.prediction.as_parts().parts or ()
        return [(part.start, part.start + len(part.text)) for part in parts if part.start is not None]

    @property
    def span(self) -> tuple[int, int] | None:
        """The start and end of the answer in the passage, in characters, if they are known."""
        if not self.text or self.start is None:
            return None
        return self.start, self.start + len(self.text)

    def __repr__(self) -> str:
        return f"<{truncate(self.question)!r}: {truncate(self.text)!r}, F1 {self.f1:.0f}>"


class Answers(ShownList[Answer]):
    """A list of answers that shows as a table in a notebook."""

    def _summary(self) -> str:
        return f"{len(self):,} answers"

    def _records(self) -> Sequence[Record]:
        """A row for each answer. The data's extra columns come last, and never replace one of the answer's fields."""
        records = []
        for answer in self:
            record = answer._asdict()
            del record["key"], record["columns"]  # `key` is only for matching a question across runs.
            for name, value in answer.columns.items():
                record.setdefault(name, value)
            records.append(record)
        return records

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        return ["dataset", "question", "gold", "text", "f1", "confidence"]


class ScoredQuestion(NamedTuple):
    """A question that a run was scored on, with what is needed to align, cluster and slice the scores."""

    key: str
    """A hash of the question, the passage and the gold answers. A probed question has the key of its original."""
    passage: str
    """A hash of the passage."""
    text: str
    dataset: str
    has_answer: bool
    columns: str | None
    """The extra columns of the data file, as JSON. One of them may name the document."""
    question_word: str = "other"
    answer_words: int = 0
    """The length of the first gold answer."""
    passage_words: int = 0

    @property
    def identity(self) -> tuple[str, str]:
        """The passage's hash and the question's text, which identify it even if its gold answers have changed."""
        return self.passage, self.text


def dict_with_unique_keys(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A dict of (key, value) pairs that loses none: a repeated key gets "+" appended until it is unique.

    A question that a data set asks twice must count twice.
    """
    by_key: dict[str, T] = {}
    for key, value in pairs:
        unique_key = key
        while unique_key in by_key:
            unique_key += "+"
        by_key[unique_key] = value
    return by_key
