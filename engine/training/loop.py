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
from engine.training.overflows import OverflowTracker
from engine.training.state import TrainingState
from engine.training.step_logits import StepLogits


class Loop:
    """Takes a method's steps, and decides when to evaluate and when to write a checkpoint."""

    def __init__(
        self, spec: TrainingSpec, state: TrainingState, logits: StepLogits, scoring: Scoring, monitor: Monitor
    ) -> None:
        self._spec = spec
        self._state = state
        self._logits = logits
        self._scoring = scoring
        self._monitor = monitor
        self.total_steps = state.method.total_steps
        self.eval_every = spec.steps_between_evaluations(self.total_steps, scoring.val_windows)
        self._overflows = OverflowTracker(state.backprop.scaler, state.skipped_steps, self.total_steps)
        self._meter = StepMeter(monitor.emit, self.total_steps, self.eval_every, scoring.val_tokens, self._overflows)
        self._checkpointed_at = time.monotonic()

    def run(self) -> None:
        """Train to the end, and then save and score the weights that the run keeps: the best or the last.

        A request to stop leaves a checkpoint to resume from. An error leaves the best weights so far.
        """
        state = self._state
        try:
            self._train()
            state.restore_best_weights()
            state.save_weights()
            final_step = state.step if state.selected_step is None else state.selected_step
            test_predictions = self._scoring.predict_test(self._logits.source_at(final_step))
            self._logits.link_saved_weights(final_step)
            self._scoring.report(final_step, state.selected_predictions, test_predictions)
        except Stopped:
            self._write_checkpoint()
            raise
        except Exception:
            with suppress(Exception):  # The first error is the one to report.
                state.rescue_best_weights()
            raise

    def _train(self) -> None:
        """Take steps until they are all done, or until the validation score has stopped improving."""
        state = self._state
        patience = self._spec.patience
        self._evaluate_if_due()
        while state.step < self.total_steps:
            if patience and state.evaluations_since_best >= patience:
                self._monitor.warn(out_of_patience(state.step, self.total_steps, patience))
                break
            self._monitor.check_stop()
            self._take_step()
            self._evaluate_if_due()
            if time.monotonic() - self._checkpointed_at >= self._spec.checkpoint_seconds:
                self._write_checkpoint()

        self._meter.flush()
        if self._overflows.skipped_steps:
            self._monitor.warn(
                f"{self._overflows.skipped_steps:,} of {self.total_steps:,} steps overflowed in fp16, and were "
                "skipped. A few are usual, while the loss scale settles."
            )

    def _take_step(self) -> None:
        """Have the method update the weights once, and log its metrics."""
        state = self._state
        # Seeding each step gives a resumed run the dropout of an unbroken one.
        (step_seed,) = np.random.SeedSequence([self._spec.seed, state.step]).generate_state(1)
        torch.manual_seed(int(step_seed))
        result = state.method.step(state.step)
        state.step += 1
        self._meter.add(state.step, result, state.backprop.loss_scale)

    def _is_evaluation_due(self) -> bool:
        step = self._state.step
        if not self._spec.val or self._state.evaluated_step == step:
            return False
        if step == self.total_steps:
            return True
        if step == 0:
            return self._spec.eval_at_start
        return step % self.eval_every == 0

    def _evaluate_if_due(self) -> None:
        """Score the validation data if an evaluation is due.

        This step becomes the run's result if it is the best so far, or if the run keeps its last weights.
        """
        if not self._is_evaluation_due():
            return
        state = self._state
        keeps_best = self._spec.keep == "best"
        score_to_beat = state.selected_score if keeps_best else None
        with self._meter.paused():
            started = time.monotonic()
            source = self._logits.source_at(state.step)
            selected = self._scoring.validate(source, state.step, score_to_beat)  # None if the score was not beaten.
            if not self._scoring.latest_counts.cached:
                self._meter.evaluation_seconds = time.monotonic() - started
            score = None
            if selected:
                score, predictions = selected
                state.select_current_step(score, predictions, copy_weights=keeps_best)
            state.record_evaluation(score)

    def _write_checkpoint(self) -> None:
        with self._meter.paused():
            self._state.skipped_steps = self._overflows.skipped_steps
            self._state.save_checkpoint()
        self._checkpointed_at = time.monotonic()
        self._monitor.emit(Checkpointed(self._state.step))
