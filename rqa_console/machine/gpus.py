"""This machine's NVIDIA GPUs and driver, as NVML reports them, and how busy its devices are."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import psutil
import pynvml

from rqa_console.machine.torch_builds import Capability
from rqa_console.workspace.snapshot import Load

CHECK_THE_DRIVER = "See whether nvidia-smi works. After a driver update, the machine needs a reboot."
USE_THE_CPU = "To run on the CPU instead, set use = [] under [gpus] in rqa.toml."
GB = 1 << 30


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or a MIG slice of one."""

    uuid: str
    index: int | None = None
    """The GPU's number in nvidia-smi, which its slices share. Like the memory, it may be unknown."""
    free_gb: float | None = None
    total_gb: float | None = None
    is_exclusive: bool = False
    """Whether the GPU's compute mode lets only one process use it."""

    @property
    def label(self) -> str:
        """What messages call the GPU: its number if that identifies it, and otherwise its UUID."""
        if self.index is None or self.uuid.startswith("MIG-"):
            return self.uuid
        return f"GPU {self.index}"


class Driver(NamedTuple):
    """The installed NVIDIA driver."""

    version: str
    cuda: str
    """The newest CUDA version that the driver supports."""
    capabilities: tuple[Capability, ...] = ()
    """The compute capability of each GPU."""


def read_gpus() -> dict[str, Gpu]:
    """Each GPU and MIG slice by its UUID, with its free memory."""
    gpus = {}
    for index, gpu_handle in _gpu_handles():
        is_exclusive = False
        with suppress(pynvml.NVMLError):
            is_exclusive = pynvml.nvmlDeviceGetComputeMode(gpu_handle) == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
        with suppress(pynvml.NVMLError):
            for handle in _with_slice_handles(gpu_handle):
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                try:
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                    gpus[uuid] = Gpu(uuid, index, memory.free / GB, memory.total / GB, is_exclusive)
                except pynvml.NVMLError:  # Not every device reports its memory.
                    gpus[uuid] = Gpu(uuid, index, is_exclusive=is_exclusive)
    return gpus


def read_loads() -> list[Load]:
    """Each GPU's utilization and memory use or, with no GPU, the CPU's since this thread's previous call."""
    memory = psutil.virtual_memory()
    cpu_load = Load("CPU", psutil.cpu_percent(), (memory.total - memory.available) / GB, memory.total / GB)
    return list(_read_gpu_loads()) or [cpu_load]


def _read_gpu_loads() -> Iterator[Load]:
    """Yield each GPU's utilization and memory use. A GPU that does not report its memory is left out."""
    for index, handle in _gpu_handles():
        percent_busy = None
        with suppress(pynvml.NVMLError):
            percent_busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
        with suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            yield Load(f"GPU {index}", percent_busy, memory.used / GB, memory.total / GB)


def read_driver() -> Driver | None:
    """The NVIDIA driver, or None if there is none that works."""
    with suppress(pynvml.NVMLError):
        _start_nvml()
        major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)  # 12060 means CUDA 12.6.
        minor = rest // 10
        return Driver(pynvml.nvmlSystemGetDriverVersion(), f"{major}.{minor}", tuple(_compute_capabilities()))
    return None


def _compute_capabilities() -> Iterator[Capability]:
    for _, handle in _gpu_handles():
        with suppress(pynvml.NVMLError):
            yield pynvml.nvmlDeviceGetCudaComputeCapability(handle)


@cache
def _start_nvml() -> None:
    """Initialize NVML once and leave it open, because starting it can take a second. A failure is not cached."""
    pynvml.nvmlInit()


def _gpu_handles() -> Iterator[tuple[int, Any]]:
    """Yield the index and the NVML handle of each whole GPU, or nothing if there is no working driver."""
    with suppress(pynvml.NVMLError):
        _start_nvml()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # This user may have no access to one of the GPUs.
                yield index, pynvml.nvmlDeviceGetHandleByIndex(index)


def _with_slice_handles(gpu_handle: Any) -> Iterator[Any]:
    """Yield a GPU's NVML handle, and then the handle of each of its MIG slices."""
    yield gpu_handle
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu_handle)):
        with suppress(pynvml.NVMLError):  # An empty slot.
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu_handle, slot)
