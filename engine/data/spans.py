"""Verifying that an answer is where its file says, and finding it when it is not."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from engine.data.examples import Span
from engine.data.scripts import splits_a_word

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?")
_NUMBER = re.compile(r"[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?")
_SHORT_WORD = 3


def without_surrogates(text: str) -> str:
    """Half a surrogate pair crashes tokenizers and SQLite. Replacing one for one keeps offsets true."""
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)


def _invisible(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) == "Cf"


def trimmed(passage: str, span: Span) -> Span:
    """Shrink a span past blanks and zero-width characters, which have no token."""
    start, end = span
    while start < end and _invisible(passage[start]):
        start += 1
    while start < end and _invisible(passage[end - 1]):
        end -= 1
    return Span(start, end)


def stands_at(passage: str, text: str, start: int) -> bool:
    return start >= 0 and passage.startswith(text, start)


def locate(passage: str, text: str, near: int = 0) -> Span | None:
    """The trimmed span of `text`: at the offset, else the nearest as whole words, else the nearest inside a word."""
    if stands_at(passage, text, near):
        return nearest_occurrence(passage, text, near)
    return _nearest_whole(passage, text, near) or nearest_occurrence(passage, text, near)


def nearest_occurrence(passage: str, text: str, near: int) -> Span | None:
    """The trimmed span of the occurrence of `text` that is nearest to an offset, even if it is inside a word."""
    if text[:1].isalnum() and text[-1].isalnum() and stands_at(passage, text, near):  # Nearly every answer.
        return Span(near, near + len(text))
    core = trimmed(text, Span(0, len(text)))
    wanted, near = core.of(text), min(max(near + core.start, 0), len(passage))
    if not wanted:
        return None
    before, after = passage.rfind(wanted, 0, near + len(wanted)), passage.find(wanted, near)
    start = min((found for found in (before, after) if found >= 0), key=lambda found: abs(found - near), default=None)
    return None if start is None else Span(start, start + len(wanted))


class LocatedAnswer(NamedTuple):
    """An answer's gold text and its place, with the kind of flaw that it had, if any."""

    text: str
    span: Span | None
    flaw: str | None = None


def place(passage: str, text: str, start: int, end: int | None = None) -> LocatedAnswer:
    """Verify an answer at its offset, or else find it. `start` is negative if the file gives none."""
    if not text.isascii() and not stands_at(passage, text, start):
        is_composed = unicodedata.is_normalized("NFC", text) and unicodedata.is_normalized("NFC", passage)
        placed = None if is_composed else _place_decomposed(passage, text, start, end)
        if placed:
            return placed
    return _place_as_written(passage, text, start, end)


def _place_as_written(passage: str, text: str, start: int, end: int | None) -> LocatedAnswer:
    if (span := _same_number(passage, text, start)) is not None:
        return LocatedAnswer(span.of(passage), span, "respelled")
    if stands_at(passage, text, start) or not text.strip():
        return LocatedAnswer(text, locate(passage, text, start))
    if start >= 0:
        if match := _any_spacing(text).match(passage, trimmed(passage, Span(start, len(passage))).start):
            return _as_in_passage(passage, text, trimmed(passage, Span(*match.span())), "repaired")
        if span := _at_encoded_offset(passage, text, start) or _nearest_whole(passage, text, start):
            return LocatedAnswer(text, span, "repaired")
        if end is not None and (
            placed := _abridged(passage, text, trimmed(passage, Span(start, min(end, len(passage)))))
        ):
            return placed
    return _search(passage, text, start)


def _place_decomposed(passage: str, text: str, start: int, end: int | None) -> LocatedAnswer | None:
    """Place an answer whose accents may be stored unlike the passage's: as one character, or as a letter and a mark.

    Both are searched in Unicode's decomposed form, and the span is mapped back. None if the answer is not found so.
    """
    # offsets[i] is where the passage's character i begins in the decomposed passage.
    offsets = [0, *accumulate(len(unicodedata.normalize("NFD", character)) for character in passage)]
    decomposed_start = offsets[min(start, len(passage))] if start >= 0 else start
    decomposed_end = None if end is None else offsets[min(end, len(passage))]
    placed = _place_as_written(
        unicodedata.normalize("NFD", passage), unicodedata.normalize("NFD", text), decomposed_start, decomposed_end
    )
    if placed.span is None:
        return None
    span = Span(bisect_left(offsets, placed.span.start), bisect_left(offsets, placed.span.end))
    if (offsets[span.start], offsets[span.end]) != placed.span:  # It matched part of a character, such as a syllable.
        return None
    if placed.flaw == "abridged":
        return LocatedAnswer(text, span, placed.flaw)
    if placed.flaw in ("doubtful", "guessed"):  # An unsure place matters more to the user than a spelling.
        return _as_in_passage(passage, text, span, None)._replace(flaw=placed.flaw)
    return _as_in_passage(passage, text, span, placed.flaw)


def _at_encoded_offset(passage: str, text: str, start: int) -> Span | None:
    """The answer's span if `start` counts UTF-8 bytes, as Go and Rust do, or UTF-16 units, as JavaScript does."""
    if passage.isascii():
        return None
    for encoding, unit_bytes in (("utf-8", 1), ("utf-16-le", 2)):
        before = passage.encode(encoding, "replace")[: start * unit_bytes].decode(encoding, "ignore")
        if stands_at(passage, text, len(before)):
            return nearest_occurrence(passage, text, len(before))
    return None


def _nearest_whole(passage: str, text: str, near: int) -> Span | None:
    """The trimmed span of the occurrence of `text` as whole words that is nearest to an offset."""
    core = trimmed(text, Span(0, len(text)))
    found = _whole(passage, _occurrences(passage, core.of(text)))
    return min(found, key=lambda span: abs(span.start - core.start - near), default=None)


def _search(passage: str, text: str, start: int) -> LocatedAnswer:
    """As whole words, else so in another letter case or spacing, else inside a word."""
    wanted = trimmed(text, Span(0, len(text))).of(text)
    found = _whole(passage, _occurrences(passage, wanted)) or _whole(
        passage, _matches(_any_spacing(wanted, re.I), passage)
    )
    if found := sorted(found, key=lambda span: abs(span.start - start)):
        return _as_in_passage(passage, text, found[0], "repaired" if start >= 0 else "guessed" if found[1:] else None)
    # A stem or a word with a particle attached is worth finding, but `no` in `north` is chance.
    by_chance = wanted.isascii() and (len(wanted) <= _SHORT_WORD or wanted.isdigit())
    inside = None if by_chance else nearest_occurrence(passage, wanted, start)
    if inside is None:
        return LocatedAnswer(text, None)
    # If most of it lies where the file says, the annotator did mark part of a word.
    is_at_its_offset = start >= 0 and abs(inside.start - start) <= len(wanted) / 2
    return LocatedAnswer(text, inside, "repaired" if is_at_its_offset else "doubtful")


def _abridged(passage: str, text: str, span: Span) -> LocatedAnswer | None:
    """The span holds if the text is its words in order, from its first to its last, with some left out."""
    words, marked = (re.findall(r"\w+", one.lower()) for one in (text, span.of(passage)))
    rest = iter(marked)
    if not (words and all(word in rest for word in words) and marked[0] == words[0]):
        return None
    if words == marked:
        return LocatedAnswer(span.of(passage), span, "respelled")
    return LocatedAnswer(text, span, "abridged") if marked[-1] == words[-1] else None


def _as_in_passage(passage: str, text: str, span: Span, flaw: str | None) -> LocatedAnswer:
    """No prediction could equal a gold text that is spaced unlike its passage, so the passage's spacing wins."""
    return (
        LocatedAnswer(text, span, flaw)
        if same_words(text, span.of(passage))
        else LocatedAnswer(span.of(passage), span, "respelled")
    )


def _same_number(passage: str, text: str, start: int) -> Span | None:
    """Where the passage has a number that a program wrote another way, as 1911.0 for 1911 or 2.5 for 2.50."""
    if not _PLAIN_NUMBER.fullmatch(text) or _whole(passage, _occurrences(passage, text)):
        return None
    same = [s for s in _matches(_NUMBER, passage) if Decimal(s.of(passage).replace(",", "")) == Decimal(text)]
    same = [span for span in same if span.of(passage) != text]
    if stands_at(passage, text, start):
        same = [span for span in same if span.start == start]
    return min(same, key=lambda span: abs(span.start - start), default=None)


def same_words(one: str, other: str) -> bool:
    """Whether no metric could tell them apart."""
    return one.lower().split() == other.lower().split()


def mentions(passage: str, text: str) -> list[Span]:
    """Every occurrence as whole words, in any letter case."""
    words = r"\s+".join(map(re.escape, text.split()))
    return _whole(passage, _matches(re.compile(words, re.I), passage))


def _any_spacing(text: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile(r"\s*".join(map(re.escape, "".join(text.split()))), flags)


def _occurrences(passage: str, text: str) -> Iterator[Span]:
    start = -1
    while text and (start := passage.find(text, start + 1)) >= 0:
        yield Span(start, start + len(text))


def _matches(pattern: re.Pattern[str], passage: str) -> Iterator[Span]:
    return (Span(*match.span()) for match in pattern.finditer(passage) if match[0])


def _whole(passage: str, spans: Iterable[Span]) -> list[Span]:
    return [span for span in spans if not any(splits_a_word(passage, edge) for edge in span)]
