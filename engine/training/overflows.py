"""Telling a step that overflowed in fp16, which the loss scaler skips, from a run that has diverged."""

import math
from collections.abc import Mapping

import torch

from engine.errors import Diverged

# Each overflow halves the loss scale, which starts at 2^16. Far below 1, no scale will help.
MAX_OVERFLOWS_IN_A_ROW = 30


class OverflowTracker:
    """Counts the steps that the fp16 loss scaler skipped, and ends a run whose loss has diverged."""

    def __init__(self, scaler: torch.amp.GradScaler, skipped_steps: int, total_steps: int) -> None:
        self.skipped_steps = skipped_steps
        self._total_steps = total_steps
        self._in_fp16 = scaler.is_enabled()
        self._previous_scale = scaler.get_scale()
        self._overflows_in_a_row = 0

    def check_step(self, step: int, metrics: Mapping[str, float], loss_scale: float) -> None:
        """Take note of a step, given the loss scale after it. Raises `Diverged` if training cannot continue."""
        if self._in_fp16:
            self._check_fp16_step(step, metrics["loss"], loss_scale)
            return
        losses = [value for name, value in metrics.items() if name.endswith("loss")]
        if not all(map(math.isfinite, losses)):
            raise Diverged(f"The loss became NaN or infinite at step {step}. Try a lower learning rate.")

    def _check_fp16_step(self, step: int, loss: float, loss_scale: float) -> None:
        """Count an overflow. Raise after too many in a row, or if every step of the run overflowed."""
        was_skipped = loss_scale < self._previous_scale  # The scaler lowers its scale exactly when it skips a step.
        self._previous_scale = loss_scale
        if was_skipped:
            self.skipped_steps += 1
        if was_skipped or not math.isfinite(loss):
            self._overflows_in_a_row += 1
        else:
            self._overflows_in_a_row = 0

        never_trained = self.skipped_steps == self._total_steps and not math.isfinite(loss)
        if self._overflows_in_a_row == MAX_OVERFLOWS_IN_A_ROW or never_trained:
            first_step = step - self._overflows_in_a_row + 1
            raise Diverged(
                f"In fp16, the loss or its gradient was NaN or infinite from step {first_step} to step {step}. "
                "Try a lower learning rate, or --precision bf16 or fp32."
            )
