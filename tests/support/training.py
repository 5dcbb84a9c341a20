"""Training a reader by hand, with no method."""

from engine.training.backprop import Backprop
from engine.training.losses import window_loss
from engine.training.method import Setup


def backprop_of(reader):
    """One for each reader, since it holds the piece size and the loss scale."""
    return vars(reader).setdefault("backprop", Backprop(reader))


def backward(reader, batch):
    return backprop_of(reader).backward(batch, lambda piece: window_loss(reader.read(piece)).sum() / len(batch))


def setup_of(reader, train, **inputs):
    return Setup(reader, backprop_of(reader), train, {role: [path] for role, path in inputs.items()})
