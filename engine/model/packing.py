"""Windows packed end to end in one sequence, and converting between that and a padded batch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from engine.data.tokens import Ints
from engine.model.device import Device

# CUDA's attention copies a mask, in every layer, unless the length of its rows is a multiple of this.
ALIGNED_TOKENS = 16


class Packing:
    """Where each window lies in the packed sequence. It is worked out on the host, so nothing waits for the device.

    A packed tensor is shaped (tokens, ...), and a padded one (windows, width, ...). `pad_in_attention` says whether
    attention runs on the padded batch, as on a GPU, or window by window.
    """

    def __init__(self, lengths: Sequence[int], device: Device, pad_in_attention: bool) -> None:
        """Lay out windows of these `lengths`, both end to end and as the rows of a padded batch.

        `pad_in_attention` says whether attention runs on the padded batch, as on a GPU, or window by window.
        """
        self.lengths = list(lengths)
        self.device = device
        self.pad_in_attention = pad_in_attention
        self.width = max(lengths)
        if pad_in_attention:
            self.width += -self.width % ALIGNED_TOKENS  # Round up to a multiple, or CUDA copies the mask.
        self._is_token = np.arange(self.width) < np.array(lengths)[:, None]  # (windows, width)
        self._biases: dict[int | None, Tensor] = {}
        """The attention bias for each size of sliding window, which all layers share."""

    @cached_property
    def positions(self) -> Ints:
        """Each token's position in its own window, for all the windows end to end, shaped (tokens,)."""
        _, positions = np.nonzero(self._is_token)
        return positions.copy()

    @cached_property
    def mask(self) -> Tensor:
        """The padded batch's attention mask, shaped (windows, width): 1 for a token and 0 for padding."""
        return self.device.put(self._is_token.astype(np.int64))

    @cached_property
    def _padded_indices(self) -> Tensor:
        """The index of each real token in the padded (windows, width) batch, once flattened. Shaped (tokens,)."""
        return self.device.put(np.flatnonzero(self._is_token))

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        """Turn (tokens, ...) into (windows, width, ...), with `fill` past each window's end."""
        flat = packed.new_full((self._is_token.size, *packed.shape[1:]), fill)  # (windows * width, ...)
        flat.index_copy_(0, self._padded_indices, packed)
        return flat.unflatten(0, self._is_token.shape)  # type: ignore[no-any-return]

    def unpad(self, padded: Tensor) -> Tensor:
        """Turn (windows, width, ...) into (tokens, ...)."""
        return padded.flatten(0, 1).index_select(0, self._padded_indices)

    def as_packed(self, output: Tensor) -> Tensor:
        """Turn a model's output into (tokens, ...), whether it is (1, tokens, ...) or (windows, width, ...)."""
        if output.shape[:2] == (1, sum(self.lengths)):
            return output.squeeze(0)
        return self.unpad(output)

    def padding_bias(self, sliding_window: int | None) -> Tensor:
        """What attention adds to the padded batch's scores: -inf where a key is padding or outside the sliding window.

        It is shaped (windows, 1, 1, width), or (windows, 1, width, width) with a sliding window.
        """
        if sliding_window not in self._biases:
            key_is_padding = (self.mask == 0)[:, None, None, :]
            is_masked = key_is_padding
            if sliding_window:
                # A padding query has no sliding window, or it might see no key at all, and its softmax would be NaN.
                query_is_padding = key_is_padding.mT
                is_masked = key_is_padding | (self._is_too_far(sliding_window) & ~query_is_padding)
            self._biases[sliding_window] = self._as_bias(is_masked)
        return self._biases[sliding_window]

    def window_biases(self, sliding_window: int | None) -> list[Tensor | None]:
        """What attention adds to each unpadded window's scores: (length, length), or None without a sliding window."""
        if not sliding_window:
            return [None] * len(self.lengths)
        if sliding_window not in self._biases:
            self._biases[sliding_window] = self._as_bias(self._is_too_far(sliding_window))
        return [self._biases[sliding_window][:length, :length] for length in self.lengths]

    def _is_too_far(self, sliding_window: int) -> Tensor:
        """Whether two positions are too far apart to attend to each other, shaped (width, width)."""
        positions = torch.arange(self.width, device=self.device.kind)
        return (positions[:, None] - positions).abs() >= sliding_window

    def _as_bias(self, is_masked: Tensor) -> Tensor:
        """An additive attention bias: -inf where `is_masked`, and 0 elsewhere."""
        return torch.zeros_like(is_masked, dtype=self.device.dtype).masked_fill_(is_masked, -torch.inf)
