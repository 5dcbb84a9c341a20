"""Reptile (Nichol, Achiam and Schulman, 2018): adapt to a task, then move the start toward where that led."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim import SGD, Adam, Optimizer

from engine.data.windows import Window
from engine.spec import ReptileSpec
from engine.training import optimizer
from engine.training.losses import window_loss
from engine.training.method import Setup, StepResult, prefixed, under
from engine.training.methods.reptile_tasks import Tasks


@contextmanager
def reptile_update(weights: list[Tensor], outer: Optimizer) -> Iterator[None]:
    """The block takes the weights from w to w'. Then `outer` steps from w, with w - w' as its gradient.

    So plain SGD at the rate eps is interpolation: w + eps (w' - w).
    """
    with torch.no_grad():
        starts = torch._foreach_mul(weights, 1.0)  # A copy of them all, in one operator.
    yield
    with torch.no_grad():
        for weight, change in zip(weights, torch._foreach_sub(starts, weights), strict=True):
            weight.grad = change
        torch._foreach_copy_(weights, starts)
    outer.step()
    outer.zero_grad()


class Reptile:
    """A step is one task: some inner steps on its windows, then one outer update."""

    def __init__(self, spec: ReptileSpec, setup: Setup) -> None:
        self._spec, self._reader, self._backprop = spec, setup.reader, setup.backprop
        self._tasks = Tasks(spec, setup.train)
        weights: list[Tensor] = list(setup.reader.weights().values())
        self._weights = weights
        fused = optimizer.can_fuse(weights)
        self._inner: Optimizer = (
            Adam(weights, spec.inner_lr, betas=(0.0, 0.999), fused=fused)
            if spec.inner_optimizer == "adam"
            else SGD(weights, spec.inner_lr, fused=fused)
        )
        self._outer_rate = spec.lr if spec.outer_update == "adamw" else spec.eps
        self._outer: Optimizer = (
            optimizer.make_adamw(weights, spec.lr, spec.weight_decay)
            if spec.outer_update == "adamw"
            else SGD(weights, spec.eps, fused=fused)
        )
        self._meta_val_losses = torch.zeros(self._tasks.per_round, device=setup.reader.device.kind)
        self.total_steps = optimizer.capped_steps(spec, self._tasks.per_epoch)

    def step(self, steps_done: int) -> StepResult:
        batches = self._tasks.batches(steps_done)
        rate = self._outer_rate * optimizer.schedule(self._spec, steps_done, self.total_steps)
        optimizer.set_rate(self._outer, rate)
        with reptile_update(self._weights, self._outer):
            loss, grad_norm = torch.stack([self.inner_step(batch) for batch in batches]).mean(0)
            validated = self._meta_validate(steps_done)
        tokens = sum(len(window) for batch in batches for window in batch)
        return StepResult({"loss": loss, "lr": rate, "grad_norm": grad_norm, **validated}, tokens)

    def inner_step(self, batch: Sequence[Window]) -> Tensor:
        """Returns its loss and its gradient's norm, shaped (2,)."""
        loss = self._backprop.backward(batch, lambda piece: window_loss(self._reader.read(piece)).sum() / len(batch))
        return torch.stack([loss, self._backprop.apply(self._inner, self._spec.clip)])

    def _meta_validate(self, task: int) -> dict[str, Tensor]:
        """Once a round, the mean over the latest round of tasks. After SGD at 0.1, one task's loss is mostly noise."""
        sets, place = self._tasks.meta_validation, task % self._tasks.per_round
        self._reader.get_ready(training=False)
        losses = self._reader.without_gradients(sets[place % len(sets)], window_loss)
        self._meta_val_losses[place] = torch.cat(losses).mean()
        return {"meta_val_loss": self._meta_val_losses[: task + 1].mean()} if place == len(sets) - 1 else {}

    def state_dict(self) -> dict[str, Tensor]:
        return {
            **prefixed("inner", optimizer.optimizer_tensors(self._inner)),
            **prefixed("outer", optimizer.optimizer_tensors(self._outer)),
            "meta_val_losses": self._meta_val_losses,
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer.load_optimizer_tensors(self._inner, under("inner", state))
        optimizer.load_optimizer_tensors(self._outer, under("outer", state))
        self._meta_val_losses.copy_(state["meta_val_losses"])
