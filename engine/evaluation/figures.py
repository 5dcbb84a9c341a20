"""The figures that say what is behind an F1: its two halves, and signs that a model has stopped reading."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from engine.evaluation.languages import answer_tokens
from engine.evaluation.metrics import halves


class Marked(NamedTuple):
    """A prediction with its F1, and its question's gold answers."""

    text: str
    f1: float
    gold: tuple[str, ...]
    is_missing: bool = False


def figures(answers: Sequence[Marked], language: str | None) -> dict[str, Any]:
    said = [(" ".join(answer_tokens(answer.text, language)), answer.f1) for answer in answers if answer.text]
    wrong = Counter(text for text, f1 in said if text and f1 < 100)
    outcomes = [(answer.f1, bool(answer.gold), not answer.text and not answer.is_missing) for answer in answers]
    return halves(outcomes) | {
        "one_answer": 100 * max(wrong.values(), default=0) / len(answers),
        "blank": 100 * sum(not text for text, _ in said) / len(answers),
    }
