"""Statistics that explain an F1: has-answer and no-answer F1, and symptoms of a model that has stopped reading."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from engine.evaluation.languages import answer_tokens


class AnswerWithF1(NamedTuple):
    """A predicted answer with its F1, and its question's gold answers."""

    text: str
    f1: float
    gold: tuple[str, ...]
    is_missing: bool = False


def answer_statistics(answers: Sequence[AnswerWithF1], language: str | None) -> dict[str, Any]:
    """Compute the statistics of a system's answers, under the keys that a `Score` has for them. All are 0 to 100."""
    return _abstention_statistics(answers) | _collapse_statistics(answers, language)


def _abstention_statistics(answers: Sequence[AnswerWithF1]) -> dict[str, float | None]:
    """F1 on the answerable and on the unanswerable questions, as in SQuAD 2.0, and how often the system abstained."""
    # An unanswerable question has no gold answers, and an abstention has no text.
    answerable_f1s = [answer.f1 for answer in answers if answer.gold]
    unanswerable_f1s = [answer.f1 for answer in answers if not answer.gold]
    return {
        "has_answer_f1": fmean(answerable_f1s) if answerable_f1s else None,
        "no_answer_f1": fmean(unanswerable_f1s) if unanswerable_f1s else None,
        "abstained": 100 * fmean(not answer.text and not answer.is_missing for answer in answers),
        "never_f1": 100 * len(unanswerable_f1s) / len(answers),  # The F1 that never answering would score.
    }


def _collapse_statistics(answers: Sequence[AnswerWithF1], language: str | None) -> dict[str, float]:
    """How often the system gave its most frequent wrong answer, and how often one that is empty once normalized."""
    wrong_answers = Counter[str]()
    blank_answers = 0
    for answer in answers:
        if not answer.text:
            continue
        normalized = " ".join(answer_tokens(answer.text, language))
        if not normalized:
            blank_answers += 1
        elif answer.f1 < 100:
            wrong_answers[normalized] += 1
    return {
        "one_answer": 100 * max(wrong_answers.values(), default=0) / len(answers),
        "blank": 100 * blank_answers / len(answers),
    }
