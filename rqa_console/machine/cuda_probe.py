"""Prints the UUID of each card that CUDA shows this process, or exits with the driver's error.

CUDA numbers cards differently from nvidia-smi and reads CUDA_VISIBLE_DEVICES once, so the only sure way to learn
what a value of it means is to ask the driver, from a process of its own.
"""

import ctypes
import sys
from uuid import UUID

# CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE: there is no card, and nothing is broken.
_NO_CARD = (34, 100)


def visible_uuids() -> list[str]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []

    def check(status: int) -> None:
        if status:
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.byref(name))
            sys.exit(name.value.decode() if name.value else f"error {status}")

    if (status := cuda.cuInit(0)) in _NO_CARD:
        return []
    check(status)
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    check(cuda.cuDeviceGetCount(ctypes.byref(count)))
    uuids = []
    for ordinal in range(count.value):
        check(cuda.cuDeviceGet(ctypes.byref(device), ordinal))
        check(cuda.cuDeviceGetUuid_v2(uuid, device))
        uuids.append(str(UUID(bytes=uuid.raw)))
    return uuids


if __name__ == "__main__":
    print(*visible_uuids())
