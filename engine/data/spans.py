"""Verifying that an answer is where its file says, and finding it when it is not."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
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
    """The occurrence of `text` that is nearest to an offset, trimmed."""
    if text[:1].isalnum() and text[-1].isalnum() and stands_at(passage, text, near):  # Nearly every answer.
        return Span(near, near + len(text))
    core = trimmed(text, Span(0, len(text)))
    wanted, near = core.of(text), min(max(near + core.start, 0), len(passage))
    if not wanted:
        return None
    before, after = passage.rfind(wanted, 0, near + len(wanted)), passage.find(wanted, near)
    start = min((found for found in (before, after) if found >= 0), key=lambda found: abs(found - near), default=None)
    return None if start is None else Span(start, start + len(wanted))


class Placed(NamedTuple):
    """An answer's gold text and its place, with the kind of flaw that it had, if any."""

    text: str
    span: Span | None
    flaw: str | None = None


def place(passage: str, text: str, start: int, end: int | None = None) -> Placed:
    """Verify an answer at its offset, or else find it. `start` is negative if the file gives none."""
    if (span := _same_number(passage, text, start)) is not None:
        return Placed(span.of(passage), span, "respelled")
    if stands_at(passage, text, start) or not text.strip():
        return Placed(text, locate(passage, text, start))
    if start >= 0:
        if match := _any_spacing(text).match(passage, trimmed(passage, Span(start, len(passage))).start):
            return _as_in_passage(passage, text, trimmed(passage, Span(*match.span())), "repaired")
        if span := locate(passage, text, start):
            return Placed(text, span, "repaired")
        if end is not None and (
            placed := _abridged(passage, text, trimmed(passage, Span(start, min(end, len(passage)))))
        ):
            return placed
    return _search(passage, text, start)


def _search(passage: str, text: str, start: int) -> Placed:
    """As whole words, else so in another letter case or spacing, else inside a word."""
    wanted = trimmed(text, Span(0, len(text))).of(text)
    found = _whole(passage, _occurrences(passage, wanted)) or _whole(
        passage, _matches(_any_spacing(wanted, re.I), passage)
    )
    if found := sorted(found, key=lambda span: abs(span.start - start)):
        return _as_in_passage(passage, text, found[0], "repaired" if start >= 0 else "guessed" if found[1:] else None)
    # A stem or a word with a particle attached is worth finding, but `no` in `north` is chance.
    by_chance = wanted.isascii() and (len(wanted) <= _SHORT_WORD or wanted.isdigit())
    inside = None if by_chance else next(_occurrences(passage, wanted), None)
    return Placed(text, inside, inside and "doubtful")


def _abridged(passage: str, text: str, span: Span) -> Placed | None:
    """The span holds if the text is its words in order, from its first to its last, with some left out."""
    words, marked = (re.findall(r"\w+", one.lower()) for one in (text, span.of(passage)))
    rest = iter(marked)
    if not (words and all(word in rest for word in words) and marked[0] == words[0]):
        return None
    if words == marked:
        return Placed(span.of(passage), span, "respelled")
    return Placed(text, span, "abridged") if marked[-1] == words[-1] else None


def _as_in_passage(passage: str, text: str, span: Span, flaw: str | None) -> Placed:
    """No prediction could equal a gold text that is spaced unlike its passage, so the passage's spacing wins."""
    return (
        Placed(text, span, flaw) if same_words(text, span.of(passage)) else Placed(span.of(passage), span, "respelled")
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
