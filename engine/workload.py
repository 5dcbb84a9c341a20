"""How much work a run is, in steps and tokens, estimated before any tokenizer is loaded."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, Self

from engine.data.scripts import UNSPACED_CHARACTER

if TYPE_CHECKING:
    from engine.data.examples import Example

TRAINING_TO_SCORING_RATIO = 3.2
"""How much longer it takes to train on a token than to score it. A backward pass costs about two forward passes."""
_WORD_OR_PUNCTUATION = re.compile(rf"{UNSPACED_CHARACTER.pattern}|[^\W_]+|\S")
_TOKENS_PER_WORD = 1.08
"""Subword tokens for each word or punctuation mark, on average."""
_SAMPLE_SIZE = 480
_LENGTH_BINS = 16
_SPECIAL_TOKENS_PER_WINDOW = 3


def count_words_and_punctuation(text: str) -> int:
    """Count words and punctuation marks, as a lower bound on the number of tokens."""
    return len(_WORD_OR_PUNCTUATION.findall(text))


def _mean_tokens(word_counts: Sequence[int]) -> int:
    """Estimate the mean length in tokens of some texts, from their counts of words and punctuation marks."""
    if not word_counts:
        return 0
    return round(fmean(word_counts) * _TOKENS_PER_WORD)


@dataclass(frozen=True)
class DataSize:
    """A data set's counts, and its estimated lengths in tokens."""

    questions: int
    passages: int
    answerable_share: float
    question_length: int
    passage_lengths: tuple[int, ...]
    """The distribution of passage lengths: the mean of each of several equally full bins, from short to long."""

    @classmethod
    def of(cls, examples: Sequence["Example"]) -> Self:
        """Measure a data set. The lengths and the answerable share come from an evenly spaced sample."""
        stride = max(1, math.ceil(len(examples) / _SAMPLE_SIZE))
        sample = examples[::stride]
        question_words = [count_words_and_punctuation(example.question) for example in sample]
        passage_words = sorted(count_words_and_punctuation(example.passage) for example in sample)

        bins = max(1, min(_LENGTH_BINS, len(sample)))
        edges = [index * len(sample) // bins for index in range(bins + 1)]
        return cls(
            questions=len(examples),
            passages=len({example.passage for example in examples}),
            answerable_share=fmean(bool(example.answers) for example in sample) if sample else 1.0,
            question_length=_mean_tokens(question_words),
            passage_lengths=tuple(_mean_tokens(passage_words[start:stop]) for start, stop in pairwise(edges)),
        )


class Portion(NamedTuple):
    """An estimate of how much a run reads of one data set, in one pass."""

    questions: float
    windows: float
    answer_windows: float
    """The number of windows that hold an answer."""
    tokens: float

    @classmethod
    def of(cls, size: DataSize, questions: float, max_length: int, overlap: int) -> "Portion":
        """Estimate the windows and tokens of `questions` questions from a data set of the given size."""
        windows, tokens = _windows_and_tokens_per_question(size, max_length, overlap)
        # An answer that lies where two windows overlap is in both of them. With one window, nothing overlaps.
        share_in_overlap = overlap / max_length * (1 - 1 / windows)
        answer_windows = size.answerable_share * (1 + share_in_overlap)
        return cls(questions, questions * windows, questions * answer_windows, questions * tokens)

    def with_top_windows(self, count: int | None) -> "Portion":
        """The portion that is left if each question reads at most `count` windows."""
        if count is None or self.windows <= count * self.questions:
            return self
        windows = count * self.questions
        return Portion(self.questions, windows, min(self.answer_windows, windows), self.tokens * windows / self.windows)


@lru_cache(maxsize=256)  # Each run of a sweep asks again.
def _windows_and_tokens_per_question(size: DataSize, max_length: int, overlap: int) -> tuple[float, float]:
    """Estimate the mean number of windows that a question needs, and the tokens in all of them together."""
    # Each window repeats the question and the special tokens. The passage gets the rest.
    overhead = min(size.question_length, (max_length - overlap) // 2) + _SPECIAL_TOKENS_PER_WINDOW
    room = max_length - overhead
    stride = room - overlap
    windows = fmean(1 + math.ceil(max(0, length - room) / stride) for length in size.passage_lengths)
    repeated_passage_tokens = (windows - 1) * overlap
    tokens = fmean(size.passage_lengths) + repeated_passage_tokens + windows * overhead
    return windows, tokens


@dataclass(frozen=True)
class Workload:
    """A run's estimated work, in steps and tokens. Runs with the same `model` take about the same time per token."""

    model: str
    recipe: str
    precision: str
    val_tokens: int = 0
    test_tokens: int = 0
    evaluations: int = 0
    steps: int = 0
    tokens_per_step: int = 0
    encoders: int = 1
    """The number of encoder passes per token, which is an ensemble's size. Each counts as the size of `model`."""

    @property
    def scored_tokens(self) -> int:
        """The tokens that go through an encoder in all evaluations and in the final test."""
        return (self.evaluations * self.val_tokens + self.test_tokens) * self.encoders  # An ensemble has several.
