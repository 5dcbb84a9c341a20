"""The excerpts that a search finds in some documents, joined into one passage for a system to read."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from engine.data.examples import Example, Span

_BETWEEN_EXCERPTS = "\n\n"


class Grid(NamedTuple):
    """A way to cut documents into the windows of a search index."""

    key: str
    """Differs for any two grids that cut differently."""
    cut: Callable[[Sequence[str]], list[list[Span]]]
    """Gives the characters of each window of each text."""


class Place(NamedTuple):
    """A span of characters in one of several documents, which is given by its index."""

    document: int
    span: Span


@dataclass(frozen=True)
class Excerpts:
    """Windows of some documents as one passage, with the way back from that passage to the documents."""

    passage: str
    windows: Sequence[Span]
    """Where each window is in `passage`."""
    places: Sequence[Place]
    """Where each excerpt comes from. Windows that overlap make one excerpt, so that no answer is there twice."""
    starts: Sequence[int]
    """Where each excerpt begins in `passage`."""

    @classmethod
    def of(cls, texts: Sequence[str], windows: Sequence[Place]) -> Self:
        """Join the given windows of the documents `texts`, in the documents' order."""
        places: list[Place] = []
        starts = []
        window_spans = []
        passage = ""
        for document, span in sorted(windows):
            continues_excerpt = bool(places) and places[-1].document == document and span.start <= places[-1].span.end
            if continues_excerpt:
                start, copied_up_to = places.pop().span
            else:
                if passage:
                    passage += _BETWEEN_EXCERPTS
                starts.append(len(passage))
                start = copied_up_to = span.start
            passage += texts[document][copied_up_to : span.end]
            places.append(Place(document, Span(start, max(span.end, copied_up_to))))
            shift = starts[-1] - start
            window_spans.append(Span(span.start + shift, span.end + shift))
        return cls(passage, window_spans, places, starts)

    def source_of(self, offset: int) -> tuple[int, int]:
        """The document that a character of `passage` comes from, and its offset there."""
        index = bisect_right(self.starts, offset) - 1
        document, span = self.places[index]
        return document, span.start + offset - self.starts[index]

    def find(self, document: int, span: Span) -> Span | None:
        """Where a span of a document is in `passage`. None unless one excerpt holds all of it."""
        for place, start in zip(self.places, self.starts, strict=True):
            if place.document == document and place.span.holds(span):
                shift = start - place.span.start
                return Span(span.start + shift, span.end + shift)
        return None


class Retrieval(NamedTuple):
    """What a search found for one labelled question."""

    example: Example
    """The question with its own passage and gold answers, against which it is scored."""
    gold_share: float
    """1 if a window that is read holds a gold span, and else 0. With `answers=all`, the share of the gold spans."""
    excerpts: Excerpts | None = None
    """What the model reads, if a whole collection was searched and not only the example's own passage."""
    own_document: int = 0
    document_names: Sequence[str] = ()

    def source_of(self, offset: int) -> tuple[int | None, str | None]:
        """Where an answer at this offset of what was read is: its offset in its own passage, or another's name."""
        if self.excerpts is None:
            return offset, None
        document, start = self.excerpts.source_of(offset)
        if document == self.own_document:
            return start, None
        return None, self.document_names[document]
