"""A document's text, and the limits on its size."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from engine.data.io.limits import MAX_PASSAGE_CHARACTERS

MAX_DOCUMENT_BYTES = 100_000_000
MAX_PAGES = 2000
MAX_CHARACTERS_ON_A_SCAN = 200
"""A scanned page may still have a little text, such as its number or the stamp of a signing service."""


class UnreadableDocument(Exception):
    """A file gives no text to ask about. The message says why, in words that follow the file's name."""


@dataclass(frozen=True)
class Document:
    """The text of one file. An answer's offsets count the characters of this text."""

    file: str
    text: str
    page_starts: Sequence[int] = ()
    """The offset at which each page begins. Only a PDF has pages."""
    problem: str = ""
    """What part of the file could not be read, if any, in words that follow the file's name."""

    def page_at(self, offset: int) -> int | None:
        """The page that a character is on, counted from 1."""
        return bisect_right(self.page_starts, offset) or None


def check_length(characters: int) -> None:
    """Refuse a document with too much text."""
    if characters > MAX_PASSAGE_CHARACTERS:
        raise UnreadableDocument(f"is longer than the limit of {MAX_PASSAGE_CHARACTERS:,} characters. Split it.")
