"""Scoring a run's model on its val and test data. Every recipe does so here, whether it trains or not."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from engine.data.windows import Windows
from engine.errors import Stopped
from engine.evaluation.evaluator import Evaluator, LogitSource, Predicted
from engine.evaluation.metric_registry import metric_named
from engine.evaluation.metrics import stored_value
from engine.events import EVALUATING, TESTING, Evaluated, Scored
from engine.files import replacing
from engine.monitor import Monitor
from engine.preparing import Splits
from engine.spec import ReaderSpec

_IN_EVERY_SCORE = ("f1", "em", "has_answer_f1", "no_answer_f1", "balanced_f1")


class Scoring:
    """A run's evaluators, and the events that report what they find."""

    def __init__(self, spec: ReaderSpec, splits: Splits, source: LogitSource, monitor: Monitor) -> None:
        self._best_by = getattr(spec, "best_by", "f1") if getattr(spec, "keep", None) == "best" else "f1"
        more_metrics = [] if self._best_by in _IN_EVERY_SCORE else [metric_named(self._best_by)]

        def evaluator(split: str, datasets: Mapping[str, Windows]) -> Evaluator | None:
            return Evaluator.of(spec, split, datasets, more_metrics) if datasets else None

        self._val, self._test = evaluator("val", splits.val), evaluator("test", splits.test)
        self.val_windows = sum(map(len, splits.val.values()))
        self._source, self._monitor = source, monitor
        self._so_far: dict[str, Any] | None = None

    @contextmanager
    def resumable(self, path: Path) -> Iterator[None]:
        """For weights that do not change. A stop saves the answers so far in `path`, and the next attempt goes on."""
        self._so_far = {}
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:  # A zip has checksums.
            self._so_far = dict(stored)
        try:
            yield
        except Stopped:
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, **self._so_far)
            raise
        path.unlink(missing_ok=True)

    def validate(self, step: int, f1_to_beat: float | None = None) -> tuple[float, Predicted] | None:
        """Evaluate on the val data, if any. If these weights are kept, returns their figure and their predictions."""
        if self._val is None:
            return None
        predicted, _, metrics = self._val.predict(self._source, self._monitor.task(EVALUATING), self._so_far)
        scores = self._val.scores(predicted, self._val.decoder)
        merit = stored_value(scores[0], self._best_by) or 0.0
        if self._best_by not in _IN_EVERY_SCORE:
            metrics[self._best_by] = merit
        kept = f1_to_beat is None or merit > f1_to_beat
        self._monitor.emit(Evaluated(step, scores, kept, metrics))
        return (merit, predicted) if kept else None

    def finish(self, step: int, of_val: Predicted) -> None:
        """Score the test data with the weights as they are, and report the run's answers and results."""
        final = [(self._val, of_val)] if self._val else []
        if self._test:
            outcome = self._test.predict(self._source, self._monitor.task(TESTING), self._so_far)
            final.append((self._test, outcome.spans))
        scores = []
        for evaluator, predicted in final:
            for answered in evaluator.answers(predicted):
                self._monitor.emit(answered)
            for decoder in evaluator.decoders:
                scores += evaluator.scores(predicted, decoder)
        self._monitor.emit(Scored(step, scores))
