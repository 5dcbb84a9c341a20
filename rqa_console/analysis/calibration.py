"""Choosing confidence and no-answer thresholds from a run's answers, and checking them on held-out data."""

import hashlib
import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engine.errors import InputError
from rqa_console.analysis.intervals import cluster_jackknife_variance
from rqa_console.analysis.samples import Clusters
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

MIN_ANSWERED = 10
"""A confidence threshold is considered only if at least this many answers pass it."""
FOLDS = 5
_Z_95 = 1.96
_MAX_THRESHOLDS_TRIED = 200
_LOWEST_MARGIN = -1e4
_MARGIN_PADDING = 2
_MAX_THRESHOLD_DIGITS = 15


class OperatingPoint(NamedTuple):
    """What results from withholding every answer whose confidence is below `min_confidence`."""

    min_confidence: float
    coverage: float
    """The percentage of all the questions that get an answer."""
    accuracy: float
    """The percentage of those answers that are right."""
    answered: int


def require_confidence(run: Run, answers: Sequence[Answer]) -> None:
    """Raise unless every answer that is not an abstention has a confidence."""
    given = [answer for answer in answers if answer.text]
    lacking = sum(answer.confidence is None for answer in given)
    if not lacking:
        return
    if lacking < len(given):
        raise InputError(
            f"{run.title} has no confidence for {lacking:,} of its {len(given):,} answers. "
            "Fill those in, so that every answer has a confidence."
        )
    if run.recipe == "score":  # The run graded a file of predictions, and has no model.
        hint = "Score its file again, and name the column of confidences with --confidence-column."
    elif run.recipe == "prompt":
        hint = "A generative model gives none."
    else:
        hint = f"`rqa run eval --from {run.id} --val DATA` makes them."
    raise InputError(f"{run.title} has no stored confidences. {hint}")


def is_right(answer: Answer, min_f1: float | None) -> bool:
    """Whether an answer counts as right: by an F1 of at least `min_f1` or, if that is None, by exact match."""
    if min_f1 is None:
        return bool(answer.em)
    return answer.f1 >= min_f1


def risk_coverage(answers: Sequence[Answer], min_f1: float | None = None) -> list[OperatingPoint]:
    """The risk-coverage curve: a point for each distinct confidence, from the highest down.

    A question on which the run abstained is unanswered at every threshold.
    """
    points_by_confidence = {}
    right = 0
    for answered, answer in enumerate(_most_confident_first(answers), 1):
        right += is_right(answer, min_f1)
        confidence = answer.confidence or 0.0
        coverage = 100 * answered / len(answers)
        # Of answers that tie, the last overwrites the others' points, since no threshold can separate them.
        points_by_confidence[confidence] = OperatingPoint(confidence, coverage, 100 * right / answered, answered)
    return list(points_by_confidence.values())


def safe_threshold(answers: Sequence[Answer], accuracy: float, min_f1: float | None = None) -> OperatingPoint | None:
    """The lowest confidence threshold at which the lower end of the accuracy's 95% interval reaches `accuracy`.

    A threshold chosen by the observed accuracy would fit the noise, and miss the target on new data half of the time.
    Returns None if no threshold reaches it.
    """
    ranked = _most_confident_first(answers)
    right = np.array([is_right(answer, min_f1) for answer in ranked], dtype=float)
    passages = Clusters.of([answer.passage for answer in ranked]).labels
    points = [point for point in risk_coverage(answers, min_f1) if point.answered >= MIN_ANSWERED]
    stride = max(1, len(points) // _MAX_THRESHOLDS_TRIED)
    for point in points[::-stride]:  # From the lowest threshold up.
        if point.accuracy < accuracy:
            continue
        lower_bound, _ = wilson_interval(right[: point.answered], passages[: point.answered])
        if lower_bound >= accuracy:
            highest_withheld = ranked[point.answered].confidence if point.answered < len(ranked) else None
            return point._replace(min_confidence=_rounded_threshold(point.min_confidence, highest_withheld))
    return None


def calibrate(
    run: Run, val: Sequence[Answer], test: Sequence[Answer], accuracy: float, min_f1: float | None = None
) -> dict[str, Any]:
    """Choose on `val` the confidence threshold that reaches `accuracy`, and the no-answer threshold with the best F1.

    Both are checked on `test` or, if that is empty, by cross-validation on `val`. Returns what `--json` prints.
    An answer is right if its F1 is at least `min_f1` or, without that, if it matches exactly.
    """
    check_percentages("accuracy", accuracy, min_f1)
    if not val:
        raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
    require_confidence(run, [*val, *test])

    point = safe_threshold(val, accuracy, min_f1)  # The confidence threshold, with its coverage and accuracy.
    no_answer_threshold = _best_no_answer_threshold(val)
    reachable_accuracies = [other.accuracy for other in risk_coverage(val, min_f1) if other.answered >= MIN_ANSWERED]

    splits = [(val, test)] if test else cross_validation_splits(val)
    held_out = [answer for _, answers in splits for answer in answers]
    held_out_check: dict[str, Any] = {
        "method": "test" if test else "cross-validation",
        "n": len(held_out),
        **dict.fromkeys(["coverage", "accuracy", "accuracy_low", "accuracy_high"]),
        "f1_before": fmean(answer.f1 for answer in held_out),
        "f1": None,
    }
    if point:
        held_out_check |= _check_confidence_threshold(splits, accuracy, min_f1)
    f1_at_threshold = None
    if no_answer_threshold is not None:
        f1_at_threshold = fmean(_f1_at_threshold(answer, no_answer_threshold) for answer in val)
        held_out_check["f1"] = _check_no_answer_threshold(splits)

    return {
        "wanted_accuracy": accuracy,
        "min_f1": min_f1,
        "n": len(val),
        "min_confidence": point.min_confidence if point else None,
        "coverage": point.coverage if point else None,
        "accuracy": point.accuracy if point else None,
        "highest_accuracy": max(reachable_accuracies, default=None),
        "no_answer_threshold": no_answer_threshold,
        "f1_before": fmean(answer.f1 for answer in val),
        "f1": f1_at_threshold,
        "never_f1": 100 * fmean(not answer.gold for answer in val),
        "held_out": held_out_check,
    }


def check_percentages(name: str, target: float, min_f1: float | None) -> None:
    """Raise unless the target, which the user knows as `name`, and any `min_f1` are above 0 and up to 100."""
    if not 0 < target <= 100:
        raise InputError(f"{name} cannot be {target:g}: give a percentage, such as 80.")
    if min_f1 is not None and not 0 < min_f1 <= 100:
        raise InputError(f"min_f1 cannot be {min_f1:g}: give an F1 above 0 and up to 100, such as 50.")


_Split = tuple[Sequence[Answer], Sequence[Answer]]
"""The answers to choose a threshold on, and the held-out answers to check it on."""


def cross_validation_splits(answers: Sequence[Answer]) -> list[_Split]:
    """A split for each fold. Folds go by a hash of the passage, so a passage's questions stay together."""
    folds = [int.from_bytes(hashlib.sha256(answer.passage.encode()).digest()[:4]) % FOLDS for answer in answers]
    splits: list[_Split] = []
    for held_out_fold in range(FOLDS):
        others = [answer for answer, fold in zip(answers, folds, strict=True) if fold != held_out_fold]
        held_out = [answer for answer, fold in zip(answers, folds, strict=True) if fold == held_out_fold]
        splits.append((others, held_out))
    return splits


def _check_confidence_threshold(splits: Sequence[_Split], accuracy: float, min_f1: float | None) -> dict[str, float]:
    """The held-out coverage and accuracy, when each split's confidence threshold is chosen on its tuning answers."""
    answered = []
    for tuning_answers, held_out in splits:
        point = safe_threshold(tuning_answers, accuracy, min_f1)
        if point:
            ranked = _most_confident_first(held_out)
            answered += [answer for answer in ranked if (answer.confidence or 0) >= point.min_confidence]
    total = sum(len(held_out) for _, held_out in splits)
    result = {"coverage": 100 * len(answered) / total}
    if answered:
        right = np.array([is_right(answer, min_f1) for answer in answered], dtype=float)
        passages = Clusters.of([answer.passage for answer in answered]).labels
        result["accuracy"] = 100 * float(right.mean())
        result["accuracy_low"], result["accuracy_high"] = wilson_interval(right, passages)
    return result


def _check_no_answer_threshold(splits: Sequence[_Split]) -> float:
    """The held-out F1, when each split's no-answer threshold is chosen on its tuning answers."""
    f1_scores = []
    for tuning_answers, held_out in splits:
        threshold = _best_no_answer_threshold(tuning_answers)
        if threshold is None:
            f1_scores += [answer.f1 for answer in held_out]
        else:
            f1_scores += [_f1_at_threshold(answer, threshold) for answer in held_out]
    return fmean(f1_scores)


def _most_confident_first(answers: Sequence[Answer]) -> list[Answer]:
    """The answers by falling confidence, without the abstentions."""
    given = [answer for answer in answers if answer.text and answer.confidence is not None]
    return sorted(given, key=lambda answer: -(answer.confidence or 0))


def wilson_interval(right: np.ndarray, passages: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy, in percent. For each answer, `right` is 1 or 0 and `passages` a label.

    Answers on one passage are correlated, so the sample size is cut to the effective size that their variance implies.
    """
    proportion = float(right.mean())
    size = float(len(right))
    equal_weights = np.full(len(right), 1 / size)
    variance = cluster_jackknife_variance((right - proportion) / size, equal_weights, passages).variance
    if variance:
        size = min(size, proportion * (1 - proportion) / variance)
    centre = proportion + _Z_95**2 / (2 * size)
    half_width = _Z_95 * math.sqrt(proportion * (1 - proportion) / size + _Z_95**2 / (4 * size**2))
    scale = 100 / (1 + _Z_95**2 / size)
    return scale * (centre - half_width), scale * (centre + half_width)


def _rounded_threshold(lowest_given: float, highest_withheld: float | None) -> float:
    """A threshold of few digits between the confidences of the least sure answer given and the surest one withheld.

    It keeps clear of both, so that a rounding error cannot move either answer across it.
    """
    if highest_withheld is None:
        return math.floor(lowest_given * 1000) / 1000
    return _round_number_between(highest_withheld, lowest_given)


def _round_number_between(low: float, high: float) -> float:
    """The midpoint of two numbers, rounded to the fewest digits that keep it in the middle half of their gap."""
    middle = (low + high) / 2
    for digits in range(1, _MAX_THRESHOLD_DIGITS + 1):
        rounded = round(middle, digits)
        if abs(rounded - middle) <= (high - low) / 4:
            return rounded + 0.0  # Turns -0.0 into 0.0, since the number is printed as it is.
    return high


def _f1_at_threshold(answer: Answer, threshold: float) -> float:
    """The F1 that the question would get under this no-answer threshold.

    `margin` is the best span's score minus that of no answer, and `span_f1` is that span's F1.
    """
    abstains = (answer.margin or 0) + threshold < 0
    if abstains:
        return 0.0 if answer.gold else 100.0
    return answer.span_f1 or 0.0


def _best_no_answer_threshold(answers: Sequence[Answer]) -> float | None:
    """The no-answer threshold with the highest F1. None if all questions are answerable, or there are no margins."""
    if all(answer.gold for answer in answers) or any(answer.margin is None for answer in answers):
        return None
    # A margin is the best span's score minus that of "no answer". A question is answered if margin >= -threshold,
    # so any threshold answers the n questions with the highest margins, for some n.
    ranked = sorted(answers, key=lambda answer: -(answer.margin or 0))
    gains_over_abstaining = [(answer.span_f1 or 0) - (0.0 if answer.gold else 100.0) for answer in ranked]
    total_gains = [0.0, *accumulate(gains_over_abstaining)]

    # To answer n questions, -threshold must lie between edges[n] and edges[n + 1], so those must differ.
    # The extra edge at each end allows answering none, and answering all.
    margins = [max(answer.margin or 0, _LOWEST_MARGIN) for answer in ranked]
    edges = [margins[0] + _MARGIN_PADDING, *margins, margins[-1] - _MARGIN_PADDING]
    separable_counts = [n for n in range(len(total_gains)) if edges[n] > edges[n + 1]]
    best_count = max(separable_counts, key=lambda n: total_gains[n])
    return _round_number_between(-edges[best_count], -edges[best_count + 1])
