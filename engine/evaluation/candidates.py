"""One question's best answer and its runners-up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.data.examples import Span
from engine.data.windows import Windows
from engine.evaluation.decoding import span_scores
from engine.evaluation.evaluator import LogitSource, read_batches

_SPANS_PER_WINDOW = 300


class Candidate(NamedTuple):
    """The empty text, at 0, stands for "no answer"."""

    text: str
    start: int
    end: int
    probability: float
    """Its share among the passage's spans. It ranks answers, and is not calibrated."""


class _Rated(NamedTuple):
    score: float
    logit: float


def candidates(
    source: LogitSource, windows: Windows, decoder: str, max_answer_length: int, threshold: float | None, top: int
) -> list[Candidate]:
    """The first is what an evaluation would predict. None overlaps a better one, so they differ in substance."""
    spans: dict[Span, _Rated] = {}
    nulls = []
    for index, first, last, rated in _rated_spans(source, windows, decoder, max_answer_length):
        if first is None:
            nulls.append(rated)
        elif (span := windows.characters(index, first, last)) not in spans or rated.score > spans[span].score:
            spans[span] = rated
    if threshold is not None or not spans:
        spans[Span(0, 0)] = _Rated(*(value - (threshold or 0) for value in min(nulls)))
    total = np.logaddexp.reduce([rated.logit for rated in spans.values()])
    chosen: list[Candidate] = []
    for span, rated in sorted(spans.items(), key=lambda item: -item[1].score):
        if all(span.end <= other.start or other.end <= span.start for other in chosen):
            chosen.append(Candidate(span.of(windows.passage_of(0)), *span, float(np.exp(rated.logit - total))))
            if len(chosen) == top:
                break
    return chosen


def _rated_spans(
    source: LogitSource, windows: Windows, decoder: str, max_answer_length: int
) -> Iterator[tuple[int, int | None, int, _Rated]]:
    """Each window's best spans, by their first and last passage token, and its "no answer" with None as the first."""
    for (_, indices, batch), logits in read_batches(source, {"": windows}):
        scores, null, shortest, longest = span_scores(decoder, logits, batch, max_answer_length)
        gaps = np.arange(scores.shape[1])[None, :] - np.arange(scores.shape[1])[:, None]
        firsts, lasts = np.nonzero((gaps >= shortest - 1) & (gaps < longest))
        for row, (index, window) in enumerate(zip(indices, batch, strict=True)):
            yield index, None, 0, _Rated(float(null[row]), float(logits[row, 0].sum()))
            sums = scores[row, firsts, 0] + scores[row, lasts, 1]
            for best in np.argsort(-sums, kind="stable")[: min(_SPANS_PER_WINDOW, np.isfinite(sums).sum())]:
                first, last = int(firsts[best]), int(lasts[best])
                rated = _Rated(float(sums[best]), float(logits[row, first, 0] + logits[row, last, 1]))
                yield index, first - window.passage_start, last - window.passage_start, rated
