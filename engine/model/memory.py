"""Running out of memory: smaller pieces where they help, and a plain message where they do not."""

import re
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import TypeVar

import torch

from engine.errors import RunError
from engine.model.device import Device

T = TypeVar("T")
Item = TypeVar("Item", bound=Sized)
"""A window, or a question with its windows. Its length is in tokens."""

FIRST_WAIT_BATCHES, LONGEST_WAIT_BATCHES = 8, 512
# Only CUDA's own allocator raises OutOfMemoryError. The driver, cuBLAS, MPS and the CPU's raise RuntimeError.
# On a MIG slice, the allocator fails an assertion while it asks NVML for the figures of its message (pytorch#112377).
_SYMPTOMS = re.compile(r"out of memory|_ALLOC_FAILED|can't allocate memory|NVML_SUCCESS == .*CUDACachingAllocator")
# Gradients, AdamW's moments and activations come later, and other runs may share the card.
_FREE_BYTES_PER_SPARE_BYTE = 16
_MEND = "Free some of its memory and try again, or use a lower max_length or a smaller model."


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_SYMPTOMS.search(str(error)))


@contextmanager
def explaining_out_of_memory(device: Device) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise RunError(f"The {device.name} ran out of memory for this model. {_MEND}") from None
        raise


def has_memory_to_spare(device: Device, size_bytes: int) -> bool:
    """Whether a card can hold something that the host could hold as well."""
    return device.kind == "cuda" and torch.cuda.mem_get_info()[0] >= _FREE_BYTES_PER_SPARE_BYTE * size_bytes


def pieces(batch: Sequence[Item], max_tokens: int) -> Iterator[Sequence[Item]]:
    """Consecutive runs of at most `max_tokens` tokens; a longer item stands alone."""
    first = tokens = 0
    for index, item in enumerate(batch):
        if index > first and tokens + len(item) > max_tokens:
            yield batch[first:index]
            first, tokens = index, 0
        tokens += len(item)
    yield batch[first:]


class MicroBatcher:
    """The most tokens that go through a model at once. It shrinks when memory runs out, and later grows back."""

    def __init__(self, device: Device, full_tokens: int, warn: Callable[[str], None]) -> None:
        self.full_tokens = self.tokens = self._fewest_tokens = full_tokens
        self._device, self.warn = device, warn
        self._next_wait, self._batches_to_wait = FIRST_WAIT_BATCHES, 0

    def fit(self, batch: Sequence[Item], work: Callable[[list[Sequence[Item]]], T]) -> T:
        """Do `work` on the batch's pieces, and again on smaller ones for as long as memory runs out."""
        if self._batches_to_wait:
            self._batches_to_wait -= 1
        else:
            self.tokens = self.full_tokens
        while True:
            cut = list(pieces(batch, self.tokens))
            try:
                return work(cut)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink(cut)  # Outside the handler, whose traceback keeps the failed activations alive.

    def _shrink(self, failed: list[Sequence[Item]]) -> None:
        divisible = [sum(map(len, piece)) for piece in failed if len(piece) > 1]
        if not divisible:
            raise RunError(f"The {self._device.name} has no memory even for one window. {_MEND}")
        if self.tokens == self.full_tokens:  # A card that stays short of memory is tried ever less often.
            self._batches_to_wait, self._next_wait = self._next_wait, min(2 * self._next_wait, LONGEST_WAIT_BATCHES)
        self.tokens = max(divisible) // 2
        torch.cuda.empty_cache()
        if self.tokens < self._fewest_tokens * 0.75:  # Batches differ a little, and that is no news.
            self._fewest_tokens = self.tokens
            self.warn(f"Out of memory. Until there is room, batches are cut into pieces of {self.tokens:,} tokens.")
