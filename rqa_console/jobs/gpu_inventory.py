"""Which GPUs each queued run may use, given the CUDA_VISIBLE_DEVICES that it was submitted with."""

import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile

from rqa_console.jobs.scheduler import Fail, Wait
from rqa_console.machine import cuda_probe
from rqa_console.machine.environment import environment_for, hides_all_gpus
from rqa_console.machine.gpus import CHECK_THE_DRIVER, USE_THE_CPU, Gpu, read_gpus
from rqa_console.workspace.record import LaunchEnvironment

PROBE_SECONDS = 60
_SECONDS_TO_WAIT_BEFORE_POLLING = 1.0


class GpuInventory:
    """The GPUs that a run's submitter could see, with their free memory.

    CUDA is asked once for each value of CUDA_VISIBLE_DEVICES. Free memory comes from NVML, and is cached until
    `expire_cache`.
    """

    def __init__(self) -> None:
        # By CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER: the visible UUIDs, a probe under way, or the probe's failure.
        self._probe_results: dict[tuple[str | None, str | None], list[str] | _CudaProbe | Fail] = {}
        self._nvml_gpus: dict[str, Gpu] | None = None  # By UUID, with their free memory. None until NVML is asked.

    def expire_cache(self) -> None:
        """Forget the GPUs' free memory and any failure to list the GPUs, so that both are asked for again."""
        self._nvml_gpus = None
        self._probe_results = {
            key: result for key, result in self._probe_results.items() if not isinstance(result, Fail)
        }

    def seen_by(self, launch_env: LaunchEnvironment) -> list[Gpu] | Wait | Fail:
        """The GPUs that are visible in this environment. Returns Wait until CUDA answers, and Fail if it cannot."""
        if hides_all_gpus(launch_env.visible_devices):
            return []
        uuids = self._visible_uuids(launch_env)
        if isinstance(uuids, Wait | Fail):
            return uuids
        if uuids and self._nvml_gpus is None:
            self._nvml_gpus = read_gpus()
        return [self._look_up_gpu(uuid) for uuid in uuids]

    def _visible_uuids(self, launch_env: LaunchEnvironment) -> list[str] | Wait | Fail:
        """The UUIDs of the GPUs that CUDA shows in this environment, or Wait or Fail if they are not known.

        The first call starts a probe, which asks CUDA from child processes. Later calls collect its answer and cache
        it.
        """
        key = (launch_env.visible_devices, launch_env.environment.get("CUDA_DEVICE_ORDER"))
        if key not in self._probe_results:
            self._probe_results[key] = _CudaProbe(launch_env)
        cached = self._probe_results[key]
        if not isinstance(cached, _CudaProbe):
            return cached
        result = cached.poll()
        if not isinstance(result, Wait):
            self._probe_results[key] = result
        return result

    def _look_up_gpu(self, uuid: str) -> Gpu:
        """Match a bare UUID from CUDA with NVML's entry, whose prefix says if it is a whole GPU or a MIG slice."""
        as_whole_gpu = f"GPU-{uuid}"
        as_slice = f"MIG-{uuid}"
        if not self._nvml_gpus:
            return Gpu(as_whole_gpu)
        if as_whole_gpu in self._nvml_gpus:
            return self._nvml_gpus[as_whole_gpu]
        return self._nvml_gpus.get(as_slice, Gpu(as_slice))  # NVML may not be allowed to list a GPU's slices.


class _CudaProbe:
    """Child processes that ask CUDA for its GPUs. A driver can hang, so they are polled after a short first wait."""

    def __init__(self, launch_env: LaunchEnvironment) -> None:
        """Start one process for all the visible GPUs and, on a machine with MIG slices, one more for each device."""
        self._visible_devices = launch_env.visible_devices
        self._deadline = time.monotonic() + PROBE_SECONDS
        self._main_process = _start_probe(launch_env, self._visible_devices)
        self._per_device_processes = [
            _start_probe(launch_env, device) for device in _devices_to_probe_alone(self._visible_devices)
        ]
        with suppress(subprocess.TimeoutExpired):
            self._main_process.wait(_SECONDS_TO_WAIT_BEFORE_POLLING)

    def poll(self) -> list[str] | Wait | Fail:
        """The UUIDs that CUDA listed. Returns Wait while the processes run, and Fail after an error or a timeout."""
        processes = [self._main_process, *self._per_device_processes]
        running = [process for process in processes if process.poll() is None]
        if running and time.monotonic() < self._deadline:
            return Wait("waiting for CUDA to list the GPUs")
        for process in running:
            process.kill()  # It is not waited for, since a process that is stuck in the driver does not die.

        if self._main_process in running:
            return _cuda_failure(f"no answer in {PROBE_SECONDS} seconds")
        if self._main_process.returncode:
            _, errors = self._main_process.communicate()
            last_error_line = errors.strip().rpartition("\n")[2]
            return _cuda_failure(last_error_line or f"the probe ended with status {self._main_process.returncode}")

        output = " ".join(process.communicate()[0] for process in processes if process not in running)
        uuids = list(dict.fromkeys(output.split()))
        if not uuids and read_gpus():  # NVML sees a GPU that CUDA does not.
            return _hidden_gpu_failure(self._visible_devices)
        return uuids


def _start_probe(launch_env: LaunchEnvironment, visible_devices: str | None) -> subprocess.Popen[str]:
    """Start a process that prints the UUIDs of the GPUs that CUDA shows under this CUDA_VISIBLE_DEVICES."""
    return subprocess.Popen(
        [sys.executable, "-I", cuda_probe.__file__],
        env=environment_for(launch_env, visible_devices),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def _devices_to_probe_alone(visible_devices: str | None) -> list[str]:
    """The devices that each need a process of their own, because an older driver shows a process one MIG slice only."""
    uuids = list(read_gpus())
    if not any(uuid.startswith("MIG-") for uuid in uuids):
        return []
    if visible_devices is None:
        return uuids
    # CUDA ignores everything from the first entry that names no device.
    return list(takewhile(lambda entry: not hides_all_gpus(entry), visible_devices.split(",")))


def _cuda_failure(cause: str) -> Fail:
    return Fail(f"CUDA could not list the GPUs ({cause}). {CHECK_THE_DRIVER} {USE_THE_CPU}")


def _hidden_gpu_failure(visible_devices: str | None) -> Fail:
    """The failure for a machine on which NVML lists a GPU and CUDA none. A run must not quietly use the CPU there."""
    hint = CHECK_THE_DRIVER
    if visible_devices:
        hint = f"Correct CUDA_VISIBLE_DEVICES={visible_devices}, and resume the run."
    return Fail(f"This machine has a GPU, but CUDA does not show it to this run. {hint} {USE_THE_CPU}")
