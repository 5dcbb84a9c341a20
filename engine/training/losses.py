"""Losses that give a value for each window. A plug-in's LOSSES have the same form."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from engine.errors import RunError
from engine.model.reader import ForwardOutput
from engine.plugins import with_plugin_entries

Loss = Callable[[ForwardOutput], Tensor]
"""From the output of a forward pass to each window's loss, shaped (windows,)."""


def window_loss(output: ForwardOutput) -> Tensor:
    """The usual span loss for each window: the mean of the cross-entropies of the answer's first and last token."""
    if output.windows[0].parts is not None:
        return _all_parts_loss(output)
    start_and_end_losses = cross_entropy(output.logits, output.answers, reduction="none")  # (windows, 2)
    return start_and_end_losses.mean(1)


def _all_parts_loss(output: ForwardOutput) -> Tensor:
    """The loss for `answers=all`, where a window may hold several gold spans.

    One term is the mean cross-entropy of the gold spans. The other is that of "no answer" among the tokens that remain,
    so that the logit of "no answer" comes to lie between the gold tokens and all others. It is the only term in a
    window without a gold span.
    """
    logits = output.logits  # (windows, width, 2)
    gold = np.zeros(logits.shape, np.int64)
    for row, window in enumerate(output.windows):
        for first, last in window.parts or ():
            gold[row, first, 0] = gold[row, last, 1] = 1
    is_gold = output.device.put(gold).bool()

    gold_log_probabilities = torch.where(is_gold, logits.log_softmax(1), 0).sum(1)  # (windows, 2)
    gold_loss = -gold_log_probabilities / is_gold.sum(1).clamp(min=1)
    no_answer_loss = logits.masked_fill(is_gold, -torch.inf).logsumexp(1) - logits[:, 0]
    return (gold_loss + no_answer_loss).mean(1)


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
