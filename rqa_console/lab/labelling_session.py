"""One person's pass through some `.labels` files: which question comes next, and saving what they decide."""

import getpass
import math
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

from filelock import BaseFileLock, FileLock, Timeout

from engine.data.documents import DOCUMENT_COLUMNS, default_group, document_names, unit_keys
from engine.data.examples import Example, Span, content_keys
from engine.data.io.label_file import HELD_OUT, Decision, LabelFile, Undo, question_key
from engine.data.provenance import Origin
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.evaluation.metrics import grade
from rqa_console.analysis.intervals import t_critical_value
from rqa_console.analysis.samples import MIN_CLUSTERS, MIN_PASSAGES

Order = Literal["random", "least confident", "disagreement"]
TYPICAL_F1_SD = 40
"""The standard deviation of a model's F1 over questions. It is 50 at most."""


class Item(NamedTuple):
    """A question in one of the files."""

    file: LabelFile
    key: str

    @property
    def example(self) -> Example:
        return self.file.example(self.key)

    @property
    def is_held_out(self) -> bool:
        return self.file.path.stem == HELD_OUT


class Suggestion(NamedTuple):
    """A model's answer. With no spans, it suggests that there is none."""

    model: str
    spans: tuple[Span, ...]
    confidence: float | None
    is_best: bool = True
    """Whether it is the model's own answer, and not a runner-up."""


class Precision(NamedTuple):
    """How precise a score on some labels would be."""

    half_width: float | None
    """About how far a 95% interval reaches on either side of the F1, for a typical spread of scores.

    Questions on one document that resemble each other make it wider. It is None with fewer than two documents.
    """
    allows_verdict: bool


class LabellingSession:
    """Hands out unlabelled questions, and saves each decision before it returns."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.files = sorted((LabelFile(path) for path in paths), key=lambda file: file.path.stem != HELD_OUT)
        self.order: Order = "random"
        """The order of the questions that are not held out. Those that are always come at random."""
        self.suggestions: dict[str, Sequence[Suggestion]] = {}
        """By a question's key. The caller adds them as models answer."""
        self._made: list[tuple[Item, Decision]] = []
        self._claim: BaseFileLock | None = None
        self._random_ranks: dict[str, float] = {}

    def upcoming(self, file: LabelFile) -> list[Item]:
        """A file's unlabelled questions, in the order in which they would come. Skipped ones come last."""

        def position(item: Item) -> tuple[int, float, float]:
            priority = 0.0 if item.is_held_out else self._priority(item)
            return file.times_skipped(item.key), priority, self._random_ranks.setdefault(item.key, random.random())

        return sorted((Item(file, key) for key in list(file.questions) if not file.has_label(key)), key=position)

    def _priority(self, item: Item) -> float:
        """Lower comes sooner. A question that the models have not answered yet comes after those that they have."""
        best = [suggestion for suggestion in self.suggestions.get(item.key, ()) if suggestion.is_best]
        if self.order == "least confident" and best and best[0].confidence is not None:
            return best[0].confidence
        if self.order == "disagreement" and len(best) > 1:
            passage = item.file.passages[item.file.questions[item.key].passage]
            first, second = (" ".join(span.of(passage) for span in suggestion.spans) for suggestion in best[:2])
            return grade(first, [second]).f1
        return math.inf

    def next_item(self, preferred: LabelFile | None = None) -> Item | None:
        """Claim the next question that nobody else has open: of the `preferred` file, or else of another."""
        self.close()
        for file in sorted(self.files, key=lambda file: file is not preferred):
            file.refresh()
            for item in self.upcoming(file):
                if self._try_to_claim(item):
                    return item
        return None

    def _try_to_claim(self, item: Item) -> bool:
        """Lock a question, so that other labellers pass it by. The lock ends with this process."""
        lock = FileLock(item.file.path.parent / ".claims" / item.key.encode().hex()[:64], thread_local=False)
        try:
            lock.acquire(timeout=0)
            self._claim = lock
        except Timeout:
            return False
        except OSError:  # Without the lock, two people may label one question. Both decisions are then kept.
            pass
        item.file.refresh()  # Someone may have saved it just before they let go of it.
        if item.file.has_label(item.key):
            self.close()
            return False
        return True

    def close(self) -> None:
        """Let others have the current question."""
        if self._claim:
            self._claim.release()
            self._claim = None

    def save(self, item: Item, spans: Sequence[Span], shown: Sequence[Suggestion] = ()) -> None:
        """Label a question with some spans of its passage or, with none, as having no answer.

        `shown` are the suggestions that the person saw. A label that equals one of them counts as accepted from it.
        """
        example = item.example
        if not example.question:
            raise InputError("This document has no question yet. Write one first.")
        if not all(0 <= span.start < span.end <= len(example.passage) for span in spans):
            raise InputError("A span must lie within the passage, and must not be empty.")
        spans = list(dict.fromkeys(spans))
        accepted = next((suggestion for suggestion in shown if set(suggestion.spans) == set(spans)), None)
        is_unchanged = item.file.has_label(item.key) and not example.unlocated and set(spans) == set(example.spans)
        if is_unchanged:  # The label was there before the suggestion, and keeps its origin.
            return
        self._decide(item, spans, "accepted" if accepted else "person", accepted.model if accepted else "")

    def skip(self, item: Item) -> None:
        """Put a question off until the others are done."""
        self._decide(item, None, "person", "")

    def _decide(self, item: Item, spans: Sequence[Span] | None, origin: Origin, model: str) -> None:
        user = ""
        with suppress(KeyError, OSError):  # A container's user may have no name.
            user = getpass.getuser()
        stored_spans = None if spans is None else [(start, end) for start, end in spans]
        decision = Decision(uuid4().hex, item.key, stored_spans, origin, model, user, time.time())
        item.file.append([decision])
        self._made.append((item, decision))

    def undo(self) -> tuple[Item, list[Span]]:
        """Take back this session's latest decision. Returns its question, and the spans that it had."""
        if not self._made:
            raise InputError("There is nothing to undo.")
        item, decision = self._made[-1]
        item.file.append([Undo(decision.key)])
        self._made.pop()
        self.close()
        self._try_to_claim(item)
        return item, [Span(*span) for span in decision.spans or ()]

    def add_question(self, beside: Item, text: str) -> Item:
        """Add a question on the passage of another. It belongs to the same part, held out or not."""
        text = without_surrogates(text).strip()
        if not text:
            raise InputError("The question is empty.")
        other = beside.example
        _, example_id = content_keys(other.passage, text, ())
        document_columns = tuple((name, value) for name, value in other.columns if name in DOCUMENT_COLUMNS)
        example = Example(example_id, text, other.passage, columns=document_columns)
        beside.file.add_examples([], [example])
        return Item(beside.file, question_key(example))

    def counts(self, file: LabelFile) -> tuple[int, int]:
        """How many of a file's questions have a label, and how many it has."""
        keys = [key for key, question in list(file.questions.items()) if question.text]
        return sum(map(file.has_label, keys)), len(keys)

    def held_out_precision(self) -> Precision:
        """What the held-out labels so far allow."""
        file = self.files[0]
        questions = [question for key, question in list(file.questions.items()) if file.has_label(key)]
        # The passage's key stands in for it, since a long document is slow to compare.
        examples = [
            Example("", "", question.passage, columns=tuple(question.columns.items())) for question in questions
        ]
        clusters = len(set(unit_keys(examples, default_group(document_names(examples)))))
        passages = len({question.passage for question in questions})
        allows_verdict = passages >= MIN_PASSAGES and clusters >= MIN_CLUSTERS
        if clusters < 2:
            return Precision(None, allows_verdict)
        half_width = t_critical_value(0.025, clusters - 1) * TYPICAL_F1_SD / math.sqrt(len(questions))
        return Precision(half_width, allows_verdict)
