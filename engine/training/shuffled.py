"""Ordinary training: shuffled batches and AdamW."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic

import numpy as np
from torch import Tensor

from engine.data.tokens import Ints
from engine.errors import InputError
from engine.model.memory import Item
from engine.spec import ShuffledSpec
from engine.training import optimizer
from engine.training.batches import Epochs, Pool
from engine.training.method import Setup, StepResult
from engine.training.mixing import weights_of


class ShuffledTraining(ABC, Generic[Item]):
    """A method that draws its batches from a pool, epoch by epoch, and takes one AdamW step on each."""

    def __init__(self, spec: ShuffledSpec, setup: Setup, pool: Pool[Item]) -> None:
        self.spec, self.reader, self.backprop, self._pool = spec, setup.reader, setup.backprop, pool
        strata = pool.strata(weights_of(spec.mix, list(setup.train)), spec.share_without_answer)
        self._epochs = Epochs(strata, spec.seed)
        if not self._epochs.size:
            raise InputError("No training question has its answer in its passage, so there is nothing to train on.")
        self._steps_per_epoch = math.ceil(self._epochs.size / spec.batch_size)
        self._adamw = optimizer.make_adamw(self.trained_weights(), spec.lr, spec.weight_decay)
        self.total_steps = spec.total_steps(self._steps_per_epoch)

    def batch(self, steps_done: int) -> list[Item]:
        return [self._pool[index] for index in self.drawn(steps_done)]

    def drawn(self, steps_done: int) -> Ints:
        """The places in the pool of a step's batch."""
        epoch, batch_in_epoch = divmod(steps_done, self._steps_per_epoch)
        first = batch_in_epoch * self.spec.batch_size
        originals = self._epochs.order(epoch)[first : first + self.spec.batch_size]
        return np.array([self._version_for(place, epoch) for place in originals.tolist()])

    def _version_for(self, place: int, epoch: int) -> int:
        """An item and its edited copies take turns from epoch to epoch, so augmentation adds no steps."""
        versions = self._pool.versions(place)
        if len(versions) == 1:
            return place
        first_turn = int(np.random.default_rng([self.spec.seed, place]).integers(len(versions)))
        return versions[(first_turn + epoch) % len(versions)]

    def ever_drawn(self) -> set[int]:
        """The places in the pool that some step draws."""
        drawable = {version for place in self._epochs.members.tolist() for version in self._pool.versions(place)}
        places: set[int] = set()
        for step in range(self.total_steps):
            places.update(self.drawn(step).tolist())
            if len(places) == len(drawable):
                break
        return places

    def train_too(self, weights: Iterable[Tensor], lr: float) -> None:
        """Give AdamW some weights that are not the model's, at a rate of their own that follows no schedule."""
        self._adamw.add_param_group(
            {"params": list(weights), "lr": lr, "weight_decay": 0.0, optimizer.FIXED_RATE: True}
        )

    def step(self, steps_done: int) -> StepResult:
        batch = self.batch(steps_done)
        measured = self.backward(batch, steps_done)
        metrics = measured if isinstance(measured, dict) else {"loss": measured}
        lr = self.spec.lr * optimizer.schedule(self.spec, steps_done, self.total_steps)
        optimizer.set_rate(self._adamw, lr)
        grad_norm = self.backprop.apply(self._adamw, self.spec.clip)
        return StepResult({**metrics, "lr": lr, "grad_norm": grad_norm}, sum(map(len, batch)))

    def trained_weights(self) -> Iterable[Tensor]:
        return [weight for weight in self.reader.weights().values() if weight.requires_grad]

    @abstractmethod
    def backward(self, batch: Sequence[Item], steps_done: int) -> Tensor | dict[str, Tensor]:
        """Set the gradients to those of the batch's mean loss. Return it, or metrics with it among them as `loss`."""

    def state_dict(self) -> dict[str, Tensor]:
        return optimizer.optimizer_tensors(self._adamw)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer.load_optimizer_tensors(self._adamw, state)
