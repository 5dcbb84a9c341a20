"""The verdict on a claim that one method beats another, or does not by more than a margin."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, Self

import numpy as np

from engine.evaluation.diagnosis import SUSPECT
from rqa_console.reports.scores.comparison import FEW_PASSAGES, Comparison, Row, Side, compare
from rqa_console.reports.scores.statistics import Estimate, estimate

ClaimVerdict = Literal["supported", "contradicted", "inconclusive", "pending"]
_POWER = 0.8
_FACTORS = (1.5, 2, 3, 5, 7, 10, 20, 50, 100)


@dataclass(frozen=True)
class Contrast:
    """One side against another, as a claim or a part of one has them."""

    comparison: Comparison
    """Its rows are the side that the claim is about, and then the other."""
    estimate: Estimate
    margin: float | None
    """Set for a claim of no gain."""
    tail: float
    """The chance that the true difference lies beyond one end of the interval."""

    @classmethod
    def of(cls, side: Side, other: Side, margin: float | None, tail: float, paired_seeds: bool = False) -> Self:
        found = compare([side, other], against_first=False)
        grades = [
            [
                [run.splits[split][key] for key in found.questions]
                for run, split in zip(row.side.runs, row.splits, strict=True)
            ]
            for row in found.rows
        ]
        ahead, behind = (np.array([[grade.f1 for grade in seed] for seed in seeds]) for seeds in grades)
        passages, datasets = zip(*((grade.passage, grade.dataset) for grade in grades[0][0]), strict=True)
        return cls(found, estimate(ahead, behind, passages, datasets, paired_seeds), margin, tail)

    @cached_property
    def reach(self) -> float:
        return self.estimate.reach(self.tail)

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate.delta - self.reach, self.estimate.delta + self.reach

    @property
    def lead(self) -> float:
        """How far the difference lies on the claim's side of 0, or of the margin."""
        return self.estimate.delta if self.margin is None else self.margin - self.estimate.delta

    @property
    def strength(self) -> float:
        """Above 1, the whole interval is on the claim's side. Below -1, it is all on the other."""
        return self.lead / self.reach if self.reach else math.copysign(math.inf, self.lead) if self.lead else 0.0

    @property
    def obstacle(self) -> str | None:
        """Why no interval could settle it."""
        if self.estimate.passages.size < FEW_PASSAGES:
            return f"It was scored on under {FEW_PASSAGES} passages."
        # A run that answers nothing can score well, and two of them agree exactly.
        favoured = self.comparison.rows[0 if (self.lead > 0) == (self.margin is None) else 1]
        rows: Sequence[Row] = [favoured] if self.estimate.delta else self.comparison.rows
        faults = (f"{row.side.name} {w['kind']}" for row in rows for w in row.warnings if w["kind"] in SUSPECT)
        return next((f"A run of {fault}, so its score shows nothing." for fault in faults), None)

    @property
    def verdict(self) -> ClaimVerdict:
        if self.obstacle or abs(self.strength) <= 1:
            return "inconclusive"
        return "supported" if self.lead > 0 else "contradicted"

    def to_settle(self) -> str:
        """What would give a verdict four times in five, if the true difference is the one that was seen."""
        if self.obstacle:
            return self.obstacle
        questions, seeds = len(self.comparison.questions), max(len(row.side.runs) for row in self.comparison.rows)

        def least(factors: Iterable[tuple[float, float]]) -> str | None:
            """Each is a factor for the questions, and one for the seeds."""
            for more_questions, more_seeds in sorted(factors, key=math.prod):
                then = self.estimate.scaled(more_questions, more_seeds)
                if abs(self.lead) > then.reach(self.tail) + then.reach(1 - _POWER):
                    rounded = float(f"{questions * more_questions:.2g}")
                    needs = {
                        f"{rounded:,.0f} questions": more_questions,
                        f"{round(seeds * more_seeds)} seeds": more_seeds,
                    }
                    return " and ".join(need for need, factor in needs.items() if factor > 1)
            return None

        alone = least(product(_FACTORS, [1])), least(product([1], _FACTORS))
        if way := " or ".join(filter(None, alone)) or least(product(_FACTORS, _FACTORS)):
            return f"About {way} would settle it."
        line = "0" if self.margin is None else "the margin"
        return (
            f"The difference is so near {line} that {_FACTORS[-1]} times the questions and seeds would not settle it."
        )


def deciding(contrasts: Sequence[Contrast]) -> Contrast:
    """A claim holds only if all its parts do, so its verdict is that of the weakest."""
    return min(
        contrasts, key=lambda one: (("contradicted", "inconclusive", "supported").index(one.verdict), one.strength)
    )
