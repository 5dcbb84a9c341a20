"""Prints the UUID of each GPU that CUDA shows this process, or exits with the driver's error.

CUDA numbers GPUs differently from nvidia-smi and reads CUDA_VISIBLE_DEVICES once, so the only reliable way to learn
what a value of it means is to ask the driver, from a process of its own.
"""

import ctypes
import os
import sys
from uuid import UUID

# CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE: there is no GPU, and nothing is broken.
_NO_GPU_STATUSES = (34, 100)
_NOT_INITIALIZED = 3
_UUID_BYTES = 16


def is_driver_initialized() -> bool:
    """Whether this process has started CUDA's driver, after which a forked process cannot use a GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:  # The driver has not even been loaded.
        return False
    status = cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
    return status not in (_NOT_INITIALIZED, *_NO_GPU_STATUSES)


def visible_uuids() -> list[str]:
    """The UUIDs of the GPUs that CUDA shows, in its order. The list is empty if there is no driver or no GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []

    def check(status: int) -> None:
        """Exit with the error's name if a driver call failed."""
        if status:
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.byref(name))
            sys.exit(name.value.decode() if name.value else f"error {status}")

    status = cuda.cuInit(0)
    if status in _NO_GPU_STATUSES:
        return []
    check(status)

    count = ctypes.c_int()
    device = ctypes.c_int()
    uuid = ctypes.create_string_buffer(_UUID_BYTES)
    check(cuda.cuDeviceGetCount(ctypes.byref(count)))
    uuids = []
    for ordinal in range(count.value):
        check(cuda.cuDeviceGet(ctypes.byref(device), ordinal))
        check(cuda.cuDeviceGetUuid_v2(uuid, device))
        uuids.append(str(UUID(bytes=uuid.raw)))
    return uuids


if __name__ == "__main__":
    print(*visible_uuids())
