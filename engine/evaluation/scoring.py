"""Scoring a run's model on its val and test data. Every recipe does so here, whether it trains or not."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from engine.errors import Stopped
from engine.evaluation.evaluator import EvaluationResult, Evaluator, LogitSource, WindowCounts
from engine.evaluation.metric_registry import find_metric
from engine.evaluation.metrics import metric_in_score
from engine.evaluation.predicted import Predicted
from engine.evaluation.span_tracking import ResumeState
from engine.events import EVALUATING, TESTING, CostMeasured, Evaluated, Scored, WindowsCounted
from engine.files import atomic_write
from engine.monitor import Monitor
from engine.preparing import Splits
from engine.spec import ReaderSpec, TrainingSpec

_METRICS_IN_EVERY_SCORE = ("f1", "em", "has_answer_f1", "no_answer_f1", "balanced_f1")


class BestValidation(NamedTuple):
    """The result of an evaluation whose weights the run keeps."""

    score: float
    """The value of the metric that selects the best weights."""
    predicted: Predicted


class Scoring:
    """Evaluates a run's model on its val and test data, and reports the results as events."""

    def __init__(self, spec: ReaderSpec, splits: Splits, counts: WindowCounts, monitor: Monitor) -> None:
        """Set up the evaluations, and choose the val metric by which checkpoints are compared.

        `counts` is where the run's models count the windows that they are asked for.
        """
        self._selection_metric = "f1"
        if isinstance(spec, TrainingSpec) and spec.keep == "best":
            self._selection_metric = spec.best_by
        extra_metrics = []
        if self._selection_metric not in _METRICS_IN_EVERY_SCORE:
            extra_metrics.append(find_metric(self._selection_metric))

        self._val = Evaluator.of(spec, "val", splits.val, extra_metrics) if splits.val else None
        self._test = Evaluator.of(spec, "test", splits.test, extra_metrics) if splits.test else None
        self.val_windows = sum(len(windows) for windows in splits.val.values())
        self.val_tokens = self._val.token_count if self._val else 0
        self._counts = counts
        self.latest_counts = WindowCounts()
        """The windows of the latest evaluation alone."""
        self._monitor = monitor
        # The partial results of an evaluation, which are kept only inside `resumable`.
        self._resume_state: ResumeState | None = None

    @contextmanager
    def resumable(self, path: Path) -> Iterator[None]:
        """Make the evaluations in this block resumable: a stop saves their partial results in `path`.

        This is valid only for weights that do not change, so a run that trains must not use it.
        """
        self._resume_state = {}
        # A missing or damaged file means starting over. The zip format's checksums reveal any damage.
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
            self._resume_state = dict(stored)
        try:
            yield
        except Stopped:
            with atomic_write(path) as partial, partial.open("wb") as file:
                np.savez(file, **self._resume_state)
            raise
        path.unlink(missing_ok=True)

    def validate(self, source: LogitSource, step: int, score_to_beat: float | None = None) -> BestValidation | None:
        """Evaluate `source`, the model at `step`, on the val data, and emit the scores.

        Returns None if there is no val data, or if the weights are no better than `score_to_beat`.
        """
        if self._val is None:
            return None
        result = self._predict(self._val, source, EVALUATING)
        scores = self._val.scores(result.spans, self._val.decoder)
        overall_score = scores[0]  # The scores of the single data sets follow it.
        selection_score = metric_in_score(overall_score, self._selection_metric) or 0.0
        metrics = result.metrics
        if self._selection_metric not in _METRICS_IN_EVERY_SCORE:
            metrics[self._selection_metric] = selection_score

        is_best = score_to_beat is None or selection_score > score_to_beat
        self._monitor.emit(Evaluated(step, scores, is_best, metrics))
        return BestValidation(selection_score, result.spans) if is_best else None

    def predict_test(self, source: LogitSource) -> Predicted:
        """The model's predictions on the test data, which are empty if there is none."""
        if self._test is None:
            return {}
        return self._predict(self._test, source, TESTING).spans

    def report(self, step: int, val_predictions: Predicted, test_predictions: Predicted) -> None:
        """Emit the run's final answers and results, from the predictions of the weights of `step`."""
        scores = []
        for evaluator, predicted in ((self._val, val_predictions), (self._test, test_predictions)):
            if evaluator is None:
                continue
            for answered in evaluator.answers(predicted):
                self._monitor.emit(answered)
            for decoder in evaluator.decoders:
                scores += evaluator.scores(predicted, decoder)
        self._monitor.emit(Scored(step, scores))

    def _predict(self, evaluator: Evaluator, source: LogitSource, task: str) -> EvaluationResult:
        """Run one evaluation, and report its cost. Its windows are counted even if it is stopped."""
        report_progress = self._monitor.task(task)
        shares_done: list[float] = []

        def progress(done: int, total: int) -> None:
            if not shares_done:  # A resumed evaluation begins part of the way through.
                shares_done.append(done / total)
            report_progress(done, total)

        before = replace(self._counts)
        try:
            result = evaluator.predict(source, progress, self._resume_state)
        finally:
            self.latest_counts = self._counts.since(before)
            self._monitor.emit(WindowsCounted(self.latest_counts.computed, self.latest_counts.cached))
        share_read = 1 - shares_done[0]
        if share_read:
            seconds = self.latest_counts.seconds / share_read
            self._monitor.emit(CostMeasured(evaluator.split, evaluator.question_count, seconds, evaluator.token_count))
        return result
