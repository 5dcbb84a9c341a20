"""Which cards each queued run may use, given the CUDA_VISIBLE_DEVICES that it was submitted with."""

import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile

from rqa_console.jobs.scheduler import Fail, Wait
from rqa_console.machine import cuda_probe
from rqa_console.machine.environment import environment_for, hides_all_cards
from rqa_console.machine.gpus import CHECK_THE_DRIVER, USE_THE_CPU, Gpu, read_cards
from rqa_console.workspace.record import LaunchEnvironment

PROBE_SECONDS = 60
_BLOCKING_SECONDS = 1.0


def _start_probe(setting: LaunchEnvironment, visible_devices: str | None) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-I", cuda_probe.__file__],
        env=environment_for(setting, visible_devices),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def _to_probe_singly(visible_devices: str | None) -> list[str]:
    """The devices that each need a process of their own, because an older driver shows a process one MIG slice only."""
    uuids = list(read_cards())
    if not any(uuid.startswith("MIG-") for uuid in uuids):
        return []
    if visible_devices is None:
        return uuids
    # CUDA ignores everything from the first entry that names no device.
    return list(takewhile(lambda entry: not hides_all_cards(entry), visible_devices.split(",")))


class _Probe:
    """Processes that ask CUDA for its GPUs. A driver can hang, so only their first moment is waited for."""

    def __init__(self, setting: LaunchEnvironment) -> None:
        self._visible_devices = setting.visible_devices
        self._deadline = time.monotonic() + PROBE_SECONDS
        self._process = _start_probe(setting, setting.visible_devices)
        self._single_devices = [_start_probe(setting, uuid) for uuid in _to_probe_singly(setting.visible_devices)]
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_BLOCKING_SECONDS)

    def answer(self) -> list[str] | Wait | Fail:
        processes = [self._process, *self._single_devices]
        running = [process for process in processes if process.poll() is None]
        if running and time.monotonic() < self._deadline:
            return Wait("waiting for CUDA to list the GPUs")
        for process in running:
            process.kill()  # And no wait, since a process that is stuck in the driver does not die.
        if self._process in running:
            cause = f"no answer in {PROBE_SECONDS} seconds"
        elif self._process.returncode:
            _, errors = self._process.communicate()
            cause = errors.strip().rpartition("\n")[2] or f"its probe ended with status {self._process.returncode}"
        else:
            listed = " ".join(process.communicate()[0] for process in processes if process not in running)
            uuids = list(dict.fromkeys(listed.split()))
            if not uuids and read_cards():
                return self._no_card_is_shown()
            return uuids
        return Fail(f"CUDA could not list the GPUs ({cause}). {CHECK_THE_DRIVER} {USE_THE_CPU}")

    def _no_card_is_shown(self) -> Fail:
        named = self._visible_devices
        mend = f"Correct CUDA_VISIBLE_DEVICES={named}, and resume the run." if named else CHECK_THE_DRIVER
        return Fail(f"This machine has a GPU, but CUDA shows the run none. {mend} {USE_THE_CPU}")


class GpuInventory:
    """Which cards a submitter could see, asked once for each value of CUDA_VISIBLE_DEVICES, and their free memory."""

    def __init__(self) -> None:
        self._visible: dict[tuple[str | None, str | None], list[str] | _Probe | Fail] = {}
        self._cards: dict[str, Gpu] | None = None

    def forget_readings(self) -> None:
        """And failures, so that the next run asks again."""
        self._cards = None
        self._visible = {key: known for key, known in self._visible.items() if not isinstance(known, Fail)}

    def seen_by(self, setting: LaunchEnvironment) -> list[Gpu] | Wait | Fail:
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
            self._cards = read_cards()
        return [self._card(uuid) for uuid in known]

    def _card(self, uuid: str) -> Gpu:
        if not self._cards:
            return Gpu(f"GPU-{uuid}")
        # NVML may not be allowed to list a card's slices.
        return self._cards.get(f"GPU-{uuid}") or self._cards.get(f"MIG-{uuid}", Gpu(f"MIG-{uuid}"))
