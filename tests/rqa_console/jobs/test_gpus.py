"""Finding GPUs, through the real probe and a made-up driver library."""

import shutil
import subprocess
import threading
from types import SimpleNamespace

import pynvml
import pytest

from rqa_console.jobs import gpu_inventory
from rqa_console.jobs.dispatcher import Dispatcher
from rqa_console.jobs.scheduler import Fail, QueuedRun, Start, Wait, schedule
from rqa_console.machine.environment import current_environment
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import GpuPolicy
from tests.support.runs import queued_run, until

UUID = "01010101-0101-0101-0101-010101010101"
HANG = -1
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int cuInit(unsigned flags) {
    int status = 0;
    fscanf(fopen(STATUS_FILE, "r"), "%d", &status);
    if (status < 0) sleep(600);
    return status;
}
int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_UNKNOWN"; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) {  // Like an older driver, it shows only the first slice named.
    char *named = getenv("CUDA_VISIBLE_DEVICES");
    memset(uuid, named && !strncmp(named, "MIG-0", 5) ? named[5] - '0' : 1, 16);
    return 0;
}
"""


@pytest.fixture
def driver(workspace, tmp_path, monkeypatch):
    """A made-up driver with one GPU, which torch cannot use. Call it to set the status that cuInit returns."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    status = tmp_path / "status"
    command = ["cc", "-shared", "-fPIC", "-w", f'-DSTATUS_FILE="{status}"', "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    status.write_text("0")
    return lambda value: status.write_text(str(value))


def wait_for_gpus(inventory, workspace):
    """Probe anew, and return the visible GPUs or the failure once CUDA has answered."""
    inventory.expire_cache()
    until(lambda: not isinstance(inventory.seen_by(current_environment(workspace)), Wait))
    return inventory.seen_by(current_environment(workspace))


def test_a_failure_is_not_taken_for_having_no_gpu_and_is_not_remembered(driver, workspace):
    inventory = gpu_inventory.GpuInventory()
    driver(999)
    assert "CUDA_ERROR_UNKNOWN" in wait_for_gpus(inventory, workspace).reason
    driver(0)
    assert [gpu.uuid[4:] for gpu in wait_for_gpus(inventory, workspace)] == [UUID]


def test_a_driver_with_no_gpu_means_the_cpu(driver, workspace, monkeypatch):
    monkeypatch.setattr(gpu_inventory, "read_gpus", dict)
    driver(100)
    assert wait_for_gpus(gpu_inventory.GpuInventory(), workspace) == []


@pytest.mark.parametrize(
    ("visible", "hint"), [("3", "Correct CUDA_VISIBLE_DEVICES=3"), (None, "nvidia-smi"), ("-1", None)]
)
def test_a_machine_with_a_gpu_uses_its_cpu_only_on_purpose(driver, workspace, monkeypatch, visible, hint):
    driver(100)
    monkeypatch.setattr(gpu_inventory, "read_gpus", lambda: {"GPU-a": Gpu("GPU-a", 0)})
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    result = wait_for_gpus(gpu_inventory.GpuInventory(), workspace)
    if hint:
        assert hint in result.reason
    else:
        assert result == []


def test_one_failure_costs_one_run():
    broken = Fail("CUDA could not list the GPUs")
    queue = [QueuedRun(1, broken, parents={9: "running"}), QueuedRun(2, broken), QueuedRun(3, broken), QueuedRun(4)]
    decisions = schedule(queue, [], GpuPolicy())
    assert type(decisions[1]) is Wait
    assert decisions[2] == broken
    assert 3 not in decisions
    assert decisions[4] == Start(None)


def test_a_hung_driver_fails_its_run_and_holds_up_no_other(driver, lab, workspace, paused, small, monkeypatch):
    driver(HANG)
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(gpu_inventory, "time", clock)
    hung = queued_run(workspace)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    lab.submit("finetune", **small, max_steps=1)
    other = next(workspace.runs.glob("0002-*")) / "events.jsonl"
    dispatcher = threading.Thread(target=Dispatcher(workspace, gpu_inventory.GpuInventory()).serve, daemon=True)
    paused.release()
    dispatcher.start()
    until(lambda: '"done"' in other.read_text())
    assert hung.last_event().reason == "waiting for CUDA to list the GPUs"
    clock.monotonic = lambda: gpu_inventory.PROBE_SECONDS
    dispatcher.join()
    assert lab.run(1).status == "failed"
    assert "no answer in 60 seconds" in lab.run(1).error


def test_a_run_whose_gpu_torch_cannot_use_fails_and_can_be_resumed_on_the_cpu(driver, lab, workspace, small):
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=1))
    assert (run.status, run.step) == ("failed", 0)
    assert "cannot use its GPU" in run.error
    assert "use = []" in run.error
    driver(HANG)
    workspace.config.write_text("[gpus]\nuse = []\n")
    assert lab.wait(*lab.resume(run))[0].status == "done"


def test_a_gpus_number_names_its_slices(driver, workspace, monkeypatch):
    def slice_of(gpu, slot):
        if slot != 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-{UUID}" if gpu == "GPU-1" else "MIG-other"

    for name, stand_in in {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": lambda index: f"GPU-{index}",
        "DeviceGetUUID": lambda handle: handle,
        "DeviceGetMemoryInfo": lambda handle: SimpleNamespace(free=9 << 30, total=10 << 30),
        "DeviceGetMaxMigDeviceCount": lambda gpu: 7,
        "DeviceGetMigDeviceHandleByIndex": slice_of,
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", stand_in)
    queue = [QueuedRun(1, wait_for_gpus(gpu_inventory.GpuInventory(), workspace))]
    assert schedule(queue, [], GpuPolicy(use=[1])) == {1: Start(f"MIG-{UUID}")}
    assert f"which holds MIG-{UUID}" in schedule(queue, [], GpuPolicy(use=[0]))[1].reason


@pytest.mark.parametrize(("named", "usable"), [(None, "123"), ("23", "23"), ("3", "3")])
def test_every_slice_is_found_though_a_process_sees_only_one(driver, workspace, monkeypatch, named, usable):
    slices = {number: f"MIG-{UUID.replace('1', number)}" for number in "123"}
    gpus = {uuid: Gpu(uuid, 0) for uuid in ["GPU-a", *slices.values()]}
    monkeypatch.setattr(gpu_inventory, "read_gpus", lambda: gpus)
    if named:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(slices[number] for number in named))
    result = wait_for_gpus(gpu_inventory.GpuInventory(), workspace)
    assert [gpu.uuid for gpu in result] == [slices[number] for number in usable]
