"""Reporting steps as events, a few times a second, so that no step has to wait for the device."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import NamedTuple

import torch
from torch import Tensor

from engine.errors import RunError
from engine.events import Emit, Stepped
from engine.training.method import StepResult
from engine.training.overflows import OverflowTracker
from engine.workload import TRAINING_TO_SCORING_RATIO

SECONDS_BETWEEN_FLUSHES = 0.25
_FLUSHES_TO_AVERAGE = 100
_RESERVED_METRICS = ("f1", "em", "val_loss", "tokens_per_second")


class _PendingStep(NamedTuple):
    """A finished step whose numbers may still be on the device."""

    step: int
    result: StepResult
    loss_scale: Tensor


class StepMeter:
    """Buffers each step's metrics, and reports several steps at once, with the speed and the time that is left."""

    def __init__(
        self, emit: Emit, total_steps: int, eval_every: int, val_tokens: int, overflows: OverflowTracker
    ) -> None:
        self.evaluation_seconds: float | None = None
        """How long the latest evaluation took that the cache did not serve. The loop sets it."""
        self._val_tokens = val_tokens
        self._emit = emit
        self._total_steps = total_steps
        self._eval_every = eval_every
        self._overflows = overflows
        self._pending: list[_PendingStep] = []  # Steps are buffered, and then reported (flushed) several at once.
        self._recent_seconds_per_step: deque[float] = deque(maxlen=_FLUSHES_TO_AVERAGE)
        self._interval_start = time.monotonic()

    def add(self, step: int, result: StepResult, loss_scale: Tensor) -> None:
        """Buffer a step's result, and report the buffered steps if it is time to."""
        _check_metrics(result.metrics)
        self._pending.append(_PendingStep(step, result, loss_scale))
        if time.monotonic() - self._interval_start >= SECONDS_BETWEEN_FLUSHES:
            self.flush()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Report the buffered steps, and keep the block's time out of the measured speed."""
        self.flush()
        yield
        self._interval_start = time.monotonic()

    def flush(self) -> None:
        """Read the buffered steps' numbers from the device, and emit an event for each. Raises if the run diverged."""
        pending_steps = self._pending
        self._pending = []
        if not pending_steps:
            return
        values: list[Tensor | float] = []
        for pending in pending_steps:
            values.append(pending.loss_scale)
            values.extend(pending.result.metrics.values())
        numbers = iter(_to_floats(values))  # For each step in turn: its loss scale, and then its metrics.

        # Only now, after waiting for the device, are the steps really done.
        now = time.monotonic()
        seconds = now - self._interval_start
        self._interval_start = now
        self._recent_seconds_per_step.append(seconds / len(pending_steps))
        tokens = sum(pending.result.tokens for pending in pending_steps)
        tokens_per_second = round(tokens / seconds, 1)

        for pending in pending_steps:
            loss_scale = next(numbers)
            metrics = {name: next(numbers) for name in pending.result.metrics}
            self._overflows.check_step(pending.step, metrics, loss_scale)
            self._emit_step(pending.step, metrics, tokens_per_second)

    def _emit_step(self, step: int, metrics: Mapping[str, float], tokens_per_second: float) -> None:
        """Emit a step's event, without the metrics that are NaN or infinite."""
        finite_metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        # These three have fields of their own in the event.
        loss = finite_metrics.pop("loss", None)
        lr = finite_metrics.pop("lr", None)
        meta_val_loss = finite_metrics.pop("meta_val_loss", None)
        seconds_left = self._estimate_seconds_left(step, tokens_per_second)
        self._emit(Stepped(step, loss, lr, tokens_per_second, seconds_left, meta_val_loss, finite_metrics))

    def _estimate_seconds_left(self, step: int, tokens_per_second: float) -> float:
        """The time that the steps and the evaluations after `step` will take, at the recent speed."""
        total_evaluations = math.ceil(self._total_steps / self._eval_every)
        evaluations_done = (step - 1) // self._eval_every  # One that is due at `step` itself is still to come.
        evaluations_left = total_evaluations - evaluations_done
        steps_left = self._total_steps - step
        seconds_per_step = sum(self._recent_seconds_per_step) / len(self._recent_seconds_per_step)
        evaluation_seconds = self.evaluation_seconds
        if evaluation_seconds is None:
            evaluation_seconds = self._val_tokens / max(tokens_per_second * TRAINING_TO_SCORING_RATIO, 1)
        return round(steps_left * seconds_per_step + evaluations_left * evaluation_seconds, 1)


def _to_floats(values: Sequence[Tensor | float]) -> list[float]:
    """The values as Python floats. Those on a GPU are read together, so that the host waits for it only once."""
    gpu_tensors = [value.detach() for value in values if isinstance(value, Tensor) and not value.is_cpu]
    gpu_numbers = iter(torch.stack(gpu_tensors).tolist() if gpu_tensors else [])
    floats = []
    for value in values:
        if not isinstance(value, Tensor):
            floats.append(float(value))
        elif value.is_cpu:
            floats.append(float(value.item()))
        else:
            floats.append(float(next(gpu_numbers)))
    return floats


def _check_metrics(metrics: Mapping[str, Tensor | float]) -> None:
    """Raise unless a step's metrics, which a plug-in may have added to, can be logged."""
    if "loss" not in metrics:
        raise RunError("A step's metrics must hold its `loss`.")
    for name, value in metrics.items():
        if not isinstance(name, str) or not name.isidentifier() or name in _RESERVED_METRICS:
            raise RunError(
                f"A step cannot log {name!r}. A metric's name must be made of letters, digits and _, "
                f"and cannot be one of rqa's own: {', '.join(_RESERVED_METRICS)}."
            )
        is_scalar_tensor = isinstance(value, Tensor) and value.ndim == 0
        if not is_scalar_tensor and not isinstance(value, Real):
            raise RunError(f"The metric {name} must be a single number, or a tensor with no dimensions.")
