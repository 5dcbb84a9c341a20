"""The arithmetic of confidence: one softmax over the logits of a passage's spans."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

SpanLogits = NDArray[np.float32]
"""The start logit plus the end logit of every span of a passage, shaped (passage tokens, span lengths).

Entry [i, k] is for the span from token i to token i + k. It is -inf where there is no such span.
"""

_MAX_RANKED_SPANS = 1000
SPANS_IN_LONG_SOFTMAX = 20
"""In a passage of several windows, confidence is a softmax over only this many of the best spans.

A document has millions of spans. Together the unlikely ones would outweigh an answer, the more so the longer it is.
"""


class Candidate(NamedTuple):
    """A possible answer, with its character offsets and its confidence. The empty text means "no answer"."""

    text: str
    start: int | None
    end: int | None
    """The offsets are None if a generative model answered in its own words."""
    probability: float | None
    """None for a generative model."""

    @property
    def percent(self) -> str:
        """The probability for display, or the empty text if there is none."""
        return "" if self.probability is None else f"{self.probability:.0%}"


def add_window(spans: SpanLogits, first_token: int, logits: NDArray[np.float32]) -> None:
    """Enter the spans of one window into `spans`. A span that lies in two windows keeps its higher logit.

    `spans[i, k]` is the start logit plus the end logit of the span from the passage's token i to its token i + k.
    `logits` is (tokens, 2), for the window's passage tokens, which begin at `first_token` of the passage.
    """
    tokens = len(logits)
    lengths = spans.shape[1]
    padded_end_logits = np.concatenate([logits[:, 1], np.full(lengths, -np.inf, np.float32)])
    window_spans = logits[:, :1] + sliding_window_view(padded_end_logits, lengths)[:tokens]  # (tokens, lengths)
    rows = spans[first_token : first_token + tokens]
    np.maximum(rows, window_spans, out=rows)


def log_sum_exp(spans: SpanLogits) -> float:
    """The log of the softmax's denominator over all spans. It is -inf if there is no span."""
    highest = float(spans.max(initial=-np.inf))
    if not np.isfinite(highest):
        return -np.inf
    return highest + float(np.log(np.exp(spans - highest).sum(dtype=np.float64)))


def highest_logits(spans: SpanLogits, count: int) -> SpanLogits:
    """The logits of the `count` best spans, in any order."""
    logits = spans.ravel()
    return np.partition(logits, -count)[-count:] if len(logits) > count else logits


def ranked_spans(spans: SpanLogits) -> Iterator[tuple[int, int, float]]:
    """Yield the first token, the last token and the logit of the best spans, from the best down.

    `spans[i, k]` is the logit of the span from token i to token i + k, or -inf if there is no such span.
    """
    logits = spans.ravel()
    if len(logits) > _MAX_RANKED_SPANS:
        top = np.argpartition(-logits, _MAX_RANKED_SPANS)[:_MAX_RANKED_SPANS]
    else:
        top = np.arange(len(logits))
    order = np.lexsort((top, -logits[top]))  # By falling logit, and on a tie by position.
    for index in top[order].tolist():
        if np.isfinite(logits[index]):
            first, further_tokens = divmod(index, spans.shape[1])
            yield first, first + further_tokens, float(logits[index])
