"""A text whose answer spans follow it through edits."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from numbers import Integral
from typing import NamedTuple

from engine.augment.scope import Scope
from engine.data.examples import Span
from engine.errors import InputError


class Edit(NamedTuple):
    """Characters `start` to `end` become `text`."""

    start: int
    end: int
    text: str


EDIT_TYPES = "a list of Edit(start, end, text), each with two whole numbers and a string"


def is_edit(value: object) -> bool:
    """Whether a plug-in's value is an `Edit` whose fields have the right types. numpy's integers will do."""
    if not isinstance(value, Edit):
        return False
    return isinstance(value.text, str) and all(isinstance(offset, int | Integral) for offset in value[:2])


class AppliedEdit(NamedTuple):
    """Where an edit put its text, and what stood there before."""

    span: Span
    operation: str
    removed: str


@dataclass(frozen=True)
class Passage:
    """A text, the spans of its answers, and a mark for each edit that it has had."""

    text: str
    answers: tuple[Span, ...] = ()
    marks: tuple[AppliedEdit, ...] = ()
    question: str | None = None
    """In a preview, the question as a probe has changed it."""
    scope: Scope = field(default=Scope(), compare=False, repr=False)
    """The words that the next operation may touch."""

    def may_change(self, start: int, end: int) -> bool:
        """False for a stretch that holds part of an answer, and for a place inside one."""
        return not any(start < answer.end and answer.start < end for answer in self.answers)

    def edited(self, edits: Iterable[Edit], operation: str) -> "Passage":
        """The passage after the edits. They must not overlap each other, and `may_change` must allow each."""
        edits = list(edits) if isinstance(edits, Iterable) else [edits]
        if not all(map(is_edit, edits)):
            raise InputError(f"The augmentation {operation} must return {EDIT_TYPES}.")
        edits = sorted(edits, key=lambda edit: edit[:2])
        ends = [edit.end for edit in edits]
        for edit, last_end in zip(edits, [0, *ends], strict=False):
            if not (last_end <= edit.start <= edit.end <= len(self.text) and self.may_change(edit.start, edit.end)):
                raise InputError(f"The augmentation {operation} made {edit}, which overlaps an answer or another edit.")
        growth = [0, *accumulate(len(edit.text) - (edit.end - edit.start) for edit in edits)]

        def moved(span: Span) -> Span:
            shift = growth[bisect_right(ends, span.start)]
            return Span(span.start + shift, span.end + shift)

        def survives(span: Span) -> bool:
            following = bisect_right(ends, span.start)
            return following == len(edits) or edits[following].start >= span.end

        parts, done = [], 0
        marks = [mark._replace(span=moved(mark.span)) for mark in self.marks if survives(mark.span)]
        for (start, end, text), shift in zip(edits, growth, strict=False):
            parts += [self.text[done:start], text]
            marks.append(AppliedEdit(Span(start + shift, start + shift + len(text)), operation, self.text[start:end]))
            done = end
        marks.sort(key=lambda mark: mark.span)
        return Passage("".join([*parts, self.text[done:]]), tuple(map(moved, self.answers)), tuple(marks))
