"""Running a span reader over the questions of one split, in a way that can be stopped and resumed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, tee
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from engine.data.windows import Window, Windows
from engine.evaluation.confidence import Candidate
from engine.evaluation.decoding import COURSE_MAX_ANSWER_LENGTH, Logits, decode
from engine.evaluation.grader import Grader
from engine.evaluation.metric_registry import Metric
from engine.evaluation.metrics import grade
from engine.evaluation.span_tracking import BestSpanTracker, ConfidenceTracker
from engine.events import Answered, OnProgress, Score
from engine.spec import ReaderSpec
from engine.systems.base import Prediction

Predicted = dict[str, NDArray[Any]]
"""For each decoder, the character span predicted for each question, shaped (questions, 2). Also their `RATINGS`."""
RATINGS = "ratings"


class EvaluationResult(NamedTuple):
    spans: Predicted
    candidates: Callable[[], list[list[Candidate]]]
    metrics: dict[str, float]
    """`val_loss`: the loss `window`, over the windows that could be trained on."""


class LogitSource(Protocol):
    """Whatever gives logits: a reader, an ensemble or a set of experts."""

    @property
    def windows_per_call(self) -> int: ...

    def for_data(self, name: str) -> "LogitSource":
        """The part of it that answers a data set of this name."""

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]: ...


class Batch(NamedTuple):
    dataset: str
    indices: range
    windows: list[Window]


def read_batches(
    source: LogitSource, datasets: Mapping[str, Windows], done: Mapping[str, int] | None = None
) -> Iterator[tuple[Batch, Logits]]:
    """The windows past those `done`, with their logits, from one stream, so that the source can work ahead."""

    def cut() -> Iterator[Batch]:
        for name, windows in datasets.items():
            for first in range((done or {}).get(name, 0), len(windows), source.windows_per_call):
                indices = range(first, min(first + source.windows_per_call, len(windows)))
                yield Batch(name, indices, [windows[index] for index in indices])

    batches, ahead = tee(cut())
    return zip(batches, source.logits(batch.windows for batch in ahead), strict=True)


class Evaluator:
    """Predicts and scores the answers to one split's questions."""

    def __init__(
        self,
        split: str,
        datasets: Mapping[str, Windows],
        decoder: str,
        max_answer_length: int,
        threshold: float | None = None,
        language: str | None = None,
        mention_bonus: float = 0.0,
        more_metrics: Sequence[Metric] = (),
    ) -> None:
        """With a threshold, "no answer" wins if it beats a question's best span by more than that."""
        self.split, self.decoder, self._language = split, decoder, language
        self._mention_bonus = mention_bonus if decoder == "exact" else 0.0
        self.decoders = tuple(dict.fromkeys([decoder, "course"]))
        self._datasets, self._max_answer_length, self._threshold = datasets, max_answer_length, threshold
        examples = {name: windows.examples for name, windows in datasets.items()}
        self._grader = Grader(split, examples, language, more_metrics)

    @classmethod
    def of(
        cls, spec: ReaderSpec, split: str, datasets: Mapping[str, Windows], more_metrics: Sequence[Metric] = ()
    ) -> Self:
        """One that answers and scores as the spec says."""
        threshold = spec.abstention_threshold
        return cls(
            split,
            datasets,
            spec.decoder,
            spec.max_answer_length,
            threshold,
            spec.language,
            spec.mention_bonus,
            more_metrics,
        )

    def predict(
        self,
        source: LogitSource,
        progress: OnProgress = lambda done, total: None,
        so_far: dict[str, Any] | None = None,
        runners_up: int = 0,
    ) -> EvaluationResult:
        """Run the model once, and decode its logits with each decoder. It works in `so_far`, and goes on from there."""
        kept, losses = {} if so_far is None else so_far, {}
        longest = COURSE_MAX_ANSWER_LENGTH if self.decoder == "course" else self._max_answer_length
        own: dict[str, ConfidenceTracker] = {}
        choices: dict[str, dict[str, BestSpanTracker]] = {decoder: {} for decoder in self.decoders}
        for number, (name, windows) in enumerate(self._datasets.items()):
            key = f"{self.split} {number}"
            losses[name] = kept.setdefault(f"{key} losses", np.full(len(windows), np.nan))
            own[name] = ConfidenceTracker(windows, kept, key, self._threshold, longest, runners_up, self._mention_bonus)
            for decoder, chosen in choices.items():
                chosen[name] = (
                    own[name] if decoder == self.decoder else BestSpanTracker(windows, kept, f"{key} {decoder}")
                )
        read = {name: int((~np.isnan(some)).sum()) for name, some in losses.items()}
        progress(done := sum(read.values()), total := sum(map(len, self._datasets.values())))
        for reader, names in groupby(self._datasets, source.for_data):
            for batch, logits in read_batches(reader, {name: self._datasets[name] for name in names}, read):
                for decoder in self.decoders:
                    found = decode(decoder, logits, batch.windows, self._max_answer_length)
                    choices[decoder][batch.dataset].consider(batch.indices, found, batch.windows, logits)
                losses[batch.dataset][batch.indices] = _cross_entropy(logits, batch.windows)
                progress(done := done + len(logits), total)
        spans: Predicted = {
            decoder: np.concatenate([c.spans for c in some.values()]) for decoder, some in choices.items()
        }
        spans[RATINGS] = np.concatenate([rated.ratings() for rated in own.values()])
        labelled = np.concatenate([losses[name][windows.trainable()] for name, windows in self._datasets.items()])
        metrics = {"val_loss": float(labelled.mean())} if len(labelled) else {}
        return EvaluationResult(
            spans, lambda: [found for rated in own.values() for found in rated.candidates()], metrics
        )

    def scores(self, predicted: Predicted, decoder: str) -> list[Score]:
        """The pooled score, then each data set's."""
        return self._grader.scores(self._predictions(predicted, decoder), decoder)

    def answers(self, predicted: Predicted) -> Iterator[Answered]:
        by_decoder = {decoder: self._predictions(predicted, decoder) for decoder in self.decoders}
        by_decoder[self.decoder] = self._with_ratings(by_decoder[self.decoder], predicted)
        return self._grader.answers(by_decoder)

    def _predictions(self, predicted: Predicted, decoder: str) -> list[Prediction]:
        spans = zip(self._grader.examples, predicted[decoder].tolist(), strict=True)
        return [Prediction(example.passage[start:end], start) for example, (start, end) in spans]

    def _with_ratings(self, predictions: Sequence[Prediction], predicted: Predicted) -> list[Prediction]:
        """Add what `calibrate` needs to try other thresholds without the model."""
        gold_tokens = [length for windows in self._datasets.values() for length in windows.shortest_answer_lengths()]
        rated = []
        for position, (prediction, example) in enumerate(zip(predictions, self._grader.examples, strict=True)):
            extras: dict[str, float] = {"gold_tokens": gold_tokens[position]}
            confidence = None
            if RATINGS in predicted:  # An older checkpoint has none.
                confidence, extras["margin"], start, end = predicted[RATINGS][position].tolist()
                extras["span_f1"] = grade(example.passage[int(start) : int(end)], example.answers, self._language).f1
            rated.append(replace(prediction, confidence=confidence, extras=extras))
        return rated


def _cross_entropy(logits: Logits, windows: Sequence[Window]) -> Logits:
    """(windows, width, 2) to (windows,)."""
    shifted = logits - logits.max(1, keepdims=True)
    of_answer = np.take_along_axis(shifted, np.array([[window.answer] for window in windows]), 1)[:, 0]
    return (np.log(np.exp(shifted).sum(1)) - of_answer).mean(1)  # type: ignore[no-any-return]
