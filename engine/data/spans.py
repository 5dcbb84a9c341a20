"""Finding a text in a passage, and the spans of characters that result."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from engine.data.examples import Span
from engine.data.scripts import splits_a_word

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_REPLACEMENT_CHARACTER = "\ufffd"


def without_surrogates(text: str) -> str:
    """Replace each half of a surrogate pair, which crashes tokenizers and SQLite. The text keeps its offsets."""
    if text.isascii():
        return text
    return _LONE_SURROGATE.sub(_REPLACEMENT_CHARACTER, text)


def trim_span(passage: str, span: Span) -> Span:
    """Shrink a span past whitespace and zero-width characters at its ends, which have no token."""
    start, end = span
    while start < end and _is_invisible(passage[start]):
        start += 1
    while start < end and _is_invisible(passage[end - 1]):
        end -= 1
    return Span(start, end)


def visible_span(text: str) -> Span:
    """The span of the whole text, less whitespace and zero-width characters at its ends."""
    return trim_span(text, Span(0, len(text)))


def _is_invisible(character: str) -> bool:
    """Whether the character is whitespace, or a format character such as a zero-width space."""
    return character.isspace() or unicodedata.category(character) == "Cf"


def occurs_at(passage: str, text: str, start: int) -> bool:
    """Whether the passage has `text` at this offset. False for a negative offset."""
    return start >= 0 and passage.startswith(text, start)


def locate(passage: str, text: str, near: int = 0) -> Span | None:
    """The trimmed span of `text` in the passage, or None if it does not occur.

    An occurrence exactly at the offset `near` wins, then the nearest as whole words, then the nearest inside a word.
    """
    if not occurs_at(passage, text, near):
        whole_words = nearest_whole_words(passage, text, near)
        if whole_words is not None:
            return whole_words
    return nearest_occurrence(passage, text, near)


def nearest_occurrence(passage: str, text: str, near: int) -> Span | None:
    """The trimmed span of the occurrence of `text` that is nearest to an offset, even if it is inside a word."""
    needs_no_trimming = text[:1].isalnum() and text[-1].isalnum()
    if needs_no_trimming and occurs_at(passage, text, near):  # The fast path, which nearly every answer takes.
        return Span(near, near + len(text))

    visible = visible_span(text)
    visible_text = visible.of(text)
    if not visible_text:
        return None
    expected_start = min(max(near + visible.start, 0), len(passage))
    start_before = passage.rfind(visible_text, 0, expected_start + len(visible_text))
    start_after = passage.find(visible_text, expected_start)
    spans = [Span(start, start + len(visible_text)) for start in (start_before, start_after) if start >= 0]
    return nearest_span(spans, expected_start)


def nearest_whole_words(passage: str, text: str, near: int) -> Span | None:
    """The trimmed span of the occurrence of `text` as whole words that is nearest to an offset."""
    visible = visible_span(text)
    spans = whole_word_occurrences(passage, visible.of(text))
    return nearest_span(spans, near + visible.start)


def nearest_span(spans: Iterable[Span], offset: int) -> Span | None:
    """The span whose start is nearest to an offset, the first in a tie, or None if there are no spans."""
    return min(spans, key=lambda span: abs(span.start - offset), default=None)


def find_mentions(passage: str, text: str) -> list[Span]:
    """Every occurrence of `text` in the passage as whole words, in any letter case."""
    pattern = r"\s+".join(map(re.escape, text.split()))
    return whole_word_matches(passage, re.compile(pattern, re.IGNORECASE))


def whole_word_occurrences(passage: str, text: str) -> list[Span]:
    """Every exact occurrence of `text` that neither begins nor ends inside a word."""
    return [span for span in _occurrences(passage, text) if _is_whole_words(passage, span)]


def whole_word_matches(passage: str, pattern: re.Pattern[str]) -> list[Span]:
    """Every match of a pattern that is not empty, and neither begins nor ends inside a word."""
    spans = [Span(*match.span()) for match in pattern.finditer(passage) if match[0]]
    return [span for span in spans if _is_whole_words(passage, span)]


def _occurrences(passage: str, text: str) -> Iterator[Span]:
    """Every exact occurrence of `text`, including those that overlap. An empty text has none."""
    if not text:
        return
    start = passage.find(text)
    while start >= 0:
        yield Span(start, start + len(text))
        start = passage.find(text, start + 1)


def _is_whole_words(passage: str, span: Span) -> bool:
    return not splits_a_word(passage, span.start) and not splits_a_word(passage, span.end)


def have_same_words(first: str, second: str) -> bool:
    """Whether two texts differ only in letter case and the amount of whitespace, so that no metric tells them apart."""
    return first.lower().split() == second.lower().split()
