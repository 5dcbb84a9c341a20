"""Turning steps into events, a few times a second, so that no step has to wait for the device."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real

import torch
from torch import Tensor

from engine.errors import RunError
from engine.events import Emit, Stepped
from engine.training.method import StepResult
from engine.training.overflows import Overflows

SECONDS_BETWEEN_READINGS = 0.25
_READINGS_TO_AVERAGE = 100
_MEASURED_BY_THE_LOOP = ("f1", "em", "val_loss", "tokens_per_second")


class StepMeter:
    """Holds each step's metrics on the device, and reads several steps' at once."""

    def __init__(self, emit: Emit, total_steps: int, eval_every: int, overflows: Overflows) -> None:
        self.evaluation_seconds, self.overflows = 0.0, overflows
        self._emit, self._total_steps, self._eval_every = emit, total_steps, eval_every
        self._pending: list[tuple[int, StepResult, Tensor]] = []
        self._step_seconds: deque[float] = deque(maxlen=_READINGS_TO_AVERAGE)
        self._since = time.monotonic()

    def add(self, step: int, result: StepResult, loss_scale: Tensor) -> None:
        _check_metrics(result.metrics)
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
        values = [value for _, result, scale in pending for value in (scale, *result.metrics.values())]
        numbers = iter(_read_all(values))
        now = time.monotonic()
        seconds, self._since = now - self._since, now
        self._step_seconds.append(seconds / len(pending))
        speed = round(sum(result.tokens for _, result, _ in pending) / seconds, 1)
        for step, result, _ in pending:
            scale = next(numbers)
            metrics = {name: next(numbers) for name in result.metrics}
            self.overflows.judge(step, metrics, scale)
            finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
            loss, lr, meta_val_loss = (finite.pop(name, None) for name in ("loss", "lr", "meta_val_loss"))
            self._emit(Stepped(step, loss, lr, speed, self._seconds_left(step), meta_val_loss, finite))

    def _seconds_left(self, step: int) -> float:
        evaluations = math.ceil(self._total_steps / self._eval_every) - (step - 1) // self._eval_every
        step_seconds = sum(self._step_seconds) / len(self._step_seconds)
        return round((self._total_steps - step) * step_seconds + evaluations * self.evaluation_seconds, 1)


def _read_all(values: Sequence[Tensor | float]) -> list[float]:
    """The values as numbers. Those on a GPU are read together, so that the host waits for it only once."""
    on_gpu = {
        place: value.detach() for place, value in enumerate(values) if isinstance(value, Tensor) and not value.is_cpu
    }
    read = {}
    if on_gpu:
        read = dict(zip(on_gpu, torch.stack(list(on_gpu.values())).tolist(), strict=True))
    numbers = []
    for place, value in enumerate(values):
        if place in read:
            value = read[place]
        elif isinstance(value, Tensor):
            value = value.item()
        numbers.append(float(value))
    return numbers


def _check_metrics(metrics: Mapping[str, Tensor | float]) -> None:
    if "loss" not in metrics:
        raise RunError("A step's metrics must hold its `loss`.")
    for name, value in metrics.items():
        if not isinstance(name, str) or not name.isidentifier() or name in _MEASURED_BY_THE_LOOP:
            raise RunError(f"A step cannot log {name!r}. Use letters, digits and _, and a name that rqa does not log.")
        if not isinstance(value, Real) and not (isinstance(value, Tensor) and value.ndim == 0):
            raise RunError(f"The metric {name} must be a single number, or a tensor with no dimensions.")
