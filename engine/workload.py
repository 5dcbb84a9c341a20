"""How much work a run is, in steps and tokens, estimated before any tokenizer is loaded."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, Self

from engine.data.scripts import UNSPACED_CHARACTER

if TYPE_CHECKING:
    from engine.data.examples import Example

_WORD_OR_SIGN = re.compile(rf"{UNSPACED_CHARACTER.pattern}|[^\W_]+|\S")
_TOKENS_PER_WORD_OR_SIGN = 1.08
_SAMPLE, _SLICES, _SPECIAL_TOKENS = 480, 16, 3


def count_words_and_punctuation(text: str) -> int:
    """No tokenizer makes fewer tokens of the text."""
    return len(_WORD_OR_SIGN.findall(text))


@dataclass(frozen=True)
class DataSize:
    """A data set's counts, and its lengths in tokens."""

    questions: int
    passages: int
    answerable_share: float
    question_length: int
    passage_lengths: tuple[int, ...]
    """The mean in each of some equal slices of the questions, from the shortest passages to the longest."""

    @classmethod
    def of(cls, examples: Sequence["Example"]) -> Self:
        def tokens(counts: Sequence[float]) -> int:
            return round(fmean(counts or [0]) * _TOKENS_PER_WORD_OR_SIGN)

        sample = examples[:: math.ceil(len(examples) / _SAMPLE) or 1]
        lengths, slices = (
            sorted(count_words_and_punctuation(example.passage) for example in sample),
            min(_SLICES, len(sample)) or 1,
        )
        return cls(
            len(examples),
            len({example.passage for example in examples}),
            fmean([bool(example.answers) for example in sample] or [1]),
            tokens([count_words_and_punctuation(example.question) for example in sample]),
            tuple(
                tokens(lengths[i * len(lengths) // slices : (i + 1) * len(lengths) // slices]) for i in range(slices)
            ),
        )


class Portion(NamedTuple):
    """What a run reads of one data set, in one pass."""

    questions: float
    windows: float
    answer_windows: float
    """Those that hold an answer."""
    tokens: float

    @classmethod
    def of(cls, size: DataSize, questions: float, max_length: int, overlap: int) -> "Portion":
        windows, tokens = _per_question(size, max_length, overlap)
        in_an_overlap = overlap / max_length * (1 - 1 / windows)
        holding = size.answerable_share * (1 + in_an_overlap)
        return cls(questions, questions * windows, questions * holding, questions * tokens)


@lru_cache(maxsize=256)  # Each run of a sweep asks again.
def _per_question(size: DataSize, max_length: int, overlap: int) -> tuple[float, float]:
    beside = min(size.question_length, (max_length - overlap) // 2) + _SPECIAL_TOKENS
    room = max_length - beside
    windows = fmean(1 + math.ceil(max(0, length - room) / (room - overlap)) for length in size.passage_lengths)
    return windows, fmean(size.passage_lengths) + (windows - 1) * overlap + windows * beside


@dataclass(frozen=True)
class Workload:
    """A run's work. Runs with the same `model` take about the same time for a token."""

    model: str
    recipe: str
    precision: str
    val_tokens: int = 0
    test_tokens: int = 0
    evaluations: int = 0
    steps: int = 0
    tokens_per_step: int = 0
    encoders: int = 1
    """How many read each token. All count as the size of `model`."""

    @property
    def scored_tokens(self) -> int:
        return (self.evaluations * self.val_tokens + self.test_tokens) * self.encoders
