"""Exact match and token F1, from 0 to 100, as SQuAD 2.0 defines them or as MLQA does for its languages."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict, cast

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
    has_answer_f1: float | None
    no_answer_f1: float | None
    abstained: float
    never_f1: float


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
    missing = AnswerScore(0.0, 0.0)
    grades = [grade(predictions[e.id], e.answers, language) if e.id in predictions else missing for e in examples]
    answers = [(one.f1, bool(e.answers), predictions.get(e.id) == "") for one, e in zip(grades, examples, strict=True)]
    counts = {"n": len(examples), "missing": sum(example.id not in predictions for example in examples)}
    return cast(Summary, mean(grades)._asdict() | counts | halves(answers))


def halves(answers: Sequence[tuple[float, bool, bool]]) -> dict[str, Any]:
    """From each question's F1, whether it has an answer, and whether the model abstained. As in SQuAD 2.0."""
    with_answer, without = ([f1 for f1, has_answer, _ in answers if has_answer == it] for it in (True, False))
    return {
        "has_answer_f1": fmean(with_answer) if with_answer else None,
        "no_answer_f1": fmean(without) if without else None,
        "abstained": 100 * fmean(abstained for *_, abstained in answers),
        "never_f1": 100 * len(without) / len(answers),
    }
