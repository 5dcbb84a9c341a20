"""The cards of this machine, and how full they are."""

import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import pynvml

from rqa_console.jobs import cuda_probe
from rqa_console.jobs.launch import environment_for
from rqa_console.jobs.scheduler import Gpu
from rqa_console.workspace.record import Setting

_GB = 1 << 30


class Inventory:
    def __init__(self) -> None:
        self._visible: dict[tuple[str | None, str | None], list[str]] = {}
        self._cards: dict[str, Gpu] | None = None

    def forget_readings(self) -> None:
        self._cards = None

    def seen_by(self, setting: Setting) -> list[Gpu]:
        key = setting.visible_devices, setting.environment.get("CUDA_DEVICE_ORDER")
        if key not in self._visible:
            self._visible[key] = subprocess.run(
                [sys.executable, "-I", cuda_probe.__file__],
                env=environment_for(setting, setting.visible_devices),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            ).stdout.split()
        if self._visible[key] and self._cards is None:
            self._cards = _read_cards()
        return [self._card(uuid) for uuid in self._visible[key]]

    def _card(self, uuid: str) -> Gpu:
        if not self._cards:
            return Gpu(f"GPU-{uuid}")
        return self._cards.get(f"GPU-{uuid}", Gpu(f"MIG-{uuid}"))  # NVML lists only whole cards.


def _read_cards() -> dict[str, Gpu]:
    cards = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # One card may be off limits, or not report its memory.
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                cards[uuid] = Gpu(uuid, index)
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                cards[uuid] = Gpu(uuid, index, memory.free / _GB, memory.total / _GB)
        pynvml.nvmlShutdown()
    return cards


class Driver(NamedTuple):
    version: str
    cuda: str
    """The newest CUDA that it supports."""


def read_driver() -> Driver | None:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
        driver = Driver(pynvml.nvmlSystemGetDriverVersion(), f"{major}.{rest // 10}")
        pynvml.nvmlShutdown()
        return driver
    return None
