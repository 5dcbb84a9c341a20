"""Turning the arrays of spans that an evaluation gathers into predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from engine.data.examples import Example, Span
from engine.data.excerpts import Retrieval
from engine.data.windows import Windows
from engine.evaluation.all_spans import rated_spans, relative_to_best_window
from engine.evaluation.confidence import Candidate
from engine.evaluation.metrics import grade
from engine.systems.base import AnswerPart, Prediction

Predicted = dict[str, NDArray[Any]]
"""By decoder, the character span predicted for each question, shaped (questions, 2). Also holds the next two keys."""
CONFIDENCES = "ratings"
"""The key in `Predicted`, and so in checkpoints, of the array from `ConfidenceTracker.confidence_table`."""
PARTS = "parts"
"""With `answers=all`, the key of `AllSpansTracker.table`."""


def count_given_parts(confidences: Sequence[float], threshold: float, may_abstain: bool) -> int:
    """How many of a question's spans make its answer, given their confidences from the highest down."""
    count = sum(confidence >= threshold for confidence in confidences)
    return count if may_abstain else max(count, min(1, len(confidences)))


def parts_as_candidates(prediction: Prediction) -> list[Candidate]:
    """Each span of an answer with several, or else "no answer"."""
    candidates = []
    for text, start, confidence in prediction.parts or ():
        end = None if start is None else start + len(text)
        candidates.append(Candidate(text, start, end, confidence))
    return candidates or [Candidate("", 0, 0, prediction.confidence)]


class PredictionBuilder:
    """Makes a prediction for each example of some data sets, from spans of the passages that the model read.

    In a collection, what the model read is excerpts of many documents. A prediction's offset is then in the example's
    own passage, or it names the other document that it is from.
    """

    def __init__(self, datasets: Mapping[str, Windows], language: str | None) -> None:
        self._datasets = datasets
        self._language = language
        self.labelled_examples: dict[str, Sequence[Example]] = {}
        """By data set, the examples to score against."""
        self._read_examples: list[Example] = []
        self._retrievals: list[Retrieval | None] = []
        for name, windows in datasets.items():
            self._read_examples += windows.examples
            if windows.retrievals is None:
                self.labelled_examples[name] = windows.examples
                self._retrievals += [None] * len(windows.examples)
            else:
                self.labelled_examples[name] = [retrieval.example for retrieval in windows.retrievals]
                self._retrievals += windows.retrievals

    def single_spans(self, spans: NDArray[Any]) -> list[Prediction]:
        """A prediction for each row of start and end."""
        predictions = []
        for position, (start, end) in enumerate(spans.tolist()):
            part, document = self._locate(position, Span(start, end))
            predictions.append(Prediction(part.text, part.start, extras=self._extras(position), document=document))
        return predictions

    def sets_of_spans(self, table: NDArray[Any], threshold: float, may_abstain: bool) -> list[Prediction]:
        """A prediction for each example of `AllSpansTracker.table`, whose parts are in the passage's order.

        Its confidence is that of its least confident part or, with no part, the doubt in the best span.
        """
        predictions = []
        for position, rows in enumerate(table):
            rated = rated_spans(rows)
            if not may_abstain:
                rated = relative_to_best_window(rated)
            confidences = [found.confidence for found in rated]
            count = count_given_parts(confidences, threshold, may_abstain)
            given = [self._locate(position, found.span, found.confidence) for found in sorted(rated[:count])]
            withheld = [self._locate(position, found.span, found.confidence)[0] for found in rated[count:]]
            confidence = confidences[count - 1] if count else 1 - max(confidences, default=0)
            prediction = Prediction.of_parts([part for part, _ in given], confidence, withheld)
            other_documents = ", ".join(dict.fromkeys(document for _, document in given if document))
            predictions.append(replace(prediction, extras=self._extras(position), document=other_documents or None))
        return predictions

    def with_calibration_data(self, predictions: Sequence[Prediction], predicted: Predicted) -> list[Prediction]:
        """Add to each prediction what `rqa calibrate` needs to try other thresholds without running the model."""
        gold_lengths = [length for windows in self._datasets.values() for length in windows.shortest_answer_lengths()]
        completed = []
        for position, (prediction, example) in enumerate(zip(predictions, self._read_examples, strict=True)):
            extras = {**prediction.extras, "gold_tokens": gold_lengths[position]}
            confidence = None
            if CONFIDENCES in predicted:  # The predictions in an early release's checkpoint have none.
                # The best span, even if the model abstained, and by how much it beat "no answer".
                confidence, margin, start, end = predicted[CONFIDENCES][position].tolist()
                best_span_text = example.passage[int(start) : int(end)]
                extras["margin"] = margin
                extras["span_f1"] = grade(best_span_text, example.answers, self._language).f1
            completed.append(replace(prediction, confidence=confidence, extras=extras))
        return completed

    def _locate(self, position: int, span: Span, confidence: float | None = None) -> tuple[AnswerPart, str | None]:
        """A span of what an example read, and the name of its document if that is not the example's own."""
        text = span.of(self._read_examples[position].passage)
        retrieval = self._retrievals[position]
        if retrieval is None or not text:
            return AnswerPart(text, span.start, confidence), None
        start, document = retrieval.source_of(span.start)
        return AnswerPart(text, start, confidence), document

    def _extras(self, position: int) -> dict[str, float]:
        retrieval = self._retrievals[position]
        if retrieval is None or not retrieval.example.answers:
            return {}
        return {"retrieved": retrieval.gold_share}
