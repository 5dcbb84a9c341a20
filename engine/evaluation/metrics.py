"""Exact match and token F1, from 0 to 100, as SQuAD 2.0 defines them, or MLQA and KorQuAD for their languages."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.evaluation.languages import MLQA_LANGUAGES, answer_tokens


class AnswerScore(NamedTuple):
    """F1 and exact match, from 0 to 100."""

    f1: float
    em: float


def normalize(text: str) -> str:
    """Normalize an answer as SQuAD does: lower case, with no punctuation or articles, and single spaces."""
    return " ".join(answer_tokens(text))


def grade(prediction: str, answers: Sequence[str], language: str | None = None) -> AnswerScore:
    """The best F1 and the best EM over the gold answers. With no gold answer, the right prediction is the empty one."""
    predicted = answer_tokens(prediction, language)
    golds = [answer_tokens(answer, language) for answer in answers]
    # MLQA and KorQuAD follow SQuAD 1.1, where two empty answers have an F1 of 0. In SQuAD 2.0 they have 100.
    follows_squad_1 = bool(answers) and language in (*MLQA_LANGUAGES, "ko")
    if not follows_squad_1:
        golds = [gold for gold in golds if gold]
        if not golds:
            score = 0.0 if predicted else 100.0
            return AnswerScore(score, score)
    predicted_counts = _count_f1_units(predicted, language)
    f1 = max(token_f1(predicted_counts, _count_f1_units(gold, language)) for gold in golds)
    em = 100.0 if predicted in golds else 0.0
    return AnswerScore(f1, em)


def gold_recall(prediction: str, answers: Sequence[str], language: str | None = None) -> float:
    """The highest percentage of a gold answer's tokens that the prediction has. With no gold answer, it is the EM."""
    golds = [token_counts(answer, language) for answer in answers]
    golds = [gold for gold in golds if gold]
    if not golds:
        return grade(prediction, answers, language).em
    predicted = token_counts(prediction, language)
    return max(100 * (gold & predicted).total() / gold.total() for gold in golds)


def contains_gold(prediction: str, answers: Sequence[str], language: str | None = None) -> bool:
    """Whether the prediction has all of a gold answer's tokens in a row. With no gold answer, whether it is empty."""
    golds = [" ".join(answer_tokens(answer, language)) for answer in answers]
    golds = [gold for gold in golds if gold]
    if not golds:
        return bool(grade(prediction, answers, language).em)
    predicted = " ".join(answer_tokens(prediction, language))
    # The spaces keep "art" from being found in "party". In Korean, a particle may be joined to the answer's end.
    word_end = "" if language == "ko" else " "
    return any(f" {gold}{word_end}" in f" {predicted} " for gold in golds)


def token_counts(text: str, language: str | None) -> Counter[str]:
    """The bag of tokens that F1 compares."""
    return _count_f1_units(answer_tokens(text, language), language)


def token_f1(predicted: Counter[str], gold: Counter[str]) -> float:
    """The F1 of two bags of tokens, from 0 to 100."""
    shared = (gold & predicted).total()
    if not shared:
        return 0.0
    return 200 * shared / (predicted.total() + gold.total())


def _count_f1_units(tokens: list[str], language: str | None) -> Counter[str]:
    """Count an answer's tokens or, in Korean, its characters."""
    if language == "ko":
        # Korean joins particles to its words, so KorQuAD's F1 counts characters. Its EM still compares whole words.
        return Counter("".join(tokens))
    return Counter(tokens)


def mean_f1_and_em(grades: Sequence[AnswerScore]) -> AnswerScore:
    """The mean F1 and the mean EM of some answers."""
    f1 = math.fsum(score.f1 for score in grades) / len(grades)
    em = math.fsum(score.em for score in grades) / len(grades)
    return AnswerScore(f1, em)


def metric_in_score(score: Mapping[str, Any], metric: str) -> float | None:
    """Look up a metric in a `Score`, or return None if the score lacks it.

    If the data has no answerable or no unanswerable questions, the overall F1 stands in for the F1 on those.
    """
    values = {"f1": score["f1"], "em": score["em"]}
    for name in ("has_answer_f1", "no_answer_f1"):
        values[name] = score["f1"] if score.get(name) is None else score[name]
    values["balanced_f1"] = (values["has_answer_f1"] + values["no_answer_f1"]) / 2
    values |= score.get("metrics", {})
    return values.get(metric)
