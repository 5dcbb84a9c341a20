"""What every system has in common: it takes examples and gives predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from engine.data.examples import DataSet
from engine.events import OnProgress

BETWEEN_PARTS = " | "
"""Joins the parts of an answer into the text that tables show."""


class AnswerPart(NamedTuple):
    """One of the spans that together answer a question."""

    text: str
    start: int | None = None
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Prediction:
    """A system's answer to one question. The empty text means that the system abstained."""

    text: str
    start: int | None = None
    """The text's offset in the passage. None if it is not a quotation, or its offset is unknown."""
    confidence: float | None = None
    is_missing: bool = False
    """Whether the system gave nothing for this question. That scores 0, even where abstaining would be right."""
    reply: str | None = None
    """All that a generative model wrote, from which `text` was parsed."""
    extras: Mapping[str, float] = field(default_factory=dict)
    """Further numbers to store with the prediction, by name."""
    parts: Sequence[AnswerPart] | None = None
    """With `answers=all`, the spans that `text` joins. They are scored against all the gold answers together."""
    withheld_parts: Sequence[AnswerPart] = ()
    """The spans whose confidence was too low, from which `rqa calibrate` can try a lower threshold."""
    document: str | None = None
    """The name of the document that the answer is from, if that is not the question's own."""

    @classmethod
    def of_parts(
        cls, parts: Sequence[AnswerPart], confidence: float | None = None, withheld: Sequence[AnswerPart] = ()
    ) -> Self:
        """An answer that consists of several spans. With none, it is an abstention."""
        text = BETWEEN_PARTS.join(part.text for part in parts)
        start = parts[0].start if len(parts) == 1 else None
        return cls(text, start, confidence, parts=tuple(parts), withheld_parts=tuple(withheld))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """What metrics need of a `StoredPrediction`."""
        parts = stored.get("parts")
        retrieved = stored.get("retrieved")
        return cls(
            stored["text"],
            stored["start"],
            is_missing=stored.get("missing", False),
            extras={} if retrieved is None else {"retrieved": retrieved},
            parts=None if parts is None else [AnswerPart(part["text"], part["start"]) for part in parts],
            document=stored.get("document"),
        )

    @property
    def texts(self) -> list[str]:
        """The text of each part, or the one text. An abstention has none."""
        if self.parts is not None:
            return [part.text for part in self.parts]
        return [self.text] if self.text else []

    def as_parts(self) -> Self:
        """The prediction as one to score against all the gold answers together. A single span is its only part."""
        if self.parts is not None:
            return self
        return replace(self, parts=[AnswerPart(text, self.start, self.confidence) for text in self.texts])


class System(Protocol):
    """Anything that answers questions, such as a span reader or a file of predictions."""

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = ...) -> list[Prediction]:
        """Return a prediction for each example of each data set, in order, without looking at the gold answers."""
