"""Turning steps into events, a few times a second, so that no step has to wait for the device."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from engine.errors import RunError
from engine.events import Emit, Stepped
from engine.training.method import StepResult

SECONDS_BETWEEN_READINGS = 0.25
_READINGS_TO_AVERAGE = 100


class StepMeter:
    def __init__(self, emit: Emit, total_steps: int, eval_every: int) -> None:
        self.evaluation_seconds = 0.0
        self._emit, self._total_steps, self._eval_every = emit, total_steps, eval_every
        self._pending: list[tuple[int, StepResult]] = []
        self._step_seconds: deque[float] = deque(maxlen=_READINGS_TO_AVERAGE)
        self._since = time.monotonic()

    def add(self, step: int, result: StepResult) -> None:
        self._pending.append((step, result))
        if time.monotonic() - self._since >= SECONDS_BETWEEN_READINGS:
            self.flush()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Report the steps so far, and keep what follows out of the measured speed."""
        self.flush()
        yield
        self._since = time.monotonic()

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if not pending:
            return
        losses = torch.stack([result.loss for _, result in pending]).tolist()
        now = time.monotonic()
        seconds, self._since = now - self._since, now
        self._step_seconds.append(seconds / len(pending))
        speed = sum(result.tokens for _, result in pending) / seconds
        for (step, result), loss in zip(pending, losses, strict=True):
            meta_val_loss = None if result.meta_val_loss is None else result.meta_val_loss.item()
            if not math.isfinite(loss + (meta_val_loss or 0)):
                raise RunError(f"The loss became NaN or infinite at step {step}. Try a lower learning rate.")
            self._emit(Stepped(step, loss, result.lr, round(speed, 1), self._seconds_left(step), meta_val_loss))

    def _seconds_left(self, step: int) -> float:
        evaluations = math.ceil(self._total_steps / self._eval_every) - (step - 1) // self._eval_every
        step_seconds = sum(self._step_seconds) / len(self._step_seconds)
        return round((self._total_steps - step) * step_seconds + evaluations * self.evaluation_seconds, 1)
