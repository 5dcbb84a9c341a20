"""The three decoders: from a batch of windows' logits to each window's best span."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.data.tokens import Ints
from engine.data.windows import Window

Logits = NDArray[np.float32]
"""Start and end logits, shaped (windows, longest window, 2), with -inf past each window's end."""

COURSE_CANDIDATES = 20
COURSE_MAX_ANSWER_LENGTH = 30


class BestSpans(NamedTuple):
    """For each window, with tokens counted from its passage's first. A score of -inf means that it has no span."""

    score: NDArray[np.float32]
    first: Ints
    last: Ints
    no_answer: NDArray[np.float32]
    """The score of the window's first token, where training points when a window holds no answer."""


def decode(decoder: str, logits: Logits, windows: Sequence[Window], max_answer_length: int) -> BestSpans:
    scores, no_answer, shortest, longest = span_scores(decoder, logits, windows, max_answer_length)
    score, first, last = _highest_sums(scores, shortest, longest)
    passage_start = np.array([window.passage_start for window in windows])
    return BestSpans(score, first - passage_start, last - passage_start, no_answer)


def span_scores(
    decoder: str, logits: Logits, windows: Sequence[Window], max_answer_length: int
) -> tuple[Logits, NDArray[np.float32], int, int]:
    """A decoder's rules: the start and end scores that it adds, each window's "no answer", and the lengths allowed."""
    passage_start = np.array([window.passage_start for window in windows])
    passage_stop = passage_start + [window.passage_length for window in windows]
    position = np.arange(logits.shape[1])[None, :, None]
    shortest, longest = 1, max_answer_length
    if decoder == "probability":
        logits = _softmax(logits)
    no_answer = logits[:, 0].sum(axis=1)
    if decoder == "course":
        # Its candidates are drawn from the question and the special tokens too, and then thrown away.
        logits = _only_highest(np.where(position < passage_stop[:, None, None] - 1, logits, -np.inf))
        shortest, longest = 2, COURSE_MAX_ANSWER_LENGTH
    in_passage = (position >= passage_start[:, None, None]) & (position < passage_stop[:, None, None])
    return np.where(in_passage, logits, -np.inf), no_answer, shortest, longest


def _softmax(logits: Logits) -> Logits:
    weights: Logits = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _only_highest(logits: Logits) -> Logits:
    highest = np.argsort(-logits, axis=1, kind="stable")[:, :COURSE_CANDIDATES]
    kept = np.full_like(logits, -np.inf)
    np.put_along_axis(kept, highest, np.take_along_axis(logits, highest, axis=1), axis=1)
    return kept


def _highest_sums(scores: Logits, shortest: int, longest: int) -> tuple[NDArray[np.float32], Ints, Ints]:
    """On a tie the earliest start wins, and then the shortest span."""
    count, width, _ = scores.shape
    starts, ends = np.ascontiguousarray(scores.transpose(2, 0, 1))
    best = np.full((count, width), -np.inf, dtype=np.float32)
    best_gap = np.zeros((count, width), dtype=np.int64)
    for gap in range(shortest - 1, min(longest, width)):
        sums = starts[:, : width - gap] + ends[:, gap:]
        better = sums > best[:, : width - gap]
        np.copyto(best[:, : width - gap], sums, where=better)
        np.copyto(best_gap[:, : width - gap], gap, where=better)
    rows, first = np.arange(count), best.argmax(axis=1)
    return best[rows, first], first, first + best_gap[rows, first]
