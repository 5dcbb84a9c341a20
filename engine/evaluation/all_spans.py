"""Decoding for `answers=all`: finding every span that is part of the answer, each with its own confidence.

The softmax of a single answer would make the spans compete. Here each token is instead judged on its own, as the
first or the last of a span, against the window's first token, which stands for "no answer".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.data.examples import Span
from engine.data.windows import Window, Windows
from engine.evaluation.confidence import add_window, ranked_spans
from engine.evaluation.decoding import Logits
from engine.evaluation.span_tracking import ResumeState

MAX_PARTS = 50
_MIN_CONFIDENCE = 0.01
"""Less confident spans are not kept, apart from a question's best."""
_TIMES_LESS_LIKELY_WITHOUT_LOSS = 4
_MAX_LOG_PROBABILITY = -1e-6  # Keeps the log of the opposite event finite.


class RatedSpan(NamedTuple):
    """A span of characters, with its confidence."""

    span: Span
    confidence: float
    window_logit: float
    """The highest start logit plus the highest end logit of the window that it was found in."""


def boundary_log_probabilities(logits: Logits, window: Window) -> NDArray[np.float64]:
    """(passage tokens, 2): the log of the probability that a span begins at each token, and that one ends there."""
    passage_logits = logits[window.passage_places].astype(np.float64)
    beats_no_answer = -np.logaddexp(0, logits[0] - passage_logits)  # The log of a sigmoid.
    # In a model that has not learned to abstain, nearly every token beats "no answer". So a token also loses
    # probability if it is far less likely than the window's best.
    near_best = passage_logits - passage_logits.max(axis=0) + np.log(_TIMES_LESS_LIKELY_WITHOUT_LOSS)
    log_probabilities: NDArray[np.float64] = beats_no_answer + np.minimum(near_best, 0)
    return np.minimum(log_probabilities, _MAX_LOG_PROBABILITY)


def window_spans(logits: Logits, window: Window, max_answer_length: int) -> list[tuple[int, int, float]]:
    """The first token, last token and confidence of a window's likely spans, the best first. They may overlap.

    A span's confidence is the square root of the probability that one begins and ends with it, and that none begins or
    ends inside it. So "Ada and Bob" is unlikely if "Ada" and "Bob" are likely, although its start and end are good.
    Without the root, one doubt about a span would count twice: at its start and at its end.
    """
    if not window.passage_length:
        return []
    is_boundary = boundary_log_probabilities(logits, window)  # (tokens, 2)
    is_no_boundary = np.log(-np.expm1(is_boundary))
    no_start_through = is_no_boundary[:, 0].cumsum()  # Over the tokens up to and including each one.
    no_end_before = is_no_boundary[:, 1].cumsum() - is_no_boundary[:, 1]
    # The sum over a span's inner tokens is the difference between the running sums at its last token and its first.
    running_sum = no_start_through + no_end_before
    scores = np.column_stack([is_boundary[:, 0] - running_sum, is_boundary[:, 1] + running_sum])

    table = np.full((window.passage_length, min(max_answer_length, window.passage_length)), -np.inf, np.float32)
    add_window(table, 0, scores.astype(np.float32))
    spans: list[tuple[int, int, float]] = []
    for first, last, log_probability in ranked_spans(table):
        confidence = min(1.0, float(np.exp(log_probability / 2)))
        if spans and confidence < _MIN_CONFIDENCE:
            break
        spans.append((first, last, confidence))
    return spans


def without_overlaps(spans: Sequence[RatedSpan]) -> list[RatedSpan]:
    """The most confident spans first, leaving out any that overlaps a better one."""
    kept: list[RatedSpan] = []
    for rated in sorted(spans, key=lambda rated: -rated.confidence):
        if len(kept) == MAX_PARTS or (kept and rated.confidence < _MIN_CONFIDENCE):
            break
        if rated.span.start < rated.span.end and not any(rated.span.overlaps(other.span) for other in kept):
            kept.append(rated)
    return kept


def rated_spans(rows: NDArray[np.float64]) -> list[RatedSpan]:
    """The spans in one example's rows of `AllSpansTracker.table`."""
    return [RatedSpan(Span(int(start), int(end)), *ratings) for start, end, *ratings in rows.tolist() if end]


def relative_to_best_window(spans: Sequence[RatedSpan]) -> list[RatedSpan]:
    """The spans, the best first, with less confidence in those whose window is far behind the best.

    This is for a model that has not learned to abstain, which finds some span in every window.
    """
    best_logit = max((rated.window_logit for rated in spans), default=0.0)
    adjusted = []
    for rated in spans:
        closeness = _TIMES_LESS_LIKELY_WITHOUT_LOSS * float(np.exp((rated.window_logit - best_logit) / 2))
        adjusted.append(rated._replace(confidence=rated.confidence * min(1.0, closeness)))
    return without_overlaps(adjusted)


class AllSpansTracker:
    """Tracks each example's likely spans over the windows of a data set."""

    def __init__(self, windows: Windows, resume_state: ResumeState, key: str, max_answer_length: int) -> None:
        """The tracker keeps its table in `resume_state`, under a name that begins with `key`, and reuses one there."""
        self._windows = windows
        self._max_answer_length = max_answer_length
        empty = np.zeros((len(windows.examples), MAX_PARTS, 4))
        self.table: NDArray[np.float64] = resume_state.setdefault(f"{key} parts", empty)
        """(examples, MAX_PARTS, 4): the fields of each `RatedSpan`, the best first. Unused rows are 0."""

    def add_batch(self, indices: range, windows: Sequence[Window], batch_logits: Logits) -> None:
        """Update the examples with a batch's logits. `indices` are the windows' indices in the data set."""
        for index, window, logits in zip(indices, windows, batch_logits, strict=True):
            rows = self.table[self._windows.example_of[index]]
            spans = rated_spans(rows)
            for first, last, confidence in window_spans(logits, window, self._max_answer_length):
                window_logit = float(logits[window.passage_places].max(axis=0).sum())
                spans.append(RatedSpan(self._windows.characters(index, first, last), confidence, window_logit))
            rows[:] = 0
            for row, (span, *ratings) in enumerate(without_overlaps(spans)):
                rows[row] = (*span, *ratings)
