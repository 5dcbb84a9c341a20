"""The parts of an encoder, and leaving some of them as they are, which spares their backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from engine.errors import InputError
from engine.spec.reptile import MetaLayers


def freeze_lowest(model: Any, share: float) -> None:
    """The embeddings, and whatever else comes before those layers, are frozen with them."""
    layers = _layers(model, "so none can be frozen. Set frozen_share=0")
    model.base_model.requires_grad_(False)
    layers[round(share * len(layers)) :].requires_grad_(True)


def weights_in(model: Any, part: MetaLayers) -> list[Tensor]:
    """In the model's own order."""
    encoder = dict(model.base_model.named_parameters())
    found: list[Tensor]
    if part == "top":
        layers = _layers(model, "so it has no top. Choose other meta_layers")
        found = list(layers[-max(1, round(len(layers) / 3)) :].parameters())
    elif part in ("all", "head"):
        left_out = set(encoder.values()) if part == "head" else set()
        found = [weight for weight in model.parameters() if weight not in left_out]
    else:
        words = ("embed",) if part == "embeddings" else ("attention.", "attn.")
        found = [weight for name, weight in encoder.items() if any(word in name for word in words)]
    if not found:
        raise InputError(f"rqa cannot tell which of this model's weights are its {part}. Choose other meta_layers.")
    return found


@contextmanager
def frozen(weights: Sequence[Tensor]) -> Iterator[None]:
    for weight in weights:
        weight.requires_grad = False
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad = True


def _layers(model: Any, else_what: str) -> nn.ModuleList:
    depth = model.config.num_hidden_layers
    layers = next((m for m in model.base_model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
    if layers is None:
        raise InputError(f"This model's layers share their weights, {else_what}.")
    return layers
