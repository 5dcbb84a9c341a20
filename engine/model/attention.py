"""Attention over windows that are packed end to end in one sequence, keeping each to itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.data.tokens import Ints
from engine.model.cpu_layers import keep_mask
from engine.model.device import Device

PACKED_ATTENTION = "rqa_packed"
PACKABLE_MODELS = frozenset({"bert", "distilbert", "roberta"})


@dataclass(frozen=True)
class Packing:
    """Where each window lies in the packed sequence. Worked out on the host, so nothing waits for the device."""

    lengths: list[int]
    device: Device
    pad_in_attention: bool

    @cached_property
    def _filled(self) -> np.ndarray[Any, np.dtype[np.bool_]]:
        return np.arange(max(self.lengths)) < np.array(self.lengths)[:, None]

    @cached_property
    def positions(self) -> Ints:
        return np.nonzero(self._filled)[1].copy()

    @cached_property
    def mask(self) -> Tensor:
        return self.device.put(self._filled.astype(np.int64)).bool()

    @cached_property
    def _slots(self) -> Tensor:
        return self.device.put(np.flatnonzero(self._filled))

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        """(tokens, ...) to (windows, longest, ...)."""
        padded = packed.new_full((self._filled.size, *packed.shape[1:]), fill)
        return padded.index_copy_(0, self._slots, packed).unflatten(0, self._filled.shape)  # type: ignore[no-any-return]

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._slots)


class _AttendWithDropout(torch.autograd.Function):
    """One window, as (heads, tokens, size). With dropout, torch's CPU attention stores three float matrices a head."""

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float) -> Tensor:
        query = query * scale
        shares = (query @ key.mT).softmax(-1)
        mask, kept_scale = keep_mask(shares, rate)
        output = (mask.to(shares.dtype).mul_(shares) @ value).mul_(kept_scale)
        context.save_for_backward(query, key, value, shares, mask, output)
        context.scales = scale, kept_scale
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value, shares, mask, output = context.saved_tensors
        scale, kept_scale = context.scales
        kept, scaled = mask.to(shares.dtype).mul_(shares), gradient * kept_scale
        # The softmax's row sums come from the output, as in FlashAttention, which saves a pass over the matrix.
        of_scores = (scaled @ value.mT).mul_(kept).addcmul_(shares, (gradient * output).sum(-1, True), value=-1)
        return (of_scores @ key).mul_(scale), of_scores.mT @ query, kept.mT @ scaled, None, None


def packed_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: Packing,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes (1, heads, tokens, size) and returns (1, tokens, heads, size), as transformers expects."""
    if packing.pad_in_attention:
        query, key, value = (packing.pad(part[0].transpose(0, 1)).transpose(1, 2) for part in (query, key, value))
        mask = packing.mask[:, None, None, :]
        padded = scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout, scale=scaling)
        return packing.unpad(padded.transpose(1, 2))[None], None
    windows = zip(*(part.split(packing.lengths, dim=2) for part in (query, key, value)), strict=True)
    if dropout:
        scale = scaling or query.shape[-1] ** -0.5
        attend: Any = _AttendWithDropout.apply
        attended = [attend(q[0], k[0], v[0], scale, dropout)[None] for q, k, v in windows]
    else:
        attended = [scaled_dot_product_attention(q, k, v, scale=scaling) for q, k, v in windows]
    return torch.cat([window.transpose(1, 2) for window in attended], dim=1), None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
