"""Keeping a long CPU run's memory flat, and its steps free of page faults."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

CPU_WORKER_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
"""glibc keeps the scraps that aligning a tensor leaves. They stop freed tensors from merging, so the heap grows.

It reads this only when a process starts.
"""


def tune_memory() -> None:
    """Affects the whole process, and must come before its first tensor operation."""
    # oneDNN keeps a kernel and its buffers for each shape that it sees, and nearly every piece has a new length.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands a piece's activations back to the kernel, and the next piece faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
