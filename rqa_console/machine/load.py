"""How busy this machine is."""

import psutil

from rqa_console.machine.gpus import GB, read_gpu_loads
from rqa_console.workspace.snapshot import Load


def read_loads() -> list[Load]:
    """Each GPU's load or, if there is no GPU, the CPU's average load since this thread's previous call."""
    memory = psutil.virtual_memory()
    cpu_load = Load("CPU", psutil.cpu_percent(), (memory.total - memory.available) / GB, memory.total / GB)
    return list(read_gpu_loads()) or [cpu_load]
