"""Windows packed end to end in one sequence, and the way to and from a padded batch of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from engine.data.tokens import Ints
from engine.model.device import Device

# CUDA's attention copies a mask, in every layer, unless its rows are aligned.
ALIGNED_TOKENS = 16


class Packing:
    """Where each window lies in the packed sequence. Worked out on the host, so nothing waits for the device."""

    def __init__(self, lengths: Sequence[int], device: Device, pad_in_attention: bool) -> None:
        self.lengths, self.device, self.pad_in_attention = list(lengths), device, pad_in_attention
        self.width = max(lengths) + (-max(lengths) % ALIGNED_TOKENS if pad_in_attention else 0)
        self._filled = np.arange(self.width) < np.array(lengths)[:, None]
        self._biases: dict[int | None, Tensor] = {}

    @cached_property
    def positions(self) -> Ints:
        return np.nonzero(self._filled)[1].copy()

    @cached_property
    def mask(self) -> Tensor:
        """(windows, width): 1 for a real token."""
        return self.device.put(self._filled.astype(np.int64))

    @cached_property
    def _slots(self) -> Tensor:
        return self.device.put(np.flatnonzero(self._filled))

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        """(tokens, ...) to (windows, width, ...)."""
        padded = packed.new_full((self._filled.size, *packed.shape[1:]), fill)
        return padded.index_copy_(0, self._slots, packed).unflatten(0, self._filled.shape)  # type: ignore[no-any-return]

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._slots)

    def tokens_of(self, output: Tensor) -> Tensor:
        """A model's output, be it (1, tokens, ...) or (windows, width, ...), as (tokens, ...)."""
        return output.squeeze(0) if output.shape[:2] == (1, sum(self.lengths)) else self.unpad(output)

    def padding_bias(self, reach: int | None) -> Tensor:
        """What attention adds to the padded batch's scores: (windows, 1, 1, width), or with a reach, a square each."""
        if reach not in self._biases:
            hidden = (self.mask == 0)[:, None, None, :]
            if reach:  # Padding has no reach, or it might see no key at all, and its softmax would be NaN.
                hidden = hidden | (self._out_of_reach(reach) & ~hidden.mT)
            self._biases[reach] = self._as_bias(hidden)
        return self._biases[reach]

    def window_biases(self, reach: int | None) -> list[Tensor | None]:
        """What it adds to the scores of each window alone: (length, length), or nothing."""
        if not reach:
            return [None] * len(self.lengths)
        if reach not in self._biases:
            self._biases[reach] = self._as_bias(self._out_of_reach(reach))
        return [self._biases[reach][:length, :length] for length in self.lengths]

    def _out_of_reach(self, reach: int) -> Tensor:
        places = torch.arange(self.width, device=self.device.kind)
        return (places[:, None] - places).abs() >= reach

    def _as_bias(self, hidden: Tensor) -> Tensor:
        return torch.zeros_like(hidden, dtype=self.device.dtype).masked_fill_(hidden, -torch.inf)
