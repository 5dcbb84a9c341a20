"""Windows: the overlapping stretches of a passage that a model sees, each with the question."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from engine.data.examples import Example, Span
from engine.data.excerpts import Retrieval
from engine.data.spans import trim_span
from engine.data.tokens import Ints, Template
from engine.display import format_count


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
    parts: Sequence[tuple[int, int]] | None = field(default=None, kw_only=True)
    """With `answers=all`, the first and last token of every gold span in the window. `answer` is the first of them."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def passage_places(self) -> Ints:
        """The positions in `ids` of the passage's tokens."""
        return np.arange(self.passage_start, self.passage_start + self.passage_length)


class WindowArrays(NamedTuple):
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
        arrays: WindowArrays,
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
        self.retrievals: Sequence[Retrieval] | None = None
        """If these are only the windows that a search ranked highest: what it found for each example."""
        self._arrays = arrays
        self._template = template
        self._max_question_tokens = max_question_tokens
        # Example i has the windows from _window_bounds[i] up to _window_bounds[i + 1].
        self._window_bounds = np.searchsorted(self.example_of, np.arange(len(examples) + 1))
        # (examples, 2): where each whole passage starts and stops in the flat arrays, even if windows are left out.
        self._passage_ranges = self._ranges_read()
        # With `answers=all`, the first and last token of each gold span, as a (spans, 2) array for each example.
        self._part_tokens: list[Ints] | None = None

    def _ranges_read(self) -> Ints:
        """(examples, 2): where each example's first window starts in the flat arrays, and where its last one stops."""
        _, first_token, length = self._arrays.rows.T
        first_windows = self._window_bounds[:-1]
        last_windows = self._window_bounds[1:] - 1
        return np.column_stack([first_token[first_windows], (first_token + length)[last_windows]])

    def only(self, indices: Sequence[int]) -> Self:
        """A copy with only these windows. The indices must ascend, and include a window of every example."""
        subset = copy(self)
        subset._arrays = self._arrays._replace(rows=self._arrays.rows[list(indices)])
        subset.example_of = subset._arrays.rows[:, 0]
        subset._window_bounds = np.searchsorted(subset.example_of, np.arange(len(self.examples) + 1))
        return subset

    def with_all_answers(self) -> Self:
        """A copy in which every gold span is part of the answer, and not only each example's first."""
        marked = copy(self)
        marked._part_tokens = [self._gold_tokens(index) for index in range(len(self.examples))]
        return marked

    def _gold_tokens(self, example_index: int) -> Ints:
        """(spans, 2): the first and last token of each of an example's gold spans, in the flat arrays."""
        start, stop = self._passage_ranges[example_index]
        offsets = self._arrays.passage_offsets[start:stop]
        tokens_by_span = [tokens_overlapping(offsets, span) for span in self.examples[example_index].spans]
        first_and_last = [tokens[[0, -1]] for tokens in tokens_by_span if len(tokens)]
        return np.array(first_and_last, dtype=np.int64).reshape(-1, 2) + int(start)

    def indices_of(self, example_index: int) -> range:
        """The indices of an example's windows."""
        return range(self._window_bounds[example_index], self._window_bounds[example_index + 1])

    def span_of(self, index: int) -> Span:
        """The characters of its passage that a window holds."""
        length = int(self._arrays.rows[index, 2])
        return self.characters(index, 0, length - 1) if length else Span(0, 0)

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

        held = self._answers_in(index) + passage_start
        answers = [(first, last) for first, last in held.tolist()]
        answer = answers[0] if answers else (0, 0)  # (0, 0) stands for "no whole answer is in this window".
        parts = None if self._part_tokens is None else answers
        return Window(ids, segments, passage_start, length, answer, dataset=self.dataset, index=int(index), parts=parts)

    def _answers_in(self, index: int) -> Ints:
        """(spans, 2): the first and last token of each answer that a window holds whole, counted within its text."""
        example, first_token, length = self._arrays.rows[index].tolist()
        if self._part_tokens is None:
            tokens = self._arrays.answer_tokens[example : example + 1] - first_token  # Negative if there is no answer.
        else:
            tokens = self._part_tokens[example] - first_token
        held: Ints = tokens[(tokens[:, 0] >= 0) & (tokens[:, 1] < length)]
        return held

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
                gold_tokens = self._gold_tokens(example_index).tolist()
                lengths[example_index] = min((last - first + 1 for first, last in gold_tokens), default=0)
        return lengths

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
        """(windows,): whether the window contains its example's whole answer or, with `answers=all`, a part of it."""
        if self._part_tokens is not None:
            return np.array([len(self._answers_in(index)) > 0 for index in range(len(self))], dtype=bool)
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
        """Where a window lies in the stretch of its passage that is read, from the first window to the last.

        Returns the index of its example's first window, the number of the stretch's tokens before the window, and the
        number of tokens in the whole stretch.
        """
        # A row has the window's example, its first token among those of all passages, and its number of tokens.
        rows = self._arrays.rows
        example_index, first_token, _ = rows[index].tolist()
        indices = self.indices_of(example_index)
        start = int(rows[indices[0], 1])
        _, last_start, last_length = rows[indices[-1]].tolist()
        return indices[0], first_token - start, last_start + last_length - start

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
        tokens = tokens_overlapping(offsets, span)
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


def tokens_overlapping(offsets: Ints, span: Span) -> Ints:
    """The indices of the tokens that share a character with the span. `offsets` (tokens, 2) has their characters."""
    return np.flatnonzero((offsets[:, 0] < span.end) & (offsets[:, 1] > span.start))
