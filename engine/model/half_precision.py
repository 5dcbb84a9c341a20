"""Running a model's linear layers in bf16 or fp16, with its weights, their gradients and its head left in float32.

Autocast alone casts each weight and each gradient in an operator of its own, and again for every micro-batch.
Here the encoder's linear layers compute with persistent half-precision copies, which one operator brings up to date.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from engine.model.attention import attend
from engine.model.cpu_layers import onednn_linear, prepack_for_onednn
from engine.model.device import Device
from engine.model.packing import Packing

# What self-attention calls its projections in BERT's family, and in DistilBERT.
_QKV_NAMES = [("query", "key", "value"), ("q_lin", "k_lin", "v_lin")]
_HOOK_ATTRIBUTES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def use_half_precision(model: Any, device: Device, packed: bool) -> "HalfWeights":
    """Make a model's encoder compute in the device's half precision. Its parameters and their names do not change.

    `packed` says whether the model reads a batch's windows end to end, as one unpadded sequence.
    """
    encoder_modules = set(model.base_model.modules())
    for name, module in model.named_modules():
        is_in_head = module not in encoder_modules or name == "qa_outputs"
        if type(module) is nn.Linear and is_in_head:
            module.__class__ = Float32Linear
        elif type(module) is nn.LayerNorm:
            module.__class__ = Float32LayerNorm
    return HalfWeights(model.base_model, device, packed)


class Float32Linear(nn.Linear):
    """A linear layer that stays in float32 under autocast, for a QA head.

    In bf16, logits from 8 to 16 would fall on a grid of 0.0625, and spans would tie.
    """

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Float32LayerNorm(nn.LayerNorm):
    """A layer norm that always computes in float32, as it does under a GPU's autocast.

    In a model that projects its embeddings, a CPU's autocast would leave every layer's residual sum in bf16.
    """

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float())


class HalfWeights:
    """Half-precision copies of an encoder's linear layers. Creating them patches the encoder to compute with them."""

    def __init__(self, encoder: nn.Module, device: Device, packed: bool) -> None:
        """Give the encoder's linear layers half-precision copies of their float32 weights, to compute with.

        `packed` says whether the model reads a batch's windows end to end, as one unpadded sequence.
        """
        self._device = device
        self._layers: list[_HalfLinear] = []
        self._half_copies: list[tuple[Tensor, Sequence[Tensor]]] = []
        """Each half-precision copy, and the float32 weights that are concatenated in it."""
        self._gradient_buffers: dict[Tensor, Tensor] = {}
        self._patch_encoder(encoder, packed)

        # Two parallel lists: each float32 weight, and a view of the rows that it has in its copy.
        self._weights: list[Tensor] = []
        self._half_views: list[Tensor] = []
        for copy, weights in self._half_copies:
            self._weights += weights
            self._half_views += copy.detach().chunk(len(weights))

    def _patch_encoder(self, encoder: nn.Module, packed: bool) -> None:
        """Replace each linear layer's `forward` by one that computes with a half-precision copy of its weights.

        If the model reads its windows `packed` in one unpadded sequence, queries, keys and values become one product.
        """
        fused_layers: set[nn.Module] = set()
        for module in encoder.modules():
            projections = _find_qkv_projections(module)
            if packed and projections and all(type(layer) is nn.Linear for layer in projections.values()):
                fused_layers.update(projections.values())
                qkv_layer = self._make_half_linear(list(projections.values()))
                module.forward = _FusedQkvAttention(module, projections, qkv_layer)
            elif type(module) is nn.Linear and module not in fused_layers:
                module.forward = self._make_half_linear([module])  # type: ignore[method-assign]

    def _make_half_linear(self, layers: Sequence[nn.Linear]) -> "_HalfLinear":
        """One half-precision layer that computes the outputs of all `layers`, side by side."""
        bias = None
        if layers[0].bias is not None:
            bias = self._make_half_copy([layer.bias for layer in layers])
        weight = self._make_half_copy([layer.weight for layer in layers])
        half_layer = _HalfLinear(layers, weight, bias)
        self._layers.append(half_layer)
        return half_layer

    def _make_half_copy(self, weights: Sequence[Tensor]) -> Tensor:
        """Concatenate the weights into one half-precision tensor, which `refresh` will keep up to date."""
        copy = torch.cat([weight.detach() for weight in weights]).to(self._device.dtype)
        self._half_copies.append((copy, weights))
        return copy

    @torch.no_grad()
    def refresh(self, training: bool) -> None:
        """Update the half-precision copies from the float32 weights: their values, and whether they are frozen."""
        if self._weights:  # Some families have layers of their own kind, which are left to autocast.
            torch._foreach_copy_(self._half_views, self._weights)
        for copy, weights in self._half_copies:
            copy.requires_grad = weights[0].requires_grad
            copy.grad = None
        if self._device.kind == "cpu":  # For inference, the weights are put in the layout that oneDNN computes with.
            for layer in self._layers:
                layer.prepacked_weight = None if training else prepack_for_onednn(layer.weight)

    @torch.no_grad()
    def accumulate_gradients(self) -> None:
        """Add a micro-batch's gradients from the half-precision copies to the float32 weights, for a precise sum."""
        # Both map a float32 gradient to its half-precision term. A weight's first term overwrites its stale buffer.
        to_copy: dict[Tensor, Tensor] = {}
        to_add: dict[Tensor, Tensor] = {}
        for copy, weights in self._half_copies:
            if copy.grad is None:
                continue
            # One copy may hold several weights, concatenated.
            half_gradients = copy.grad.chunk(len(weights)) if len(weights) > 1 else [copy.grad]
            for weight, half_gradient in zip(weights, half_gradients, strict=True):
                if weight.grad is None:
                    weight.grad = self._gradient_buffer(weight)
                    to_copy[weight.grad] = half_gradient
                else:
                    to_add[weight.grad] = half_gradient
            copy.grad = None
        if to_copy:
            torch._foreach_copy_(list(to_copy), list(to_copy.values()))
        if to_add:
            torch._foreach_add_(list(to_add), list(to_add.values()))

    def _gradient_buffer(self, weight: Tensor) -> Tensor:
        """Uninitialized memory for a weight's gradient. It is allocated once, and reused in every step."""
        if weight not in self._gradient_buffers:
            self._gradient_buffers[weight] = torch.empty_like(weight)
        return self._gradient_buffers[weight]


def _find_qkv_projections(module: nn.Module) -> dict[str, Any]:
    """A self-attention module's query, key and value layers, by attribute name. Empty for any other module."""
    for names in _QKV_NAMES:
        if all(hasattr(module, name) for name in names):
            return {name: getattr(module, name) for name in names}
    return {}


class _HalfLinear:
    """Computes one linear layer, or several side by side, with half-precision copies of their weights."""

    def __init__(self, layers: Sequence[nn.Linear], weight: Tensor, bias: Tensor | None) -> None:
        """`weight` and `bias` are the half-precision copies of those of the float32 `layers`, concatenated."""
        # Each layer's present weight and bias are noted, to detect if a plug-in later replaces them.
        self._float32_layers = [(layer, layer.weight, layer.bias) for layer in layers]
        self.weight = weight
        self.bias = bias
        self.prepacked_weight: Tensor | None = None
        """The weight in oneDNN's own layout, which is set only for inference on a CPU."""

    def matches_originals(self) -> bool:
        """Whether the half-precision copies can still stand in for the float32 layers.

        They cannot once a plug-in has replaced or parametrized a weight, or frozen only some of the fused layers.
        """
        for layer, weight, bias in self._float32_layers:
            if type(layer) is not nn.Linear or layer.weight is not weight or layer.bias is not bias:
                return False
            if weight.requires_grad != self.weight.requires_grad:
                return False
            if self.bias is not None and bias.requires_grad != self.bias.requires_grad:
                return False
        return True

    def project(self, input: Tensor) -> Tensor:
        """`input @ weight.T + bias`, in half precision."""
        if self.prepacked_weight is not None:
            return onednn_linear(input.to(self.weight.dtype), self.prepacked_weight, self.bias)
        return linear(input, self.weight, self.bias)  # Autocast casts the input.

    def __call__(self, input: Tensor) -> Tensor:
        """Act as one linear layer's `forward`, in half precision.

        If a plug-in has altered the layer, the half-precision copy no longer matches it, so its usual `forward` runs.
        """
        if self.matches_originals():
            return self.project(input)
        ((layer, _, _),) = self._float32_layers
        return type(layer).forward(layer, input)


class _FusedQkvAttention:
    """A self-attention module's `forward` that casts, projects and pads queries, keys and values as one tensor."""

    def __init__(self, module: Any, projections: Mapping[str, nn.Linear], qkv_layer: _HalfLinear) -> None:
        """`qkv_layer` computes at once the attention `module`'s query, key and value layers, the `projections`."""
        self._module = module
        self._projections = projections
        self._qkv_layer = qkv_layer

    def _can_fuse(self) -> bool:
        """False once a plug-in has wrapped, hooked or altered a projection, which must then really be called."""
        for name, layer in self._projections.items():
            has_hooks = any(getattr(layer, attribute) for attribute in _HOOK_ATTRIBUTES)
            if has_hooks or "forward" in vars(layer) or getattr(self._module, name) is not layer:
                return False
        return self._qkv_layer.matches_originals()

    def __call__(self, hidden_states: Tensor, *arguments: Any, packing: Packing, **options: Any) -> Any:
        """Self-attention on (1, tokens, features). Returns the same shape, and None for the attention weights."""
        module = self._module
        if not self._can_fuse():
            return type(module).forward(module, hidden_states, *arguments, packing=packing, **options)
        tokens = hidden_states.shape[1]
        head_size = module.attention_head_size
        dropout = module.dropout.p if module.dropout.training else 0.0
        qkv = self._qkv_layer.project(hidden_states).view(tokens, 3, -1, head_size)  # (tokens, 3, heads, head_size)
        output = attend(qkv, packing, dropout, head_size**-0.5).view(1, tokens, -1)
        if hasattr(module, "out_lin"):  # DistilBERT's output projection. BERT has it in another module.
            output = module.out_lin(output)
        return output, None
