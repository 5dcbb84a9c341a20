"""How runs share a device. A run's number of threads decides its rounding, so it never depends on the other runs."""

import os
from collections.abc import Mapping
from functools import cache

SMALL_RUNS_PER_DEVICE = 4
_THREAD_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")  # torch prefers the first.


@cache
def count_cores() -> int:
    """The physical cores that this process may use."""
    import psutil

    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it.
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores


def threads_of_small_run(environment: Mapping[str, str], cores: int) -> int:
    """The threads for a small model on the CPU: what the run's variables say, or else its share of the cores."""
    for name in _THREAD_VARIABLES:
        value = environment.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    return max(1, cores // SMALL_RUNS_PER_DEVICE)
