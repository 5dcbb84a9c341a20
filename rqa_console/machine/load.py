"""How busy this machine is."""

import psutil

from rqa_console.machine.gpus import GB, read_card_loads
from rqa_console.workspace.views import Load


def read_loads() -> list[Load]:
    """Each GPU's load or, with no GPU, the CPU's since this thread's last reading."""
    memory = psutil.virtual_memory()
    cpu = Load("CPU", psutil.cpu_percent(), (memory.total - memory.available) / GB, memory.total / GB)
    return list(read_card_loads()) or [cpu]
