"""Answering and scoring the questions of one split."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, tee
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from engine.data.examples import Example
from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.evaluation.choices import Choices, RatedChoices
from engine.evaluation.confidence import Candidate
from engine.evaluation.decoding import COURSE_MAX_ANSWER_LENGTH, Logits, decode
from engine.evaluation.figures import Marked, figures
from engine.evaluation.metrics import grade, mean
from engine.evaluation.trivial import Floor, floor_of, trivial_scores
from engine.events import POOLED, Answered, AnsweredQuestion, OnProgress, Prediction, Score
from engine.spec import Spec

Predicted = dict[str, NDArray[Any]]
"""For each decoder, the character span predicted for each question, shaped (questions, 2). Also their `RATINGS`."""
RATINGS = "ratings"


class Outcome(NamedTuple):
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
    ) -> None:
        """With a threshold, "no answer" wins if it beats a question's best span by more than that."""
        self.split, self.decoder, self._language = split, decoder, language
        self._mention_bonus = mention_bonus if decoder == "exact" else 0.0
        self.decoders = tuple(dict.fromkeys([decoder, "course"]))
        self._datasets, self._max_answer_length, self._threshold = datasets, max_answer_length, threshold
        self._questions = [(name, example) for name, windows in datasets.items() for example in windows.examples]
        self._gold_tokens = [length for windows in datasets.values() for length in windows.shortest_answer_lengths()]

    @classmethod
    def of(cls, spec: Spec, split: str, datasets: Mapping[str, Windows]) -> Self:
        """One that answers and scores as the spec says."""
        threshold = spec.abstention_threshold
        return cls(split, datasets, spec.decoder, spec.max_answer_length, threshold, spec.language, spec.mention_bonus)

    def predict(
        self,
        source: LogitSource,
        progress: OnProgress = lambda done, total: None,
        so_far: dict[str, Any] | None = None,
        runners_up: int = 0,
    ) -> Outcome:
        """Run the model once, and decode its logits with each decoder. It works in `so_far`, and goes on from there."""
        kept, losses = {} if so_far is None else so_far, {}
        longest = COURSE_MAX_ANSWER_LENGTH if self.decoder == "course" else self._max_answer_length
        own: dict[str, RatedChoices] = {}
        choices: dict[str, dict[str, Choices]] = {decoder: {} for decoder in self.decoders}
        for number, (name, windows) in enumerate(self._datasets.items()):
            key = f"{self.split} {number}"
            losses[name] = kept.setdefault(f"{key} losses", np.full(len(windows), np.nan))
            own[name] = RatedChoices(windows, kept, key, self._threshold, longest, runners_up, self._mention_bonus)
            for decoder, chosen in choices.items():
                chosen[name] = own[name] if decoder == self.decoder else Choices(windows, kept, f"{key} {decoder}")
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
        return Outcome(spans, lambda: [found for rated in own.values() for found in rated.candidates()], metrics)

    def scores(self, predicted: Predicted, decoder: str) -> list[Score]:
        """The pooled score, then each data set's."""
        examples = [example for _, example in self._questions]
        grades = []
        answers = []
        for example, (start, end) in zip(examples, predicted[decoder].tolist(), strict=True):
            text = example.passage[start:end]
            grades.append(grade(text, example.answers, self._language))
            answers.append(Marked(text, grades[-1].f1, example.answers))
        scores = []
        for dataset, positions in self._positions.items():
            f1, em = mean([grades[position] for position in positions])
            score: Any = {"split": self.split, "dataset": dataset, "decoder": decoder, "f1": f1, "em": em}
            score["n"] = len(positions)
            score["trained_on"] = sum(examples[position].trained_on for position in positions)
            score |= figures([answers[position] for position in positions], self._language)
            scores.append(score | self._floors[dataset])
        return scores

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """The places of all the questions, and then of each data set's."""
        positions = {POOLED: list(range(len(self._questions)))}
        for position, (name, _) in enumerate(self._questions):
            positions.setdefault(name, []).append(position)
        return positions

    @cached_property
    def _floors(self) -> dict[str, Floor]:
        """They do not depend on the model, so all of a run's evaluations share them."""
        scores = trivial_scores(((example.passage, example.answers) for _, example in self._questions), self._language)
        return {name: floor_of([scores[place] for place in places]) for name, places in self._positions.items()}

    def _predictions(self, predicted: Predicted, position: int) -> dict[str, Prediction]:
        example = self._questions[position][1]
        found = {
            decoder: _prediction(example, predicted[decoder][position], self._language) for decoder in self.decoders
        }
        if RATINGS in predicted:  # An older checkpoint has none.
            confidence, margin, start, end = predicted[RATINGS][position].tolist()
            span_f1 = grade(example.passage[int(start) : int(end)], example.answers, self._language).f1
            found[self.decoder].update({"confidence": confidence, "margin": margin, "span_f1": span_f1})
        found[self.decoder]["gold_tokens"] = self._gold_tokens[position]
        return found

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
                    original=list(example.original or ()),
                    trained_on=example.trained_on,
                    chosen_on=example.chosen_on,
                    predictions=self._predictions(predicted, position),
                )
                for position, (_, example) in group
            ]
            yield Answered(self.split, name, passage, questions)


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
