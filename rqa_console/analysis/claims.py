"""The verdict on a claim that one method beats another, or gains no more than a margin over it."""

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
_GROWTH_FACTORS = (1.5, 2, 3, 5, 7, 10, 20, 50, 100)
"""The multiples of the present questions and seeds that are tried, to see what would decide a claim."""


@dataclass(frozen=True)
class ClaimTest:
    """The significance test of a claim about two methods, or of one part of a claim about several."""

    comparison: Comparison
    """Its first row is the method that the claim is about, and its second the method that it is compared with."""
    margin: float | None
    """For a claim of no gain, the largest gain that counts as none. None for a claim that the first method wins."""
    tail: float
    """The probability that the interval leaves beyond each of its ends."""

    @cached_property
    def contrast(self) -> Contrast:
        """The first method's score minus the second's."""
        return self.comparison.matrix.compare_rows(0, 1, self.comparison.metric).contrast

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
        """How far the difference lies on the claim's side of 0, or of `margin`. It is negative on the other side.

        With no `margin` the claim is of a gain. With one, it is that any gain is at most `margin`.
        """
        if self.margin is None:
            return self.estimate.delta
        return self.margin - self.estimate.delta

    @property
    def strength(self) -> float:
        """How far the measured difference lies on the claimed side, in half-widths of its confidence interval.

        Above 1, the whole interval supports the claim. Below -1, none of it does.
        """
        if self.half_width:
            return self.signed_margin / self.half_width
        if self.signed_margin:
            return math.copysign(math.inf, self.signed_margin)
        return 0.0

    @property
    def why_undecidable(self) -> str | None:
        """Why the claim can have no verdict whatever its interval, or None if it can have one.

        The reasons are too little data, a failed training, too few seeds, and tuning on the scored questions.
        """
        shortage = self.contrast.clusters.shortage
        if shortage:  # A phrase such as "under 20 passages".
            return f"It was scored on {shortage}."

        claims_a_gain = self.margin is None  # Otherwise, the claim is that any gain is at most `margin`.
        first, second = self.comparison.rows[:2]
        # The method that the result speaks for: the first if it seems to gain, and otherwise the second.
        favoured = first if self._estimate_agrees_with_claim == claims_a_gain else second

        # A run that answers nothing can score well, and two such runs tie exactly. So a tie has both sides checked.
        rows_to_check: Sequence[ComparisonRow] = [favoured] if self.estimate.delta else self.comparison.rows
        for row in rows_to_check:
            for warning in row.warnings:
                if warning["kind"] in SUSPECT:  # The kind is "collapsed" or "diverged".
                    return f"A run of {row.method.name} {warning['kind']}, so its score shows nothing."
        if not self.contrast.has_enough_seeds:
            return f"A claim about trained models needs {MIN_SEEDS} seeds of each method. Run more seeds."
        if favoured.tuned and not self._interval_spans_boundary:
            return f"{favoured.method.name} was tuned on these same questions. Test data would decide it."
        return None

    @property
    def verdict(self) -> ClaimVerdict:
        """Supported or contradicted if the whole confidence interval agrees or disagrees with the claim."""
        if self.why_undecidable or self._interval_spans_boundary:
            return "inconclusive"
        return "supported" if self._estimate_agrees_with_claim else "contradicted"

    @property
    def _interval_spans_boundary(self) -> bool:
        """Whether the confidence interval holds both differences that fit the claim and ones that do not."""
        return abs(self.strength) <= 1  # The estimate's distance from that boundary, in half-widths of the interval.

    @property
    def _estimate_agrees_with_claim(self) -> bool:
        """Whether the measured difference is as claimed, leaving its uncertainty aside."""
        return self.signed_margin > 0

    def what_would_decide(self) -> str:
        """A sentence on what would give a verdict with 80% power, if the true difference is the observed one."""
        if self.why_undecidable:
            return self.why_undecidable
        # Try multiples of the questions alone, of the seeds alone, and then of both.
        more_questions = self._smallest_sufficient_sample(_GROWTH_FACTORS, [1])
        more_seeds = self._smallest_sufficient_sample([1], _GROWTH_FACTORS)
        needed: str | None = " or ".join(sample for sample in (more_questions, more_seeds) if sample)
        if not needed:
            needed = self._smallest_sufficient_sample(_GROWTH_FACTORS, _GROWTH_FACTORS)
        if needed:
            return f"About {needed} would decide it."
        # A claim with a margin says that any gain is at most that large. One without says that there is a gain.
        boundary = "0" if self.margin is None else "the margin"
        most = _GROWTH_FACTORS[-1]
        return f"The difference is so near {boundary} that {most} times the questions and seeds would not decide it."

    def _smallest_sufficient_sample(
        self, question_factors: Iterable[float], seed_factors: Iterable[float]
    ) -> str | None:
        """The cheapest of these multiples of the questions and seeds that would detect the difference, in words.

        Returns a text such as "5,000 questions and 6 seeds", or None if no multiple is enough.
        """
        questions = len(self.comparison.matrix.questions)
        seeds = max(len(row.method.seeds) for row in self.comparison.rows)
        for question_factor, seed_factor in sorted(product(question_factors, seed_factors), key=math.prod):
            larger_sample = self.estimate.scaled(question_factor, seed_factor)
            # The effect to detect is the measured difference's distance from the value at which the claim turns false.
            if abs(self.signed_margin) > larger_sample.minimum_detectable_effect(self.tail):
                needs = []
                if question_factor > 1:
                    two_significant_digits = float(f"{questions * question_factor:.2g}")
                    needs.append(f"{two_significant_digits:,.0f} questions")
                if seed_factor > 1:
                    needs.append(f"{round(seeds * seed_factor)} seeds")
                return " and ".join(needs)
        return None


def least_supportive_test(tests: Sequence[ClaimTest]) -> ClaimTest:
    """The test that supports its claim least. A claim holds only if all its parts do, so this one gives its verdict."""
    worst_first = ("contradicted", "inconclusive", "supported")
    return min(tests, key=lambda test: (worst_first.index(test.verdict), test.strength))
