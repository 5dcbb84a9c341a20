"""Ordinary training: shuffled batches and AdamW."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic

from torch import Tensor

from engine.errors import InputError
from engine.model.reader import Reader
from engine.spec import ShuffledSpec
from engine.training import optimizer
from engine.training.batches import Epochs, Item, Pool
from engine.training.method import StepResult
from engine.training.mixing import weights_of


class ShuffledTraining(ABC, Generic[Item]):
    def __init__(self, spec: ShuffledSpec, reader: Reader, pool: Pool[Item], names: Sequence[str]) -> None:
        self._spec, self._reader, self._pool = spec, reader, pool
        self._epochs = Epochs(pool.strata(weights_of(spec.mix, names), spec.share_without_answer), spec.seed)
        if not self._epochs.size:
            raise InputError("No training question has its answer in its passage, so there is nothing to train on.")
        self._steps_per_epoch = math.ceil(self._epochs.size / spec.batch_size)
        self._adamw = optimizer.make_adamw(self._trained_weights(), spec.lr, spec.weight_decay)
        self.total_steps = optimizer.capped_steps(spec, self._steps_per_epoch)

    def batch(self, steps_done: int) -> list[Item]:
        epoch, batch_in_epoch = divmod(steps_done, self._steps_per_epoch)
        first = batch_in_epoch * self._spec.batch_size
        return [self._pool[index] for index in self._epochs.order(epoch)[first : first + self._spec.batch_size]]

    def step(self, steps_done: int) -> StepResult:
        batch = self.batch(steps_done)
        loss = self._backward(batch, steps_done)
        lr = self._spec.lr * optimizer.schedule(self._spec, steps_done, self.total_steps)
        optimizer.set_rate(self._adamw, lr)
        optimizer.apply_gradients(self._adamw, self._reader.scaler, self._spec.clip)
        return StepResult(loss, sum(map(len, batch)), lr)

    def _trained_weights(self) -> Iterable[Tensor]:
        return [weight for weight in self._reader.weights().values() if weight.requires_grad]

    @abstractmethod
    def _backward(self, batch: Sequence[Item], steps_done: int) -> Tensor:
        """Set the gradients to those of the batch's mean loss, and return it."""

    def state_dict(self) -> dict[str, Tensor]:
        return optimizer.optimizer_tensors(self._adamw)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer.load_optimizer_tensors(self._adamw, state)
