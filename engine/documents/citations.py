"""Answers that cite the file and the page that they are from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from engine.display import Record, ShownList, format_count, truncate
from engine.documents.document import Document
from engine.evaluation.confidence import Candidate

_CONTEXT_CHARACTERS = 110


class Citation(NamedTuple):
    """A possible answer in some documents. The empty text means "no answer", which cites nothing."""

    text: str
    start: int | None
    end: int | None
    """The offsets in the document's text. They are None if a generative model answered in its own words."""
    probability: float | None
    file: str | None = None
    page: int | None = None
    """The page on which the answer begins, counted from 1. Only a PDF has pages."""
    before: str = ""
    after: str = ""
    """The text on either side of the answer."""

    @classmethod
    def of(cls, candidate: Candidate, document: Document | None = None, start: int | None = None) -> Self:
        """Cite a candidate that stands at the offset `start` of a document. Without one, it is cited nowhere."""
        if document is None or start is None:
            return cls(*candidate)
        text = document.text
        end = start + len(candidate.text)
        before = text[max(0, start - _CONTEXT_CHARACTERS) : start]
        if start > _CONTEXT_CHARACTERS:
            before = f"… {before.partition(' ')[2] or before}"  # From the first whole word.
        after = text[end : end + _CONTEXT_CHARACTERS]
        if end + _CONTEXT_CHARACTERS < len(text):
            after = f"{after.rpartition(' ')[0] or after} …"
        page = document.page_at(start)
        return cls(candidate.text, start, end, candidate.probability, document.file or None, page, before, after)

    @property
    def percent(self) -> str:
        """The probability for display, or the empty text if there is none."""
        return Candidate(self.text, self.start, self.end, self.probability).percent

    @property
    def source(self) -> str:
        """The file and any page, for display."""
        if self.page:
            return f"{self.file}, page {self.page}"
        return self.file or ""

    @property
    def excerpt(self) -> str:
        """The answer in brackets, between the text on either side, on one line. It is empty if there is no place."""
        if not self.text or self.start is None:
            return ""
        return " ".join(f"{self.before}[{self.text}]{self.after}".split())


class Coverage(NamedTuple):
    """How much of some documents was read to answer a question."""

    windows_read: int
    windows: int
    documents_read: int
    documents: int

    def __str__(self) -> str:
        text = f"Read {self.windows_read:,} of {format_count(self.windows, 'window')}"
        if self.documents > 1:
            text += f", from {self.documents_read:,} of {self.documents:,} documents"
        return f"{text}."


class Citations(ShownList[Citation]):
    """The answers to one question about some documents: the best first or, with `answers=all`, every part."""

    coverage: Coverage | None = None
    """None if a single document was read whole."""

    def _summary(self) -> str:
        return ", ".join(f"{truncate(answer.text, 40)!r} {answer.percent} {answer.source}".strip() for answer in self)

    def _records(self) -> Sequence[Record]:
        return [answer._asdict() for answer in self]
