"""Replacements for a model's dropout and linear layers that compute the same things more quickly on a CPU."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engine.model.device import Device, cpu_capabilities

_UINT16_VALUES = 1 << 16
# For a smaller layer, setting up a oneDNN kernel for each new shape costs more than it saves.
MIN_ONEDNN_WEIGHTS = 256 * 256
_TYPICAL_INPUT_ROWS = 2048


def use_cpu_layers(model: nn.Module, device: Device) -> None:
    """Switch a model to the quicker layers. Only the modules' classes change, so its weights keep their names."""
    use_onednn = prefers_onednn() and not device.is_half
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = Dropout
        elif type(module) is nn.Linear and use_onednn and module.weight.numel() >= MIN_ONEDNN_WEIGHTS:
            module.__class__ = OneDnnLinear


def draw_dropout_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """A mask in the shape of `like`, with 1 where dropout keeps an element, and the factor for the kept elements.

    Each element gets 16 raw random bits, which are far quicker to draw than `bernoulli_`.
    """
    seed = int(torch.randint(1 << 62, ()))  # So that torch's seed still decides everything.
    count = like.numel()
    raw_words = np.random.SFC64(seed).random_raw(math.ceil(count / 4))  # Each has 64 bits.
    draws = raw_words.view(np.uint16)[:count]
    threshold = min(round(rate * _UINT16_VALUES), _UINT16_VALUES - 1)
    keep_mask = torch.from_numpy((draws >= threshold).view(np.uint8)).view(like.shape)
    return keep_mask, _UINT16_VALUES / (_UINT16_VALUES - threshold)


class _DropoutFunction(torch.autograd.Function):
    """Dropout with a mask from `draw_dropout_mask`."""

    @staticmethod
    def forward(context: Any, values: Tensor, rate: float) -> Tensor:
        context.keep_mask, context.scale = draw_dropout_mask(values, rate)
        return context.keep_mask.to(values.dtype).mul_(values).mul_(context.scale)  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return context.keep_mask.to(grad_output.dtype).mul_(grad_output).mul_(context.scale), None


class Dropout(nn.Dropout):
    """`nn.Dropout` with a mask that is quicker to draw on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return _DropoutFunction.apply(input, self.p)  # type: ignore[no-any-return, no-untyped-call]


def prefers_onednn() -> bool:
    """Whether float32 linear layers should use oneDNN, which is so on an AMD processor with AVX-512.

    torch multiplies float32 matrices with Intel's MKL, which leaves AVX-512 unused there. docs/performance.md has
    the measured gain.
    """
    return (
        "AMD" in cpu_capabilities().get("cpu_name", "")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, by a oneDNN operator that is private to torch and has no backward pass."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")  # type: ignore[no-any-return]


def prepack_for_onednn(weight: Tensor) -> Tensor | None:
    """A bf16 weight in the memory layout of oneDNN's kernel, or None where that is unavailable or would not pay.

    oneDNN would otherwise reorder the weight in every product. The operator is private to torch. It makes DistilBERT's
    evaluation 8% quicker on Zen 4.
    """
    if weight.dtype != torch.bfloat16 or weight.numel() < MIN_ONEDNN_WEIGHTS:
        return None
    onednn = torch.ops.mkldnn
    if not hasattr(onednn, "_reorder_linear_weight") or not onednn._is_mkldnn_bf16_supported():
        return None
    return onednn._reorder_linear_weight(weight.detach(), _TYPICAL_INPUT_ROWS)  # type: ignore[no-any-return]


class _OneDnnLinearFunction(torch.autograd.Function):
    """A linear layer whose forward and backward products all go through oneDNN."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = context.saved_tensors
        flat_grad = grad_output.flatten(0, -2)  # (tokens, out_features)
        flat_inputs = inputs.flatten(0, -2)  # (tokens, in_features)
        # The first operand is copied when it is transposed, so the narrower one goes there.
        if flat_grad.shape[1] <= flat_inputs.shape[1]:
            grad_weight = onednn_linear(flat_grad.T, flat_inputs.T)
        else:
            grad_weight = onednn_linear(flat_inputs.T, flat_grad.T).T
        grad_inputs = onednn_linear(grad_output, weight.T)
        grad_bias = flat_grad.sum(0) if context.needs_input_grad[2] else None
        return grad_inputs, grad_weight, grad_bias


class OneDnnLinear(nn.Linear):
    """`nn.Linear`, computed by oneDNN."""

    def forward(self, input: Tensor) -> Tensor:
        return _OneDnnLinearFunction.apply(input, self.weight, self.bias)  # type: ignore[no-any-return, no-untyped-call]
