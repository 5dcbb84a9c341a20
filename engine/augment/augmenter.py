"""Making edited copies of examples, to train on beside the originals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random

from engine.augment import wordnet
from engine.augment.cleaning import clean_passage
from engine.augment.operations import NEED_SYNONYMS, Operation, Synonyms, all_operations, parse_operations
from engine.augment.passage import Passage
from engine.augment.probes import ProbeSources, apply_probe_to_example
from engine.augment.scope import EditPlace, EditWords, Scope
from engine.data.examples import Example, Span
from engine.events import OnProgress
from engine.plugins import explaining_plugin_errors


@dataclass(frozen=True)
class Augmented:
    """The result of augmenting some examples."""

    examples: tuple[Example, ...]
    """The originals, and then their copies."""
    dropped: int
    """How many copies were left out because cleaning removed their whole answer."""
    unedited: int = 0
    """How many copies equal their originals, when `edit_words` or `edit_place` restricts the edits."""
    copies: dict[int, list[int]] = field(default_factory=dict)
    """For each original's index in `examples`, the indices of its copies."""

    @property
    def problems(self) -> list[str]:
        """Warnings about the copies that were dropped or left unedited."""
        problems = []
        if self.dropped:
            problems.append(
                f"Augmented copies were dropped because --clean removed their answer ({self.dropped:,} in all)."
            )
        if self.unedited:
            problems.append(
                "Augmented copies were left as they were, because --edit-words and --edit-place allow too few of "
                f"their words to be edited ({self.unedited:,} in all)."
            )
        return problems


@dataclass(frozen=True)
class Augmenter:
    """Makes edited copies of passages and examples, in which every answer keeps its text."""

    operations: str
    """`sr`, `ri`, `rs`, `rd` or a plug-in's operation, or several joined by `+`, which are applied in that order.

    Probes may be among them. A probe needs the question, so only `augment` applies it, after the other operations.
    """
    alpha: float = 0.1
    """The share of a passage's words to edit."""
    n_aug: int = 1
    """The number of copies of each example."""
    clean: bool = False
    """Whether to reduce the copies to lower-case letters."""
    seed: int = 42
    synonyms: Synonyms = wordnet.synonyms
    edit_words: EditWords = "any"
    edit_place: EditPlace = "any"

    def __post_init__(self) -> None:
        """Check the settings. `alpha` is the share of words to edit, and `n_aug` the copies per example."""
        # These two are called only because they raise a ValueError for an unknown name.
        Scope(self.edit_words, self.edit_place)
        parse_operations(self.operations)
        if not 0 <= self.alpha <= 1 or self.n_aug < 0:
            raise ValueError("alpha must be from 0 to 1, and n_aug cannot be negative")

    @cached_property
    def _passage_operations(self) -> list[tuple[str, Operation]]:
        """The name and the function of each operation that edits the passage without looking at the question."""
        known = all_operations()
        return [(name, known[name]) for name in parse_operations(self.operations) if name in known]

    @cached_property
    def probes(self) -> list[str]:
        """The names in `operations` that are probes: changes, such as `typo`, that are made to a whole example."""
        return [name for name in parse_operations(self.operations) if name not in all_operations()]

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
        """Whether the edits rely on English synonyms, word classes or stop words."""
        return self.needs_synonyms or self.edit_words != "any"

    def edit(
        self, text: str, answers: Iterable[tuple[int, int]] = (), copy: int = 1, own_answers: int | None = None
    ) -> Passage:
        """Make one edited copy of `text`, in which the (start, end) `answers` are intact and at their new offsets.

        Each `copy` number gives different edits. If the answers belong to several questions, list this question's
        first and give their count as `own_answers`. Only they say which sentence is the answer's, for `edit_place`.
        """
        passage = Passage(text, tuple(Span(*answer) for answer in answers))
        if not all(0 <= start < end <= len(text) for start, end in passage.answers):
            raise ValueError("each answer must be a (start, end) that is inside the text and not empty")
        # Seeded by content, so that a copy depends neither on other passages nor on n_aug.
        random = Random(f"{self.seed} {copy} {text}".encode(errors="surrogatepass"))
        scope = Scope(self.edit_words, self.edit_place, own_answers)  # Which words the operations may touch.
        with explaining_plugin_errors():
            for name, operation in self._passage_operations:
                passage = replace(passage, scope=scope)
                edits = operation(passage, self.alpha, random, self.synonyms)
                passage = passage.edited(edits, name)
        return clean_passage(passage) if self.clean else passage

    def augment(self, examples: Sequence[Example], progress: OnProgress = lambda done, total: None) -> Augmented:
        """Make `n_aug` edited copies of each example, and return them after the originals.

        The questions on one passage share its edited copies, in which all of their answers are intact. If the place
        to edit depends on the answer, each question gets copies of its own.
        """
        indices_by_passage: dict[str, list[int]] = {}
        for index, example in enumerate(examples):
            indices_by_passage.setdefault(example.passage, []).append(index)

        all_examples = list(examples)
        copy_indices: dict[int, list[int]] = {}  # For each original, where its copies are in `all_examples`.
        used_ids = {example.id for example in examples}
        sources = ProbeSources(examples)  # Probes, such as `distractor`, borrow text from other examples.
        # If edits are restricted to a word class or a place, a passage may have no word to edit. The user is warned
        # of such `unedited` copies, and of those `dropped` because cleaning removed their answer.
        has_restricted_edits = bool(self._passage_operations) and self.scope != Scope()
        dropped = 0
        unedited = 0
        for done, indices in enumerate(indices_by_passage.values()):
            progress(done, len(indices_by_passage))
            originals = [examples[index] for index in indices]
            for copy_number in range(1, self.n_aug + 1):
                edited_passages = self._edit_shared_passage(originals, copy_number)
                for index, original, (text, spans) in zip(indices, originals, edited_passages, strict=True):
                    if has_restricted_edits and text == original.passage:
                        unedited += 1
                    copy = self._make_copy(original, text, spans)
                    if copy is None:
                        dropped += 1
                        continue
                    copy = self._apply_probes(copy, copy_number, sources)
                    if not self._passage_operations and copy == original:  # There are only probes, and none applies.
                        continue
                    copy_id = _reserve_id(f"{original.id}-{self.operations}{copy_number}", used_ids)
                    copy_indices.setdefault(index, []).append(len(all_examples))
                    all_examples.append(replace(copy, id=copy_id))
        return Augmented(tuple(all_examples), dropped, unedited, copy_indices)

    def _edit_shared_passage(self, examples: Sequence[Example], copy_number: int) -> Iterator[tuple[str, list[Span]]]:
        """Edit the passage that the examples share. Yields, for each example, the new text and its answers' spans.

        No edit touches any example's answer. `copy_number` seeds the edits, so that each copy differs.
        """
        text = examples[0].passage
        all_spans = list(dict.fromkeys(span for example in examples for span in example.spans))
        # One edited text serves all examples, unless the place to edit depends on where each one's answer is.
        shared_copy = None if self.scope.depends_on_question else self.edit(text, all_spans, copy_number)
        for example in examples:
            if shared_copy:
                protected_spans = all_spans
                edited = shared_copy
            else:
                # `edit` finds the answer's sentence from the first `own_answers` spans, and only protects the rest.
                protected_spans = [*example.spans, *all_spans]
                edited = self.edit(text, protected_spans, copy_number, own_answers=len(example.spans))
            new_span_by_old = dict(zip(protected_spans, edited.answers, strict=True))
            yield edited.text, [new_span_by_old[span] for span in example.spans]

    def _make_copy(self, example: Example, text: str, spans: Sequence[Span]) -> Example | None:
        """Give an example its edited passage and spans. Returns None if cleaning has removed all of its answers."""
        answers = example.answers
        if self.clean:  # The passage was reduced to lower-case letters, so the answers must be too.
            cleaned_answers = [clean_passage(Passage(answer)).text for answer in answers]
            answers = tuple(dict.fromkeys(answer for answer in cleaned_answers if answer))
        nonempty_spans = tuple(dict.fromkeys(span for span in spans if span.start < span.end))
        if (example.spans and not nonempty_spans) or (example.answers and not answers):
            return None
        return replace(example, passage=text, answers=answers, spans=nonempty_spans)

    def _apply_probes(self, example: Example, copy_number: int, sources: ProbeSources) -> Example:
        """Apply in turn each probe (a change such as a typo in the question) that is possible for this example.

        `copy_number` seeds the changes. `sources` has other examples, from which a probe may borrow text.
        """
        for probe in self.probes:
            changed = apply_probe_to_example(probe, example, f"{self.seed} {copy_number}", sources)
            if changed:
                example = changed
        return example


def _reserve_id(wanted: str, used_ids: set[str]) -> str:
    """Append plus signs to an id until it is not in `used_ids`. Adds it there, and returns it."""
    while wanted in used_ids:
        wanted += "+"
    used_ids.add(wanted)
    return wanted
