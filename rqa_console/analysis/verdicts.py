"""What a difference shows. Every table's verdicts come from `judge`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from engine.evaluation.diagnosis import SUSPECT
from rqa_console.analysis.intervals import LEVEL, Difference, holm
from rqa_console.analysis.samples import Contrast
from rqa_console.workspace.views import Run

Verdict = Literal["better", "worse", "ahead", "behind", "within noise", "suspect", "unknown"]
SHOWS_A_DIFFERENCE: tuple[Verdict, ...] = ("better", "worse", "ahead", "behind", "suspect")


class Case(NamedTuple):
    """A contrast, and what else its verdict depends on."""

    contrast: Contrast
    doubts_a_gain: bool = False
    """The method has a run that collapsed or diverged, or was tuned on these questions."""
    doubts_a_loss: bool = False
    """The reference was tuned on these questions, so its lead may be luck."""
    is_same_method: bool = False


class JudgedDifference(NamedTuple):
    """A difference and its verdict."""

    difference: Difference
    p_holm: float
    verdict: Verdict
    detectable: float
    """The smallest true difference that would have got a verdict four times in five."""
    case: Case


def judge(cases: Sequence[Case]) -> list[JudgedDifference]:
    """The verdicts of one table. The chance that any of them is due to noise is at most `LEVEL`."""
    differences = [case.contrast.estimate.difference for case in cases]
    corrected = holm([difference.p for difference in differences])
    findings = []
    for case, difference, p in zip(cases, differences, corrected, strict=True):
        detectable = case.contrast.estimate.detectable(LEVEL / 2 / len(cases))
        findings.append(JudgedDifference(difference, p, _verdict(case, difference.delta, p), detectable, case))
    return findings


def has_broken_run(runs: Sequence[Run]) -> bool:
    """Whether one of them collapsed or diverged."""
    return any(warning["kind"] in SUSPECT for run in runs for warning in run.warnings)


def _verdict(case: Case, delta: float, p: float) -> Verdict:
    if case.contrast.clusters.shortage:
        return "unknown"
    if p >= LEVEL or case.is_same_method:
        return "within noise"
    is_gain = delta > 0
    if case.doubts_a_gain if is_gain else case.doubts_a_loss:
        return "suspect"
    if case.contrast.has_enough_seeds:
        return "better" if is_gain else "worse"
    return "ahead" if is_gain else "behind"
