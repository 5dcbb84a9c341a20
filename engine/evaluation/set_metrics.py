"""Scoring an answer that is a set of spans, against gold answers that are all parts of it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engine.evaluation.languages import answer_tokens
from engine.evaluation.metrics import AnswerScore, grade, token_counts
from engine.systems.base import Prediction


class Match(NamedTuple):
    """How many items, such as spans or words, a prediction and the gold answers have, and how many they share."""

    shared: int
    predicted: int
    gold: int

    @property
    def f1(self) -> float:
        """The F1 from 0 to 100. It is 100 if both sides are empty."""
        return 200 * self.shared / self.size if self.size else 100.0

    @property
    def size(self) -> int:
        """The weight with which the questions' F1 average to the F1 of their summed counts (the micro average)."""
        return self.predicted + self.gold


def distinct_answers(texts: Sequence[str], language: str | None) -> set[str]:
    """The texts once they are normalized, without any of which nothing is left."""
    return {" ".join(answer_tokens(text, language)) for text in texts} - {""}


def match_spans(predicted: Sequence[str], gold: Sequence[str], language: str | None) -> Match:
    """Count the spans that match exactly, as MultiSpanQA (Li et al., 2022) does. A repeated text counts once."""
    predicted_set = distinct_answers(predicted, language)
    gold_set = distinct_answers(gold, language)
    return Match(len(predicted_set & gold_set), len(predicted_set), len(gold_set))


def match_words(predicted: Sequence[str], gold: Sequence[str], language: str | None) -> Match:
    """Count the words that the distinct predicted spans and the distinct gold spans have in common."""

    def count_words(texts: Sequence[str]) -> Counter[str]:
        return token_counts(" ".join(distinct_answers(texts, language)), language)

    predicted_words = count_words(predicted)
    gold_words = count_words(gold)
    return Match((predicted_words & gold_words).total(), predicted_words.total(), gold_words.total())


def grade_prediction(prediction: Prediction, gold: Sequence[str], language: str | None) -> AnswerScore:
    """The F1 and EM of a prediction. A missing one scores 0, even on an unanswerable question.

    A single answer is scored against the closest gold answer. One with parts is scored against all of them: its F1 is
    over their words together, and it is an exact match if it has every gold answer and nothing else.
    """
    if prediction.is_missing:
        return AnswerScore(0.0, 0.0)
    if prediction.parts is None:
        return grade(prediction.text, gold, language)
    is_exact = match_spans(prediction.texts, gold, language).f1 == 100
    return AnswerScore(match_words(prediction.texts, gold, language).f1, 100.0 if is_exact else 0.0)
