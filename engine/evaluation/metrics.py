"""Exact match and token F1, from 0 to 100, as SQuAD 2.0 defines them, or MLQA and KorQuAD for their languages."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engine.evaluation.languages import MLQA_LANGUAGES, answer_tokens


class AnswerScore(NamedTuple):
    f1: float
    em: float


def normalize(text: str) -> str:
    return " ".join(answer_tokens(text))


def grade(prediction: str, answers: Sequence[str], language: str | None = None) -> AnswerScore:
    """The best F1 and the best EM over the gold answers. With none, the right prediction is the empty one."""
    predicted = answer_tokens(prediction, language)
    golds = [answer_tokens(answer, language) for answer in answers]
    # MLQA and KorQuAD follow SQuAD 1.1, where two empty answers have an F1 of 0.
    follows_squad_1 = bool(answers) and language in (*MLQA_LANGUAGES, "ko")
    if not follows_squad_1:
        golds = [gold for gold in golds if gold] or [[]]
        if golds == [[]] and not predicted:
            return AnswerScore(100.0, 100.0)
    predicted_counts = _counts(predicted, language)
    f1 = max(token_f1(predicted_counts, _counts(gold, language)) for gold in golds)
    return AnswerScore(f1, 100.0 if predicted in golds else 0.0)


def gold_recall(prediction: str, answers: Sequence[str], language: str | None = None) -> float:
    """The largest share of a gold answer's tokens that the prediction holds. With no gold answer, it is the EM."""
    golds = [gold for gold in (token_counts(answer, language) for answer in answers) if gold]
    if not golds:
        return grade(prediction, answers, language).em
    predicted = token_counts(prediction, language)
    return max(100 * (gold & predicted).total() / gold.total() for gold in golds)


def contains_gold(prediction: str, answers: Sequence[str], language: str | None = None) -> bool:
    """Whether the prediction holds a gold answer's tokens in a row. With no gold answer, whether it is empty."""
    golds = [gold for gold in (answer_tokens(answer, language) for answer in answers) if gold]
    if not golds:
        return bool(grade(prediction, answers, language).em)
    # Blanks around the tokens keep "art" from being found in "party". In Korean, a particle may follow the answer.
    after = "" if language == "ko" else " "
    predicted = f" {' '.join(answer_tokens(prediction, language))} "
    return any(f" {' '.join(gold)}{after}" in predicted for gold in golds)


def token_counts(text: str, language: str | None) -> Counter[str]:
    """The bag of tokens that F1 compares."""
    return _counts(answer_tokens(text, language), language)


def token_f1(predicted: Counter[str], gold: Counter[str]) -> float:
    shared = (gold & predicted).total()
    if not shared:
        return 0.0
    return 200 * shared / (predicted.total() + gold.total())


def _counts(tokens: list[str], language: str | None) -> Counter[str]:
    # Korean joins particles to its words, so KorQuAD's F1 counts characters. Its EM still compares whole words.
    return Counter("".join(tokens) if language == "ko" else tokens)


def mean(grades: Sequence[AnswerScore]) -> AnswerScore:
    return AnswerScore(*(math.fsum(column) / len(grades) for column in zip(*grades, strict=True)))


def stored_value(score: Mapping[str, Any], metric: str) -> float | None:
    """A metric's value in a `Score`, if it has one. F1 stands in for a half of which the data has no question."""
    has_answer, no_answer = (
        score["f1"] if score.get(name) is None else score[name] for name in ("has_answer_f1", "no_answer_f1")
    )
    values = {"f1": score["f1"], "em": score["em"], "has_answer_f1": has_answer, "no_answer_f1": no_answer}
    values["balanced_f1"] = (has_answer + no_answer) / 2
    value: float | None = (values | score.get("metrics", {})).get(metric)
    return value


def halves(answers: Sequence[tuple[float, bool, bool]]) -> dict[str, Any]:
    """From each question's F1, whether it has an answer, and whether the model abstained. As in SQuAD 2.0."""
    with_answer, without = ([f1 for f1, has_answer, _ in answers if has_answer == it] for it in (True, False))
    return {
        "has_answer_f1": fmean(with_answer) if with_answer else None,
        "no_answer_f1": fmean(without) if without else None,
        "abstained": 100 * fmean(abstained for *_, abstained in answers),
        "never_f1": 100 * len(without) / len(answers),
    }
