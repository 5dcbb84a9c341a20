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
    """Replace the characters from `start` to `end` by `text`."""

    start: int
    end: int
    text: str


EXPECTED_EDITS = "a list of Edit(start, end, text), each with two whole numbers and a string"
"""How an error message describes the edits that a plug-in must give."""


def is_edit(value: object) -> bool:
    """Whether a plug-in's value is an `Edit` whose fields have the right types. numpy's integers are accepted."""
    if not isinstance(value, Edit):
        return False
    has_integer_offsets = all(isinstance(offset, int | Integral) for offset in (value.start, value.end))
    return isinstance(value.text, str) and has_integer_offsets


def in_text_order(edits: Iterable[Edit]) -> list[Edit]:
    """Sort edits by position. Insertions at the same offset keep their order."""
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


def length_change(edit: Edit) -> int:
    """The number of characters by which an edit lengthens the text, which is negative if it shortens it."""
    return len(edit.text) - (edit.end - edit.start)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits to a text. They must be in text order, and must not overlap."""
    parts = []
    copied_until = 0
    for edit in edits:
        parts += [text[copied_until : edit.start], edit.text]
        copied_until = edit.end
    parts.append(text[copied_until:])
    return "".join(parts)


class AppliedEdit(NamedTuple):
    """The record of an edit, for previews: where its new text is, which operation made it, and what it replaced."""

    span: Span
    operation: str
    removed: str


@dataclass(frozen=True)
class Passage:
    """A text, the spans of its answers, and a record of each edit that has been made to it."""

    text: str
    answers: tuple[Span, ...] = ()
    marks: tuple[AppliedEdit, ...] = ()
    question: str | None = None
    """In a preview, the question as a probe has changed it."""
    scope: Scope = field(default=Scope(), compare=False, repr=False)
    """The words that the next operation may touch."""

    def may_change(self, start: int, end: int) -> bool:
        """Whether the characters from `start` to `end` can be replaced without cutting into an answer."""
        return not any(start < answer.end and answer.start < end for answer in self.answers)

    def edited(self, edits: Iterable[Edit], operation: str) -> "Passage":
        """Apply the edits of the named operation, and return a new passage whose answers' spans have moved along.

        Its `marks` record where it was edited: the new edits, and the earlier ones that these leave untouched.
        """
        edits = self._check_edits(edits, operation)
        edit_ends = [edit.end for edit in edits]
        # shifts[i] is how far the text moves that comes after the first i edits.
        shifts = [0, *accumulate(length_change(edit) for edit in edits)]

        def move(span: Span) -> Span:
            edits_before = bisect_right(edit_ends, span.start)
            shift = shifts[edits_before]
            return Span(span.start + shift, span.end + shift)

        def is_untouched(span: Span) -> bool:
            next_edit = bisect_right(edit_ends, span.start)
            return next_edit == len(edits) or edits[next_edit].start >= span.end

        marks = [mark._replace(span=move(mark.span)) for mark in self.marks if is_untouched(mark.span)]
        for edit, shift in zip(edits, shifts, strict=False):
            new_start = edit.start + shift
            new_span = Span(new_start, new_start + len(edit.text))
            marks.append(AppliedEdit(new_span, operation, removed=self.text[edit.start : edit.end]))
        marks.sort(key=lambda mark: mark.span)
        answers = tuple(move(answer) for answer in self.answers)
        return Passage(apply_edits(self.text, edits), answers, tuple(marks))

    def _check_edits(self, edits: Iterable[Edit], operation: str) -> list[Edit]:
        """Sort an operation's edits. Raises an InputError if they are malformed, or overlap an answer or each other."""
        edits = list(edits) if isinstance(edits, Iterable) else [edits]  # A plug-in may return anything.
        if not all(is_edit(edit) for edit in edits):
            raise InputError(f"The augmentation {operation} must return {EXPECTED_EDITS}.")
        edits = in_text_order(edits)
        previous_end = 0
        for edit in edits:
            is_in_free_text = previous_end <= edit.start <= edit.end <= len(self.text)
            if not is_in_free_text or not self.may_change(edit.start, edit.end):
                raise InputError(f"The augmentation {operation} made {edit}, which overlaps an answer or another edit.")
            previous_end = edit.end
        return edits
