"""Scoring any system's predictions, and turning them into the events that a run stores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from engine.data.examples import Example
from engine.evaluation.figures import Marked, figures
from engine.evaluation.metric_registry import FOR_FREE_TEXT, Metric, weighted_mean
from engine.evaluation.metrics import AnswerScore, grade, mean
from engine.evaluation.trivial import TrivialBaseline, floor_of, trivial_scores
from engine.events import POOLED, Answered, AnsweredQuestion, Score
from engine.systems.base import Prediction


class Grader:
    """Holds one split's examples. Its methods take a prediction for each of them, in order."""

    def __init__(
        self,
        split: str,
        datasets: Mapping[str, Sequence[Example]],
        language: str | None,
        more_metrics: Sequence[Metric] = (),
    ) -> None:
        self.split = split
        self.examples = [example for examples in datasets.values() for example in examples]
        self._dataset_names = [name for name, examples in datasets.items() for _ in examples]
        self._language = language
        self._metrics = list(dict.fromkeys([*FOR_FREE_TEXT, *more_metrics]))

    def scores(self, predictions: Sequence[Prediction], decoder: str) -> list[Score]:
        """The pooled score, then each data set's."""
        grades = list(map(self._grade, predictions, self.examples))
        answers = [
            Marked(prediction.text, own.f1, example.answers, prediction.is_missing)
            for prediction, own, example in zip(predictions, grades, self.examples, strict=True)
        ]
        by_metric = {
            metric.name: metric.per_question(predictions, self.examples, self._language) for metric in self._metrics
        }

        scores = []
        for dataset, positions in self._positions.items():
            f1, em = mean([grades[position] for position in positions])
            score: Any = {"split": self.split, "dataset": dataset, "decoder": decoder, "f1": f1, "em": em}
            score["n"] = len(positions)
            score["missing"] = sum(predictions[position].is_missing for position in positions)
            score["trained_on"] = sum(self.examples[position].trained_on for position in positions)
            score["metrics"] = {
                name: weighted_mean([values[place] for place in positions], [weights[place] for place in positions])
                for name, (values, weights) in by_metric.items()
            }
            score |= figures([answers[position] for position in positions], self._language)
            scores.append(score | self._floors[dataset])
        return scores

    def answers(self, by_decoder: Mapping[str, Sequence[Prediction]]) -> Iterator[Answered]:
        """An event for each passage, with its questions and their predictions."""

        def place(position: int) -> tuple[str, str]:
            return self._dataset_names[position], self.examples[position].passage

        for (dataset, passage), positions in groupby(range(len(self.examples)), place):
            questions = [self._answered_question(position, by_decoder) for position in positions]
            yield Answered(self.split, dataset, passage, questions)

    def _answered_question(self, position: int, by_decoder: Mapping[str, Sequence[Prediction]]) -> AnsweredQuestion:
        example = self.examples[position]
        return AnsweredQuestion(
            position=position,
            id=example.id,
            question=example.question,
            answers=list(example.answers),
            spans=[list(span) for span in example.spans],
            columns=dict(example.columns),
            original=list(example.original or ()),
            trained_on=example.trained_on,
            chosen_on=example.chosen_on,
            predictions={decoder: self._stored(own[position], example) for decoder, own in by_decoder.items()},
        )

    def _stored(self, prediction: Prediction, example: Example) -> Any:
        f1, em = self._grade(prediction, example)
        stored = {"text": prediction.text, "start": prediction.start, "f1": f1, "em": em, **prediction.extras}
        if prediction.confidence is not None:
            stored["confidence"] = prediction.confidence
        if prediction.is_missing:
            stored["missing"] = True
        return stored

    def _grade(self, prediction: Prediction, example: Example) -> AnswerScore:
        if prediction.is_missing:
            return AnswerScore(0.0, 0.0)
        return grade(prediction.text, example.answers, self._language)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """The places of all the questions, and then of each data set's."""
        positions = {POOLED: list(range(len(self.examples)))}
        for position, name in enumerate(self._dataset_names):
            positions.setdefault(name, []).append(position)
        return positions

    @cached_property
    def _floors(self) -> dict[str, TrivialBaseline]:
        """The trivial systems' scores on each data set. All of a run's evaluations share them."""
        scores = trivial_scores(((example.passage, example.answers) for example in self.examples), self._language)
        return {name: floor_of([scores[place] for place in places]) for name, places in self._positions.items()}
