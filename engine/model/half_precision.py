"""A model's linear layers in bf16 or fp16, with its weights, their gradients and its head left in float32.

Autocast alone casts each weight and each gradient in an operator of its own, and again for every piece of a batch.
Here the encoder's linear layers compute with lasting copies, which one operator brings up to date.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from engine.model.attention import attend
from engine.model.cpu_layers import laid_out_for_onednn, onednn_product
from engine.model.device import Device
from engine.model.packing import Packing

# What self-attention calls its projections in BERT's family, and in DistilBERT.
_PROJECTIONS = [("query", "key", "value"), ("q_lin", "k_lin", "v_lin")]
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class HalfWeights:
    """Half-precision copies of an encoder's linear layers. Making them makes the encoder compute with them."""

    def __init__(self, encoder: nn.Module, device: Device, packed: bool) -> None:
        self._device = device
        self._layers: list[_HalfLinear] = []
        self._copies: list[tuple[Tensor, Sequence[Tensor]]] = []
        """Each copy, and the weights whose rows it holds."""
        self._gradients: dict[Tensor, Tensor] = {}
        joined: set[nn.Module] = set()
        for module in encoder.modules():
            names = next((names for names in _PROJECTIONS if all(hasattr(module, name) for name in names)), None)
            projections = {name: getattr(module, name) for name in names or ()}
            if packed and projections and all(type(layer) is nn.Linear for layer in projections.values()):
                joined.update(projections.values())
                module.forward = _JoinedAttention(module, projections, self._linear(list(projections.values())))
            elif type(module) is nn.Linear and module not in joined:
                module.forward = self._linear([module])  # type: ignore[method-assign]
        self._weights = [weight for _, weights in self._copies for weight in weights]
        self._rows = [rows for copy, weights in self._copies for rows in copy.detach().chunk(len(weights))]

    def _linear(self, layers: Sequence[nn.Linear]) -> "_HalfLinear":
        bias = None if layers[0].bias is None else self._copy([layer.bias for layer in layers])
        self._layers.append(_HalfLinear(layers, self._copy([layer.weight for layer in layers]), bias))
        return self._layers[-1]

    def _copy(self, weights: Sequence[Tensor]) -> Tensor:
        copy = torch.cat([weight.detach() for weight in weights]).to(self._device.dtype)
        self._copies.append((copy, weights))
        return copy

    @torch.no_grad()
    def refresh(self, training: bool) -> None:
        """Take up the float32 weights as they are now, frozen or not."""
        if self._weights:  # Some families have layers of their own kind, which are left to autocast.
            torch._foreach_copy_(self._rows, self._weights)
        for copy, weights in self._copies:
            copy.requires_grad, copy.grad = weights[0].requires_grad, None
        if self._device.kind == "cpu":
            for layer in self._layers:
                layer.laid_out = None if training else laid_out_for_onednn(layer.weight)

    @torch.no_grad()
    def hand_over_gradients(self) -> None:
        """Add a piece's gradients to those of the float32 weights, so that a batch's sum loses no precision."""
        new: dict[Tensor, Tensor] = {}
        added: dict[Tensor, Tensor] = {}
        for copy, weights in self._copies:
            if copy.grad is not None:
                parts = copy.grad.chunk(len(weights)) if len(weights) > 1 else [copy.grad]
                for weight, part in zip(weights, parts, strict=True):
                    gradients = new if weight.grad is None else added
                    gradients[self._gradient_of(weight)] = part
                copy.grad = None
        if new:
            torch._foreach_copy_(list(new), list(new.values()))
        if added:
            torch._foreach_add_(list(added), list(added.values()))

    def _gradient_of(self, weight: Tensor) -> Tensor:
        """Its memory lasts, since allocating it would take an operator for each weight in each step."""
        if weight.grad is None:
            if weight not in self._gradients:
                self._gradients[weight] = torch.empty_like(weight)
            weight.grad = self._gradients[weight]
        return weight.grad


class _HalfLinear:
    """Computes one linear layer, or several side by side, with half-precision copies of their weights."""

    def __init__(self, layers: Sequence[nn.Linear], weight: Tensor, bias: Tensor | None) -> None:
        self._sources = [(layer, layer.weight, layer.bias) for layer in layers]
        self.weight = weight
        self.bias = bias
        self.laid_out: Tensor | None = None
        """The weight as a CPU reads it quickest, while no gradient is wanted."""

    def stands_for_its_layers(self) -> bool:
        """False once a plug-in has replaced or parametrized a weight, or frozen only some of the joined layers."""
        for layer, weight, bias in self._sources:
            if type(layer) is not nn.Linear or layer.weight is not weight or layer.bias is not bias:
                return False
            if weight.requires_grad != self.weight.requires_grad:
                return False
            if self.bias is not None and bias.requires_grad != self.bias.requires_grad:
                return False
        return True

    def product(self, input: Tensor) -> Tensor:
        if self.laid_out is not None:
            return onednn_product(input.to(self.weight.dtype), self.laid_out, self.bias)
        return linear(input, self.weight, self.bias)  # Autocast casts the input.

    def __call__(self, input: Tensor) -> Tensor:
        """The `forward` of a single layer."""
        if self.stands_for_its_layers():
            return self.product(input)
        ((layer, _, _),) = self._sources
        return type(layer).forward(layer, input)


class _JoinedAttention:
    """A self-attention layer that casts, projects and pads its queries, keys and values as one tensor."""

    def __init__(self, module: Any, projections: Mapping[str, nn.Linear], joined: _HalfLinear) -> None:
        self._module = module
        self._projections = projections
        self._joined = joined

    def _is_stock(self) -> bool:
        """False once a plug-in has wrapped, hooked or altered a projection, which must then really be called."""
        for name, layer in self._projections.items():
            is_hooked = any(getattr(layer, hooks) for hooks in _HOOKS) or "forward" in vars(layer)
            if is_hooked or getattr(self._module, name) is not layer:
                return False
        return self._joined.stands_for_its_layers()

    def __call__(self, hidden_states: Tensor, *arguments: Any, packing: Packing, **options: Any) -> Any:
        """Takes (1, tokens, width). Returns the same shape, and None for the attention weights."""
        module = self._module
        if not self._is_stock():
            return type(module).forward(module, hidden_states, *arguments, packing=packing, **options)
        tokens = hidden_states.shape[1]
        size = module.attention_head_size
        dropout = module.dropout.p if module.dropout.training else 0.0
        joined = self._joined.product(hidden_states).view(tokens, 3, -1, size)
        attended = attend(joined, packing, dropout, size**-0.5).view(1, tokens, -1)
        if hasattr(module, "out_lin"):  # BERT has it in another module.
            attended = module.out_lin(attended)
        return attended, None


class Float32Linear(nn.Linear):
    """For a QA head. In bf16, logits from 8 to 16 would fall on a grid of 0.0625, and spans would tie."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Float32LayerNorm(nn.LayerNorm):
    """As autocast has it on a GPU. Where embeddings are projected, a CPU's would leave every layer's sum in bf16."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float())


def use_half_precision(model: Any, device: Device, packed: bool) -> HalfWeights:
    """The model's parameters and their names stay the stock model's."""
    encoder = set(model.base_model.modules())
    for name, module in model.named_modules():
        if type(module) is nn.Linear and (module not in encoder or name == "qa_outputs"):
            module.__class__ = Float32Linear
        elif type(module) is nn.LayerNorm:
            module.__class__ = Float32LayerNorm
    return HalfWeights(model.base_model, device, packed)
