"""Answering and scoring the questions of one split."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, tee
from typing import Any, NamedTuple, Protocol

import numpy as np

from engine.data.examples import Example
from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.evaluation.decoding import BestSpans, Logits, decode
from engine.evaluation.metrics import AnswerScore, grade, mean
from engine.events import POOLED, Answered, AnsweredQuestion, OnProgress, Prediction, Score

Predicted = dict[str, Ints]
"""For each decoder, the character span predicted for every question of the split, shaped (questions, 2)."""


class Outcome(NamedTuple):
    spans: Predicted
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
        thresholds: Mapping[str, float | None] | None = None,
        language: str | None = None,
    ) -> None:
        """In a data set with a threshold, "no answer" wins if it beats a question's best span by more than that."""
        self.split, self.decoder, self._language = split, decoder, language
        self.decoders = tuple(dict.fromkeys([decoder, "course"]))
        self._datasets, self._max_answer_length, self._thresholds = datasets, max_answer_length, thresholds or {}
        self._questions = [(name, example) for name, windows in datasets.items() for example in windows.examples]

    def predict(
        self, source: LogitSource, progress: OnProgress = lambda done, total: None, so_far: dict[str, Any] | None = None
    ) -> Outcome:
        """Run the model once, and decode its logits with each decoder. It works in `so_far`, and goes on from there."""
        arrays = {} if so_far is None else so_far

        def kept(new: Any, *key: object) -> Any:
            return arrays.setdefault(" ".join(map(str, (self.split, *key))), new)

        numbered = list(enumerate(self._datasets.items()))
        losses = {name: kept(np.full(len(windows), np.nan), n, "losses") for n, (name, windows) in numbered}
        choices = {
            decoder: {name: _Choices(windows, kept, n, decoder) for n, (name, windows) in numbered}
            for decoder in self.decoders
        }
        read = {name: int((~np.isnan(some)).sum()) for name, some in losses.items()}
        progress(done := sum(read.values()), total := sum(map(len, self._datasets.values())))
        for chosen, names in groupby(self._datasets, source.for_data):
            for batch, logits in read_batches(chosen, {name: self._datasets[name] for name in names}, read):
                for decoder in self.decoders:
                    found = decode(decoder, logits, batch.windows, self._max_answer_length)
                    choices[decoder][batch.dataset].consider(batch.indices, found)
                losses[batch.dataset][batch.indices] = _cross_entropy(logits, batch.windows)
                progress(done := done + len(logits), total)
        for name, threshold in self._thresholds.items():
            if threshold is not None:
                choices[self.decoder][name].abstain(threshold)
        spans = {decoder: np.concatenate([c.spans for c in chosen.values()]) for decoder, chosen in choices.items()}
        labelled = np.concatenate([losses[name][windows.trainable()] for name, windows in self._datasets.items()])
        return Outcome(spans, {"val_loss": float(labelled.mean())} if len(labelled) else {})

    def scores(self, predicted: Predicted, decoder: str) -> list[Score]:
        """The pooled score, then each data set's."""
        grades: dict[str, list[AnswerScore]] = {POOLED: []}
        for (name, example), span in zip(self._questions, predicted[decoder], strict=True):
            prediction = _prediction(example, span, self._language)
            for dataset in (POOLED, name):
                grades.setdefault(dataset, []).append(AnswerScore(prediction["f1"], prediction["em"]))
        means = {dataset: mean(some) for dataset, some in grades.items()}
        return [
            Score(split=self.split, dataset=dataset, decoder=decoder, f1=f1, em=em, n=len(grades[dataset]))
            for dataset, (f1, em) in means.items()
        ]

    def answers(self, predicted: Predicted) -> Iterator[Answered]:
        for (name, passage), group in groupby(enumerate(self._questions), lambda row: (row[1][0], row[1][1].passage)):
            questions = [
                AnsweredQuestion(
                    position=position,
                    id=example.id,
                    question=example.question,
                    answers=list(example.answers),
                    spans=[list(span) for span in example.spans],
                    columns=dict(example.columns),
                    predictions={
                        decoder: _prediction(example, spans[position], self._language)
                        for decoder, spans in predicted.items()
                    },
                )
                for position, (_, example) in group
            ]
            yield Answered(self.split, name, passage, questions)


class _Choices:
    """Each example's best span over the windows seen so far."""

    def __init__(self, windows: Windows, kept: Callable[..., Any], *key: object) -> None:
        self._windows, count = windows, len(windows.examples)
        self.spans: Ints = kept(np.zeros((count, 2), np.int64), *key, "spans")
        self._best, self._no_answer = (
            kept(np.full(count, -np.inf), *key, "best"),
            kept(np.full(count, np.inf), *key, "none"),
        )

    def consider(self, indices: range, found: BestSpans) -> None:
        for index, score, first, last, no_answer in zip(indices, *found, strict=True):
            example = self._windows.example_of[index]
            # The lowest, since windows that lack the answer rightly say so even where another holds it.
            self._no_answer[example] = min(self._no_answer[example], no_answer)
            if score > self._best[example]:
                self._best[example], self.spans[example] = score, self._windows.characters(index, first, last)

    def abstain(self, threshold: float) -> None:
        self.spans[self._no_answer - threshold > self._best] = 0


def _cross_entropy(logits: Logits, windows: Sequence[Window]) -> Logits:
    """(windows, width, 2) to (windows,)."""
    shifted = logits - logits.max(1, keepdims=True)
    of_answer = np.take_along_axis(shifted, np.array([[window.answer] for window in windows]), 1)[:, 0]
    return (np.log(np.exp(shifted).sum(1)) - of_answer).mean(1)  # type: ignore[no-any-return]


def _prediction(example: Example, span: Ints, language: str | None) -> Prediction:
    start, end = span.tolist()
    text = example.passage[start:end]
    f1, em = grade(text, example.answers, language)
    return Prediction(text=text, start=start, f1=f1, em=em)
