"""Scoring any system's predictions, and turning them into the events that a run stores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from engine.data.examples import Example
from engine.evaluation.answer_statistics import AnswerWithF1, answer_statistics
from engine.evaluation.metric_registry import FOR_FREE_TEXT, FOR_SEVERAL_ANSWERS, Metric, weighted_mean
from engine.evaluation.metrics import mean_f1_and_em
from engine.evaluation.set_metrics import distinct_answers, grade_prediction
from engine.evaluation.trivial import TrivialBaseline, best_trivial_baseline, trivial_scores
from engine.events import ALL_DATASETS, Answered, AnsweredQuestion, Score
from engine.systems.base import Prediction

T = TypeVar("T")


class Grader:
    """Scores predictions against one split's examples. Its methods take one prediction for each example, in order."""

    def __init__(
        self,
        split: str,
        datasets: Mapping[str, Sequence[Example]],
        language: str | None,
        extra_metrics: Sequence[Metric] = (),
        answers_are_parts: bool = False,
    ) -> None:
        """With `answers_are_parts`, a prediction is a set of spans, and is scored against all the gold answers."""
        self._answers_are_parts = answers_are_parts
        self.split = split
        self.examples = [example for examples in datasets.values() for example in examples]
        self._dataset_names = [name for name, examples in datasets.items() for _ in examples]
        self._language = language
        # Beside F1 and EM, every system gets the metrics that suit answers in free text, such as recall.
        self._metrics = list(dict.fromkeys([*FOR_FREE_TEXT, *extra_metrics]))
        if answers_are_parts:
            self._metrics += FOR_SEVERAL_ANSWERS

    def scores(self, predictions: Sequence[Prediction], decoder: str) -> list[Score]:
        """Score the predictions. Returns the score over all the questions, and then the score of each data set."""
        predictions = self._in_scored_form(predictions)
        grades = []
        answers = []
        for prediction, example in zip(predictions, self.examples, strict=True):
            answer_score = grade_prediction(prediction, example.answers, self._language)
            grades.append(answer_score)
            answers.append(AnswerWithF1(prediction.text, answer_score.f1, example.answers, prediction.is_missing))
        by_metric = {
            metric.name: metric.per_question(predictions, self.examples, self._language) for metric in self._metrics
        }

        scores = []
        for dataset, positions in self._positions.items():
            f1, em = mean_f1_and_em(_select(grades, positions))
            metrics = {
                name: weighted_mean(_select(values, positions), _select(weights, positions))
                for name, (values, weights) in by_metric.items()
            }
            score: Any = {
                "split": self.split,
                "dataset": dataset,
                "decoder": decoder,
                "f1": f1,
                "em": em,
                "n": len(positions),
                "missing": sum(prediction.is_missing for prediction in _select(predictions, positions)),
                "trained_on": sum(example.trained_on for example in _select(self.examples, positions)),
                "metrics": metrics,
                **answer_statistics(_select(answers, positions), self._language),
                **self._trivial_baselines[dataset],
            }
            scores.append(score)
        return scores

    def answers(self, by_decoder: Mapping[str, Sequence[Prediction]]) -> Iterator[Answered]:
        """Yield an event for each passage, with its questions and every decoder's predictions for them."""
        by_decoder = {decoder: self._in_scored_form(predictions) for decoder, predictions in by_decoder.items()}

        def dataset_and_passage(position: int) -> tuple[str, str]:
            return self._dataset_names[position], self.examples[position].passage

        for (dataset, passage), positions in groupby(range(len(self.examples)), dataset_and_passage):
            questions = [self._answered_question(position, by_decoder) for position in positions]
            yield Answered(self.split, dataset, passage, questions)

    def _answered_question(self, position: int, by_decoder: Mapping[str, Sequence[Prediction]]) -> AnsweredQuestion:
        """Describe the example at `position` for storage, with every decoder's prediction for it."""
        example = self.examples[position]
        stored_predictions = {
            decoder: self._stored_prediction(predictions[position], example)
            for decoder, predictions in by_decoder.items()
        }
        return AnsweredQuestion(
            position=position,
            id=example.id,
            question=example.question,
            answers=list(example.answers),
            spans=[list(span) for span in example.spans],
            columns=dict(example.columns),
            original=list(example.original or ()),  # If a robustness test edited the example: hashes of its source.
            trained_on=example.trained_on,  # Whether the model was trained on the passage.
            chosen_on=example.chosen_on,  # Whether the question helped to select the model's weights or settings.
            predictions=stored_predictions,
        )

    def _stored_prediction(self, prediction: Prediction, example: Example) -> Any:
        """Grade a prediction, and return it as a `StoredPrediction`."""
        f1, em = grade_prediction(prediction, example.answers, self._language)
        stored: dict[str, Any] = {
            "text": prediction.text,
            "start": prediction.start,
            "f1": f1,
            "em": em,
            **prediction.extras,
        }
        if prediction.confidence is not None:
            stored["confidence"] = prediction.confidence
        if prediction.reply is not None:
            stored["reply"] = prediction.reply
        if prediction.is_missing:
            stored["missing"] = True
        if prediction.parts is not None:
            stored["parts"] = [part._asdict() for part in prediction.parts]
            stored["withheld_parts"] = [part._asdict() for part in prediction.withheld_parts]
        if prediction.document:
            stored["document"] = prediction.document
        return stored

    def _in_scored_form(self, predictions: Sequence[Prediction]) -> Sequence[Prediction]:
        """The predictions as they are or, if the gold answers are parts of one, each as a set of spans."""
        if not self._answers_are_parts:
            return predictions
        return [prediction.as_parts() for prediction in predictions]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """The indices into `examples` of each data set's questions. The first entry has all of them."""
        positions = {ALL_DATASETS: list(range(len(self.examples)))}
        for position, name in enumerate(self._dataset_names):
            positions.setdefault(name, []).append(position)
        return positions

    @cached_property
    def _trivial_baselines(self) -> dict[str, TrivialBaseline]:
        """For each data set, the best baseline that ignores the question. All of a run's evaluations share it."""
        questions = []
        for example in self.examples:
            answers = example.answers
            if answers and self._answers_are_parts:  # F1 is then over the words of all of them.
                answers = (" ".join(distinct_answers(answers, self._language)),)
            questions.append((example.passage, answers))
        scores = trivial_scores(questions, self._language)
        return {name: best_trivial_baseline(_select(scores, positions)) for name, positions in self._positions.items()}


def _select(items: Sequence[T], positions: Sequence[int]) -> list[T]:
    return [items[position] for position in positions]
