"""Selecting a span of a text word by word, as a person does when labelling."""

from bisect import bisect_left, bisect_right
from functools import cached_property

import regex

from engine.data.examples import Span
from engine.data.scripts import UNSPACED_CHARACTER, splits_a_word

# \X is a whole character as it is seen, such as a letter with its accents, or an emoji of several code points.
_LETTERS = rf"(?:(?!{UNSPACED_CHARACTER.pattern})(?=[\p{{L}}\p{{N}}])\X)+"
_WORD = regex.compile(rf"{_LETTERS}(?:[.,:/'\u2019-]{_LETTERS})*|(?=\S)\X")
_SENTENCE_ENDS = (".", "!", "?", "\u3002", "\uff01", "\uff1f")


class Words:
    """A text's words. "2,400" and "well-known" are one each. So is each mark, and each character of Chinese."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _bounds(self) -> tuple[list[int], list[int]]:
        """Each word's start, and each word's end. They are found at the first use, so that a text shows at once."""
        spans = [match.span() for match in _WORD.finditer(self.text)] or [(0, 0)]
        return [start for start, _ in spans], [end for _, end in spans]

    def _indices(self, span: Span) -> tuple[int, int]:
        """The first and the last word that a span touches or, if it touches none, the next word twice."""
        starts, ends = self._bounds
        first = min(bisect_right(ends, span.start), len(starts) - 1)
        return first, max(first, bisect_left(starts, span.end) - 1)

    def _span(self, first: int, last: int) -> Span:
        starts, ends = self._bounds
        return Span(starts[min(max(first, 0), len(starts) - 1)], ends[min(max(last, 0), len(ends) - 1)])

    def around(self, span: Span) -> Span:
        """A span widened to whole words. It is empty only if the text has no word."""
        return self._span(*self._indices(span))

    def move_end(self, span: Span, words: int) -> Span:
        """The span with its end moved by so many words. An end that passes the start takes it along."""
        first, last = self._indices(span)
        return self._span(min(first, last + words), last + words)

    def move_start(self, span: Span, words: int) -> Span:
        """The span with its start moved by so many words. A start that passes the end takes it along."""
        first, last = self._indices(span)
        return self._span(first + words, max(last, first + words))

    def to_sentence_end(self, span: Span) -> Span:
        """The span with its end moved on to the next word that ends a sentence or a line, without the full stop."""
        starts, ends = self._bounds
        first, last = self._indices(span)
        for index in range(last + 1, len(starts) - 1):
            if self.text[starts[index] : ends[index]] in _SENTENCE_ENDS:
                continue
            following = self.text[ends[index] : ends[index + 1]]
            if "\n" in following or following.strip() in _SENTENCE_ENDS:
                return self._span(first, index)
        return self._span(first, len(starts) - 1)

    def find(self, typed: str) -> list[Span]:
        """Every place where a word begins with this text, in any letter case and spacing."""
        pattern = r"\s+".join(map(regex.escape, typed.split()))
        if not pattern:
            return []
        matches = regex.finditer(pattern, self.text, regex.IGNORECASE)
        return [Span(*match.span()) for match in matches if not splits_a_word(self.text, match.start())]
