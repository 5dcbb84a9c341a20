"""Cutting examples into the overlapping windows that a model sees.

Each passage is tokenized once and uncut, and windows are ranges over its tokens. The tokenizer's own
overflow handling is not used: some releases drop windows in silence.
"""

import hashlib
import unicodedata
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from engine.data.examples import Example, Span
from engine.data.spans import trimmed
from engine.data.tokens import Ints, Template, plain_copy, tokenize
from engine.events import OnProgress
from engine.files import replacing

MIN_EXAMPLES_TO_CACHE = 2000
_CACHE_VERSION = 2
_LARGEST_SHARE_FOR_A_QUESTION = 0.75


@dataclass(frozen=True, slots=True)
class Window:
    """What the model sees at once: a question and a stretch of its passage, as tokens."""

    ids: Ints
    segments: Ints
    passage_start: int
    passage_length: int
    answer: tuple[int, int]
    """First and last token of the answer; the window's first token where it does not hold the whole answer."""
    dataset: str = field(default="", kw_only=True)
    index: int = field(default=-1, kw_only=True)
    """Its place among that data set's windows."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def passage_places(self) -> Ints:
        return np.arange(self.passage_start, self.passage_start + self.passage_length)


class _Arrays(NamedTuple):
    passage_ids: Ints
    passage_offsets: Ints
    question_ids: Ints
    question_bounds: Ints
    answer_tokens: Ints
    """For each example, its answer's first and last index in `passage_ids`, or -1."""
    rows: Ints
    """For each window: its example, its first index in `passage_ids`, and its number of passage tokens."""


class Windows:
    """The windows of some examples, kept in flat arrays and put together on demand."""

    def __init__(
        self, examples: Sequence[Example], dataset: str, arrays: _Arrays, template: Template, question_cap: int
    ) -> None:
        self.examples, self.dataset = examples, dataset
        self.example_of = arrays.rows[:, 0]
        self._bounds = np.searchsorted(self.example_of, np.arange(len(examples) + 1))
        self.question_cap = question_cap
        self.copies: Mapping[int, Sequence[int]] = {}
        """From an example's index to those of the edited copies that take turns with it in training."""
        self._arrays, self._template = arrays, template

    def __len__(self) -> int:
        return len(self._arrays.rows)

    def __iter__(self) -> Iterator[Window]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Window:
        arrays = self._arrays
        example, first, length = arrays.rows[index].tolist()
        question = arrays.question_ids[arrays.question_bounds[example] : arrays.question_bounds[example + 1]]
        ids, segments = self._template.join(question[: self.question_cap], arrays.passage_ids[first : first + length])
        passage_start = len(ids) - len(self._template.after) - length
        start, end = (arrays.answer_tokens[example] - first).tolist()
        answer = (passage_start + start, passage_start + end) if start >= 0 and end < length else (0, 0)
        return Window(ids, segments, passage_start, length, answer, dataset=self.dataset, index=int(index))

    def trainable(self) -> Ints:
        """Indices of the windows to train on: all but those of examples whose answer no window holds."""
        unanswerable = np.array([not example.answers and not example.spans for example in self.examples], dtype=bool)
        return np.flatnonzero((unanswerable | self._is_held())[self.example_of])

    def answer_lengths(self) -> Ints:
        """For each example, the tokens in its first answer, or 0 if that has no place."""
        first, last = self._arrays.answer_tokens.T
        return np.where(first >= 0, last - first + 1, 0)

    def shortest_answer_lengths(self) -> list[int]:
        """For each example, the tokens in its shortest gold answer, or 0 if none has a place in the passage."""
        lengths: list[int] = self.answer_lengths().tolist()
        for number, example in enumerate(self.examples):
            if len(example.spans) > 1:
                rows = self._arrays.rows[self._bounds[number] : self._bounds[number + 1]]
                offsets = self._arrays.passage_offsets[rows[0, 1] : rows[-1, 1:].sum()]
                lengths[number] = min(len(_tokens_touching(offsets, span)) for span in example.spans)
        return lengths

    def answers_in_no_window(self) -> int:
        return int(((self.answer_lengths() > 0) & ~self._is_held()).sum())

    def _is_held(self) -> NDArray[np.bool_]:
        return np.bincount(self.example_of[self.hold_answers()], minlength=len(self.examples)) > 0

    def hold_answers(self) -> NDArray[np.bool_]:
        _, first, length = self._arrays.rows.T
        start, end = self._arrays.answer_tokens[self.example_of].T
        return (start >= first) & (end < first + length)  # type: ignore[no-any-return]

    def lack_labels(self) -> NDArray[np.bool_]:
        return np.array([not example.has_label for example in self.examples], dtype=bool)[self.example_of]

    def passage_of(self, index: int) -> str:
        return self.examples[int(self.example_of[index])].passage

    def place_in_passage(self, index: int) -> tuple[int, int, int]:
        """Its example's first window, where in the passage its own tokens begin, and the passage's length in tokens."""
        first, stop = self._bounds[self.example_of[index] :][:2]
        rows, origin = self._arrays.rows, self._arrays.rows[first, 1]
        return int(first), int(rows[index, 1] - origin), int(rows[stop - 1, 1:].sum() - origin)

    def question_problems(self) -> list[str]:
        """A sentence on the questions that the model does not see whole, if there are any."""
        cut = int((np.diff(self._arrays.question_bounds) > self.question_cap).sum())
        if not cut:
            return []
        return [f"questions cut to their first {self.question_cap} tokens: {cut:,}"]

    def tokens_of(self, index: int, span: Span) -> tuple[int, int] | None:
        """The first and last token of a window that lie over some characters, if it holds them all."""
        touching = _tokens_touching(offsets := self.offsets(index), span)
        if (
            not len(touching)
            or span.start < offsets[0, 0]
            or span.end > self.characters(index, 0, len(offsets) - 1).end
        ):
            return None
        passage_start = self[index].passage_start
        return passage_start + int(touching[0]), passage_start + int(touching[-1])

    def offsets(self, index: int) -> Ints:
        """(its passage tokens, 2): where in the passage each begins and ends."""
        _, first, length = self._arrays.rows[index].tolist()
        return self._arrays.passage_offsets[first : first + length]

    def characters(self, index: int, first_token: int, last_token: int) -> Span:
        """The characters under some of a window's passage tokens, counted from the first of those."""
        example, first, _ = self._arrays.rows[index].tolist()
        passage, offsets = self.examples[example].passage, self._arrays.passage_offsets
        start, end = int(offsets[first + first_token, 0]), int(offsets[first + last_token, 1])
        # An uncased tokenizer strips a trailing accent and leaves it out of the offsets.
        while end < len(passage) and unicodedata.category(passage[end]) == "Mn":
            end += 1
        return trimmed(passage, Span(start, max(start, end)))


class WindowCutter:
    """Cuts examples into windows, with one tokenizer and one window size. Large sets are cached by content."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        max_length: int,
        overlap: int,
        cache: Path | None = None,
        max_question_length: int | None = None,
    ) -> None:
        self._tokenizer, self._template = plain_copy(tokenizer), Template.of(tokenizer)
        self._room, self._overlap, self.cache = max_length - len(self._template), overlap, cache
        if max_question_length is None:
            self._question_cap = int(self._room * _LARGEST_SHARE_FOR_A_QUESTION)
        else:
            self._question_cap = min(max_question_length, (self._room - overlap) // 2)

    def cut(
        self, examples: Sequence[Example], progress: OnProgress = lambda done, total: None, dataset: str = ""
    ) -> Windows:
        if self.cache is None or len(examples) < MIN_EXAMPLES_TO_CACHE:
            arrays = self._build(examples, progress)
        else:
            arrays = self._build_once(examples, progress, self.cache / f"{self._content_key(examples)}.npz")
        return Windows(examples, dataset, arrays, self._template, self._question_cap)

    def _build_once(self, examples: Sequence[Example], progress: OnProgress, path: Path) -> _Arrays:
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            return _Arrays(**stored)
        arrays = self._build(examples, progress)
        with suppress(OSError):  # A cache that cannot be written costs only time.
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, **arrays._asdict())
        return arrays

    def _content_key(self, examples: Sequence[Example]) -> str:
        digest = hashlib.sha256(f"{_CACHE_VERSION} {self._room} {self._overlap} {self._question_cap}".encode())
        digest.update(self._tokenizer.to_str().encode())
        previous = None
        for example in examples:
            if example.passage != previous:
                previous = example.passage
                digest.update(f"passage {len(previous)} {previous}".encode())
            digest.update(f"question {example.spans[:1]} {len(example.question)} {example.question}".encode())
        return digest.hexdigest()

    def _stride(self, passage_room: int) -> int:
        """How far apart a question's windows begin. Beside a very long question they overlap less, to keep moving."""
        least = min(passage_room, self._room - self._overlap) // 2
        return max(passage_room - self._overlap, least)

    def _build(self, examples: Sequence[Example], progress: OnProgress) -> _Arrays:
        passages = {text: index for index, text in enumerate(dict.fromkeys(example.passage for example in examples))}
        total = len(passages) + len(examples)
        passage_ids, offsets, passage_bounds = tokenize(
            self._tokenizer, list(passages), lambda done, _: progress(done, total)
        )
        question_ids, _, question_bounds = tokenize(
            self._tokenizer,
            [example.question.strip() for example in examples],
            lambda done, _: progress(len(passages) + done, total),
        )
        rooms = (self._room - np.minimum(np.diff(question_bounds), self._question_cap)).tolist()
        bounds = passage_bounds.tolist()
        answer_tokens = np.full((len(examples), 2), -1, dtype=np.int64)
        rows = []
        for index, (example, room) in enumerate(zip(examples, rooms, strict=True)):
            first, stop = bounds[passages[example.passage]], bounds[passages[example.passage] + 1]
            if example.spans and len(covering := _tokens_touching(offsets[first:stop], example.spans[0])):
                answer_tokens[index] = first + covering[0], first + covering[-1]
            stride = self._stride(room)
            starts = range(first, max(stop - (room - stride), first + 1), stride)
            rows += [(index, start, min(room, stop - start)) for start in starts]
        table = np.array(rows, dtype=np.int64).reshape(-1, 3)
        return _Arrays(passage_ids, offsets, question_ids, question_bounds, answer_tokens, table)


def _tokens_touching(offsets: Ints, span: Span) -> Ints:
    return np.flatnonzero((offsets[:, 0] < span.end) & (offsets[:, 1] > span.start))
