"""The cards of this machine, and how full they are."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from rqa_console.jobs import cuda_probe
from rqa_console.jobs.launch import environment_for
from rqa_console.jobs.scheduler import Fail, Gpu, Wait
from rqa_console.workspace.record import Setting

PROBE_SECONDS = 60
CHECK_THE_DRIVER = "See whether nvidia-smi works. After a driver update, the machine needs a reboot."
USE_THE_CPU = "For the CPU, set use = [] under [gpus] in rqa.toml."
_BLOCKING_SECONDS = 1.0
_GB = 1 << 30


def hides_all_cards(visible_devices: str | None) -> bool:
    """People and clusters say so in many ways: an empty value, -1, NoDevFiles."""
    return visible_devices is not None and not re.match(r"\s*(\d|GPU-|MIG-)", visible_devices)


class _Probe:
    """A process that asks CUDA for its cards. A driver can hang, so only its first moment is waited for."""

    def __init__(self, setting: Setting) -> None:
        self._visible_devices = setting.visible_devices
        self._deadline = time.monotonic() + PROBE_SECONDS
        self._process = subprocess.Popen(
            [sys.executable, "-I", cuda_probe.__file__],
            env=environment_for(setting, setting.visible_devices),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_BLOCKING_SECONDS)

    def answer(self) -> list[str] | Wait | Fail:
        if self._process.poll() is not None:
            uuids, errors = self._process.communicate()
            if not self._process.returncode:
                return uuids.split() or (self._no_card_is_shown() if _read_cards() else [])
            cause = errors.strip().rpartition("\n")[2] or f"its probe ended with status {self._process.returncode}"
        elif time.monotonic() < self._deadline:
            return Wait("waiting for CUDA to list the GPUs")
        else:
            self._process.kill()  # And no wait, since a process that is stuck in the driver does not die.
            cause = f"no answer in {PROBE_SECONDS} seconds"
        return Fail(f"CUDA could not list the GPUs ({cause}). {CHECK_THE_DRIVER} {USE_THE_CPU}")

    def _no_card_is_shown(self) -> Fail:
        named = self._visible_devices
        mend = f"Correct CUDA_VISIBLE_DEVICES={named}, and resume the run." if named else CHECK_THE_DRIVER
        return Fail(f"This machine has a GPU, but CUDA shows the run none. {mend} {USE_THE_CPU}")


class Inventory:
    """Which cards a submitter could see, asked once for each value of CUDA_VISIBLE_DEVICES, and their free memory."""

    def __init__(self) -> None:
        self._visible: dict[tuple[str | None, str | None], list[str] | _Probe | Fail] = {}
        self._cards: dict[str, Gpu] | None = None

    def forget_readings(self) -> None:
        """And failures, so that the next run asks again."""
        self._cards = None
        self._visible = {key: known for key, known in self._visible.items() if not isinstance(known, Fail)}

    def seen_by(self, setting: Setting) -> list[Gpu] | Wait | Fail:
        if hides_all_cards(setting.visible_devices):
            return []
        key = setting.visible_devices, setting.environment.get("CUDA_DEVICE_ORDER")
        if key not in self._visible:
            self._visible[key] = _Probe(setting)
        known = self._visible[key]
        if isinstance(known, _Probe):
            if isinstance(answer := known.answer(), Wait):
                return answer
            known = self._visible[key] = answer
        if isinstance(known, Fail):
            return known
        if known and self._cards is None:
            self._cards = _read_cards()
        return [self._card(uuid) for uuid in known]

    def _card(self, uuid: str) -> Gpu:
        if not self._cards:
            return Gpu(f"GPU-{uuid}")
        # NVML may not be allowed to list a card's slices.
        return self._cards.get(f"GPU-{uuid}") or self._cards.get(f"MIG-{uuid}", Gpu(f"MIG-{uuid}"))


def _read_cards() -> dict[str, Gpu]:
    cards = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # One card may be off limits.
                for handle in _card_and_slices(pynvml.nvmlDeviceGetHandleByIndex(index)):
                    uuid = pynvml.nvmlDeviceGetUUID(handle)
                    cards[uuid] = Gpu(uuid, index)
                    with suppress(pynvml.NVMLError):  # It may not report its memory.
                        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                        cards[uuid] = Gpu(uuid, index, memory.free / _GB, memory.total / _GB)
        pynvml.nvmlShutdown()
    return cards


def _card_and_slices(card: Any) -> Iterator[Any]:
    yield card
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(pynvml.NVMLError):  # An empty slot.
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)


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
