"""Verifying that an answer is where its file says, and finding it when it is not."""

import re
import unicodedata

from engine.data.examples import Span

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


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


def search(passage: str, text: str) -> Span | None:
    """For an answer with no offset: its first occurrence as whole words, else inside one, else in another case."""
    wanted = trimmed(text, Span(0, len(text))).of(text)
    if not wanted:
        return None
    first = start = passage.find(wanted)
    while start >= 0:
        if not _splits_a_word(passage, start) and not _splits_a_word(passage, start + len(wanted)):
            return Span(start, start + len(wanted))
        start = passage.find(wanted, start + 1)
    if first >= 0:
        return Span(first, first + len(wanted))
    loose = re.search(r"\s+".join(map(re.escape, wanted.split())), passage, re.IGNORECASE)
    return Span(*loose.span()) if loose else None


def mentions(passage: str, text: str) -> list[Span]:
    """Every occurrence as whole words, in any letter case."""
    words = r"\s+".join(map(re.escape, text.split()))
    found = (Span(*match.span()) for match in re.finditer(words, passage, re.IGNORECASE)) if words else ()
    return [span for span in found if not any(_splits_a_word(passage, edge) for edge in span)]


def _splits_a_word(passage: str, place: int) -> bool:
    return 0 < place < len(passage) and passage[place - 1 : place + 1].isalnum()
