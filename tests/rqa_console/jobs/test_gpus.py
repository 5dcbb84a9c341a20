"""Finding cards, through the real probe and a made-up driver library."""

import shutil
import subprocess
import threading
from types import SimpleNamespace

import pynvml
import pytest

from rqa_console.jobs import gpu_inventory
from rqa_console.jobs.dispatcher import Dispatcher
from rqa_console.jobs.scheduler import Fail, Start, Wait, Waiting, schedule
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
    """Has one card, which torch cannot use. Call it with the status that cuInit is to give."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    status = tmp_path / "status"
    command = ["cc", "-shared", "-fPIC", "-w", f'-DSTATUS_FILE="{status}"', "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    status.write_text("0")
    return lambda value: status.write_text(str(value))


def settled(inventory, workspace):
    inventory.forget_readings()
    until(lambda: not isinstance(inventory.seen_by(current_environment(workspace)), Wait))
    return inventory.seen_by(current_environment(workspace))


def test_a_failure_is_not_taken_for_having_no_card_and_is_not_remembered(driver, workspace):
    inventory = gpu_inventory.GpuInventory()
    driver(999)
    assert "CUDA_ERROR_UNKNOWN" in settled(inventory, workspace).reason
    driver(0)
    assert [card.uuid[4:] for card in settled(inventory, workspace)] == [UUID]


def test_a_driver_with_no_card_means_the_cpu(driver, workspace, monkeypatch):
    monkeypatch.setattr(gpu_inventory, "read_cards", dict)
    driver(100)
    assert settled(gpu_inventory.GpuInventory(), workspace) == []


@pytest.mark.parametrize(
    ("visible", "mend"), [("3", "Correct CUDA_VISIBLE_DEVICES=3"), (None, "nvidia-smi"), ("-1", None)]
)
def test_a_machine_with_a_card_uses_its_cpu_only_on_purpose(driver, workspace, monkeypatch, visible, mend):
    driver(100)
    monkeypatch.setattr(gpu_inventory, "read_cards", lambda: {"GPU-a": Gpu("GPU-a", 0)})
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = settled(gpu_inventory.GpuInventory(), workspace)
    assert mend in found.reason if mend else found == []


def test_one_failure_costs_one_run():
    broken = Fail("CUDA could not list the GPUs")
    queue = [Waiting(1, broken, parents={9: "running"}), Waiting(2, broken), Waiting(3, broken), Waiting(4)]
    decisions = schedule(queue, [], GpuPolicy())
    assert (type(decisions[1]), decisions[2], 3 in decisions, decisions[4]) == (Wait, broken, False, Start(None))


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
    assert (lab.run(1).status, "no answer in 60 seconds" in lab.run(1).error) == ("failed", True)


def test_a_run_whose_card_torch_cannot_use_fails_and_can_be_resumed_on_the_cpu(driver, lab, workspace, small):
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=1))
    assert (run.status, run.step) == ("failed", 0)
    assert "cannot use its GPU" in run.error
    assert "use = []" in run.error
    driver(HANG)
    workspace.config.write_text("[gpus]\nuse = []\n")
    assert lab.wait(*lab.resume(run))[0].status == "done"


def test_a_cards_number_names_its_slices(driver, workspace, monkeypatch):
    def slice_of(card, slot):
        if slot != 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-{UUID}" if card == "GPU-1" else "MIG-other"

    for name, stand_in in {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": lambda index: f"GPU-{index}",
        "DeviceGetUUID": lambda handle: handle,
        "DeviceGetMemoryInfo": lambda handle: SimpleNamespace(free=9 << 30, total=10 << 30),
        "DeviceGetMaxMigDeviceCount": lambda card: 7,
        "DeviceGetMigDeviceHandleByIndex": slice_of,
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", stand_in)
    queue = [Waiting(1, settled(gpu_inventory.GpuInventory(), workspace))]
    assert schedule(queue, [], GpuPolicy(use=[1])) == {1: Start(f"MIG-{UUID}")}
    assert f"which holds MIG-{UUID}" in schedule(queue, [], GpuPolicy(use=[0]))[1].reason


@pytest.mark.parametrize(("named", "usable"), [(None, "123"), ("23", "23"), ("3", "3")])
def test_every_slice_is_found_though_a_process_sees_only_one(driver, workspace, monkeypatch, named, usable):
    slices = {number: f"MIG-{UUID.replace('1', number)}" for number in "123"}
    cards = {uuid: Gpu(uuid, 0) for uuid in ["GPU-a", *slices.values()]}
    monkeypatch.setattr(gpu_inventory, "read_cards", lambda: cards)
    if named:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(slices[number] for number in named))
    found = settled(gpu_inventory.GpuInventory(), workspace)
    assert [card.uuid for card in found] == [slices[number] for number in usable]
