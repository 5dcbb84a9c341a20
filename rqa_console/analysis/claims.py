"""The verdict on a claim that one method beats another, or does not by more than a margin."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal

from engine.evaluation.diagnosis import SUSPECT
from rqa_console.analysis.comparison import Comparison, ComparisonRow
from rqa_console.analysis.intervals import Estimate
from rqa_console.analysis.samples import MIN_SEEDS, Contrast

ClaimVerdict = Literal["supported", "contradicted", "inconclusive", "pending"]
_FACTORS = (1.5, 2, 3, 5, 7, 10, 20, 50, 100)


@dataclass(frozen=True)
class ClaimTest:
    """One method against another, as a claim or a part of one has them."""

    comparison: Comparison
    """Its rows are the method that the claim is about, and then the other."""
    margin: float | None
    """Set for a claim of no gain."""
    tail: float
    """The chance that the true difference lies beyond one end of the interval."""

    @cached_property
    def contrast(self) -> Contrast:
        return self.comparison.matrix.case(0, 1, self.comparison.metric).contrast

    @property
    def estimate(self) -> Estimate:
        return self.contrast.estimate

    @cached_property
    def half_width(self) -> float:
        return self.estimate.half_width(self.tail)

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate.delta - self.half_width, self.estimate.delta + self.half_width

    @property
    def signed_margin(self) -> float:
        """How far the difference lies on the claim's side of 0, or of the margin."""
        return self.estimate.delta if self.margin is None else self.margin - self.estimate.delta

    @property
    def strength(self) -> float:
        """Above 1, the whole interval is on the claim's side. Below -1, it is all on the other."""
        if self.half_width:
            return self.signed_margin / self.half_width
        return math.copysign(math.inf, self.signed_margin) if self.signed_margin else 0.0

    @property
    def why_undecidable(self) -> str | None:
        """Why no interval could settle it. These are the cases that a table calls unknown, suspect or ahead."""
        shortage = self.contrast.clusters.shortage
        if shortage:
            return f"It was scored on {shortage}."
        is_for_the_first = (self.signed_margin > 0) == (self.margin is None)
        favoured = self.comparison.rows[0 if is_for_the_first else 1]
        # A run that answers nothing can score well, and two of them agree exactly.
        rows: Sequence[ComparisonRow] = [favoured] if self.estimate.delta else self.comparison.rows
        for row in rows:
            for warning in row.warnings:
                if warning["kind"] in SUSPECT:
                    return f"A run of {row.method.name} {warning['kind']}, so its score shows nothing."
        if not self.contrast.has_enough_seeds:
            return f"A claim about trained models needs {MIN_SEEDS} seeds of each, and its interval here has no seeds."
        if favoured.tuned and abs(self.strength) > 1:
            return f"{favoured.method.name} was tuned on these same questions. Test data would settle it."
        return None

    @property
    def verdict(self) -> ClaimVerdict:
        if self.why_undecidable or abs(self.strength) <= 1:
            return "inconclusive"
        return "supported" if self.signed_margin > 0 else "contradicted"

    def to_settle(self) -> str:
        """What would give a verdict four times in five, if the true difference is the one that was seen."""
        if self.why_undecidable:
            return self.why_undecidable
        alone = [self._least(product(_FACTORS, [1])), self._least(product([1], _FACTORS))]
        way = " or ".join(filter(None, alone)) or self._least(product(_FACTORS, _FACTORS))
        if way:
            return f"About {way} would settle it."
        line = "0" if self.margin is None else "the margin"
        most = _FACTORS[-1]
        return f"The difference is so near {line} that {most} times the questions and seeds would not settle it."

    def _least(self, factors: Iterable[tuple[float, float]]) -> str | None:
        """The smallest sufficient sample, of those that have so many times the questions and the seeds."""
        questions = len(self.comparison.matrix.questions)
        seeds = max(len(row.method.seeds) for row in self.comparison.rows)
        for more_questions, more_seeds in sorted(factors, key=math.prod):
            if abs(self.signed_margin) > self.estimate.scaled(more_questions, more_seeds).detectable(self.tail):
                needs = []
                if more_questions > 1:
                    rounded = float(f"{questions * more_questions:.2g}")
                    needs.append(f"{rounded:,.0f} questions")
                if more_seeds > 1:
                    needs.append(f"{round(seeds * more_seeds)} seeds")
                return " and ".join(needs)
        return None


def weakest(tests: Sequence[ClaimTest]) -> ClaimTest:
    """A claim holds only if all its parts do, so its verdict is that of this one."""
    order = ("contradicted", "inconclusive", "supported")
    return min(tests, key=lambda test: (order.index(test.verdict), test.strength))
