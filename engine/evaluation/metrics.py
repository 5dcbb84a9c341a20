"""Exact match and token F1, from 0 to 100, as SQuAD 2.0 defines them or as MLQA does for its languages."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from engine.data.examples import Example
from engine.evaluation.languages import MLQA_LANGUAGES, answer_tokens


class AnswerScore(NamedTuple):
    f1: float
    em: float


class Summary(TypedDict):
    f1: float
    em: float
    n: int
    missing: int


def normalize(text: str) -> str:
    return " ".join(answer_tokens(text))


def grade(prediction: str, answers: Sequence[str], language: str | None = None) -> AnswerScore:
    """The best F1 and the best EM over the gold answers. With none, the right prediction is the empty one."""
    predicted, golds = answer_tokens(prediction, language), [answer_tokens(answer, language) for answer in answers]
    if language in MLQA_LANGUAGES and answers:  # It follows SQuAD 1.1, where two empty answers have an F1 of 0.
        return AnswerScore(max(_f1(predicted, gold) * bool(gold) for gold in golds), 100.0 * (predicted in golds))
    golds = [gold for gold in golds if gold] or [[]]
    return AnswerScore(max(_f1(predicted, gold) for gold in golds), 100.0 * (predicted in golds))


def has_an_empty_gold(answers: Sequence[str]) -> bool:
    """Whether one of several gold answers normalizes to nothing. rqa 0.1 let an empty prediction match it."""
    return len(answers) > 1 and len({bool(answer_tokens(answer)) for answer in answers}) > 1


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return 100.0 * (predicted == gold)
    shared = (Counter(predicted) & Counter(gold)).total()
    return 200 * shared / (len(predicted) + len(gold))


def mean(grades: Sequence[AnswerScore]) -> AnswerScore:
    return AnswerScore(*(math.fsum(column) / len(grades) for column in zip(*grades, strict=True)))


def score_predictions(
    predictions: Mapping[str, str], examples: Sequence[Example], language: str | None = None
) -> Summary:
    """A missing prediction scores 0, and predictions for other ids are ignored."""
    grades = [
        grade(predictions[example.id], example.answers, language) for example in examples if example.id in predictions
    ]
    missing = len(examples) - len(grades)
    f1, em = mean(grades + [AnswerScore(0.0, 0.0)] * missing)
    return Summary(f1=f1, em=em, n=len(examples), missing=missing)
