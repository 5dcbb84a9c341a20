"""Selecting parts of a model's weights, and freezing them, which spares their backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from engine.errors import InputError
from engine.spec.reptile import MetaLayers


def freeze_lowest(model: Any, share: float) -> None:
    """Freeze the lowest `share` of the encoder's layers, and all its weights outside the layers, such as embeddings."""
    layers = _find_layers(model)
    if layers is None:
        raise InputError("This model's layers share their weights, so none can be frozen. Set frozen_share=0.")
    frozen_count = round(share * len(layers))
    model.base_model.requires_grad_(False)
    layers[frozen_count:].requires_grad_(True)


def select_weights(model: Any, part: MetaLayers) -> list[Tensor]:
    """The weights of one part of the model, in the model's own order. `top` is the highest third of its layers."""
    weights: list[Tensor]
    if part == "all":
        weights = list(model.parameters())
    elif part == "head":
        encoder_weights = set(model.base_model.parameters())
        weights = [weight for weight in model.parameters() if weight not in encoder_weights]
    elif part == "top":
        layers = _find_layers(model)
        if layers is None:
            raise InputError(
                "This model's layers share their weights, so it has no top layers to adapt. Choose other meta_layers."
            )
        top_count = max(1, round(len(layers) / 3))
        weights = list(layers[-top_count:].parameters())
    elif part == "embeddings":
        weights = _encoder_weights_named(model, "embed")
    else:
        weights = _encoder_weights_named(model, "attention.", "attn.")
    if not weights:
        raise InputError(f"rqa cannot tell which of this model's weights are its {part}. Choose other meta_layers.")
    return weights


@contextmanager
def temporarily_frozen(weights: Sequence[Tensor]) -> Iterator[None]:
    """Compute no gradients for these weights inside the block. Afterwards they are all trainable."""
    for weight in weights:
        weight.requires_grad = False
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad = True


def _encoder_weights_named(model: Any, *fragments: str) -> list[Tensor]:
    """The encoder's weights whose names contain any of the fragments."""
    named_weights = model.base_model.named_parameters()
    return [weight for name, weight in named_weights if any(fragment in name for fragment in fragments)]


def _find_layers(model: Any) -> nn.ModuleList | None:
    """The encoder's list of transformer layers. None for a model such as ALBERT, whose layers share their weights."""
    depth = model.config.num_hidden_layers
    for module in model.base_model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    return None
