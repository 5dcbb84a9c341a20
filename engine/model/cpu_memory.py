"""Allocator settings that keep a long CPU run's memory from growing, and its steps free of page faults."""

import ctypes
import os
import platform

# Options of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_HEAP_BLOCK_BYTES = 32 << 20
_NEVER_TRIM = (1 << 31) - 1

CPU_WORKER_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
"""Turns off glibc's caches of small blocks. glibc reads this variable only when a process starts.

The caches keep the small blocks that aligning a tensor leaves over. Those stop freed tensors from merging, so the
heap grows.
"""


def tune_memory() -> None:
    """Configure oneDNN's cache and glibc's allocator for the whole process. Call it before any tensor operation."""
    # oneDNN keeps a kernel and its buffers for each shape that it sees, and nearly every micro-batch has a new length.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands a micro-batch's activations back to the kernel, and the next one faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _NEVER_TRIM)
