"""One run's score on each of its questions. The store fills these, and a `ScoreMatrix` aligns them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine.evaluation.mistakes import KINDS
from rqa_console.analysis.intervals import Floats, Ints
from rqa_console.analysis.relabelling import Labels
from rqa_console.analysis.samples import Training
from rqa_console.workspace.answers import ScoredQuestion
from rqa_console.workspace.costs import Cost
from rqa_console.workspace.run import Run

Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class SplitScores:
    """One run's scores on one split. Each array has an entry for each of the questions."""

    questions: Sequence[ScoredQuestion]
    """Splits with the same questions in the same order share this very list, which makes aligning them free."""
    metrics: Mapping[str, tuple[Floats, Floats]]
    """For each metric by name, the questions' scores and their weights."""
    mistakes: Ints
    """The index in `KINDS` of the kind of mistake, or -1 for a right answer."""
    abstained: Bools
    trained_on: Bools
    """Whether the run or an ancestor trained on the question's passage."""
    chosen_on: Bools
    """Whether the question was used to select the weights or the settings of the run or an ancestor."""
    confidence: Floats
    """NaN where the system gave none."""
    cost: Cost
    has_new_label: Bools = field(default_factory=lambda: np.zeros(0, bool))
    label_changed: Bools = field(default_factory=lambda: np.zeros(0, bool))
    """If the run was rescored: whether the other labels have the question, and whether they change its answers."""

    @property
    def has_text(self) -> Bools:
        """Whether the system gave an answer, as opposed to abstaining or giving nothing."""
        has_text: Bools = ~self.abstained & (self.mistakes != KINDS.index("missing"))
        return has_text

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each question's index, by its key."""
        return {question.key: position for position, question in enumerate(self.questions)}


@dataclass(frozen=True)
class RunScores:
    """One run's per-question scores by split, and what is needed to group the run with its other seeds."""

    run: Run
    decoder: str
    splits: Mapping[str, SplitScores]
    method_key: Hashable
    """Equal for runs that differ only in their seeds and folds, or in those of their ancestors."""
    training: Training
    labels: Labels | None = None
    """The gold answers that the run was rescored against, if any."""
