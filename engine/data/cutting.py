"""Cutting examples into the overlapping windows that a model sees.

Each passage is tokenized once and whole, and windows are ranges over its tokens. The tokenizer's own
overflow handling is not used, because some of its releases silently drop windows.
"""

import hashlib
import math
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from engine.data.examples import Example, Span
from engine.data.excerpts import Grid
from engine.data.tokens import Template, copy_for_raw_text, tokenize
from engine.data.windows import WindowArrays, Windows, tokens_overlapping
from engine.events import OnProgress
from engine.files import atomic_write

MIN_EXAMPLES_TO_CACHE = 2000
_CACHE_VERSION = 2
_MAX_QUESTION_SHARE = 0.75
"""How much of a window a question may fill, unless a limit in tokens is given."""
_QUESTION_LENGTH_STEPS = 12
"""An index leaves a twelfth of a window for the question, which suits nearly all. Longer ones get two, and so on."""
_TOKENS_OF_SLACK = 2
"""A window that is tokenized on its own may gain a token at either end, where it cuts a word."""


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

    def cut_at(self, examples: Sequence[Example], places: Sequence[Sequence[Span]], dataset: str = "") -> Windows:
        """Make a window of each of the given spans of characters. `places` has those of each example, in order."""
        arrays = self._build_arrays(examples, lambda done, total: None, places)
        return Windows(examples, dataset, arrays, self._template, self._max_question_tokens)

    def grid_for(self, question: str) -> Grid:
        """How to cut documents for an index, so that each of its windows fits the model beside this question."""
        question_tokens = len(self._tokenizer.encode(question.strip(), add_special_tokens=False))
        step = max(1, self._text_tokens_per_window // _QUESTION_LENGTH_STEPS)
        steps = math.ceil((question_tokens + _TOKENS_OF_SLACK) / step)
        capacity = self._text_tokens_per_window - min(steps * step, self._max_question_tokens)
        key = f"{self._tokenizer_hash} {capacity} {self._stride(capacity)}"
        return Grid(key, partial(self._window_spans, capacity))

    @cached_property
    def _tokenizer_hash(self) -> str:
        return hashlib.sha256(self._tokenizer.to_str().encode()).hexdigest()

    def _window_spans(self, capacity: int, texts: Sequence[str]) -> list[list[Span]]:
        """For each text, the characters of each of its windows of `capacity` tokens."""
        _, offsets, bounds = tokenize(self._tokenizer, texts, lambda done, total: None)
        spans_by_text = []
        for start, stop in pairwise(bounds.tolist()):
            windows = [offsets[first : first + length] for first, length in self._lay_out(start, stop, capacity)]
            spans_by_text.append([Span(int(tokens[0, 0]), int(tokens[-1, 1])) for tokens in windows if len(tokens)])
        return spans_by_text

    def _lay_out(self, start: int, stop: int, capacity: int) -> list[tuple[int, int]]:
        """The first token and the length of each window over the tokens from `start` up to `stop`."""
        # A window that started within the last `overlap` tokens would add nothing to the one before it.
        # There is at least one window, even if there are no tokens.
        stride = self._stride(capacity)
        overlap = capacity - stride
        firsts = range(start, max(stop - overlap, start + 1), stride)
        return [(first, min(capacity, stop - first)) for first in firsts]

    def _load_or_build_arrays(
        self, examples: Sequence[Example], progress: OnProgress, cache_file: Path
    ) -> WindowArrays:
        """Load the arrays from the cache file. If it is missing or damaged, build them and save them there."""
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(cache_file) as stored:
            return WindowArrays(**stored)
        arrays = self._build_arrays(examples, progress)
        with suppress(OSError):  # A cache that cannot be written costs only time.
            cache_file.parent.mkdir(exist_ok=True)
            with atomic_write(cache_file) as temporary, temporary.open("wb") as file:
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

    def _build_arrays(
        self, examples: Sequence[Example], progress: OnProgress, places: Sequence[Sequence[Span]] | None = None
    ) -> WindowArrays:
        """Tokenize each distinct passage and each question, find the answers' tokens, and lay out the windows.

        The windows cover each whole passage, unless `places` gives their characters.
        """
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
            offsets = passage_offsets[passage_start:passage_stop]
            if example.spans:
                tokens = tokens_overlapping(offsets, example.spans[0])
                if len(tokens) > 0:
                    answer_tokens[index] = passage_start + tokens[0], passage_start + tokens[-1]

            if places is None or not places[index]:
                layout = self._lay_out(passage_start, passage_stop, capacity)
            else:
                tokens_by_place = [passage_start + tokens_overlapping(offsets, place) for place in places[index]]
                layout = [(int(tokens[0]), min(capacity, len(tokens))) for tokens in tokens_by_place if len(tokens)]
            rows += [(index, first, length) for first, length in layout or [(passage_start, 0)]]

        row_array = np.array(rows, dtype=np.int64).reshape(-1, 3)
        return WindowArrays(passage_ids, passage_offsets, question_ids, question_bounds, answer_tokens, row_array)
