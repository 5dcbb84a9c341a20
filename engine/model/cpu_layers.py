"""Quicker stand-ins on a CPU for a model's dropout and linear layers. They compute the same things."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engine.model.device import Device, cpu_capabilities

_LEVELS = 1 << 16
# Below this, setting up a oneDNN kernel for each new shape costs more than it saves.
MIN_ONEDNN_WEIGHTS = 256 * 256
_USUAL_ROWS = 2048


def keep_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """Which elements dropout keeps, and their scale. Raw bits are far quicker to draw than `bernoulli_`."""
    seed = int(torch.randint(1 << 62, ()))  # So that torch's seed still decides everything.
    levels = np.random.SFC64(seed).random_raw(-(-like.numel() // 4)).view(np.uint16)[: like.numel()]
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    return torch.from_numpy((levels >= dropped).view(np.uint8)).view(like.shape), _LEVELS / (_LEVELS - dropped)


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, rate: float) -> Tensor:
        context.mask, context.scale = keep_mask(values, rate)
        return context.mask.to(values.dtype).mul_(values).mul_(context.scale)  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.mask.to(gradient.dtype).mul_(gradient).mul_(context.scale), None


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return _Drop.apply(input, self.p) if self.training and self.p else input  # type: ignore[no-untyped-call]


def onednn_product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")  # type: ignore[no-any-return]


def laid_out_for_onednn(weight: Tensor) -> Tensor | None:
    """A bf16 weight in the order that oneDNN's kernel reads it, which it would otherwise work out in every product.

    The operator is private to torch. It makes DistilBERT's evaluation 8% quicker on Zen 4.
    """
    worthwhile = weight.dtype == torch.bfloat16 and weight.numel() >= MIN_ONEDNN_WEIGHTS
    onednn = torch.ops.mkldnn
    if worthwhile and hasattr(onednn, "_reorder_linear_weight") and onednn._is_mkldnn_bf16_supported():
        return onednn._reorder_linear_weight(weight.detach(), _USUAL_ROWS)  # type: ignore[no-any-return]
    return None


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return onednn_product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = context.saved_tensors
        rows, columns = gradient.flatten(0, -2), inputs.flatten(0, -2)
        # The first operand is copied when it is transposed, so the narrower one goes there.
        narrow_output = rows.shape[1] <= columns.shape[1]
        of_weight = onednn_product(rows.T, columns.T) if narrow_output else onednn_product(columns.T, rows.T).T
        return onednn_product(gradient, weight.T), of_weight, rows.sum(0) if context.needs_input_grad[2] else None


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _Project.apply(input, self.weight, self.bias)  # type: ignore[no-any-return, no-untyped-call]


def prefers_onednn() -> bool:
    """torch multiplies float32 matrices with Intel's MKL, which leaves AVX-512 unused on an AMD processor.

    The oneDNN operator is private to torch. By `benchmarks/onednn.py` it is slower on Zen 3, which has no AVX-512 and
    so does not use it. Its gain on Zen 4 and 5 has not been measured alone.
    """
    return (
        "AMD" in cpu_capabilities().get("cpu_name", "")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def use_cpu_layers(model: nn.Module, device: Device) -> None:
    """Only the modules' classes change, so weights and their names stay the stock model's."""
    onednn = prefers_onednn() and not device.is_half
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = Dropout
        elif type(module) is nn.Linear and onednn and module.weight.numel() >= MIN_ONEDNN_WEIGHTS:
            module.__class__ = OneDnnLinear
