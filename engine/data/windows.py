"""Cutting examples into the overlapping windows that a model sees.

Each passage is tokenized once and whole, and windows are ranges over its tokens. The tokenizer's own
overflow handling is not used, because some of its releases silently drop windows.
"""

import hashlib
import unicodedata
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from engine.data.examples import Example, Span
from engine.data.spans import trim_span
from engine.data.tokens import Ints, Template, copy_for_raw_text, tokenize
from engine.display import format_count
from engine.events import OnProgress
from engine.files import atomic_write

MIN_EXAMPLES_TO_CACHE = 2000
_CACHE_VERSION = 2
_MAX_QUESTION_SHARE = 0.75
"""How much of a window a question may fill, unless a limit in tokens is given."""


@dataclass(frozen=True, slots=True)
class Window:
    """What the model sees at once: a question and a stretch of its passage, as tokens."""

    ids: Ints
    segments: Ints
    passage_start: int
    """The position in `ids` of the first passage token."""
    passage_length: int
    answer: tuple[int, int]
    """The positions in `ids` of the answer's first and last token. (0, 0) if the whole answer is not in the window."""
    dataset: str = field(default="", kw_only=True)
    index: int = field(default=-1, kw_only=True)
    """The window's index among those of its data set."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def passage_places(self) -> Ints:
        """The positions in `ids` of the passage's tokens."""
        return np.arange(self.passage_start, self.passage_start + self.passage_length)


class _WindowArrays(NamedTuple):
    """Tokenized examples and their windows. The field names are the keys of the cache files."""

    passage_ids: Ints
    """(passage tokens,): the tokens of all distinct passages, end to end."""
    passage_offsets: Ints
    """(passage tokens, 2): each token's start and end character in its passage."""
    question_ids: Ints
    """(question tokens,): the tokens of all questions, end to end."""
    question_bounds: Ints
    """(examples + 1,): where each question begins in `question_ids`, and where the last one ends."""
    answer_tokens: Ints
    """(examples, 2): the index in `passage_ids` of the answer's first and last token, or -1."""
    rows: Ints
    """(windows, 3): each window's example, its first index in `passage_ids`, and its number of passage tokens."""


class Windows:
    """The windows of some examples, kept in flat arrays and put together on demand.

    An example's windows are consecutive. In the methods, `index` is the index of a window.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        dataset: str,
        arrays: _WindowArrays,
        template: Template,
        max_question_tokens: int,
    ) -> None:
        """Wrap the tokenized `examples` of the data set named `dataset`. `template` has the special tokens to add."""
        self.examples = examples
        self.dataset = dataset
        self.example_of = arrays.rows[:, 0]
        """(windows,): the index of each window's example."""
        self.copies: Mapping[int, Sequence[int]] = {}
        """From an example's index to those of its augmented copies. Each epoch trains on it or on one of them."""
        self._arrays = arrays
        self._template = template
        self._max_question_tokens = max_question_tokens
        # Example i has the windows from _window_bounds[i] up to _window_bounds[i + 1].
        self._window_bounds = np.searchsorted(self.example_of, np.arange(len(examples) + 1))

    def __len__(self) -> int:
        return len(self._arrays.rows)

    def __iter__(self) -> Iterator[Window]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Window:
        """Put one window together from its question, its passage tokens and the special tokens."""
        arrays = self._arrays
        # All passages' tokens lie end to end in one array, and so do the questions'. A window's row has the index of
        # its example, and the start and the length of its stretch of the passage array.
        example, first_token, length = arrays.rows[index].tolist()
        question = arrays.question_ids[arrays.question_bounds[example] : arrays.question_bounds[example + 1]]
        passage = arrays.passage_ids[first_token : first_token + length]
        ids, segments = self._template.join(question[: self._max_question_tokens], passage)
        passage_start = len(ids) - len(self._template.after) - length

        answer = (0, 0)  # This stands for "the whole answer is not in this window".
        # Counted from the window's first passage token. Both are negative if the example has no answer span.
        answer_first, answer_last = (arrays.answer_tokens[example] - first_token).tolist()
        if answer_first >= 0 and answer_last < length:
            answer = (passage_start + answer_first, passage_start + answer_last)
        return Window(ids, segments, passage_start, length, answer, dataset=self.dataset, index=int(index))

    def count_tokens(self) -> int:
        """The number of tokens in all the windows together."""
        question_lengths = np.minimum(np.diff(self._arrays.question_bounds), self._max_question_tokens)
        passage_lengths = self._arrays.rows[:, 2]
        return int((question_lengths[self.example_of] + passage_lengths + len(self._template)).sum())

    def trainable(self) -> Ints:
        """The indices of the windows to train on: all but those of examples whose answer is in no window.

        An example with no answer at all is trained on.
        """
        has_no_answer = np.array([not example.answers and not example.spans for example in self.examples], dtype=bool)
        is_trainable = has_no_answer | self._answer_is_in_a_window()
        return np.flatnonzero(is_trainable[self.example_of])

    def answer_lengths(self) -> Ints:
        """For each example, the number of tokens in its first answer, or 0 if it has none in the passage."""
        first, last = self._arrays.answer_tokens.T  # Token indices, which are -1 if there is no answer.
        return np.where(first >= 0, last - first + 1, 0)

    def shortest_answer_lengths(self) -> list[int]:
        """For each example, the number of tokens in its shortest gold answer, or 0 if it has none in the passage."""
        lengths: list[int] = self.answer_lengths().tolist()
        for example_index, example in enumerate(self.examples):
            if len(example.spans) > 1:
                start, stop = self._passage_token_range(example_index)
                offsets = self._arrays.passage_offsets[start:stop]
                lengths[example_index] = min(len(_tokens_overlapping(offsets, span)) for span in example.spans)
        return lengths

    def _passage_token_range(self, example_index: int) -> tuple[int, int]:
        """Where an example's whole passage starts and stops in the flat arrays of passage tokens."""
        first_window = self._window_bounds[example_index]
        last_window = self._window_bounds[example_index + 1] - 1
        # A window's row is (its example, its first passage token, its number of passage tokens).
        _, start, _ = self._arrays.rows[first_window].tolist()
        _, last_window_start, last_window_length = self._arrays.rows[last_window].tolist()
        return start, last_window_start + last_window_length

    def answers_in_no_window(self) -> int:
        """The number of examples whose answer is in the passage, but is cut by the edge of every window near it."""
        is_located = self.answer_lengths() > 0
        return int((is_located & ~self._answer_is_in_a_window()).sum())

    def _answer_is_in_a_window(self) -> NDArray[np.bool_]:
        """(examples,): whether any of the example's windows contains its whole answer."""
        example_of_each_answer_window = self.example_of[self.hold_answers()]
        windows_with_answer = np.bincount(example_of_each_answer_window, minlength=len(self.examples))
        return windows_with_answer > 0

    def hold_answers(self) -> NDArray[np.bool_]:
        """(windows,): whether the window contains its example's whole answer."""
        # Both the windows and the answers are given as indices into one array of all passages' tokens.
        _, first_token, length = self._arrays.rows.T
        answer_first, answer_last = self._arrays.answer_tokens[self.example_of].T
        return (answer_first >= first_token) & (answer_last < first_token + length)  # type: ignore[no-any-return]

    def lack_labels(self) -> NDArray[np.bool_]:
        """(windows,): whether the window's example is unlabelled, so that only a teacher model can supervise it."""
        is_unlabelled = np.array([not example.has_label for example in self.examples], dtype=bool)
        return is_unlabelled[self.example_of]

    def passage_of(self, index: int) -> str:
        """The whole passage that a window was cut from."""
        return self.examples[int(self.example_of[index])].passage

    def place_in_passage(self, index: int) -> tuple[int, int, int]:
        """Where a window lies in its passage.

        Returns the index of its example's first window, the number of passage tokens before the window, and the
        number of tokens in the whole passage.
        """
        # Token indices count through all passages, which lie end to end in one array.
        example_index, first_token, _ = self._arrays.rows[index].tolist()
        first_window = int(self._window_bounds[example_index])
        passage_start, passage_stop = self._passage_token_range(example_index)
        return first_window, first_token - passage_start, passage_stop - passage_start

    def question_problems(self) -> list[str]:
        """A warning about the questions that are too long for the model to see whole, or an empty list."""
        question_lengths = np.diff(self._arrays.question_bounds)
        truncated_count = int((question_lengths > self._max_question_tokens).sum())
        if not truncated_count:
            return []
        questions = format_count(truncated_count, "question")
        limit = self._max_question_tokens
        return [f"{questions} had more than {limit} tokens. The model sees only the first {limit}."]

    def tokens_of(self, index: int, span: Span) -> tuple[int, int] | None:
        """The positions in window `index` of a character span's first and last token. None unless it holds them all."""
        offsets = self.offsets(index)
        tokens = _tokens_overlapping(offsets, span)
        if len(tokens) == 0:
            return None
        window_start = offsets[0, 0]
        window_end = self.characters(index, first_token=0, last_token=len(offsets) - 1).end
        if span.start < window_start or span.end > window_end:
            return None
        passage_start = self[index].passage_start
        return passage_start + int(tokens[0]), passage_start + int(tokens[-1])

    def offsets(self, index: int) -> Ints:
        """(the window's passage tokens, 2): each token's start and end character in the passage."""
        # `first_token` is where the window begins in the flat array of all passages' tokens.
        _, first_token, length = self._arrays.rows[index].tolist()
        return self._arrays.passage_offsets[first_token : first_token + length]

    def characters(self, index: int, first_token: int, last_token: int) -> Span:
        """The span of the passage's characters that the tokens from `first_token` to `last_token` inclusive cover.

        The two are counted from the first passage token of window `index`.
        """
        example_index, window_start, _ = self._arrays.rows[index].tolist()
        passage = self.examples[example_index].passage
        offsets = self._arrays.passage_offsets
        start = int(offsets[window_start + first_token, 0])
        end = int(offsets[window_start + last_token, 1])
        # An uncased tokenizer strips a trailing accent and leaves it out of the offsets.
        while end < len(passage) and unicodedata.category(passage[end]) == "Mn":  # A combining mark.
            end += 1
        return trim_span(passage, Span(start, max(start, end)))


class WindowCutter:
    """Cuts examples into windows, with one tokenizer and one window size.

    A window has at most `max_length` tokens, and shares `overlap` passage tokens with the next. `cache` is a folder in
    which the windows of large data sets are kept by content.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        max_length: int,
        overlap: int,
        cache: Path | None = None,
        max_question_length: int | None = None,
    ) -> None:
        """Windows have up to `max_length` tokens, and share `overlap` with the next. `cache` is a folder for them."""
        self.cache = cache
        self._tokenizer = copy_for_raw_text(tokenizer)
        self._template = Template.of(tokenizer)  # The special tokens around a question and its passage.
        self._overlap = overlap
        # The number of tokens that the question and the passage share, beside the special tokens.
        self._text_tokens_per_window = max_length - len(self._template)
        if max_question_length is None:
            self._max_question_tokens = int(self._text_tokens_per_window * _MAX_QUESTION_SHARE)
        else:
            # Half of the room beyond the overlap is kept for new passage tokens, so that the windows advance.
            room_beyond_overlap = self._text_tokens_per_window - overlap
            self._max_question_tokens = min(max_question_length, room_beyond_overlap // 2)

    def cut(
        self, examples: Sequence[Example], progress: OnProgress = lambda done, total: None, dataset: str = ""
    ) -> Windows:
        """Tokenize the examples and cut them into windows. Each window carries the name `dataset`."""
        if self.cache is None or len(examples) < MIN_EXAMPLES_TO_CACHE:
            arrays = self._build_arrays(examples, progress)
        else:
            cache_file = self.cache / f"{self._cache_key(examples)}.npz"
            arrays = self._load_or_build_arrays(examples, progress, cache_file)
        return Windows(examples, dataset, arrays, self._template, self._max_question_tokens)

    def _load_or_build_arrays(
        self, examples: Sequence[Example], progress: OnProgress, cache_file: Path
    ) -> _WindowArrays:
        """Load the arrays from the cache file. If it is missing or damaged, build them and save them there."""
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(cache_file) as stored:
            return _WindowArrays(**stored)
        arrays = self._build_arrays(examples, progress)
        with suppress(OSError):  # A cache that cannot be written costs only time.
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(cache_file) as partial, partial.open("wb") as file:
                np.savez(file, **arrays._asdict())
        return arrays

    def _cache_key(self, examples: Sequence[Example]) -> str:
        """A hash of all that the windows depend on: the sizes, the tokenizer, the texts and the first answer spans."""
        settings = f"{_CACHE_VERSION} {self._text_tokens_per_window} {self._overlap} {self._max_question_tokens}"
        digest = hashlib.sha256(settings.encode())
        digest.update(self._tokenizer.to_str().encode())
        passage = None
        for example in examples:
            if example.passage != passage:  # Questions on one passage usually follow each other.
                passage = example.passage
                digest.update(f"passage {len(passage)} {passage}".encode())
            digest.update(f"question {example.spans[:1]} {len(example.question)} {example.question}".encode())
        return digest.hexdigest()

    def _stride(self, passage_capacity: int) -> int:
        """How many tokens apart a question's windows begin, if each has room for `passage_capacity` passage tokens."""
        stride_with_full_overlap = passage_capacity - self._overlap
        # A long question leaves so little room that the windows would hardly advance. They then overlap less.
        stride_without_question = self._text_tokens_per_window - self._overlap
        min_stride = min(passage_capacity, stride_without_question) // 2
        return max(stride_with_full_overlap, min_stride)

    def _build_arrays(self, examples: Sequence[Example], progress: OnProgress) -> _WindowArrays:
        """Tokenize each distinct passage and each question, find the answers' tokens, and lay out the windows."""
        passages = list(dict.fromkeys(example.passage for example in examples))
        questions = [example.question.strip() for example in examples]
        text_count = len(passages) + len(questions)
        passage_ids, passage_offsets, passage_bounds = tokenize(
            self._tokenizer, passages, lambda done, _: progress(done, text_count)
        )
        question_ids, _, question_bounds = tokenize(
            self._tokenizer, questions, lambda done, _: progress(len(passages) + done, text_count)
        )
        token_ranges = dict(zip(passages, pairwise(passage_bounds.tolist()), strict=True))
        question_lengths = np.minimum(np.diff(question_bounds), self._max_question_tokens)
        passage_capacities = (self._text_tokens_per_window - question_lengths).tolist()

        answer_tokens = np.full((len(examples), 2), -1, dtype=np.int64)  # First and last token, or -1 for no answer.
        rows = []  # For each window: its example, its first passage token, and its number of passage tokens.
        for index, (example, capacity) in enumerate(zip(examples, passage_capacities, strict=True)):
            passage_start, passage_stop = token_ranges[example.passage]
            if example.spans:
                tokens = _tokens_overlapping(passage_offsets[passage_start:passage_stop], example.spans[0])
                if len(tokens) > 0:
                    answer_tokens[index] = passage_start + tokens[0], passage_start + tokens[-1]

            # A window that started within the last `overlap` tokens would add nothing to the one before it.
            # Every example gets at least one window, even if its passage is empty.
            stride = self._stride(capacity)
            overlap = capacity - stride
            starts = range(passage_start, max(passage_stop - overlap, passage_start + 1), stride)
            rows += [(index, start, min(capacity, passage_stop - start)) for start in starts]

        row_array = np.array(rows, dtype=np.int64).reshape(-1, 3)
        return _WindowArrays(passage_ids, passage_offsets, question_ids, question_bounds, answer_tokens, row_array)


def _tokens_overlapping(offsets: Ints, span: Span) -> Ints:
    """The indices of the tokens that share a character with the span. `offsets` (tokens, 2) has their characters."""
    return np.flatnonzero((offsets[:, 0] < span.end) & (offsets[:, 1] > span.start))
