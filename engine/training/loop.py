"""The one loop that every recipe runs. `eval` is the case of no steps."""

import math
import time
from contextlib import suppress

import numpy as np
import torch

from engine.errors import Stopped
from engine.evaluation.evaluator import Evaluator, report_results
from engine.events import Checkpointed, Evaluated
from engine.monitor import Monitor
from engine.spec import Spec, TrainingSpec
from engine.training.meter import StepMeter
from engine.training.overflows import Overflows
from engine.training.state import TrainingState


class Loop:
    def __init__(
        self, spec: Spec, state: TrainingState, val: Evaluator | None, test: Evaluator | None, monitor: Monitor
    ) -> None:
        self._state, self._val, self._test, self._monitor = state, val, test, monitor
        self._seed = spec.seed
        self.total_steps = state.method.total_steps if state.method else 0
        self._eval_every, self._keep_best, self._checkpoint_seconds = 1, False, math.inf
        self._eval_at_start = True
        if isinstance(spec, TrainingSpec):
            self._eval_at_start = spec.eval_at_start
            self._eval_every, self._checkpoint_seconds = spec.eval_every, spec.checkpoint_seconds
            self._keep_best = spec.keep == "best"
        overflows = Overflows(state.reader.scaler, state.skipped_steps, self.total_steps)
        self._meter = StepMeter(monitor.emit, self.total_steps, self._eval_every, overflows)
        self._checkpointed_at = time.monotonic()

    def run(self) -> None:
        try:
            self._train()
            self._finish()
        except Stopped:
            self._checkpoint()
            raise
        except Exception:
            with suppress(Exception):  # The first fault is the one to report.
                self._state.rescue_best()
            raise

    def _train(self) -> None:
        state = self._state
        one = torch.ones((), device=state.reader.device.kind)
        self._evaluate_if_due()
        while state.method and state.step < self.total_steps:
            self._monitor.check_stop()
            # Seeding each step gives a resumed run the dropout of an unbroken one.
            torch.manual_seed(int(np.random.SeedSequence([self._seed, state.step]).generate_state(1)[0]))
            result = state.method.step(state.step)
            state.step += 1
            self._meter.add(state.step, result, state.reader.scaler.scale(one))  # get_scale() would wait for the GPU.
            self._evaluate_if_due()
            if time.monotonic() - self._checkpointed_at >= self._checkpoint_seconds:
                self._checkpoint()
        self._meter.flush()
        if skipped := self._meter.overflows.skipped:
            self._monitor.warn(
                f"{skipped:,} of {self.total_steps:,} steps overflowed in fp16, and were skipped. A few are usual, "
                "while the loss scale settles."
            )

    def _evaluate_if_due(self) -> None:
        state = self._state
        due = state.step == self.total_steps or (
            state.step % self._eval_every == 0 if state.step else self._eval_at_start
        )
        if self._val is None or not due or state.evaluated_step == state.step:
            return
        with self._meter.paused():
            started = time.monotonic()
            predictions = self._val.predict(state.reader, self._monitor.task("evaluating"))
            scores = self._val.scores(predictions, self._val.decoder)
            self._meter.evaluation_seconds = time.monotonic() - started
            pooled_f1 = scores[0]["f1"]
            kept = not self._keep_best or state.kept_f1 is None or pooled_f1 > state.kept_f1
            if kept:
                state.keep(pooled_f1, predictions, copy_weights=self._keep_best)
            state.evaluated_step = state.step
            self._monitor.emit(Evaluated(state.step, scores, kept))

    def _checkpoint(self) -> None:
        with self._meter.paused():
            self._state.skipped_steps = self._meter.overflows.skipped
            self._state.save_checkpoint()
        self._checkpointed_at = time.monotonic()
        self._monitor.emit(Checkpointed(self._state.step))

    def _finish(self) -> None:
        state = self._state
        state.go_back_to_best()
        state.save_weights()
        final = [(self._val, state.kept_predictions)] if self._val else []
        if self._test:
            final.append((self._test, self._test.predict(state.reader, self._monitor.task("scoring test data"))))
        report_results(final, state.step if state.kept_step is None else state.kept_step, self._monitor.emit)
