"""What every system has in common: it takes examples and gives predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from engine.data.examples import DataSet
from engine.events import OnProgress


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


class System(Protocol):
    """Anything that answers questions, such as a span reader or a file of predictions."""

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = ...) -> list[Prediction]:
        """Return a prediction for each example of each data set, in order, without looking at the gold answers."""
