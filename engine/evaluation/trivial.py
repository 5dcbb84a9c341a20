"""Systems that answer without reading the question. The best of them is the floor that a model has to beat."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from statistics import fmean
from typing import TypedDict

from engine.data.scripts import WORD
from engine.evaluation.metrics import token_counts, token_f1

NEVER_ANSWERING = "never answering"
WHOLE_PASSAGE = "the whole passage"
_OPENING_LENGTHS = (5, 10, 25, 50, 100)


class TrivialBaseline(TypedDict):
    """The keys that trivial systems add to a `Score`."""

    trivial_system: str
    trivial_f1: float
    opening_f1: float


def opening_name(words: int = _OPENING_LENGTHS[0]) -> str:
    return f"each passage's first {words} words"


def trivial_scores(questions: Iterable[tuple[str, Sequence[str]]], language: str | None) -> list[dict[str, float]]:
    """For each (passage, gold answers), the F1 of every trivial system, by name."""
    scores = []
    for passage, answers in questions:
        golds = [token_counts(answer, language) for answer in answers]
        by_system = {NEVER_ANSWERING: 0.0 if answers else 100.0}
        for name, copied in _copied_answers(passage, language).items():
            by_system[name] = max((token_f1(copied, gold) for gold in golds if gold), default=0.0)
        scores.append(by_system)
    return scores


def floor_of(scores: Sequence[Mapping[str, float]]) -> TrivialBaseline:
    """The best trivial system on some questions, given their `trivial_scores`."""
    means = {name: fmean(by_system[name] for by_system in scores) for name in scores[0]}
    best = max(means, key=means.__getitem__)
    return TrivialBaseline(trivial_system=best, trivial_f1=means[best], opening_f1=means[opening_name()])


@lru_cache(maxsize=16)  # The questions on one passage mostly follow each other.
def _copied_answers(passage: str, language: str | None) -> dict[str, Counter[str]]:
    """The tokens of each copying system's answer."""
    word_ends = [word.end() for word in islice(WORD.finditer(passage), max(_OPENING_LENGTHS))]
    texts = {opening_name(words): passage[: max(word_ends[:words], default=0)] for words in _OPENING_LENGTHS}
    texts[WHOLE_PASSAGE] = passage
    return {name: token_counts(text, language) for name, text in texts.items()}
