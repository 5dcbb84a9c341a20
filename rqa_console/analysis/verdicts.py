"""Turning estimated differences into verdicts, such as "better" or "within noise". Every table uses `judge`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from engine.evaluation.diagnosis import SUSPECT
from rqa_console.analysis.intervals import LEVEL, Difference, holm_adjust
from rqa_console.analysis.samples import Contrast
from rqa_console.workspace.run import Run

Verdict = Literal["better", "worse", "ahead", "behind", "within noise", "suspect", "unknown"]
SHOWS_A_DIFFERENCE: tuple[Verdict, ...] = ("better", "worse", "ahead", "behind", "suspect")


class Case(NamedTuple):
    """A method's difference from a reference, and the other facts that its verdict depends on."""

    contrast: Contrast
    gain_is_suspect: bool = False
    """The method has a run that collapsed or diverged, or these questions were used for its model selection."""
    loss_is_suspect: bool = False
    """These questions were used for the reference's model selection, so the reference's score is optimistic."""
    is_same_method: bool = False
    """The two sides differ only in their seeds."""


class JudgedDifference(NamedTuple):
    """A difference and its verdict."""

    difference: Difference
    p_holm: float
    """The p-value after Holm's correction for the table's other comparisons."""
    verdict: Verdict
    detectable: float
    """The minimum detectable effect: the smallest true difference that would be significant 80% of the time."""
    case: Case


def judge(cases: Sequence[Case]) -> list[JudgedDifference]:
    """The verdicts for all the comparisons of one table, with a family-wise error rate of at most `LEVEL`.

    A case is one method's estimated difference from a reference, with any reasons to doubt it.
    """
    differences = [case.contrast.estimate.difference for case in cases]
    adjusted_p_values = holm_adjust([difference.p for difference in differences])
    judged = []
    for case, difference, p in zip(cases, differences, adjusted_p_values, strict=True):
        # The smallest difference that the test could detect is given at the strictest level that Holm's method uses.
        bonferroni_tail = LEVEL / 2 / len(cases)
        detectable = case.contrast.estimate.minimum_detectable_effect(bonferroni_tail)
        judged.append(JudgedDifference(difference, p, _verdict(case, difference.delta, p), detectable, case))
    return judged


def has_broken_run(runs: Sequence[Run]) -> bool:
    """Whether any of the runs collapsed or diverged."""
    return any(warning["kind"] in SUSPECT for run in runs for warning in run.warnings)


def _verdict(case: Case, delta: float, p: float) -> Verdict:
    """The verdict on a difference `delta` whose adjusted p-value is `p`.

    A significant difference is suspect if the side that leads was tuned on these questions, or if it is a gain by a run
    that collapsed or diverged.
    """
    if case.contrast.clusters.shortage:  # There are too few passages or documents.
        return "unknown"
    if p >= LEVEL or case.is_same_method:  # Runs of one method differ only in their seeds.
        return "within noise"
    is_gain = delta > 0
    is_suspect = case.gain_is_suspect if is_gain else case.loss_is_suspect
    if is_suspect:
        return "suspect"
    if case.contrast.has_enough_seeds:
        return "better" if is_gain else "worse"
    # These very models differ, but training them again might not show it.
    return "ahead" if is_gain else "behind"
