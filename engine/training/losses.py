"""Losses that give a value for each window. A plug-in's LOSSES have the same form."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import cross_entropy

from engine.errors import RunError
from engine.model.reader import ForwardOutput
from engine.plugins import with_plugin_entries

Loss = Callable[[ForwardOutput], Tensor]
"""From the output of a forward pass to each window's loss, shaped (windows,)."""


def window_loss(output: ForwardOutput) -> Tensor:
    """The usual span loss for each window: the mean of the cross-entropies of the answer's first and last token."""
    start_and_end_losses = cross_entropy(output.logits, output.answers, reduction="none")  # (windows, 2)
    return start_and_end_losses.mean(1)


def find_loss(name: str) -> Loss:
    """The built-in or plug-in loss of this name, wrapped in a check of what it returns."""
    loss: Loss = with_plugin_entries("LOSSES", {"window": window_loss})[name]

    def checked_loss(output: ForwardOutput) -> Tensor:
        losses = loss(output)
        # A batch is run in micro-batches, so a mean or a sum would make the result depend on the free memory.
        if not isinstance(losses, Tensor) or losses.shape != (len(output.windows),):
            raise RunError(f"The loss {name} must return a tensor with one value for each window, not a sum or a mean.")
        if output.logits.requires_grad and not losses.requires_grad:
            raise RunError(
                f"The loss {name} has no gradient. "
                "Compute it from the logits or the hidden states, with no detach() or item()."
            )
        return losses

    return checked_loss
