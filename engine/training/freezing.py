"""Leaving an encoder's lower layers as they are, which spares their backward pass."""

from typing import Any

from torch import nn

from engine.errors import InputError


def freeze_lowest(model: Any, share: float) -> None:
    """The embeddings, and whatever else comes before those layers, are frozen with them."""
    depth = model.config.num_hidden_layers
    layers = next((m for m in model.base_model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
    if layers is None:
        raise InputError("This model's layers share their weights, so none can be frozen. Set frozen_share=0.")
    model.base_model.requires_grad_(False)
    layers[round(share * depth) :].requires_grad_(True)
