"""Running out of memory: smaller micro-batches where they help, and a plain message where they do not."""

import re
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import TypeVar

import torch

from engine.errors import RunError
from engine.model.device import Device

T = TypeVar("T")
Item = TypeVar("Item", bound=Sized)
"""What a batch is made of: a window, or a question with its windows. Its length is in tokens."""

# After running out of memory, the number of batches before the full micro-batch size is tried again.
FIRST_WAIT_BATCHES = 8
LONGEST_WAIT_BATCHES = 512
# Only CUDA's own allocator raises OutOfMemoryError. The driver, cuBLAS, MPS and the CPU's raise RuntimeError.
# On a MIG slice, the allocator fails an assertion while it asks NVML for the numbers in its message (pytorch#112377).
_OUT_OF_MEMORY = re.compile(r"out of memory|_ALLOC_FAILED|can't allocate memory|NVML_SUCCESS == .*CUDACachingAllocator")
# Gradients, AdamW's moments and activations come later, and other runs may share the GPU.
_FREE_MEMORY_SAFETY_FACTOR = 16
# Batches differ a little in size, so only a limit well below the last reported one is worth another warning.
_WARN_BELOW_SHARE = 0.75
_HINT = "Free some of its memory and try again, or use a lower max_length or a smaller model."


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


@contextmanager
def explaining_out_of_memory(device: Device) -> Iterator[None]:
    """Turn an out-of-memory error in the block into a `RunError` that tells the user what to do."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise RunError(f"The {device.name} ran out of memory for this model. {_HINT}") from None
        raise


def has_memory_to_spare(device: Device, size_bytes: int) -> bool:
    """Whether the device is a GPU with ample room for something that could also be kept on the host."""
    if device.kind != "cuda":
        return False
    free_bytes, _ = torch.cuda.mem_get_info()
    return free_bytes >= _FREE_MEMORY_SAFETY_FACTOR * size_bytes


def split_into_micro_batches(batch: Sequence[Item], max_tokens: int) -> Iterator[Sequence[Item]]:
    """Split a batch, in order, into micro-batches of at most `max_tokens` tokens. A longer item stands alone."""
    start = 0
    tokens = 0
    for index, item in enumerate(batch):
        if index > start and tokens + len(item) > max_tokens:
            yield batch[start:index]
            start = index
            tokens = 0
        tokens += len(item)
    yield batch[start:]


class MicroBatcher:
    """Splits batches into micro-batches that fit in memory.

    The limit on their tokens starts at `max_tokens`. It shrinks when memory runs out, and is restored some batches
    later, in case the shortage has passed.
    """

    def __init__(self, device: Device, max_tokens: int, warn: Callable[[str], None]) -> None:
        """Start with micro-batches of up to `max_tokens`.

        When memory runs out, `token_limit` is lowered and `warn` is told. After a wait of some batches, the full size
        is tried again.
        """
        self.max_tokens = max_tokens
        self.token_limit = max_tokens
        self.warn = warn
        self._device = device
        self._last_reported_limit = max_tokens
        self._batches_until_full_size = 0
        self._next_wait_batches = FIRST_WAIT_BATCHES

    def run(self, batch: Sequence[Item], work: Callable[[list[Sequence[Item]]], T]) -> T:
        """Call `work` with the list of the batch's micro-batches, and again with smaller ones while memory runs out."""
        if self._batches_until_full_size:
            self._batches_until_full_size -= 1
        else:  # Any earlier shortage of memory may have passed by now.
            self.token_limit = self.max_tokens
        while True:
            micro_batches = list(split_into_micro_batches(batch, self.token_limit))
            try:
                return work(micro_batches)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink(micro_batches)  # Outside the handler, whose traceback keeps the failed activations alive.

    def _shrink(self, failed: list[Sequence[Item]]) -> None:
        """Lower the limit to half the largest of the `failed` micro-batches. Raise if none of them can be split."""
        splittable_sizes = [sum(map(len, micro_batch)) for micro_batch in failed if len(micro_batch) > 1]
        if not splittable_sizes:
            raise RunError(f"The {self._device.name} has no memory even for one window. {_HINT}")
        if self.token_limit == self.max_tokens:  # While a shortage lasts, the full size is tried ever less often.
            self._batches_until_full_size = self._next_wait_batches
            self._next_wait_batches = min(2 * self._next_wait_batches, LONGEST_WAIT_BATCHES)
        self.token_limit = max(splittable_sizes) // 2
        torch.cuda.empty_cache()
        is_well_below_last_warning = self.token_limit < self._last_reported_limit * _WARN_BELOW_SHARE
        if is_well_below_last_warning:
            self._last_reported_limit = self.token_limit
            self.warn(
                "Out of memory. Until there is room, "
                f"batches are split into micro-batches of {self.token_limit:,} tokens."
            )
