"""Testing a study's claims: the runs that each one compares, and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

from engine.errors import InputError
from engine.evaluation.metric_registry import find_metric
from rqa_console.analysis.claims import ClaimTest, ClaimVerdict, least_supportive_test
from rqa_console.analysis.intervals import LEVEL
from rqa_console.analysis.lineage import Lineages
from rqa_console.studies.definition import ClaimKeys, RunSelector, TableKeys
from rqa_console.studies.planned_runs import (
    SeedGroup,
    best_ofs_per,
    filter_planned_runs,
    seed_group_name,
    seed_groups,
    shorten_group_name,
)
from rqa_console.studies.planning import Plan
from rqa_console.studies.report.section import ScoreLoader, SectionInputs

MAX_COMPARISONS = 200


class ClaimSide(NamedTuple):
    """A seed group on one side of a claim's comparison."""

    group: SeedGroup
    is_decided: bool = True
    """False while the group only leads a best-of selection that has not finished."""
    is_winner: bool = False
    """Whether the group was picked from several for its validation score."""

    @property
    def name(self) -> str:
        return shorten_group_name(seed_group_name(self.group))


class ClaimComparison(NamedTuple):
    """One of a claim's comparisons: a seed group that the claim is about, against one on the other side."""

    side: ClaimSide
    other: ClaimSide
    test: ClaimTest | None = None
    """The statistical test, once both sides' runs are done."""
    problem: str | None = None
    """Why the two sides cannot be compared, if they cannot."""

    @property
    def name(self) -> str:
        return f"{self.side.name} against {self.other.name}"

    @property
    def verdict(self) -> ClaimVerdict:
        """The statistical test's verdict. Without a test, it is "pending", unless a problem rules the test out."""
        if self.test:
            return self.test.verdict
        return "inconclusive" if self.problem else "pending"


@dataclass(frozen=True)
class Claim:
    """A claim, and what the study's runs show about it."""

    definition: ClaimKeys
    comparisons: Sequence[ClaimComparison]
    problem: str | None = None
    """Why the claim cannot be tested, if it cannot."""
    by_own_decoder: "Claim | None" = None
    """The same claim tested with the runs' own decoder, if the claim names another one."""

    @cached_property
    def deciding_comparison(self) -> ClaimComparison | None:
        """The weakest comparison, which gives the claim its verdict. None until every comparison has been tested."""
        tests = [comparison.test for comparison in self.comparisons if comparison.test]
        if not tests or len(tests) < len(self.comparisons):
            return None
        weakest_test = least_supportive_test(tests)
        return next(comparison for comparison in self.comparisons if comparison.test is weakest_test)

    @property
    def verdict(self) -> ClaimVerdict:
        """The verdict of the claim's weakest comparison, once every comparison has been tested."""
        weakest_comparison = self.deciding_comparison  # None until then.
        if weakest_comparison:
            return weakest_comparison.verdict
        if any(comparison.verdict == "pending" for comparison in self.comparisons):
            return "pending"
        return "inconclusive"

    @cached_property
    def remarks(self) -> list[str]:
        """Sentences that qualify the verdict, or that say why the claim could not be tested.

        `deciding_comparison` is the claim's weakest comparison. It is None until all have been tested.
        """
        if not self.deciding_comparison or not self.deciding_comparison.test:
            problems = [self.problem, *(comparison.problem for comparison in self.comparisons)]
            return [problem for problem in dict.fromkeys(problems) if problem]

        remarks = []
        total = len(self.comparisons)
        if total > 1:
            supported = sum(comparison.verdict == "supported" for comparison in self.comparisons)
            remarks.append(
                f"Supported in {supported} of {total} comparisons. The weakest is {self.deciding_comparison.name}."
            )
        if self.verdict == "inconclusive":
            remarks.append(self.deciding_comparison.test.what_would_decide())
        tests = [comparison.test for comparison in self.comparisons if comparison.test]
        scores_are_optimistic = any(row.tuned for test in tests for row in test.comparison.rows)
        if scores_are_optimistic:
            remarks.append("Some scores are optimistic, because the same questions were used for model selection.")

        retest = self.by_own_decoder  # The same claim with the runs' own decoder, if the claim names another.
        if retest and retest.verdict != self.verdict and retest.deciding_comparison and retest.deciding_comparison.test:
            claim_side = retest.deciding_comparison.test.comparison.rows[0]
            first_run_scores = claim_side.method.first_run_scores
            decoder = first_run_scores.decoder
            remarks.append(f"With the runs' own decoder, {decoder}, it is {retest.verdict}: {retest.difference_text}.")
        return remarks

    @property
    def difference_text(self) -> str:
        """The weakest comparison's difference, such as "+2.10 F1 (+0.40 to +3.80)". Empty if there is none yet."""
        weakest_comparison = self.deciding_comparison
        delta, low, high = _delta_and_interval(weakest_comparison)
        if delta is None:
            return ""
        return f"{delta:+z.2f} {metric_title(self.definition.metric)} ({low:+z.2f} to {high:+z.2f})"

    @property
    def sentence(self) -> str:
        """The claim, its verdict, its difference and its remarks, as one paragraph."""
        outcome: str = self.verdict
        if self.difference_text:
            outcome += f", {self.difference_text}"
        return " ".join([f"{self.definition.claim.rstrip('. ')}: {outcome}.", *self.remarks])

    def as_dict(self) -> dict[str, Any]:
        """The claim as it appears in `rqa study report --json`."""
        weakest_comparison = self.deciding_comparison
        return {
            "claim": self.definition.claim,
            "metric": self.definition.metric,
            **self._difference_as_dict(weakest_comparison),
            "verdict": self.verdict,
            "margin": self.definition.margin,
            "remarks": self.remarks,
            "comparisons": [self._comparison_as_dict(comparison) for comparison in self.comparisons],
        }

    def _comparison_as_dict(self, comparison: ClaimComparison) -> dict[str, Any]:
        """One of the claim's comparisons as JSON: the two sets of runs and, once tested, their scores."""
        record: dict[str, Any] = {
            "runs": comparison.side.name,
            "against": comparison.other.name,
            "verdict": comparison.verdict,
        }
        if comparison.test:
            side_row, other_row = comparison.test.comparison.rows
            record["value"] = side_row.mean(side_row.metric)
            record["their_value"] = other_row.mean(other_row.metric)
        return record | self._difference_as_dict(comparison)

    def _difference_as_dict(self, comparison: ClaimComparison | None) -> dict[str, float | None]:
        """A comparison's difference and interval as JSON keys. The `delta_f1` keys are set only if the metric is F1."""
        delta, low, high = _delta_and_interval(comparison)
        record = {"delta": delta, "delta_low": low, "delta_high": high}
        f1_record = {"delta_f1": delta, "delta_f1_low": low, "delta_f1_high": high}
        if self.definition.metric != "f1":
            f1_record = dict.fromkeys(f1_record)
        return record | f1_record


def claim_comparisons(plan: Plan, definition: ClaimKeys) -> list[ClaimComparison]:
    """The pairs of seed groups that a claim compares, as yet untested.

    Raises an InputError if there is nothing to compare, as when `--set` has removed the claim's runs from the study.
    """
    comparisons = []
    # A claim is a chain, such as "A beats B, which beats C", in which each link's runs are compared with the next's.
    for sides, others in pairwise(_select_sides(plan, selector) for selector in definition.selectors):
        pairs = [
            ClaimComparison(side, other)
            for side, other in product(sides, others)
            if _are_comparable(side, other, definition.per)
        ]
        if not pairs:
            raise InputError(
                "The claim needs two different sets of runs with the same `per` values and left-out data set."
            )
        comparisons += pairs
    if len(comparisons) > MAX_COMPARISONS:
        raise InputError(
            f"The claim makes {len(comparisons):,} comparisons, and the limit is {MAX_COMPARISONS}. "
            "Narrow it with where, best or per."
        )
    return comparisons


def _are_comparable(side: ClaimSide, other: ClaimSide, per: Sequence[str]) -> bool:
    """Whether a claim compares these two groups of runs.

    They must be different groups that agree on the fields in `per`, and leave the same data set out of training.
    """
    # A group's runs differ only in seed and fold, so the first stands for them all.
    first, second = side.group[0], other.group[0]
    return first is not second and all(first.value(name) == second.value(name) for name in (*per, "leave_out"))


def _select_sides(plan: Plan, selector: RunSelector) -> list[ClaimSide]:
    """The seed groups that one of a claim's selectors names. For `best`, those are the leaders so far."""
    runs = filter_planned_runs(plan.stages[selector.source], selector.where)
    if not runs:
        raise InputError(f"No run of {selector.source} matches the claim's `where`.")
    if not selector.best:
        return [ClaimSide(group) for group in seed_groups(runs)]
    if not all(run.spec.val for run in runs):
        raise InputError(f"The stage {selector.best} has no val data to rank its runs by.")
    # The runs are ranked separately for each value of the `per` fields, and for each data set left out of training.
    # A ranking's `leader` is its best group so far, which becomes its `winner` once all have finished.
    return [
        ClaimSide(best_of.leader, is_decided=best_of.winner is not None, is_winner=len(best_of.candidates) > 1)
        for best_of in best_ofs_per(runs, [*selector.per, "leave_out"], plan.outcomes, selector.metric)
    ]


def judge_claims(plan: Plan, load_scores: ScoreLoader, lineages: Lineages) -> list[Claim]:
    """Test each of the study's claims, as far as its runs have finished."""
    claims = []
    for definition in plan.study.definition.claims:
        # Scores are loaded through `SectionInputs`, which needs a table. This one is never shown.
        table_options = TableKeys(title="", stages=[definition.runs.source], metric=definition.metric)
        inputs = SectionInputs(plan, table_options, load_scores, lineages, caveats=())
        claim = _judge_claim(inputs, definition, definition.decoder)
        # A claim that was tested with another decoder than its runs' own is tested with theirs too.
        weakest_comparison = claim.deciding_comparison
        if weakest_comparison and definition.decoder not in (None, weakest_comparison.side.group[0].value("decoder")):
            claim = replace(claim, by_own_decoder=_judge_claim(inputs, definition, decoder=None))
        claims.append(claim)
    return claims


def _judge_claim(inputs: SectionInputs, definition: ClaimKeys, decoder: str | None) -> Claim:
    """Test one claim with `decoder`, or with the runs' own decoder if that is None."""
    try:
        find_metric(definition.metric)  # This raises if the metric's plug-in is missing.
        comparisons = claim_comparisons(inputs.plan, definition)
    except InputError as error:
        return Claim(definition, [], str(error))
    # The significance level is shared equally among the claims, and then among this one's comparisons (Bonferroni).
    # Holm's correction gives no intervals, which a claim of no gain needs, and would make each claim wait for the rest.
    claim_count = len(inputs.plan.study.definition.claims)
    tail = LEVEL / 2 / claim_count / len(comparisons)  # The significance level's share for one end of one interval.
    return Claim(
        definition, [_run_test(inputs, comparison, decoder, definition.margin, tail) for comparison in comparisons]
    )


def _run_test(
    inputs: SectionInputs, comparison: ClaimComparison, decoder: str | None, margin: float | None, tail: float
) -> ClaimComparison:
    """The comparison with its test or its problem filled in, or unchanged if a side has not finished.

    `tail` is the probability that the true difference lies beyond one end of the interval.
    """
    sides = (comparison.side, comparison.other)
    if not all(side.is_decided and inputs.finished_run_ids(side.group) for side in sides):
        return comparison
    try:
        # A side's runs, one for each seed and fold, are known by the first. A winner was picked for its val score.
        winners = [side.group[0] for side in sides if side.is_winner]
        methods = inputs.load_methods([side.group for side in sides], decoder, winners)
        scores = inputs.compare([methods[side.group[0]] for side in sides], against_first=False)
        test = ClaimTest(scores, margin, tail)
        test.verdict  # noqa: B018 - The verdict is computed lazily, and raises if the two cannot be compared.
    except InputError as error:
        return comparison._replace(problem=str(error))
    return comparison._replace(test=test)


def metric_title(metric: str) -> str:
    """A metric's title, or its name if its plug-in is not loaded."""
    try:
        return find_metric(metric).title
    except InputError:
        return metric


def _delta_and_interval(comparison: ClaimComparison | None) -> tuple[float | None, float | None, float | None]:
    """A comparison's difference and the ends of its interval. All are None until it has been tested."""
    if not comparison or not comparison.test:
        return None, None, None
    low, high = comparison.test.interval
    return comparison.test.estimate.delta, low, high
