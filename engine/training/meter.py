"""Turning steps into events, a few times a second, so that no step has to wait for the device."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from engine.events import Emit, Stepped
from engine.training.method import StepResult
from engine.training.overflows import Overflows

SECONDS_BETWEEN_READINGS = 0.25
_READINGS_TO_AVERAGE = 100


class StepMeter:
    """Holds each step's losses on the device, and reads several steps' at once."""

    def __init__(self, emit: Emit, total_steps: int, eval_every: int, overflows: Overflows) -> None:
        self.evaluation_seconds, self.overflows = 0.0, overflows
        self._emit, self._total_steps, self._eval_every = emit, total_steps, eval_every
        self._pending: list[tuple[int, StepResult, Tensor]] = []
        self._step_seconds: deque[float] = deque(maxlen=_READINGS_TO_AVERAGE)
        self._since = time.monotonic()

    def add(self, step: int, result: StepResult, loss_scale: Tensor) -> None:
        self._pending.append((step, result, loss_scale))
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
        figures = (figure for _, result, scale in pending for figure in (result.loss, scale, result.meta_val_loss))
        read = iter(torch.stack([figure for figure in figures if figure is not None]).tolist())
        now = time.monotonic()
        seconds, self._since = now - self._since, now
        self._step_seconds.append(seconds / len(pending))
        speed = round(sum(result.tokens for _, result, _ in pending) / seconds, 1)
        for step, result, _ in pending:
            loss, scale, meta_val_loss = next(read), next(read), None if result.meta_val_loss is None else next(read)
            self.overflows.judge(step, loss, meta_val_loss, scale)
            self._emit(Stepped(step, _finite(loss), result.lr, speed, self._seconds_left(step), _finite(meta_val_loss)))

    def _seconds_left(self, step: int) -> float:
        evaluations = math.ceil(self._total_steps / self._eval_every) - (step - 1) // self._eval_every
        step_seconds = sum(self._step_seconds) / len(self._step_seconds)
        return round((self._total_steps - step) * step_seconds + evaluations * self.evaluation_seconds, 1)


def _finite(loss: float | None) -> float | None:
    return loss if loss is not None and math.isfinite(loss) else None
