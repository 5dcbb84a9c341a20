"""Prints the UUID of each card that CUDA shows this process.

CUDA numbers cards differently from nvidia-smi and reads CUDA_VISIBLE_DEVICES once, so the only sure way to learn
what a value of it means is to ask the driver, from a process of its own.
"""

import ctypes
from uuid import UUID


def visible_uuids() -> list[str]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    uuids = []
    for ordinal in range(count.value):
        if not cuda.cuDeviceGet(ctypes.byref(device), ordinal) and not cuda.cuDeviceGetUuid_v2(uuid, device):
            uuids.append(str(UUID(bytes=uuid.raw)))
    return uuids


if __name__ == "__main__":
    print(*visible_uuids())
