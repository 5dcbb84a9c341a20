"""The figures that say what is behind an F1: its two halves, and signs that a model has stopped reading."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from engine.evaluation.languages import answer_tokens
from engine.evaluation.metrics import grade, halves

OPENING_WORDS = 5
FIGURES = ("has_answer_f1", "no_answer_f1", "abstained", "never_f1", "opening_f1", "one_answer", "blank")


class Marked(NamedTuple):
    """A prediction with its F1, and its question's gold answers and passage."""

    text: str
    f1: float
    gold: tuple[str, ...]
    passage: str


def figures(answers: Sequence[Marked], language: str | None) -> dict[str, Any]:
    said = [(" ".join(answer_tokens(answer.text, language)), answer.f1) for answer in answers if answer.text]
    wrong = Counter(text for text, f1 in said if text and f1 < 100)
    return halves([(answer.f1, bool(answer.gold), not answer.text) for answer in answers]) | {
        "opening_f1": fmean(_opening_f1(answer.passage[:200], answer.gold, language) for answer in answers),
        "one_answer": 100 * max(wrong.values(), default=0) / len(answers),
        "blank": 100 * sum(not text for text, _ in said) / len(answers),
    }


@lru_cache(maxsize=1 << 15)  # Every evaluation of a run asks again.
def _opening_f1(opening: str, gold: tuple[str, ...], language: str | None) -> float:
    return grade(" ".join(opening.split()[:OPENING_WORDS]), gold, language).f1
