"""Confidence: one softmax over the logits of all a passage's spans, with "no answer" where it is allowed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

SpanLogits = NDArray[np.float32]
"""(passage tokens, lengths): the logit of the span from each token, of each length. -inf where there is none."""

_SPANS_TO_CONSIDER = 1000


class Candidate(NamedTuple):
    """An answer and its confidence. The empty text, at 0, stands for "no answer"."""

    text: str
    start: int
    end: int
    probability: float


def add_window(spans: SpanLogits, first_token: int, logits: NDArray[np.float32]) -> None:
    """Add a window's passage tokens, shaped (tokens, 2). A span that two windows hold takes its higher score."""
    tokens, lengths = len(logits), spans.shape[1]
    ends = np.concatenate([logits[:, 1], np.full(lengths, -np.inf, np.float32)])
    own = logits[:, :1] + sliding_window_view(ends, lengths)[:tokens]  # (tokens, lengths)
    np.maximum(spans[first_token : first_token + tokens], own, out=spans[first_token : first_token + tokens])


def log_total(spans: SpanLogits) -> float:
    highest = float(spans.max(initial=-np.inf))
    return highest + float(np.log(np.exp(spans - highest).sum(dtype=np.float64))) if np.isfinite(highest) else -np.inf


def best_first(spans: SpanLogits) -> Iterator[tuple[int, int, float]]:
    """The first token, last token and logit of the best spans."""
    flat = spans.ravel()
    some = (
        np.argpartition(-flat, _SPANS_TO_CONSIDER)[:_SPANS_TO_CONSIDER]
        if len(flat) > _SPANS_TO_CONSIDER
        else np.arange(len(flat))
    )
    for index in some[np.lexsort((some, -flat[some]))].tolist():
        if np.isfinite(flat[index]):
            first, more = divmod(index, spans.shape[1])
            yield first, first + more, float(flat[index])
