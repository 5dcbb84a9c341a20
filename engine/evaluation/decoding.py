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
    """Of tokens that tie for the last place, the earliest are kept."""
    if logits.shape[1] <= COURSE_CANDIDATES:
        return logits
    sides = np.ascontiguousarray(logits.transpose(0, 2, 1))  # (windows, 2, width)
    lowest_kept = np.partition(sides, -COURSE_CANDIDATES)[..., -COURSE_CANDIDATES, None]
    above, tied = sides > lowest_kept, sides == lowest_kept
    kept = above | (tied & (tied.cumsum(-1, np.int32) <= COURSE_CANDIDATES - above.sum(-1, keepdims=True)))
    return np.where(kept, sides, -np.inf).transpose(0, 2, 1)


def _highest_sums(scores: Logits, shortest: int, longest: int) -> tuple[NDArray[np.float32], Ints, Ints]:
    """On a tie the earliest start wins, and then the shortest span."""
    count, width, _ = scores.shape
    lengths = max(1, min(longest, width) - shortest + 1)
    # ends[:, i : i + lengths] are the ends that a span from i may have.
    starts, ends = scores[..., 0], np.full((count, width + lengths - 1), -np.inf, dtype=np.float32)
    ends[:, : width - shortest + 1] = scores[:, shortest - 1 :, 1]
    best_ends, covered = ends, 1
    while covered < lengths:  # A running maximum, whose window doubles with each pass.
        shift = min(covered, lengths - covered)
        best_ends, covered = np.maximum(best_ends[:, :-shift], best_ends[:, shift:]), covered + shift
    rows, first = np.arange(count), (starts + best_ends).argmax(axis=1)
    sums = starts[rows, first, None] + ends[rows[:, None], first[:, None] + np.arange(lengths)]  # (windows, lengths)
    return sums.max(axis=1), first, first + shortest - 1 + sums.argmax(axis=1)
