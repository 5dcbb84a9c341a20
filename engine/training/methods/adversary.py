"""Domain-adversarial training (Lee, Kim and Park, 2019): an encoder that leaves its data set hard to guess."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from engine.model.reader import ForwardOutput, Reader

_WIDTH = 256


class Adversary:
    """A small network that guesses a window's data set from its first token's state."""

    def __init__(self, reader: Reader, datasets: Sequence[str], seed: int) -> None:
        self._device, self._numbers = reader.device, {name: number for number, name in enumerate(datasets)}
        torch.manual_seed(seed)
        layers = nn.Linear(reader.model.config.hidden_size, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, len(datasets))
        self._network = nn.Sequential(*layers).to(reader.device.kind)
        self.weights: dict[str, Tensor] = dict(self._network.named_parameters())

    def judge(self, reading: ForwardOutput) -> tuple[Tensor, Tensor, Tensor]:
        """Three of (windows,): the encoder's loss, its own loss, and whether it guessed right.

        Each loss reaches only its own side's weights, so one backward pass trains both, against each other.
        """
        states = reading.hidden[:, 0].float()  # (windows, features)
        truth = self._device.put(np.array([self._numbers[window.dataset] for window in reading.windows]))
        guesses = self._network(states.detach())  # (windows, data sets)
        fixed = {name: weight.detach() for name, weight in self.weights.items()}
        # KL(uniform, its guess), which is 0 when it cannot tell.
        sureness = -functional_call(self._network, fixed, states).log_softmax(1).mean(1) - math.log(len(self._numbers))
        return sureness, cross_entropy(guesses, truth, reduction="none"), guesses.argmax(1) == truth
