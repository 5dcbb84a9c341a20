"""Training a reader by hand, with no method."""

from engine.training.backprop import Backprop
from engine.training.losses import window_loss
from engine.training.method import Setup


def backprop_of(reader):
    """The reader's `Backprop`. Each reader keeps one, since that holds the micro-batch size and the loss scale."""
    return vars(reader).setdefault("backprop", Backprop(reader))


def backward(reader, batch):
    """Set the reader's gradients to those of the batch's mean span loss, and return that loss."""

    def forward(micro_batch):
        return window_loss(reader.read(micro_batch)).sum() / len(batch)

    return backprop_of(reader).backward(batch, forward)


def setup_of(reader, train, **inputs):
    """A `Setup` for a method, with one path for each role in `inputs`."""
    return Setup(reader, backprop_of(reader), train, {role: [path] for role, path in inputs.items()})
