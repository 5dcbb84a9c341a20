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
    attended = [scaled_dot_product_attention(q, k, v, dropout_p=dropout, scale=scaling) for q, k, v in windows]
    return torch.cat([window.transpose(1, 2) for window in attended], dim=1), None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
