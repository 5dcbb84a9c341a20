"""Reptile (Nichol, Achiam and Schulman, 2018): adapt to a task, then move the start toward where that led.

Its variants are first-order MAML (Finn, Abbeel and Levine, 2017), and adapting only some of the layers.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim import SGD, Adam, Optimizer

from engine.data.windows import Window
from engine.spec import ReptileSpec
from engine.training import optimizer
from engine.training.freezing import frozen, weights_in
from engine.training.losses import window_loss
from engine.training.method import Setup, StepResult, prefixed, under
from engine.training.methods.reptile_tasks import Tasks


@contextmanager
def adapting(weights: list[Tensor], meta_gradient: str, scale: Callable[[], Tensor] | None = None) -> Iterator[None]:
    """The block takes the weights from w to w'. Afterwards they are back at w, with their outer gradient.

    Reptile's is w - w', so that plain SGD at the rate eps is interpolation: w + eps (w' - w). First-order MAML's is the
    one that the block left, which it took at w'. `scale` gives the factor that fp16 has put on such gradients.
    """
    with torch.no_grad():
        starts = torch._foreach_mul(weights, 1.0)  # A copy of them all, in one operator.
    yield
    with torch.no_grad():
        if meta_gradient == "reptile":
            changes = torch._foreach_sub(starts, weights)
            if scale:
                torch._foreach_mul_(changes, scale())
            for weight, change in zip(weights, changes, strict=True):
                weight.grad = change
        torch._foreach_copy_(weights, starts)


class Reptile:
    """A step is one task: some inner steps on its windows, then one outer update."""

    def __init__(self, spec: ReptileSpec, setup: Setup) -> None:
        self._spec, self._reader, self._backprop = spec, setup.reader, setup.backprop
        self._tasks = Tasks(spec, setup.train)
        weights: list[Tensor] = list(setup.reader.weights().values())
        self._adapted = weights_in(setup.reader.model, spec.meta_layers)
        self._others = list(set(weights) - set(self._adapted))
        fused = optimizer.can_fuse(weights)
        self._inner: Optimizer = (
            Adam(self._adapted, spec.inner_lr, betas=(0.0, 0.999), fused=fused)
            if spec.inner_optimizer == "adam"
            else SGD(self._adapted, spec.inner_lr, fused=fused)
        )
        self._outer_rate = spec.lr if spec.outer_update == "adamw" else spec.eps
        self._outer: Optimizer = (
            optimizer.make_adamw(weights, spec.lr, spec.weight_decay)
            if spec.outer_update == "adamw"
            else SGD(weights, spec.eps, fused=fused)
        )
        self._meta_val_losses = torch.zeros(self._tasks.per_round, device=setup.reader.device.kind)
        self.total_steps = spec.total_steps(self._tasks.per_epoch)

    def step(self, steps_done: int) -> StepResult:
        spec, batches = self._spec, self._tasks.batches(steps_done)
        outer_batch = self._tasks.outer_batch(steps_done) if spec.takes_outer_batch else []
        rate = self._outer_rate * optimizer.schedule(spec, steps_done, self.total_steps)
        optimizer.set_rate(self._outer, rate)
        before = self._validate_unadapted(steps_done)
        with adapting(self._adapted, spec.meta_gradient, (lambda: self._backprop.loss_scale) if outer_batch else None):
            with frozen(self._others):
                loss, grad_norm = torch.stack([self.inner_step(batch) for batch in batches]).mean(0)
            after = self._validate_adapted(steps_done)
            if outer_batch:
                self._backward(outer_batch)
        if outer_batch:
            self._backprop.apply(self._outer, spec.clip)
        else:  # w - w' never met the loss scale, and cannot have overflowed.
            self._outer.step()
            self._outer.zero_grad()
        tokens = sum(len(window) for batch in (*batches, outer_batch) for window in batch)
        return StepResult({"loss": loss, "lr": rate, "grad_norm": grad_norm, **after, **before}, tokens)

    def inner_step(self, batch: Sequence[Window]) -> Tensor:
        """Returns its loss and its gradient's norm, shaped (2,)."""
        return torch.stack([self._backward(batch), self._backprop.apply(self._inner, self._spec.clip)])

    def _backward(self, batch: Sequence[Window]) -> Tensor:
        return self._backprop.backward(batch, lambda piece: window_loss(self._reader.read(piece)).sum() / len(batch))

    def _validate_adapted(self, task: int) -> dict[str, Tensor]:
        """Under w', as a mean over the latest round of tasks. After SGD at 0.1, one task's loss is mostly noise."""
        sets, place = self._tasks.meta_validation, task % self._tasks.per_round
        self._meta_val_losses[place] = self._mean_loss(sets[place % len(sets)])
        return {"meta_val_loss": self._meta_val_losses[: task + 1].mean()} if self._is_logged(task) else {}

    def _validate_unadapted(self, task: int) -> dict[str, Tensor]:
        """Under w, the weights that the run keeps. They move slowly, so one reading in a round is enough."""
        windows = [window for windows in self._tasks.meta_validation for window in windows]
        return {"unadapted_meta_val_loss": self._mean_loss(windows)} if self._is_logged(task) else {}

    def _is_logged(self, task: int) -> bool:
        return task % self._tasks.per_round == len(self._tasks.meta_validation) - 1

    def _mean_loss(self, windows: Sequence[Window]) -> Tensor:
        self._reader.get_ready(training=False)
        return torch.cat(self._reader.without_gradients(windows, window_loss)).mean()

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
