"""Edited copies of examples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random

from engine.augment import wordnet
from engine.augment.cleaning import cleaned
from engine.augment.operations import NEED_SYNONYMS, Operation, Synonyms, operations, parse_operations
from engine.augment.passage import Passage
from engine.augment.probes import ProbeSources, probed_copy
from engine.augment.scope import EditPlace, EditWords, Scope
from engine.data.examples import Example, Span
from engine.events import OnProgress
from engine.plugins import explaining_plugin_faults


@dataclass(frozen=True)
class Augmented:
    examples: tuple[Example, ...]
    """The originals, then their copies."""
    dropped: int
    """How many copies were left out because cleaning left nothing of their answers."""
    unedited: int = 0
    """How many copies are their originals over again, with a class or a place to keep to."""
    copies: dict[int, list[int]] = field(default_factory=dict)
    """From an original's index in `examples` to those of its copies."""

    @property
    def problems(self) -> list[str]:
        found = {
            "copies dropped, as cleaning left no answer": self.dropped,
            "copies left as they were, as edit_words and edit_place allow few of their words or none": self.unedited,
        }
        return [f"{problem}: {count:,}" for problem, count in found.items() if count]


@dataclass(frozen=True)
class Augmenter:
    """Makes edited copies of passages and examples, in which every answer keeps its text."""

    operations: str
    """`sr`, `ri`, `rs`, `rd` or a plug-in's, or several joined by `+`, which are applied in that order.

    Probes may be among them. They need the question, so only `augment` applies them, and after the others.
    """
    alpha: float = 0.1
    n_aug: int = 1
    clean: bool = False
    seed: int = 42
    synonyms: Synonyms = wordnet.synonyms
    edit_words: EditWords = "any"
    edit_place: EditPlace = "any"

    def __post_init__(self) -> None:
        Scope(self.edit_words, self.edit_place)
        parse_operations(self.operations)
        if not 0 <= self.alpha <= 1 or self.n_aug < 0:
            raise ValueError("alpha must be from 0 to 1, and n_aug cannot be negative")

    @cached_property
    def _steps(self) -> list[tuple[str, Operation]]:
        return [(name, operations()[name]) for name in parse_operations(self.operations) if name in operations()]

    @cached_property
    def probes(self) -> list[str]:
        return [name for name in parse_operations(self.operations) if name not in operations()]

    @property
    def needs_synonyms(self) -> bool:
        return not NEED_SYNONYMS.isdisjoint(parse_operations(self.operations))

    @property
    def scope(self) -> Scope:
        return Scope(self.edit_words, self.edit_place)

    @property
    def needs_wordnet(self) -> bool:
        return self.needs_synonyms or self.scope.needs_wordnet

    @property
    def is_for_english(self) -> bool:
        return self.needs_synonyms or self.edit_words != "any"

    def edit(
        self, text: str, answers: Iterable[tuple[int, int]] = (), copy: int = 1, own_answers: int | None = None
    ) -> Passage:
        """One edited copy of `text`, with each of the (start, end) `answers` at its new place.

        With `own_answers`, only that many of them, the first, tell `edit_place` which sentences hold the answer.
        """
        passage = Passage(text, tuple(Span(*answer) for answer in answers))
        if not all(0 <= start < end <= len(text) for start, end in passage.answers):
            raise ValueError("each answer must be a (start, end) that is inside the text and not empty")
        # Seeded by content, so that a copy depends neither on other passages nor on n_aug.
        random = Random(f"{self.seed} {copy} {text}".encode(errors="surrogatepass"))
        with explaining_plugin_faults():
            for name, operation in self._steps:
                passage = replace(passage, scope=replace(self.scope, own_answers=own_answers))
                passage = passage.edited(operation(passage, self.alpha, random, self.synonyms), name)
        return cleaned(passage) if self.clean else passage

    def augment(self, examples: Sequence[Example], progress: OnProgress = lambda done, total: None) -> Augmented:
        """The questions on one passage share its copies, in which all of their answers are spared.

        Where the place to edit depends on the answer, each question has copies of its own.
        """
        by_passage: dict[str, list[int]] = {}
        for index, example in enumerate(examples):
            by_passage.setdefault(example.passage, []).append(index)
        copies_of: dict[int, list[int]] = {}
        ids = {example.id for example in examples}
        copies: list[Example] = []
        dropped = unedited = 0
        sources = ProbeSources(examples)
        for done, (text, indices) in enumerate(by_passage.items()):
            progress(done, len(by_passage))
            questions = [examples[index] for index in indices]
            spans = list(dict.fromkeys(span for example in questions for span in example.spans))
            for number in range(1, self.n_aug + 1):
                edits = self._edits(text, spans, questions, number)
                for index, (example, edited, moved) in zip(indices, edits, strict=True):
                    copy = self._copy(example, edited, moved)
                    dropped += copy is None
                    unedited += edited == text and self.scope != Scope() and bool(self._steps)
                    for probe in self.probes:
                        copy = copy and (probed_copy(probe, copy, f"{self.seed} {number}", sources) or copy)
                    if copy and (self._steps or copy != example):
                        copies_of.setdefault(index, []).append(len(examples) + len(copies))
                        copies.append(replace(copy, id=_unused(f"{example.id}-{self.operations}{number}", ids)))
        return Augmented((*examples, *copies), dropped, unedited, copies_of)

    def _edits(
        self, text: str, spans: Sequence[Span], questions: Sequence[Example], number: int
    ) -> Iterator[tuple[Example, str, list[Span]]]:
        """For each question, the edited text and where its answers are in it."""
        shared = None if self.scope.depends_on_question else self.edit(text, spans, number)
        for example in questions:
            listed = spans if shared else [*example.spans, *spans]
            edited = shared or self.edit(text, listed, number, len(example.spans))
            moved = dict(zip(listed, edited.answers, strict=True))
            yield example, edited.text, [moved[span] for span in example.spans]

    def _copy(self, example: Example, text: str, spans: Sequence[Span]) -> Example | None:
        answers = example.answers
        if self.clean:
            answers = tuple(dict.fromkeys(filter(None, (cleaned(Passage(answer)).text for answer in answers))))
        left = tuple(dict.fromkeys(span for span in spans if span.start < span.end))
        if (example.spans and not left) or (example.answers and not answers):
            return None
        return replace(example, passage=text, answers=answers, spans=left)


def _unused(wanted: str, taken: set[str]) -> str:
    while wanted in taken:
        wanted += "+"
    taken.add(wanted)
    return wanted
