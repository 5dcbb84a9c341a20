"""Each question's answer, chosen as its windows are read."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.examples import Span
from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.evaluation.confidence import Candidate, SpanLogits, add_window, best_first, log_total
from engine.evaluation.decoding import BestSpans, Logits
from engine.evaluation.mention_bonus import SPANS_WITH_A_BONUS, log_mentions


class BestSpanTracker:
    """Each example's best span so far, by one decoder. Its state is arrays in `kept`, so that it can be saved."""

    def __init__(self, windows: Windows, kept: dict[str, Any], key: str, threshold: float | None = None) -> None:
        """With a threshold, "no answer" wins if it beats a question's best span by more than that."""
        self._windows, self._kept, self._key, self._threshold = windows, kept, key, threshold
        self._spans: Ints = kept.setdefault(f"{key} spans", np.zeros((len(windows.examples), 2), np.int64))
        self._best, self._no_answer = self._column("best", -np.inf), self._column("none", np.inf)

    def _column(self, name: str, start: float) -> NDArray[np.float64]:
        return self._kept.setdefault(f"{self._key} {name}", np.full(len(self._spans), start))  # type: ignore[no-any-return]

    def consider(self, indices: range, found: BestSpans, windows: Sequence[Window], logits: Logits) -> None:
        for row, (index, score, first, last, no_answer) in enumerate(zip(indices, *found, strict=True)):
            example = int(self._windows.example_of[index])
            # The lowest, since windows that lack the answer rightly say so even where another holds it.
            lowest, best = no_answer < self._no_answer[example], score > self._best[example]
            if lowest:
                self._no_answer[example] = no_answer
            if best:
                self._best[example], self._spans[example] = score, self._windows.characters(index, first, last)
            self._rate(index, example, windows[row], logits[row], (first, last) if best else None, lowest)

    def _rate(
        self, index: int, example: int, window: Window, logits: Logits, best: tuple[int, int] | None, lowest: bool
    ) -> None:
        """For `ConfidenceTracker`."""

    def _abstains(self) -> NDArray[np.bool_]:
        return (
            np.zeros(len(self._best), bool)
            if self._threshold is None
            else self._no_answer - self._threshold > self._best
        )

    @property
    def spans(self) -> Ints:
        """(questions, 2), in characters. Where it abstains, the span is empty."""
        return np.where(self._abstains()[:, None], 0, self._spans)


class ConfidenceTracker(BestSpanTracker):
    """Choices with their confidence and, if asked for, their runners-up."""

    def __init__(
        self,
        windows: Windows,
        kept: dict[str, Any],
        key: str,
        threshold: float | None,
        longest: int,
        runners_up: int,
        mention_bonus: float,
    ) -> None:
        super().__init__(windows, kept, key, threshold)
        self._longest, self._runners_up, self._mention_bonus = longest, runners_up, mention_bonus
        self._total, self._logit = self._column("total", -np.inf), self._column("logit", -np.inf)
        self._null_logit = self._column("null logit", -np.inf)
        self._others: dict[int, list[tuple[Span, float]]] = {}

    def _rate(
        self, index: int, example: int, window: Window, logits: Logits, best: tuple[int, int] | None, lowest: bool
    ) -> None:
        in_passage = logits[window.passage_start : window.passage_start + window.passage_length]
        if best:
            self._logit[example] = in_passage[best[0], 0] + in_passage[best[1], 1]
        if lowest:
            self._null_logit[example] = logits[0].sum() - (self._threshold or 0)
        first_window, first_token, tokens = self._windows.place_in_passage(index)
        if index == first_window:
            self._kept[f"{self._key} open"] = np.full((tokens, min(self._longest, max(tokens, 1))), -np.inf, np.float32)
        add_window(spans := self._kept[f"{self._key} open"], first_token, in_passage)
        if first_token + window.passage_length == tokens:
            if self._mention_bonus:
                self._add_mention_bonus(example, first_window, spans)
            self._total[example] = log_total(spans)
            taken = self._others[example] = [(Span(*self._spans[example].tolist()), float(self._logit[example]))]
            for first, last, logit in best_first(spans) if self._runners_up else ():
                span = self._windows.characters(first_window, first, last)
                if span.start < span.end and all(span.end <= one.start or one.end <= span.start for one, _ in taken):
                    taken.append((span, logit))
                if len(taken) > self._runners_up:
                    break

    def _add_mention_bonus(self, example: int, first_window: int, spans: SpanLogits) -> None:
        """It chooses among spans. "No answer" rises with the best, so whether to answer stays as it was."""
        passage, before = self._windows.examples[example].passage, self._logit[example]
        for first, last, _ in list(islice(best_first(spans), SPANS_WITH_A_BONUS)):
            span = self._windows.characters(first_window, first, last)
            spans[first, last - first] += self._mention_bonus * log_mentions(passage, span.of(passage))
            if (logit := spans[first, last - first]) > self._logit[example]:
                self._logit[example], self._spans[example] = logit, span
        if np.isfinite(before):
            self._null_logit[example] += self._logit[example] - before

    def _log_totals(self) -> NDArray[np.float64]:
        """A passage with no span at all can only have no answer."""
        allowed = (self._threshold is not None) | np.isinf(self._logit)
        return np.logaddexp(self._total, np.where(allowed, self._null_logit, -np.inf))

    def ratings(self) -> NDArray[np.float64]:
        """(questions, 4): the confidence, the margin to "no answer", and the best span's start and end."""
        chosen = np.where(self._abstains() | np.isinf(self._logit), self._null_logit, self._logit)
        confidence = np.exp(np.minimum(chosen - self._log_totals(), 0))
        return np.column_stack([confidence, np.maximum(self._best - self._no_answer, -1e9), self._spans])

    def candidates(self) -> list[list[Candidate]]:
        """For each question its answer, and then the runners-up. None overlaps a better one."""
        found, nothing = [], Span(0, 0)
        for number, (total, abstains) in enumerate(zip(self._log_totals(), self._abstains(), strict=True)):
            (best, *others), null = self._others[number], (nothing, float(self._null_logit[number]))
            if np.isinf(best[1]):
                ranked = [null]
            else:
                rest = [*others, *([best] if abstains else [null] * (self._threshold is not None))]
                ranked = [null if abstains else best, *sorted(rest, key=lambda rated: -rated[1])]
            passage = self._windows.examples[number].passage
            found.append(
                [
                    Candidate(s.of(passage), *s, float(np.exp(min(logit - total, 0))))
                    for s, logit in ranked[: self._runners_up + 1]
                ]
            )
        return found
