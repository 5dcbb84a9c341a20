"""Domain-adversarial training (Lee, Kim and Park, 2019): the encoder learns to hide which data set a window is from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from engine.model.reader import ForwardOutput, Reader

_HIDDEN_SIZE = 256


class AdversarialTerms(NamedTuple):
    """The two sides' losses, and the adversary's success. Each is shaped (windows,)."""

    encoder_loss: Tensor
    """The KL divergence of the adversary's prediction from the uniform distribution. It is 0 when it cannot tell."""
    adversary_loss: Tensor
    is_correct: Tensor


class Adversary:
    """A small classifier that predicts a window's data set from its first token's hidden state."""

    def __init__(self, reader: Reader, datasets: Sequence[str], seed: int) -> None:
        """Build a small classifier that guesses, from a hidden state, which of `datasets` a window is from."""
        self._device = reader.device
        self._labels = {name: label for label, name in enumerate(datasets)}
        torch.manual_seed(seed)
        self._classifier = nn.Sequential(
            nn.Linear(reader.model.config.hidden_size, _HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(_HIDDEN_SIZE, len(datasets)),
        ).to(reader.device.kind)
        self.weights: dict[str, Tensor] = dict(self._classifier.named_parameters())

    def loss_terms(self, output: ForwardOutput) -> AdversarialTerms:
        """Guess each window's data set, and return the losses of that classifier (the adversary) and of the encoder.

        The adversary learns to guess right, and the encoder to leave it unsure. Each loss reaches only its own
        network's weights, so one backward pass trains both.
        """
        states = output.hidden[:, 0].float()  # (windows, features)
        labels = self._device.put(np.array([self._labels[window.dataset] for window in output.windows]))

        # The same logits are computed twice: once with the encoder detached, and once with the classifier detached.
        logits = self._classifier(states.detach())  # (windows, data sets)
        detached_weights = {name: weight.detach() for name, weight in self.weights.items()}
        log_probabilities = functional_call(self._classifier, detached_weights, states).log_softmax(1)

        # The KL divergence between a uniform guess and the adversary's. It is 0 when the adversary cannot tell.
        encoder_loss = -log_probabilities.mean(1) - math.log(len(self._labels))
        adversary_loss = cross_entropy(logits, labels, reduction="none")
        return AdversarialTerms(encoder_loss, adversary_loss, is_correct=logits.argmax(1) == labels)
