"""The decoders, which find each window's best span from its start and end logits.

- `exact` takes the span with the highest start logit + end logit.
- `probability` does the same after a softmax over the window.
- `course` is the rule behind the benchmark's published scores. It looks only at the 20 best starts and ends, allows
  spans of 2 to 30 tokens, and never uses a window's last passage token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.data.tokens import Ints
from engine.data.windows import Window

Logits = NDArray[np.float32]
"""Start and end logits, shaped (windows, longest window, 2), with -inf past each window's end."""

COURSE_MAX_ANSWER_LENGTH = 30
_COURSE_MIN_ANSWER_LENGTH = 2
_COURSE_CANDIDATES = 20


class BestSpans(NamedTuple):
    """The best span of each window of a batch. Every array is shaped (windows,)."""

    score: NDArray[np.float32]
    """The span's score, or -inf if the window has no span."""
    first: Ints
    last: Ints
    """The span's first and last token, counted from the window's first passage token."""
    no_answer: NDArray[np.float32]
    """The score of the window's first token, to which training points when a window holds no answer."""


def decode(decoder: str, logits: Logits, windows: Sequence[Window], max_answer_length: int) -> BestSpans:
    """Find the best span inside each window's passage, by the rules of the named decoder.

    `exact` takes the highest start logit + end logit. `probability` does so after a softmax over the window. `course`
    is the rule behind the built-in benchmark's published scores.
    """
    passage_start = np.array([window.passage_start for window in windows])
    passage_stop = passage_start + [window.passage_length for window in windows]
    position = np.arange(logits.shape[1])[None, :, None]  # (1, width, 1)

    scores = _softmax(logits) if decoder == "probability" else logits
    no_answer = scores[:, 0].sum(axis=1)  # A window's first token stands for "no answer".
    min_length = 1
    max_length = max_answer_length
    if decoder == "course":
        # It keeps only the top starts and ends, and never uses the passage's last token. Tokens of the question and
        # special tokens can take some of those top places, though they are ruled out below.
        before_last_token = position < passage_stop[:, None, None] - 1
        scores = _keep_top_candidates(np.where(before_last_token, scores, -np.inf))
        min_length = _COURSE_MIN_ANSWER_LENGTH
        max_length = COURSE_MAX_ANSWER_LENGTH

    in_passage = (position >= passage_start[:, None, None]) & (position < passage_stop[:, None, None])
    score, first, last = _find_best_spans(np.where(in_passage, scores, -np.inf), min_length, max_length)
    return BestSpans(score, first - passage_start, last - passage_start, no_answer)


def _softmax(logits: Logits) -> Logits:
    """The softmax over each window's tokens, for starts and ends separately."""
    probabilities: Logits = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def _keep_top_candidates(logits: Logits) -> Logits:
    """Set all but each window's 20 highest start logits and 20 highest end logits to -inf. Earlier tokens win ties."""
    if logits.shape[1] <= _COURSE_CANDIDATES:
        return logits
    sides = np.ascontiguousarray(logits.transpose(0, 2, 1))  # (windows, 2, width)
    cutoff = np.partition(sides, -_COURSE_CANDIDATES)[..., -_COURSE_CANDIDATES, None]  # (windows, 2, 1)
    is_above = sides > cutoff
    is_tied = sides == cutoff
    places_left = _COURSE_CANDIDATES - is_above.sum(-1, keepdims=True)
    is_kept = is_above | (is_tied & (is_tied.cumsum(-1, np.int32) <= places_left))
    return np.where(is_kept, sides, -np.inf).transpose(0, 2, 1)


def _find_best_spans(scores: Logits, min_length: int, max_length: int) -> tuple[NDArray[np.float32], Ints, Ints]:
    """For each window, find the span of an allowed length with the highest start score + end score.

    Returns the spans' scores, first tokens and last tokens. On a tie the earliest start wins, and then the shortest.
    """
    window_count, width, _ = scores.shape
    lengths = max(1, min(max_length, width) - min_length + 1)  # How many different lengths a span may have.
    starts = scores[..., 0]  # (windows, width)
    # Shifted and padded, so that ends[:, i : i + lengths] are the ends that a span from token i may have.
    ends = np.full((window_count, width + lengths - 1), -np.inf, dtype=np.float32)
    ends[:, : width - min_length + 1] = scores[:, min_length - 1 :, 1]

    # A sliding maximum that doubles its reach with each pass. In the end, best_ends[:, i] is the best end for start i.
    best_ends = ends
    covered = 1
    while covered < lengths:
        shift = min(covered, lengths - covered)
        best_ends = np.maximum(best_ends[:, :-shift], best_ends[:, shift:])
        covered += shift

    rows = np.arange(window_count)
    first = (starts + best_ends).argmax(axis=1)  # (windows,)
    possible_ends = ends[rows[:, None], first[:, None] + np.arange(lengths)]  # (windows, lengths)
    sums = starts[rows, first, None] + possible_ends
    last = first + min_length - 1 + sums.argmax(axis=1)
    return sums.max(axis=1), first, last
