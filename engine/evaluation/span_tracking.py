"""Keeping track of each question's best answer, and its confidence, while the question's windows are read."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.data.examples import Span
from engine.data.spans import find_mentions
from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.evaluation.confidence import (
    SPANS_IN_LONG_SOFTMAX,
    Candidate,
    SpanLogits,
    add_window,
    highest_logits,
    log_sum_exp,
    ranked_spans,
)
from engine.evaluation.decoding import BestSpans, Logits
from engine.evaluation.languages import answer_tokens

ResumeState = dict[str, Any]
"""The arrays that hold an evaluation's partial results, by name. They are saved to disk, so the names must stay."""

SPANS_WITH_A_BONUS = 10
"""Only this many top spans get the mention bonus. Further down, a common word could win with no model support."""
_MIN_MARGIN = -1e9  # Stands for -inf, the margin of a passage with no span, which JSON cannot store.


class _SpanWithLogit(NamedTuple):
    span: Span
    logit: float


def log_mentions(passage: str, text: str) -> float:
    """The log of how often a passage mentions a text. It is 0 for a text that is only articles and punctuation."""
    if not answer_tokens(text):
        return 0.0
    return math.log(max(len(find_mentions(passage, text)), 1))


class BestSpanTracker:
    """Tracks each example's best span, by one decoder, over the windows of a data set."""

    def __init__(self, windows: Windows, resume_state: ResumeState, key: str, threshold: float | None = None) -> None:
        """The tracker keeps its arrays in `resume_state`, under names that begin with `key`, and reuses any it finds.

        With a `threshold`, the model abstains if "no answer" beats an example's best span by more than that.
        """
        self._windows = windows
        self._resume_state = resume_state
        self._key = key
        self._no_answer_threshold = threshold
        # For each example: its best span so far, that span's score, and the lowest "no answer" score of its windows.
        self._spans: Ints = resume_state.setdefault(f"{key} spans", np.zeros((len(windows.examples), 2), np.int64))
        self._best_score = self._per_example_array("best", -np.inf)
        self._no_answer_score = self._per_example_array("none", np.inf)

    def _per_example_array(self, name: str, initial_value: float) -> NDArray[np.float64]:
        """Get an array with one number for each example from the resume state, creating it if it is not there."""
        initial = np.full(len(self._spans), initial_value)
        array: NDArray[np.float64] = self._resume_state.setdefault(f"{self._key} {name}", initial)
        return array

    def add_batch(self, indices: range, best_spans: BestSpans, windows: Sequence[Window], logits: Logits) -> None:
        """Update the examples with the decoded spans of a batch. `indices` are the windows' indices in the data set."""
        for row, (index, score, first, last, no_answer_score) in enumerate(zip(indices, *best_spans, strict=True)):
            example = int(self._windows.example_of[index])
            # The lowest counts, because windows that lack the answer rightly say so even when another window holds it.
            is_lowest_no_answer = no_answer_score < self._no_answer_score[example]
            if is_lowest_no_answer:
                self._no_answer_score[example] = no_answer_score
            new_best = None
            if score > self._best_score[example]:
                new_best = (first, last)
                self._best_score[example] = score
                self._spans[example] = self._windows.characters(index, first, last)
            self._after_window(index, example, windows[row], logits[row], new_best, is_lowest_no_answer)

    def _after_window(
        self,
        index: int,
        example: int,
        window: Window,
        logits: Logits,
        new_best: tuple[int, int] | None,
        is_lowest_no_answer: bool,
    ) -> None:
        """A hook for subclasses. `new_best` is the window's best span, in tokens, if it is the example's best yet."""

    def _abstains(self) -> NDArray[np.bool_]:
        """For each example, whether "no answer" beats its best span by more than the threshold."""
        if self._no_answer_threshold is None:
            return np.zeros(len(self._best_score), bool)
        return self._no_answer_score - self._no_answer_threshold > self._best_score

    @property
    def spans(self) -> Ints:
        """Each example's predicted start and end, in characters, shaped (examples, 2). An abstention is (0, 0)."""
        return np.where(self._abstains()[:, None], 0, self._spans)


class ConfidenceTracker(BestSpanTracker):
    """Tracks each example's best span together with its confidence and, if asked for, the runners-up.

    Confidence is a softmax over the logits of the passage's spans, and of "no answer" if the model may abstain.
    """

    def __init__(
        self,
        windows: Windows,
        resume_state: ResumeState,
        key: str,
        threshold: float | None,
        max_answer_length: int,
        runners_up: int,
        mention_bonus: float,
    ) -> None:
        """Track each example's best span as the base class does, and also the logits that give its probability.

        `runners_up` is the number of alternative answers to keep. `mention_bonus` favours answers that the passage
        mentions often.
        """
        super().__init__(windows, resume_state, key, threshold)
        self._max_answer_length = max_answer_length
        self._runners_up = runners_up
        self._mention_bonus = mention_bonus
        # These are raw logits, whereas the base class has the decoder's scores, which may be probabilities.
        self._span_log_total = self._per_example_array("total", -np.inf)  # The log-sum-exp of the spans' logits.
        self._best_logit = self._per_example_array("logit", -np.inf)
        self._no_answer_logit = self._per_example_array("null logit", -np.inf)
        self._top_spans: dict[int, list[_SpanWithLogit]] = {}

    def _after_window(
        self,
        index: int,
        example: int,
        window: Window,
        logits: Logits,
        new_best: tuple[int, int] | None,
        is_lowest_no_answer: bool,
    ) -> None:
        """Add a window's logits to its example's table of spans, and finish the example after its last window.

        `index` and `example` are the indices of the window and its example in the data set. `new_best` is the first
        and last token of the window's best span, if that is the example's best yet.
        """
        passage_logits = logits[window.passage_start : window.passage_start + window.passage_length]  # (tokens, 2)
        if new_best:
            first, last = new_best
            self._best_logit[example] = passage_logits[first, 0] + passage_logits[last, 1]
        if is_lowest_no_answer:
            self._no_answer_logit[example] = logits[0].sum() - (
                self._no_answer_threshold or 0
            )  # Token 0 means "no answer".

        # The table has a logit for each first token and length. Windows come in order, so one table is open at a time.
        table_key = f"{self._key} open"
        first_window, first_token, passage_tokens = self._windows.place_in_passage(index)
        if index == first_window:
            lengths = min(self._max_answer_length, max(passage_tokens, 1))
            self._resume_state[table_key] = np.full((passage_tokens, lengths), -np.inf, np.float32)
        span_logits = self._resume_state[table_key]
        add_window(span_logits, first_token, passage_logits)

        is_last_window = first_token + window.passage_length == passage_tokens
        if is_last_window:
            if self._mention_bonus:
                self._add_mention_bonus(example, first_window, span_logits)
            is_long = index > first_window
            competing = highest_logits(span_logits, SPANS_IN_LONG_SOFTMAX) if is_long else span_logits
            self._span_log_total[example] = log_sum_exp(competing)
            self._top_spans[example] = self._pick_top_spans(example, first_window, span_logits)

    def _pick_top_spans(self, example: int, first_window: int, span_logits: SpanLogits) -> list[_SpanWithLogit]:
        """List an example's best span and then its runners-up, skipping any span that overlaps a better one."""
        best = _SpanWithLogit(Span(*self._spans[example].tolist()), float(self._best_logit[example]))
        picked = [best]
        if not self._runners_up:
            return picked
        for first, last, logit in ranked_spans(span_logits):
            span = self._windows.characters(first_window, first, last)
            overlaps = any(span.overlaps(other) for other, _ in picked)
            if span.start < span.end and not overlaps:
                picked.append(_SpanWithLogit(span, logit))
            if len(picked) > self._runners_up:
                break
        return picked

    def _add_mention_bonus(self, example: int, first_window: int, span_logits: SpanLogits) -> None:
        """Raise the logits of the top spans by how often the passage mentions them, and choose the best span again.

        A model that reads one window at a time cannot count the mentions itself.
        """
        passage = self._windows.examples[example].passage
        logit_before = self._best_logit[example]
        top_spans = list(islice(ranked_spans(span_logits), SPANS_WITH_A_BONUS))
        # `span_logits` is indexed by a span's first token and by the number of tokens that follow it.
        for first, last, _ in top_spans:
            span = self._windows.characters(first_window, first, last)
            span_logits[first, last - first] += self._mention_bonus * log_mentions(passage, span.of(passage))
            logit = span_logits[first, last - first]
            if logit > self._best_logit[example]:
                self._best_logit[example] = logit
                self._spans[example] = span
        # "No answer" rises with the best span, so that the bonus does not change whether the model answers.
        if np.isfinite(logit_before):
            self._no_answer_logit[example] += self._best_logit[example] - logit_before

    def _log_totals(self) -> NDArray[np.float64]:
        """The log of each example's softmax denominator: its spans, and "no answer" where that is possible."""
        has_no_span = np.isinf(self._best_logit)  # The logit stays -inf until a span is found.
        may_abstain = (self._no_answer_threshold is not None) | has_no_span
        return np.logaddexp(self._span_log_total, np.where(may_abstain, self._no_answer_logit, -np.inf))

    def confidence_table(self) -> NDArray[np.float64]:
        """A row for each example: the confidence, the best span's margin over "no answer", and its start and end.

        The confidence is the answer's softmax probability among the passage's spans, from the raw logits. The
        margin is in the decoder's own scores, since those decide whether the model abstains.
        """
        has_no_span = np.isinf(self._best_logit)  # The logit stays -inf until a span is found.
        gives_no_answer = self._abstains() | has_no_span
        answer_logit = np.where(gives_no_answer, self._no_answer_logit, self._best_logit)
        log_probability = answer_logit - self._log_totals()
        confidence = np.exp(np.minimum(log_probability, 0))
        margin = np.maximum(self._best_score - self._no_answer_score, _MIN_MARGIN)
        return np.column_stack([confidence, margin, self._spans])  # (examples, 4)

    def candidates(self) -> list[list[Candidate]]:
        """For each example, its answer and then the runners-up, each with its probability."""
        all_candidates = []
        for example, (log_total, abstains) in enumerate(zip(self._log_totals(), self._abstains(), strict=True)):
            passage = self._windows.examples[example].passage
            candidates = []
            for span, logit in self._rank_answers(example, abstains)[: self._runners_up + 1]:
                probability = float(np.exp(min(logit - log_total, 0)))
                candidates.append(Candidate(span.of(passage), span.start, span.end, probability))
            all_candidates.append(candidates)
        return all_candidates

    def _rank_answers(self, example: int, abstains: bool) -> list[_SpanWithLogit]:
        """Order an example's possible answers: the one that the model gives, and then the others by their logits."""
        best, *alternatives = self._top_spans[example]
        no_answer = _SpanWithLogit(Span(0, 0), float(self._no_answer_logit[example]))
        if np.isinf(best.logit):  # The passage has no span at all.
            return [no_answer]
        answer = best
        if abstains:
            answer = no_answer
            alternatives.append(best)
        elif self._no_answer_threshold is not None:
            alternatives.append(no_answer)
        return [answer, *sorted(alternatives, key=lambda alternative: -alternative.logit)]
