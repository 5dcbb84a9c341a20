"""The metrics by name. Each scores one prediction, and a data set's value is the weighted mean of those scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.data.examples import Example
from engine.data.scripts import count_words
from engine.errors import InputError
from engine.evaluation.metrics import contains_gold, gold_recall, grade
from engine.plugins import ELSE_A_PLUGIN, explaining_plugin_faults, extended
from engine.systems.base import Prediction

PerQuestion = Callable[[str, Example, str | None], float]
"""From a predicted text, its example and the language whose rule applies, to a number."""


@dataclass(frozen=True)
class Metric:
    """A way to score answers. Higher is better."""

    name: str
    title: str
    score: PerQuestion
    weight: PerQuestion | None = None
    """How much a question counts in the mean. Without it, all count alike."""

    def per_question(
        self, predictions: Sequence[Prediction], examples: Sequence[Example], language: str | None
    ) -> tuple[list[float], list[float]]:
        """Each question's score and weight. A missing prediction scores 0."""
        scores = []
        weights = []
        with explaining_plugin_faults():
            for prediction, example in zip(predictions, examples, strict=True):
                score = 0.0 if prediction.is_missing else self.score(prediction.text, example, language)
                scores.append(self._checked(score, example))
                weights.append(self.weight(prediction.text, example, language) if self.weight else 1.0)
        return scores, weights

    def _checked(self, score: float, example: Example) -> float:
        try:
            if math.isfinite(score):
                return float(score)
        except TypeError:
            pass
        raise InputError(
            f"The metric {self.name} gave {score!r:.40} for {example.question!r:.80}. It must be a number."
        )


def weighted_mean(scores: Sequence[float], weights: Sequence[float]) -> float | None:
    """None if no question counts."""
    total = math.fsum(weights)
    if not total:
        return None
    return math.fsum(score * weight for score, weight in zip(scores, weights, strict=True)) / total


def _f1(prediction: str, example: Example, language: str | None) -> float:
    return grade(prediction, example.answers, language).f1


def _em(prediction: str, example: Example, language: str | None) -> float:
    return grade(prediction, example.answers, language).em


def _recall(prediction: str, example: Example, language: str | None) -> float:
    return gold_recall(prediction, example.answers, language)


def _contains(prediction: str, example: Example, language: str | None) -> float:
    return 100.0 if contains_gold(prediction, example.answers, language) else 0.0


def _if_answerable(prediction: str, example: Example, language: str | None) -> float:
    return 1.0 if example.answers else 0.0


def _if_unanswerable(prediction: str, example: Example, language: str | None) -> float:
    return 0.0 if example.answers else 1.0


def _if_answered(prediction: str, example: Example, language: str | None) -> float:
    return 1.0 if prediction else 0.0


def _words(prediction: str, example: Example, language: str | None) -> float:
    return count_words(prediction)


def _quoted(prediction: str, example: Example, language: str | None) -> float:
    return 100.0 if prediction in example.passage else 0.0


F1 = Metric("f1", "F1", _f1)
EM = Metric("em", "EM", _em)
RECALL = Metric("recall", "Recall", _recall)
CONTAINS = Metric("contains", "Contains", _contains)
_BUILT_IN = [
    F1,
    EM,
    RECALL,
    CONTAINS,
    Metric("has_answer_f1", "Has-answer F1", _f1, _if_answerable),
    Metric("no_answer_f1", "No-answer F1", _f1, _if_unanswerable),
]
FOR_FREE_TEXT = (
    RECALL,
    CONTAINS,
    Metric("answer_words", "Words", _words, _if_answered),
    Metric("quoted", "Quoted %", _quoted, _if_answered),
)
"""Shown together. Copying the passage would win the first two, and the last two reveal that. Those rank nothing."""


def all_metrics() -> dict[str, Metric]:
    """rqa's own, then the plug-ins'. A plug-in gives a function, which is titled by its name."""
    built_in: dict[str, Metric | PerQuestion] = {metric.name: metric for metric in _BUILT_IN}
    found = {}
    for name, entry in extended("METRICS", built_in).items():
        found[name] = entry if isinstance(entry, Metric) else Metric(name, name, entry)
    return found


def metric_named(typed: str) -> Metric:
    name = typed.strip().lower()
    for metric in _BUILT_IN:  # These need no plug-in to be loaded.
        if metric.name == name:
            return metric
    known = all_metrics()
    if name not in known:
        raise InputError(f"There is no metric {typed!r}. Choose one of: {', '.join(known)}. {ELSE_A_PLUGIN}")
    return known[name]
