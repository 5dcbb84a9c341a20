"""Answering and scoring the questions of one split."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Protocol

import numpy as np

from engine.data.examples import Example
from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.evaluation.decoding import Logits, decode
from engine.evaluation.metrics import Grade, grade, mean
from engine.events import POOLED, Answered, AnsweredQuestion, OnProgress, Prediction, Score

Predicted = dict[str, Ints]
"""For each decoder, the character span predicted for every question of the split, shaped (questions, 2)."""


class LogitSource(Protocol):
    @property
    def windows_per_call(self) -> int: ...

    def logits(self, windows: Sequence[Window]) -> Logits: ...


class Evaluator:
    def __init__(self, split: str, datasets: Mapping[str, Windows], decoder: str, max_answer_length: int) -> None:
        self.split, self.decoder = split, decoder
        self.decoders = tuple(dict.fromkeys([decoder, "course"]))
        self._datasets, self._max_answer_length = datasets, max_answer_length
        self._questions = [(name, example) for name, windows in datasets.items() for example in windows.examples]

    def predict(self, source: LogitSource, progress: OnProgress = lambda done, total: None) -> Predicted:
        """Run the model once, and decode its logits with each decoder."""
        predicted: Predicted = {decoder: np.zeros((len(self._questions), 2), np.int64) for decoder in self.decoders}
        best = {decoder: np.full(len(self._questions), -np.inf) for decoder in self.decoders}
        total, done, first_question = sum(map(len, self._datasets.values())), 0, 0
        for windows in self._datasets.values():
            for first in range(0, len(windows), source.windows_per_call):
                progress(done, total)
                indices = range(first, min(first + source.windows_per_call, len(windows)))
                batch = [windows[index] for index in indices]
                logits = source.logits(batch)
                for decoder in self.decoders:
                    spans = decode(decoder, logits, batch, self._max_answer_length)
                    for index, score, start, end in zip(indices, *spans, strict=True):
                        question = first_question + windows.example_of[index]
                        if score > best[decoder][question]:
                            best[decoder][question] = score
                            predicted[decoder][question] = windows.characters(index, start, end)
                done += len(batch)
            first_question += len(windows.examples)
        return predicted

    def scores(self, predicted: Predicted, decoder: str) -> list[Score]:
        """The pooled score, then each data set's."""
        grades: dict[str, list[Grade]] = {POOLED: []}
        for (name, example), span in zip(self._questions, predicted[decoder], strict=True):
            prediction = _prediction(example, span)
            for dataset in (POOLED, name):
                grades.setdefault(dataset, []).append(Grade(prediction["f1"], prediction["em"]))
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
                    predictions={
                        decoder: _prediction(example, spans[position]) for decoder, spans in predicted.items()
                    },
                )
                for position, (_, example) in group
            ]
            yield Answered(self.split, name, passage, questions)


def _prediction(example: Example, span: Ints) -> Prediction:
    start, end = span.tolist()
    text = example.passage[start:end]
    f1, em = grade(text, example.answers)
    return Prediction(text=text, start=start, f1=f1, em=em)
