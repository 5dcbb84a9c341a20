"""Choosing thresholds from a run's stored scores, and seeing how they fare on other questions."""

import hashlib
import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engine.errors import InputError
from rqa_console.analysis.intervals import cluster_noise
from rqa_console.analysis.samples import Clusters
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

MIN_ANSWERED, FOLDS = 10, 5
_Z = 1.96
_MOST_THRESHOLDS_TRIED = 200


class OperatingPoint(NamedTuple):
    """With no answer below `min_confidence`: the share of all questions that get one, and the share of those right."""

    min_confidence: float
    coverage: float
    accuracy: float
    answered: int


def require_confidence(run: Run, answers: Sequence[Answer]) -> None:
    given = [answer for answer in answers if answer.text]
    lacking = sum(answer.confidence is None for answer in given)
    if not lacking:
        return
    if lacking < len(given):
        raise InputError(f"{run.title} has no confidence for {lacking:,} of its {len(given):,} answers. Fill those in.")
    if run.recipe == "score":
        hint = "Score its file again, and name their column with --confidence-column."
    else:
        hint = f"`rqa run eval --from {run.id} --val DATA` makes them."
    raise InputError(f"{run.title} has no stored confidences. {hint}")


def is_right(answer: Answer, min_f1: float | None) -> bool:
    """By exact match or, if it is given, by an F1 of at least `min_f1`."""
    return bool(answer.em) if min_f1 is None else answer.f1 >= min_f1


def risk_coverage(answers: Sequence[Answer], min_f1: float | None = None) -> list[OperatingPoint]:
    """From the surest answer down. Where the run abstained, it gave no answer at any threshold."""
    points = {}
    right = 0
    for count, answer in enumerate(_surest_first(answers), 1):
        right += is_right(answer, min_f1)
        confidence = answer.confidence or 0.0
        # Of answers that tie, only the last gives a point, since no threshold can part them.
        points[confidence] = OperatingPoint(confidence, 100 * count / len(answers), 100 * right / count, count)
    return list(points.values())


def safe_threshold(answers: Sequence[Answer], accuracy: float, min_f1: float | None = None) -> OperatingPoint | None:
    """The lowest threshold at which the lower end of the accuracy's 95% interval reaches the target.

    Going by the observed accuracy would stop wherever luck last lifted the curve, and miss half of the time.
    """
    ranked = _surest_first(answers)
    right = np.array([is_right(answer, min_f1) for answer in ranked], dtype=float)
    passages = Clusters.of([answer.passage for answer in ranked]).of_question
    points = [point for point in risk_coverage(answers, min_f1) if point.answered >= MIN_ANSWERED]
    stride = max(1, len(points) // _MOST_THRESHOLDS_TRIED)
    for point in points[::-stride]:
        if point.accuracy >= accuracy and _interval(right[: point.answered], passages[: point.answered])[0] >= accuracy:
            below = ranked[point.answered].confidence if point.answered < len(ranked) else None
            return point._replace(min_confidence=_short_threshold(point.min_confidence, below))
    return None


def calibrate(
    run: Run, val: Sequence[Answer], test: Sequence[Answer], accuracy: float, min_f1: float | None = None
) -> dict[str, Any]:
    """Thresholds from `val`. They are checked on `test` or, where there is none, by cross-validation on `val`."""
    if not 0 < accuracy <= 100:
        raise InputError(f"accuracy cannot be {accuracy:g}: give a percentage, such as 80.")
    if min_f1 is not None and not 0 < min_f1 <= 100:
        raise InputError(f"min_f1 cannot be {min_f1:g}: give an F1 above 0 and up to 100, such as 50.")
    if not val:
        raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
    require_confidence(run, [*val, *test])
    point = safe_threshold(val, accuracy, min_f1)
    threshold = _best_no_answer_threshold(val)

    cuts = [(val, test)]
    if not test:
        folds = [_fold(answer) for answer in val]
        cuts = [_cut(val, folds, fold) for fold in range(FOLDS)]
    checked: list[Answer] = []
    answered: list[Answer] = []
    f1s = []
    for chosen_on, held in cuts:
        checked += held
        own = safe_threshold(chosen_on, accuracy, min_f1)
        if own and point:
            answered += [answer for answer in _surest_first(held) if (answer.confidence or 0) >= own.min_confidence]
        own_threshold = _best_no_answer_threshold(chosen_on)
        f1s += [answer.f1 if own_threshold is None else _f1_at(answer, own_threshold) for answer in held]

    right = np.array([is_right(answer, min_f1) for answer in answered], dtype=float)
    passages = Clusters.of([answer.passage for answer in answered]).of_question
    low, high = _interval(right, passages) if answered else (None, None)
    usable = [one.accuracy for one in risk_coverage(val, min_f1) if one.answered >= MIN_ANSWERED]
    return {
        "wanted_accuracy": accuracy,
        "min_f1": min_f1,
        "n": len(val),
        **{name: point and getattr(point, name) for name in ("min_confidence", "coverage", "accuracy")},
        "highest_accuracy": max(usable, default=None),
        "no_answer_threshold": threshold,
        "f1_before": fmean(answer.f1 for answer in val),
        "f1": None if threshold is None else fmean(_f1_at(answer, threshold) for answer in val),
        "never_f1": 100 * fmean(not answer.gold for answer in val),
        "held_out": {
            "method": "test" if test else "cross-validation",
            "n": len(checked),
            "coverage": point and 100 * len(answered) / len(checked),
            "accuracy": 100 * float(right.mean()) if answered else None,
            "accuracy_low": low,
            "accuracy_high": high,
            "f1_before": fmean(answer.f1 for answer in checked),
            "f1": None if threshold is None else fmean(f1s),
        },
    }


def _surest_first(answers: Sequence[Answer]) -> list[Answer]:
    given = [answer for answer in answers if answer.text and answer.confidence is not None]
    return sorted(given, key=lambda answer: -(answer.confidence or 0))


def _interval(right: np.ndarray, passages: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for a share, in percent. Questions count for less as far as their passages explain them."""
    share = float(right.mean())
    size = float(len(right))
    variance = cluster_noise((right - share) / size, np.full(len(right), 1 / size), passages).variance
    if variance:
        size = min(size, share * (1 - share) / variance)
    middle = share + _Z**2 / (2 * size)
    half_width = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    scale = 100 / (1 + _Z**2 / size)
    return scale * (middle - half_width), scale * (middle + half_width)


def _short_threshold(lowest_kept: float, highest_dropped: float | None) -> float:
    """A number of few digits between two confidences. On either one, a rounding error would decide that answer."""
    if highest_dropped is None:
        return math.floor(lowest_kept * 1000) / 1000
    return _between(highest_dropped, lowest_kept)


def _between(low: float, high: float) -> float:
    """The middle of a gap, rounded as far as leaves it in the gap's middle half. It is printed as it is."""
    middle = (low + high) / 2
    for digits in range(1, 16):
        if abs(round(middle, digits) - middle) <= (high - low) / 4:
            return round(middle, digits) + 0.0
    return high


def _f1_at(answer: Answer, threshold: float) -> float:
    abstains = (answer.margin or 0) + threshold < 0
    if abstains:
        return 0.0 if answer.gold else 100.0
    return answer.span_f1 or 0.0


def _best_no_answer_threshold(answers: Sequence[Answer]) -> float | None:
    """The one with the highest F1. None if every question has an answer, or the system has no such threshold."""
    if all(answer.gold for answer in answers) or any(answer.margin is None for answer in answers):
        return None
    ranked = sorted(answers, key=lambda answer: -(answer.margin or 0))
    margins = [max(answer.margin or 0, -1e4) for answer in ranked]
    gains = [0.0, *accumulate((answer.span_f1 or 0) - 100.0 * (not answer.gold) for answer in ranked)]
    edges = [margins[0] + 2, *margins, margins[-1] - 2]
    answered = max((n for n in range(len(gains)) if edges[n] > edges[n + 1]), key=gains.__getitem__)
    return _between(-edges[answered], -edges[answered + 1])


def _fold(answer: Answer) -> int:
    return int.from_bytes(hashlib.sha256(answer.passage.encode()).digest()[:4]) % FOLDS


def _cut(answers: Sequence[Answer], folds: Sequence[int], fold: int) -> tuple[list[Answer], list[Answer]]:
    """The answers outside a fold, and those in it."""
    pairs = list(zip(answers, folds, strict=True))
    return [answer for answer, own in pairs if own != fold], [answer for answer, own in pairs if own == fold]
