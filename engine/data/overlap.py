"""Questions and passages that two sets of examples share, whatever their ids, letter case and spacing."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from engine.data.examples import Example

OVERLAP_NOTICE = "overlaps the training data"
"""Part of the notice that a run's scores are optimistic. Reports find stored notices by these words, so keep them."""

_CHUNK_LENGTH = 60


class Overlap(NamedTuple):
    """How many questions and passages two sets of examples share."""

    questions: int
    """Only those asked of the same passage in both, as many passages have one such as "What is the best title?"."""
    passages: int


class ContentHashes:
    """Hashes of some examples' questions and passages, for counting what they share with other examples."""

    def __init__(self, examples: Iterable[Example]) -> None:
        """Hash each passage, and each question together with its passage."""
        hash_passage = cache(_hash_text)
        self._questions = {(hash_passage(example.passage), _hash_text(example.question)) for example in examples}
        self._passages = {passage for passage, _ in self._questions}

    def shared_with(self, other: "ContentHashes") -> Overlap:
        return Overlap(
            questions=len(self._questions & other._questions),
            passages=len(self._passages & other._passages),
        )


class HeldOutText:
    """Passages that must not be trained on, even where another file cuts the same text into other paragraphs."""

    def __init__(self, passages: Iterable[str]) -> None:
        """Index val or test passages, in lower case and without whitespace, to find texts that overlap them."""
        self._passages = {fold_case_and_spaces(passage) for passage in set(passages)}
        # The passages are cut into consecutive chunks. Any stretch of twice the chunk length holds a whole chunk,
        # wherever it begins.
        self._chunks: set[str] = set()
        for text in self._passages:
            for start in range(0, len(text) - _CHUNK_LENGTH + 1, _CHUNK_LENGTH):
                self._chunks.add(text[start : start + _CHUNK_LENGTH])

    def overlaps(self, passage: str) -> bool:
        """Whether the passage equals a held-out one, or shares a long stretch of text with one."""
        text = fold_case_and_spaces(passage)
        if text in self._passages:
            return True
        # `_chunks` has the held-out passages in pieces of a fixed length. One may begin anywhere in this text.
        starts = range(len(text) - _CHUNK_LENGTH + 1)
        return any(text[start : start + _CHUNK_LENGTH] in self._chunks for start in starts)


def fold_case_and_spaces(text: str) -> str:
    """The text in lower case and without whitespace, for comparisons that ignore both."""
    return "".join(text.casefold().split())


def _hash_text(text: str) -> int:
    return hash(fold_case_and_spaces(text))
