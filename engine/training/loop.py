"""The one training loop, which every method runs in."""

import time
from contextlib import suppress

import numpy as np
import torch

from engine.errors import Stopped
from engine.evaluation.diagnosis import out_of_patience
from engine.evaluation.scoring import Scoring
from engine.events import Checkpointed
from engine.monitor import Monitor
from engine.spec import TrainingSpec
from engine.training.meter import StepMeter
from engine.training.overflows import Overflows
from engine.training.state import TrainingState


class Loop:
    """Takes a method's steps, and decides when to evaluate and when to write a checkpoint."""

    def __init__(self, spec: TrainingSpec, state: TrainingState, scoring: Scoring, monitor: Monitor) -> None:
        self._spec, self._state, self._scoring, self._monitor = spec, state, scoring, monitor
        self.total_steps = state.method.total_steps
        overflows = Overflows(state.backprop.scaler, state.skipped_steps, self.total_steps)
        self.eval_every = spec.steps_between_evaluations(self.total_steps, scoring.val_windows)
        self._meter = StepMeter(monitor.emit, self.total_steps, self.eval_every, overflows)
        self._checkpointed_at = time.monotonic()

    def run(self) -> None:
        state = self._state
        try:
            self._train()
            state.go_back_to_best()
            state.save_weights()
            self._scoring.finish(state.step if state.kept_step is None else state.kept_step, state.kept_predictions)
        except Stopped:
            self._checkpoint()
            raise
        except Exception:
            with suppress(Exception):  # The first fault is the one to report.
                state.rescue_best()
            raise

    def _train(self) -> None:
        state = self._state
        self._evaluate_if_due()
        while state.step < self.total_steps:
            if (patience := self._spec.patience) and state.evaluations_since_best >= patience:
                self._monitor.warn(out_of_patience(state.step, self.total_steps, patience))
                break
            self._monitor.check_stop()
            # Seeding each step gives a resumed run the dropout of an unbroken one.
            torch.manual_seed(int(np.random.SeedSequence([self._spec.seed, state.step]).generate_state(1)[0]))
            result = state.method.step(state.step)
            state.step += 1
            self._meter.add(state.step, result, state.backprop.loss_scale)
            self._evaluate_if_due()
            if time.monotonic() - self._checkpointed_at >= self._spec.checkpoint_seconds:
                self._checkpoint()
        self._meter.flush()
        if skipped := self._meter.overflows.skipped:
            self._monitor.warn(
                f"{skipped:,} of {self.total_steps:,} steps overflowed in fp16, and were skipped. A few are usual, "
                "while the loss scale settles."
            )

    def _evaluate_if_due(self) -> None:
        spec, state = self._spec, self._state
        on_schedule = state.step % self.eval_every == 0 if state.step else spec.eval_at_start
        if not spec.val or not (on_schedule or state.step == self.total_steps) or state.evaluated_step == state.step:
            return
        with self._meter.paused():
            started = time.monotonic()
            kept = self._scoring.validate(state.step, state.kept_f1 if spec.keep == "best" else None)
            self._meter.evaluation_seconds = time.monotonic() - started
            if kept:
                state.keep(*kept, copy_weights=spec.keep == "best")
            state.count_evaluation(kept[0] if kept else None)

    def _checkpoint(self) -> None:
        with self._meter.paused():
            self._state.skipped_steps = self._meter.overflows.skipped
            self._state.save_checkpoint()
        self._checkpointed_at = time.monotonic()
        self._monitor.emit(Checkpointed(self._state.step))
