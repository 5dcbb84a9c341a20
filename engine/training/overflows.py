"""Telling a step that fp16 made overflow, which the loss scaler skips, from a run that has diverged."""

import math
from collections.abc import Mapping

import torch

from engine.errors import Diverged

# Each one halves the loss scale, which starts at 2^16. Far below 1, no scale will help.
MAX_OVERFLOWS_IN_A_ROW = 30


class Overflows:
    """A count of the skipped steps. The scaler lowers its scale exactly when it skips one."""

    def __init__(self, scaler: torch.amp.GradScaler, skipped: int, total_steps: int) -> None:
        self.skipped = skipped
        self._in_fp16, self._scale = scaler.is_enabled(), scaler.get_scale()
        self._total_steps, self._in_a_row = total_steps, 0

    def judge(self, step: int, metrics: Mapping[str, float], scale: float) -> None:
        """Raises Diverged if training cannot go on."""
        loss = metrics["loss"]
        if not self._in_fp16:
            if not all(math.isfinite(value) for name, value in metrics.items() if name.endswith("loss")):
                raise Diverged(f"The loss became NaN or infinite at step {step}. Try a lower learning rate.")
            return
        was_skipped, self._scale = scale < self._scale, scale
        self.skipped += was_skipped
        self._in_a_row = self._in_a_row + 1 if was_skipped or not math.isfinite(loss) else 0
        never_trained = self.skipped == self._total_steps and not math.isfinite(loss)
        if self._in_a_row == MAX_OVERFLOWS_IN_A_ROW or never_trained:
            raise Diverged(
                f"In fp16, the loss or its gradient was NaN or infinite from step {step - self._in_a_row + 1} to "
                f"step {step}. Try a lower learning rate, or --precision bf16 or fp32."
            )
