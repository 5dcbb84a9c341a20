"""One run's score on each of its questions. The store fills these, and a `ScoreMatrix` aligns them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rqa_console.analysis.intervals import Floats, Ints
from rqa_console.analysis.samples import Training
from rqa_console.workspace.answers import ScoredQuestion
from rqa_console.workspace.views import Run

Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class SplitScores:
    """Each array has an entry for each of the questions."""

    questions: Sequence[ScoredQuestion]
    """Splits with the same questions in the same order share this very list, which makes aligning them free."""
    metrics: Mapping[str, tuple[Floats, Floats]]
    """By name, each question's score and weight."""
    mistakes: Ints
    """The place of its kind of mistake in `KINDS`, or -1."""
    abstained: Bools
    trained_on: Bools
    """The run or an ancestor trained on its passage."""
    chosen_on: Bools
    """It helped to choose the weights or the settings of the run or an ancestor."""

    @cached_property
    def positions(self) -> dict[str, int]:
        """By each question's key."""
        return {question.key: position for position, question in enumerate(self.questions)}


@dataclass(frozen=True)
class RunScores:
    run: Run
    decoder: str
    splits: Mapping[str, SplitScores]
    method_key: Hashable
    """Equal for runs that differ only in their seeds and folds, or in those of their ancestors."""
    training: Training
