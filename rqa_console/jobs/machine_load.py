"""How busy this machine's GPUs and CPU are."""

from contextlib import suppress

import psutil
import pynvml

from rqa_console.workspace.views import Load

_GB = 1 << 30


class Gauges:
    def __init__(self) -> None:
        self._cards = 0
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()  # Left open: starting it can take a second.
            self._cards = pynvml.nvmlDeviceGetCount()

    def read(self) -> list[Load]:
        """Each GPU or, with none, the CPU since the last reading."""
        cards = []
        for index in range(self._cards):
            with suppress(pynvml.NVMLError):  # One card may be off limits.
                handle, busy = pynvml.nvmlDeviceGetHandleByIndex(index), None
                with suppress(pynvml.NVMLError):
                    busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                cards.append(Load(f"GPU {index}", busy, memory.used / _GB, memory.total / _GB))
        if cards:
            return cards
        memory = psutil.virtual_memory()
        return [Load("CPU", psutil.cpu_percent(), (memory.total - memory.available) / _GB, memory.total / _GB)]
