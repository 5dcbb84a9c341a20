"""What every system has in common: it takes examples and gives predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from engine.data.examples import DataSet
from engine.events import OnProgress


@dataclass(frozen=True, slots=True)
class Prediction:
    """A system's answer to one question. The empty text means that it abstained."""

    text: str
    start: int | None = None
    """Where the text stands in the passage. None if it is no quotation, or its place is not known."""
    confidence: float | None = None
    is_missing: bool = False
    """The system gave nothing for this question. That scores 0, even where abstaining would be right."""
    extras: Mapping[str, float] = field(default_factory=dict)
    """Further numbers to store with it, by name."""


class System(Protocol):
    """Answers questions. A span reader is one, and so is a file of predictions."""

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = ...) -> list[Prediction]:
        """A prediction for each example of each data set, in order. It must not look at the gold answers."""
