"""Questions and passages that two sets of examples share, whatever their ids, letter case and spacing."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from engine.data.examples import Example

FLATTERS = "overlaps the training data, which flatters its scores"
"""Reports find a run's notice by these words, so they stay as they were stored."""
_PIECE = 60


class Overlap(NamedTuple):
    questions: int
    """Asked of the same passage in both. Many passages have a question such as "What is the best title?"."""
    passages: int


class QuestionsAndPassages:
    def __init__(self, examples: Iterable[Example]) -> None:
        passage_key = cache(_key)
        self._questions = {(passage_key(example.passage), _key(example.question)) for example in examples}
        self._passages = {passage for passage, _ in self._questions}

    def shared_with(self, other: "QuestionsAndPassages") -> Overlap:
        return Overlap(len(self._questions & other._questions), len(self._passages & other._passages))


class HeldPassages:
    """Passages that must not be trained on, even where another file cuts the same text into other paragraphs."""

    def __init__(self, passages: Iterable[str]) -> None:
        self._whole = set(map(squeezed, set(passages)))
        # Any stretch of twice this length holds one of these pieces, wherever it begins.
        self._pieces = {
            text[start : start + _PIECE] for text in self._whole for start in range(0, len(text) - _PIECE + 1, _PIECE)
        }

    def overlaps(self, passage: str) -> bool:
        text = squeezed(passage)
        return text in self._whole or any(text[i : i + _PIECE] in self._pieces for i in range(len(text) - _PIECE + 1))


def squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def _key(text: str) -> int:
    return hash(squeezed(text))
