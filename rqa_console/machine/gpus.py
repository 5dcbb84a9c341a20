"""This machine's NVIDIA cards and driver, as NVML reports them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import pynvml

from rqa_console.machine.torch_builds import Capability
from rqa_console.workspace.views import Load

CHECK_THE_DRIVER = "See whether nvidia-smi works. After a driver update, the machine needs a reboot."
USE_THE_CPU = "For the CPU, set use = [] under [gpus] in rqa.toml."
GB = 1 << 30


@dataclass(frozen=True)
class Gpu:
    """A card, or a slice of one (MIG)."""

    uuid: str
    index: int | None = None
    """Its number in nvidia-smi, which the slices of a card (MIG) share. Like the memory, it may be unknown."""
    free_gb: float | None = None
    total_gb: float | None = None

    @property
    def label(self) -> str:
        return self.uuid if self.index is None or self.uuid.startswith("MIG-") else f"GPU {self.index}"


class Driver(NamedTuple):
    version: str
    cuda: str
    """The newest CUDA that it supports."""
    capabilities: tuple[Capability, ...] = ()
    """The compute capability of each of its GPUs."""


def read_cards() -> dict[str, Gpu]:
    """Each card and slice by its UUID, with its free memory."""
    cards = {}
    for index, card in _handles():
        with suppress(pynvml.NVMLError):
            for handle in _card_and_slices(card):
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                cards[uuid] = Gpu(uuid, index)
                with suppress(pynvml.NVMLError):  # It may not report its memory.
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                    cards[uuid] = Gpu(uuid, index, memory.free / GB, memory.total / GB)
    return cards


def read_card_loads() -> Iterator[Load]:
    for index, card in _handles():
        busy = None
        with suppress(pynvml.NVMLError):
            busy = pynvml.nvmlDeviceGetUtilizationRates(card).gpu
        with suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(card)
            yield Load(f"GPU {index}", busy, memory.used / GB, memory.total / GB)


def read_driver() -> Driver | None:
    with suppress(pynvml.NVMLError):
        _start_nvml()
        major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
        return Driver(pynvml.nvmlSystemGetDriverVersion(), f"{major}.{rest // 10}", tuple(_capabilities()))
    return None


def _capabilities() -> Iterator[Capability]:
    for _, card in _handles():
        with suppress(pynvml.NVMLError):
            yield pynvml.nvmlDeviceGetCudaComputeCapability(card)


@cache
def _start_nvml() -> None:
    """NVML is left open, because starting it can take a second. A failure is not cached."""
    pynvml.nvmlInit()


def _handles() -> Iterator[tuple[int, Any]]:
    with suppress(pynvml.NVMLError):
        _start_nvml()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # One card may be off limits.
                yield index, pynvml.nvmlDeviceGetHandleByIndex(index)


def _card_and_slices(card: Any) -> Iterator[Any]:
    yield card
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(pynvml.NVMLError):  # An empty slot.
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)
