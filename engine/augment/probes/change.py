"""What a probe is given, what it returns, and how that is applied to an example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from engine.augment.passage import EXPECTED_EDITS, Edit, apply_edits, in_text_order, is_edit, length_change
from engine.data.examples import Example, Span

_MAX_UNRELATED_EXAMPLES = 200


@dataclass(frozen=True)
class Change:
    """What a probe does to an example: a new question, edits to the passage, or both."""

    question: str | None = None
    edits: Sequence[Edit] = ()
    answers: Sequence[str] | None = None
    """The new texts of the gold answers, in their order. These are needed if an edit lies inside an answer."""

    def applied_to(self, example: Example) -> Example | None:
        """Return the changed example, or None if the edits would damage a gold answer.

        Raises a ValueError if the change is malformed, as one from a plug-in may be.
        """
        edits = self._check_edits(example.passage)
        passage = apply_edits(example.passage, edits)
        question = example.question if self.question is None else self.question
        answers = example.answers if self.answers is None else tuple(self.answers)
        if not all(isinstance(text, str) for text in (question, *answers)):
            raise ValueError("the changed question and answers must be strings")
        if len(answers) != len(example.answers):
            raise ValueError("a change must give as many answers as the example has")

        new_answer_texts = dict(zip(example.answers, answers, strict=True))
        spans = []
        for span in example.spans:
            new_span = _move_span(span, edits)
            if new_span is None:
                return None
            old_text = span.of(example.passage)
            # A span may differ a little from every answer. Its new text is then unknown if the answers change too.
            is_checkable = old_text in new_answer_texts or self.answers is None
            if is_checkable and new_span.of(passage) != new_answer_texts.get(old_text, old_text):
                return None
            spans.append(new_span)
        return replace(example, question=question, passage=passage, answers=answers, spans=tuple(spans))

    def _check_edits(self, passage: str) -> list[Edit]:
        """Sort the edits. Raises a ValueError if they are malformed, overlap, or lie outside the passage."""
        edits = list(self.edits)
        if not all(is_edit(edit) for edit in edits):
            raise ValueError(f"a change's edits must be {EXPECTED_EDITS}")
        edits = in_text_order(edits)
        # These offsets never decrease if the edits lie one after another inside the passage.
        offsets = [0, *(offset for edit in edits for offset in (edit.start, edit.end)), len(passage)]
        if any(offset > next_offset for offset, next_offset in pairwise(offsets)):
            raise ValueError("a change's edits overlap, or lie outside the passage")
        return edits


def _move_span(span: Span, edits: Sequence[Edit]) -> Span | None:
    """Where a span lies after the edits, or None if an edit crosses its start or its end."""
    if any(edit.start < offset < edit.end for edit in edits for offset in span):
        return None
    start_shift = sum(length_change(edit) for edit in edits if edit.end <= span.start)
    end_shift = sum(length_change(edit) for edit in edits if edit.start < span.end)
    return Span(span.start + start_shift, span.end + end_shift)


@dataclass(frozen=True)
class ProbeSources:
    """The examples of a data set, from which a probe may borrow text."""

    examples: Sequence[Example] = ()

    def unrelated_to(self, example: Example, random: Random) -> list[Example]:
        """Draw up to 200 examples whose passage differs from this example's, in a random order."""
        sample = random.sample(self.examples, min(_MAX_UNRELATED_EXAMPLES, len(self.examples)))
        return [other for other in sample if other.passage != example.passage]


Probe = Callable[[Example, Random, ProbeSources], Change | None]
"""A function that returns the change to make to an example, or None if it does not apply to that example."""
