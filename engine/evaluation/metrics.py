"""Exact match and token F1, as SQuAD 2.0 defines them, from 0 to 100."""

import math
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from engine.data.examples import Example

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")


class AnswerScore(NamedTuple):
    f1: float
    em: float


class Summary(TypedDict):
    f1: float
    em: float
    n: int
    missing: int


def normalize(text: str) -> str:
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def grade(prediction: str, answers: Sequence[str]) -> AnswerScore:
    """The best F1 and the best EM over the gold answers. With none, the right prediction is the empty one."""
    predicted = normalize(prediction).split()
    golds = [normalize(answer).split() for answer in answers or [""]]
    return AnswerScore(max(_f1(predicted, gold) for gold in golds), 100.0 * (predicted in golds))


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return 100.0 * (predicted == gold)
    shared = (Counter(predicted) & Counter(gold)).total()
    return 200 * shared / (len(predicted) + len(gold))


def mean(grades: Sequence[AnswerScore]) -> AnswerScore:
    return AnswerScore(*(math.fsum(column) / len(grades) for column in zip(*grades, strict=True)))


def score_predictions(predictions: Mapping[str, str], examples: Sequence[Example]) -> Summary:
    """A missing prediction scores 0, and predictions for other ids are ignored."""
    grades = [grade(predictions[example.id], example.answers) for example in examples if example.id in predictions]
    missing = len(examples) - len(grades)
    f1, em = mean(grades + [AnswerScore(0.0, 0.0)] * missing)
    return Summary(f1=f1, em=em, n=len(examples), missing=missing)
