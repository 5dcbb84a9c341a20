"""The metrics by name. Each scores one prediction, and a data set's value is the weighted mean of those scores."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from engine.data.examples import Example
from engine.data.scripts import count_words
from engine.errors import InputError
from engine.evaluation.metrics import contains_gold, gold_recall
from engine.evaluation.set_metrics import Match, grade_prediction, match_spans, match_words
from engine.plugins import PLUGIN_HINT, explaining_plugin_errors, with_plugin_entries
from engine.systems.base import Prediction

PerQuestion = Callable[[str, Example, str | None], float]
"""A plug-in's metric: it takes a predicted text, its example and the run's language, and returns a number."""
_OfPrediction = Callable[[Prediction, Example, str | None], float]


@dataclass(frozen=True)
class Metric:
    """A way to score answers. Higher is better."""

    name: str
    title: str
    score: _OfPrediction
    weight: _OfPrediction | None = None
    """How much a question counts in the mean. By default all count the same."""

    def per_question(
        self, predictions: Sequence[Prediction], examples: Sequence[Example], language: str | None
    ) -> tuple[list[float], list[float]]:
        """Return the list of the questions' scores and the list of their weights. A missing prediction scores 0."""
        scores = []
        weights = []
        with explaining_plugin_errors():
            for prediction, example in zip(predictions, examples, strict=True):
                score = 0.0 if prediction.is_missing else self.score(prediction, example, language)
                scores.append(self._require_number(score, example))
                weight = self.weight(prediction, example, language) if self.weight else 1.0
                weights.append(weight)
        return scores, weights

    def _require_number(self, score: float, example: Example) -> float:
        """Return the score as a float. Raises an InputError if a plug-in's metric gave anything but a finite number."""
        with suppress(TypeError):
            if math.isfinite(score):
                return float(score)
        raise InputError(
            f"The metric {self.name} gave {score!r:.40} for {example.question!r:.80}. It must be a number."
        )


def weighted_mean(scores: Sequence[float], weights: Sequence[float]) -> float | None:
    """The weighted mean of the scores, or None if all the weights are 0."""
    total = math.fsum(weights)
    if not total:
        return None
    return math.fsum(score * weight for score, weight in zip(scores, weights, strict=True)) / total


def _f1(prediction: Prediction, example: Example, language: str | None) -> float:
    return grade_prediction(prediction, example.answers, language).f1


def _em(prediction: Prediction, example: Example, language: str | None) -> float:
    return grade_prediction(prediction, example.answers, language).em


def _recall(prediction: Prediction, example: Example, language: str | None) -> float:
    return gold_recall(prediction.text, example.answers, language)


def _contains(prediction: Prediction, example: Example, language: str | None) -> float:
    return 100.0 if contains_gold(prediction.text, example.answers, language) else 0.0


def _weight_if_answerable(prediction: Prediction, example: Example, language: str | None) -> float:
    return 1.0 if example.answers else 0.0


def _weight_if_unanswerable(prediction: Prediction, example: Example, language: str | None) -> float:
    return 0.0 if example.answers else 1.0


def _weight_if_answered(prediction: Prediction, example: Example, language: str | None) -> float:
    return 1.0 if prediction.text else 0.0


def _word_count(prediction: Prediction, example: Example, language: str | None) -> float:
    return sum(map(count_words, prediction.texts))


def _quoted(prediction: Prediction, example: Example, language: str | None) -> float:
    """100 if the prediction is copied word for word from the passage, or from another document."""
    is_quoted = prediction.document or all(text in example.passage for text in prediction.texts)
    return 100.0 if is_quoted else 0.0


def _retrieved(prediction: Prediction, example: Example, language: str | None) -> float:
    """The percentage of the gold answer that was in the windows that were read. It is 100 if all were read."""
    return 100 * prediction.extras.get("retrieved", 1)


def _micro_f1(name: str, title: str, match: Callable[[Sequence[str], Sequence[str], str | None], Match]) -> Metric:
    """The metric that sums the counts of `match` over all the questions, and then takes their F1."""

    def score(prediction: Prediction, example: Example, language: str | None) -> float:
        return match(prediction.texts, example.answers, language).f1

    def weight(prediction: Prediction, example: Example, language: str | None) -> float:
        return match(prediction.texts, example.answers, language).size

    return Metric(name, title, score, weight)


def _plugin_metric(name: str, score_text: PerQuestion) -> Metric:
    """The metric for a plug-in's function, which scores one question from the predicted text."""
    return Metric(name, name, lambda prediction, example, language: score_text(prediction.text, example, language))


F1 = Metric("f1", "F1", _f1)
EM = Metric("em", "EM", _em)
RECALL = Metric("recall", "Recall", _recall)
CONTAINS = Metric("contains", "Contains", _contains)
FOR_SEVERAL_ANSWERS = (_micro_f1("span_f1", "Span F1", match_spans), _micro_f1("overlap_f1", "Overlap F1", match_words))
RETRIEVAL_RECALL = Metric("retrieval_recall", "Retrieval recall", _retrieved, _weight_if_answerable)
_BUILT_IN = [
    F1,
    EM,
    RECALL,
    CONTAINS,
    Metric("has_answer_f1", "Has-answer F1", _f1, _weight_if_answerable),
    Metric("no_answer_f1", "No-answer F1", _f1, _weight_if_unanswerable),
    *FOR_SEVERAL_ANSWERS,
    RETRIEVAL_RECALL,
]
FOR_FREE_TEXT = (
    RECALL,
    CONTAINS,
    Metric("answer_words", "Words", _word_count, _weight_if_answered),
    Metric("quoted", "Quoted %", _quoted, _weight_if_answered),
)
"""The metrics for systems that answer in their own words, which are always shown together.

Copying the whole passage would win recall and contains, and the other two reveal that. They are not for ranking.
"""


def all_metrics() -> dict[str, Metric]:
    """The built-in metrics and then the plug-ins', by name."""
    built_in: dict[str, Metric | PerQuestion] = {metric.name: metric for metric in _BUILT_IN}
    metrics = {}
    with_plugins = with_plugin_entries("METRICS", built_in)
    for name, entry in with_plugins.items():
        metrics[name] = entry if isinstance(entry, Metric) else _plugin_metric(name, entry)
    return metrics


def find_metric(typed: str) -> Metric:
    """Look up a metric by the name that a user typed. Raises an InputError that lists the choices."""
    name = typed.strip().lower()
    for metric in _BUILT_IN:  # Checked first, so that no plug-in has to be loaded for them.
        if metric.name == name:
            return metric
    known = all_metrics()
    if name not in known:
        raise InputError(f"There is no metric {typed!r}. Choose one of: {', '.join(known)}. {PLUGIN_HINT}")
    return known[name]
