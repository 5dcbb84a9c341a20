"""Reptile (Nichol, Achiam and Schulman, 2018): adapt the weights w to a task, giving w', and then move w toward w'.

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
from engine.training.freezing import select_weights, temporarily_frozen
from engine.training.losses import window_loss
from engine.training.method import Setup, StepResult, add_prefix, select_prefix
from engine.training.methods.reptile_tasks import TaskSampler


@contextmanager
def adapting(
    weights: list[Tensor], meta_gradient: str, get_loss_scale: Callable[[], Tensor] | None = None
) -> Iterator[None]:
    """Let the block take the weights from w to w'. Afterwards they are back at w, with their outer gradient set.

    Reptile's outer gradient is w - w', so that plain SGD at the rate eps is interpolation: w + eps (w' - w).
    First-order MAML's is the gradient that the block left, which it computed at w'.

    In fp16, computed gradients carry the loss scale. If the same optimizer step applies some, pass `get_loss_scale`,
    and w - w' is scaled to match.
    """
    with torch.no_grad():
        initial_weights = torch._foreach_mul(weights, 1.0)  # One operator copies them all.
    yield
    with torch.no_grad():
        if meta_gradient == "reptile":
            outer_gradients = torch._foreach_sub(initial_weights, weights)
            if get_loss_scale:
                torch._foreach_mul_(outer_gradients, get_loss_scale())
            for weight, gradient in zip(weights, outer_gradients, strict=True):
                weight.grad = gradient
        torch._foreach_copy_(weights, initial_weights)


class Reptile:
    """Meta-learning in which a step is one task: some inner steps on the task's windows, then one outer update."""

    def __init__(self, spec: ReptileSpec, setup: Setup) -> None:
        """Set up two optimizers: the inner adapts the weights to one task, and the outer then updates the originals."""
        self._spec = spec
        self._reader = setup.reader
        self._backprop = setup.backprop
        self._tasks = TaskSampler(spec, setup.train)
        weights: list[Tensor] = list(setup.reader.weights().values())
        self._adapted_weights = select_weights(setup.reader.model, spec.meta_layers)
        self._unadapted_weights = list(set(weights) - set(self._adapted_weights))

        fused = optimizer.can_fuse(weights)
        self._inner_optimizer: Optimizer
        if spec.inner_optimizer == "adam":
            self._inner_optimizer = Adam(self._adapted_weights, spec.inner_lr, betas=(0.0, 0.999), fused=fused)
        else:
            self._inner_optimizer = SGD(self._adapted_weights, spec.inner_lr, fused=fused)
        self._outer_optimizer: Optimizer
        if spec.outer_update == "adamw":
            self._outer_lr = spec.lr
            self._outer_optimizer = optimizer.make_adamw(weights, spec.lr, spec.weight_decay)
        else:  # Plain SGD moves the weights a share `eps` of the way to the adapted ones.
            self._outer_lr = spec.eps
            self._outer_optimizer = SGD(weights, spec.eps, fused=fused)

        # A ring buffer: for each of the latest tasks, the adapted weights' loss on held-back windows.
        self._meta_val_losses = torch.zeros(self._tasks.per_round, device=setup.reader.device.kind)
        self.total_steps = spec.total_steps(self._tasks.per_epoch)

    def step(self, steps_done: int) -> StepResult:
        """Adapt the weights w to the next task, giving w'. Then go back to w, and update it by the outer gradient.

        A task is a few batches of training windows, and there is one task for each step.
        """
        spec = self._spec
        task = steps_done
        inner_batches = self._tasks.inner_batches(task)
        # First-order MAML, and any weights that are not adapted, learn from a gradient at w' on new windows.
        outer_batch = self._tasks.outer_batch(task) if spec.takes_outer_batch else []
        get_loss_scale = (lambda: self._backprop.loss_scale) if outer_batch else None
        lr = self._outer_lr * optimizer.lr_multiplier(spec, steps_done, self.total_steps)
        optimizer.set_lr(self._outer_optimizer, lr)

        unadapted_metrics = self._validate_unadapted(task)
        with adapting(self._adapted_weights, spec.meta_gradient, get_loss_scale):
            with temporarily_frozen(self._unadapted_weights):
                inner_results = torch.stack([self.inner_step(batch) for batch in inner_batches])  # (inner steps, 2)
                loss, grad_norm = inner_results.mean(0)
            adapted_metrics = self._validate_adapted(task)
            if outer_batch:
                self._backward(outer_batch)

        if outer_batch:
            self._backprop.apply(self._outer_optimizer, spec.clip)
        else:  # w - w' was never multiplied by the loss scale, and cannot have overflowed.
            self._outer_optimizer.step()
            self._outer_optimizer.zero_grad()

        tokens = sum(len(window) for batch in (*inner_batches, outer_batch) for window in batch)
        metrics: dict[str, Tensor | float] = {"loss": loss, "lr": lr, "grad_norm": grad_norm}
        return StepResult({**metrics, **adapted_metrics, **unadapted_metrics}, tokens)

    def inner_step(self, batch: Sequence[Window]) -> Tensor:
        """Take one step of the inner optimizer. Returns the loss and the gradient's norm, shaped (2,)."""
        loss = self._backward(batch)
        grad_norm = self._backprop.apply(self._inner_optimizer, self._spec.clip)
        return torch.stack([loss, grad_norm])

    def _backward(self, batch: Sequence[Window]) -> Tensor:
        """Set the gradients to those of the batch's mean span loss, and return that loss."""

        def forward(micro_batch: Sequence[Window]) -> Tensor:
            return window_loss(self._reader.read(micro_batch)).sum() / len(batch)

        return self._backprop.backward(batch, forward)

    def _validate_adapted(self, task: int) -> dict[str, Tensor]:
        """Measure the loss on held-back windows, under the weights as adapted to task number `task`.

        One task's loss is mostly noise, so tasks are counted off in rounds of `per_round`. Once a round, this returns
        the mean loss of the latest round's worth of tasks. For the other tasks the result is empty.
        """
        validation_sets = self._tasks.meta_validation
        slot = task % self._tasks.per_round
        self._meta_val_losses[slot] = self._validation_loss(validation_sets[slot % len(validation_sets)])
        if not self._logs_validation(task):
            return {}
        return {"meta_val_loss": self._meta_val_losses[: task + 1].mean()}  # At first only some slots are filled.

    def _validate_unadapted(self, task: int) -> dict[str, Tensor]:
        """Measure the loss on held-back windows, before the weights are adapted to task number `task`.

        These weights move slowly, so it is measured only for the tasks that log validation losses, which come at a
        fixed interval. For the other tasks the result is empty.
        """
        if not self._logs_validation(task):
            return {}
        windows = [window for validation_set in self._tasks.meta_validation for window in validation_set]
        return {"unadapted_meta_val_loss": self._validation_loss(windows)}

    def _logs_validation(self, task: int) -> bool:
        """Whether task number `task` logs the validation losses, which one task in each round of tasks does.

        Each task is measured on the next set of held-back windows. The one that reaches the last set logs, so that even
        the first logged mean covers every set.
        """
        place_in_round = task % self._tasks.per_round
        last_set_index = len(self._tasks.meta_validation) - 1
        return place_in_round == last_set_index

    def _validation_loss(self, windows: Sequence[Window]) -> Tensor:
        """The mean span loss of the windows, without dropout."""
        self._reader.get_ready(training=False)
        return torch.cat(self._reader.read_without_gradients(windows, window_loss)).mean()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            **add_prefix("inner", optimizer.optimizer_tensors(self._inner_optimizer)),
            **add_prefix("outer", optimizer.optimizer_tensors(self._outer_optimizer)),
            "meta_val_losses": self._meta_val_losses,
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer.load_optimizer_tensors(self._inner_optimizer, select_prefix("inner", state))
        optimizer.load_optimizer_tensors(self._outer_optimizer, select_prefix("outer", state))
        self._meta_val_losses.copy_(state["meta_val_losses"])
