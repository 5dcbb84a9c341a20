"""Ordinary training: shuffled batches and AdamW."""

import math
from collections.abc import Mapping

from torch import Tensor

from engine.data.batches import Shuffled, WindowPool
from engine.data.windows import Windows
from engine.errors import InputError
from engine.model.reader import Reader
from engine.spec import SupervisedSpec
from engine.training import optimizer
from engine.training.method import StepResult


class Supervised:
    def __init__(self, spec: SupervisedSpec, reader: Reader, datasets: Mapping[str, Windows]) -> None:
        self._spec, self._reader = spec, reader
        self._pool = WindowPool([(windows, windows.trainable()) for windows in datasets.values()])
        if not len(self._pool):
            raise InputError("No training question has its answer in its passage, so there is nothing to train on.")
        self._order = Shuffled(len(self._pool), [spec.seed])
        self._steps_per_epoch = math.ceil(len(self._pool) / spec.batch_size)
        self._adamw = optimizer.make_adamw(reader.weights().values(), spec.lr, spec.weight_decay)
        self.total_steps = optimizer.capped_steps(spec, self._steps_per_epoch)

    def step(self, steps_done: int) -> StepResult:
        epoch, batch_in_epoch = divmod(steps_done, self._steps_per_epoch)
        first = batch_in_epoch * self._spec.batch_size
        size = min(self._spec.batch_size, len(self._pool) - first)
        batch = [self._pool[index] for index in self._order.take(epoch * len(self._pool) + first, size)]

        loss = self._reader.backward(batch)
        lr = self._spec.lr * optimizer.schedule(self._spec, steps_done, self.total_steps)
        optimizer.set_rate(self._adamw, lr)
        optimizer.apply_gradients(self._adamw, self._reader.scaler, self._spec.clip)
        return StepResult(loss, sum(map(len, batch)), lr)

    def state_dict(self) -> dict[str, Tensor]:
        return optimizer.optimizer_tensors(self._adamw)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer.load_optimizer_tensors(self._adamw, state)
