"""Choosing the confidence that a span needs to be part of an answer, and checking it on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from engine.errors import InputError
from engine.evaluation.metrics import grade
from engine.evaluation.set_metrics import distinct_answers
from rqa_console.analysis.calibration import (
    MIN_ANSWERED,
    check_percentages,
    cross_validation_splits,
    wilson_interval,
)
from rqa_console.analysis.intervals import Floats, Ints
from rqa_console.analysis.samples import Clusters
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

_THRESHOLDS = [round(float(value), 3) for value in np.r_[0.01:0.99:0.01, 0.99:0.9995:0.001]]


class Target(NamedTuple):
    """What a threshold is chosen for: a precision or a recall in percent, or else the best F1."""

    metric: Literal["precision", "recall", "f1"]
    percent: float = 0


@dataclass(frozen=True)
class _Spans:
    """The candidate spans and the gold spans of some questions. A repeated text counts once for its question."""

    confidence: Floats
    is_right: Floats
    passages: Ints
    """For each candidate: the highest threshold at which it is given, 1 if it matches a gold span, and its passage."""
    gold_confidence: Floats
    gold_passages: Ints
    """For each gold span: the highest threshold at which it is found, or -1, and its passage."""

    @classmethod
    def of(cls, run: Run, answers: Sequence[Answer], min_f1: float | None) -> Self:
        """A candidate matches a gold span exactly or, given `min_f1`, with at least that F1."""
        language = run.spec.get("language")
        candidates = []
        golds = []
        for answer, passage in zip(answers, Clusters.of([answer.passage for answer in answers]).labels, strict=True):
            found_at = dict.fromkeys(sorted(distinct_answers(answer.gold, language)), -1.0)
            for text, confidence in _rank_candidates(run, answer).items():
                # Each gold span is matched once, by the most confident candidate that can.
                matched = [gold for gold, at in found_at.items() if at < 0 and _matches(text, gold, min_f1, language)]
                if matched:
                    found_at[matched[0]] = confidence
                candidates.append((confidence, bool(matched), passage))
            golds += [(confidence, passage) for confidence in found_at.values()]
        confidences, is_right, passages = np.array(candidates, float).reshape(-1, 3).T
        gold_confidence, gold_passages = np.array(golds, float).reshape(-1, 2).T
        return cls(confidences, is_right, passages.astype(int), gold_confidence, gold_passages.astype(int))

    def counts(self, threshold: float) -> tuple[int, int, int]:
        """The number of right spans that a threshold gives, of all the spans that it gives, and of gold spans."""
        is_given = self.confidence >= threshold
        return int(self.is_right[is_given].sum()), int(is_given.sum()), len(self.gold_confidence)

    def choose_threshold(self, target: Target) -> float | None:
        """The threshold with the best F1, or the one that gives up least while safely reaching the target."""
        if target.metric == "f1":
            return max(_THRESHOLDS, key=lambda threshold: _scores(*self.counts(threshold))["f1"] or 0)
        thresholds = _THRESHOLDS if target.metric == "precision" else _THRESHOLDS[::-1]
        return next((threshold for threshold in thresholds if self._reaches(target, threshold)), None)

    def _reaches(self, target: Target, threshold: float) -> bool:
        """Whether the whole 95% interval of the precision or the recall at a threshold lies above the target."""
        if target.metric == "precision":
            is_given = self.confidence >= threshold
            successes = self.is_right[is_given]
            passages = self.passages[is_given]
        else:
            successes = (self.gold_confidence >= threshold).astype(float)
            passages = self.gold_passages
        if len(successes) < MIN_ANSWERED:
            return False
        lower_bound, _ = wilson_interval(successes, passages)
        return lower_bound >= target.percent


def _rank_candidates(run: Run, answer: Answer) -> dict[str, float]:
    """A question's distinct normalized spans, the most confident first, with the highest threshold that gives each."""
    parts = [*(answer.parts or ()), *answer.withheld_parts]
    if any(part.confidence is None for part in parts):
        raise InputError(f"{run.title} has spans without a confidence, so no threshold can be chosen.")
    always_gives_best = run.spec.get("no_answer") == "off"
    ranked: dict[str, float] = {}
    for rank, part in enumerate(sorted(parts, key=lambda part: -(part.confidence or 0))):
        for text in distinct_answers([part.text], run.spec.get("language")):
            ranked.setdefault(text, 1.0 if rank == 0 and always_gives_best else part.confidence or 0)
    return ranked


def _matches(text: str, gold: str, min_f1: float | None, language: str | None) -> bool:
    return text == gold if min_f1 is None else grade(text, [gold], language).f1 >= min_f1


def _scores(right: int, given: int, gold: int) -> dict[str, float | None]:
    """Precision, recall and F1 in percent, from the counts of spans. Each is None if it is undefined."""
    return {
        "precision": 100 * right / given if given else None,
        "recall": 100 * right / gold if gold else None,
        "f1": 200 * right / (given + gold) if given + gold else None,
    }


def calibrate_spans(
    run: Run, val: Sequence[Answer], test: Sequence[Answer], target: Target, min_f1: float | None
) -> dict[str, Any]:
    """Choose `span_threshold` on `val`, and check it on `test` or else by cross-validation. Returns the JSON."""
    check_percentages(target.metric, target.percent if target.metric != "f1" else 100, min_f1)
    if not val:
        raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
    spans = _Spans.of(run, val, min_f1)
    threshold = spans.choose_threshold(target)

    held_out_counts = np.zeros(3, int)
    held_out_questions = 0
    for tuning_answers, held_out in [(val, test)] if test else cross_validation_splits(val):
        if threshold is None or not tuning_answers or not held_out:
            continue
        fold_threshold = _Spans.of(run, tuning_answers, min_f1).choose_threshold(target)
        if fold_threshold is not None:
            held_out_counts += _Spans.of(run, held_out, min_f1).counts(fold_threshold)
            held_out_questions += len(held_out)

    scores_by_threshold = [_scores(*spans.counts(other)) for other in _THRESHOLDS]
    return {
        "target": target.metric,
        "wanted": None if target.metric == "f1" else target.percent,
        "min_f1": min_f1,
        "n": len(val),
        "span_threshold": threshold,
        **_scores(*(spans.counts(threshold) if threshold is not None else (0, 0, 0))),
        "highest": max(scores[target.metric] or 0 for scores in scores_by_threshold),
        "held_out": {
            "method": "test" if test else "cross-validation",
            "n": held_out_questions,
            **_scores(*held_out_counts.tolist()),
        },
    }
