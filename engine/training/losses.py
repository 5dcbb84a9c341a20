"""Losses of single windows. A plug-in's LOSSES have the same form."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import cross_entropy

from engine.errors import RunError
from engine.model.reader import ForwardOutput
from engine.plugins import extended

Loss = Callable[[ForwardOutput], Tensor]
"""From a reading to each window's loss, shaped (windows,)."""


def window_loss(reading: ForwardOutput) -> Tensor:
    """The mean of the cross-entropies of the answer's first and last token."""
    return cross_entropy(reading.logits, reading.answers, reduction="none").mean(1)


def loss_named(name: str) -> Loss:
    loss: Loss = extended("LOSSES", {"window": window_loss})[name]

    def checked(reading: ForwardOutput) -> Tensor:
        losses = loss(reading)
        # A batch is read in pieces, so a mean or a sum would make the result depend on the memory that was free.
        if not isinstance(losses, Tensor) or losses.shape != (len(reading.windows),):
            raise RunError(f"The loss {name} must return a tensor with one value for each window, not a sum or a mean.")
        if reading.logits.requires_grad and not losses.requires_grad:
            raise RunError(f"The loss {name} has no gradient. Compute it from the reading, with no detach() or item().")
        return losses

    return checked
