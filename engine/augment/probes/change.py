"""What a probe is given, what it returns, and how that is applied to an example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from engine.augment.passage import EDIT_TYPES, Edit, is_edit
from engine.data.examples import Example, Span

_DRAWS = 200


@dataclass(frozen=True)
class Change:
    """A new question, edits to the passage, or both. An edit may lie inside an answer, if `answers` follows it."""

    question: str | None = None
    edits: Sequence[Edit] = ()
    answers: Sequence[str] | None = None
    """The gold answers' new texts, in their order."""

    def applied_to(self, example: Example) -> Example | None:
        """None if it would lose a gold answer's place. Raises a ValueError for edits that cannot be made."""
        edits = list(self.edits)
        if not all(map(is_edit, edits)):
            raise ValueError(f"its edits must be {EDIT_TYPES}")
        edits.sort(key=lambda edit: edit[:2])
        text = example.passage
        bounds = [0, *(place for edit in edits for place in edit[:2]), len(text)]
        if any(first > second for first, second in pairwise(bounds)):
            raise ValueError("its edits overlap, or lie outside the passage")
        kept = [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        passage = kept[0] + "".join(edit.text + after for edit, after in zip(edits, kept[1:], strict=True))
        answers = example.answers if self.answers is None else tuple(self.answers)
        question = example.question if self.question is None else self.question
        if not all(isinstance(one, str) for one in (question, *answers)):
            raise ValueError("its question and its answers must be strings")
        if len(answers) != len(example.answers):
            raise ValueError("it must give as many answers as the example has")
        renamed, spans = dict(zip(example.answers, answers, strict=True)), []
        for span in example.spans:
            if any(edit.start < place < edit.end for edit in edits for place in span):
                return None
            before = sum(_growth(edit) for edit in edits if edit.end <= span.start)
            to_end = sum(_growth(edit) for edit in edits if edit.start < span.end)
            spans.append(Span(span.start + before, span.end + to_end))
            # A span that is no answer's very text may change only along with the answers.
            expected = renamed.get(span.of(text), span.of(text) if self.answers is None else None)
            if expected not in (None, spans[-1].of(passage)):
                return None
        return replace(example, question=question, passage=passage, answers=answers, spans=tuple(spans))


def _growth(edit: Edit) -> int:
    return len(edit.text) - (edit.end - edit.start)


@dataclass(frozen=True)
class ProbeSources:
    """The examples of a data set, from which a probe may borrow text."""

    examples: Sequence[Example] = ()

    def unrelated_to(self, example: Example, random: Random) -> list[Example]:
        """Some examples with other passages, in a random order."""
        drawn = random.sample(self.examples, min(_DRAWS, len(self.examples)))
        return [other for other in drawn if other.passage != example.passage]


Probe = Callable[[Example, Random, ProbeSources], Change | None]
"""It returns None for an example that it does not apply to."""
