"""The dispatcher and the local back end, with a made-up GPU."""

import threading

import psutil

from rqa_console.jobs.dispatcher import Dispatcher
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.local import LocalBackend
from rqa_console.jobs.scheduler import Start
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import Config
from rqa_console.workspace.folder_scan import FolderScan
from tests.support.processes import processes_of
from tests.support.runs import add, ended_run, queued_run, started, stepped, until


class MadeUpGpus(GpuInventory):
    free_gb = 1

    def seen_by(self, launch_env):
        return [Gpu("GPU-made-up", 0, self.free_gb, 80)]


def test_a_run_waits_for_a_gpu_and_is_then_given_it_by_uuid(lab, workspace, paused, small):
    lab.submit("finetune", **small, epochs=10_000)
    gpus = MadeUpGpus()
    dispatcher = threading.Thread(target=Dispatcher(workspace, gpus).serve, daemon=True)
    paused.release()
    dispatcher.start()
    until(lambda: "waiting for 4 GB" in next(workspace.runs.glob("0*/events.jsonl")).read_text())
    assert lab.run(1).activity == "waiting for 4 GB to come free on GPU 0"
    gpus.free_gb = 70
    worker = psutil.Process(until(lambda: lab.run(1).pid))
    assert worker.environ()["CUDA_VISIBLE_DEVICES"] == "GPU-made-up"
    assert "cannot use its GPU" in lab.wait(1)[0].error
    dispatcher.join()


def test_a_gpu_is_shared_only_once_its_run_has_taken_its_memory(workspace):
    gpus = MadeUpGpus()
    gpus.free_gb = 4.5
    scan = FolderScan(workspace)
    config = Config(gpus={"runs_per_gpu": 4})
    first = add(queued_run(workspace), *started())
    second = queued_run(workspace)
    lease = first.lease()
    assert lease.acquire()
    try:
        lease.start_heartbeat("GPU-made-up")
        scan.refresh()
        backend = LocalBackend(workspace, scan, gpus)
        assert "waiting for 4 GB" in backend.decide([second], config)[2].reason
        add(first, stepped(1))
        assert backend.decide([second], config) == {2: Start("GPU-made-up")}
    finally:
        lease.release()


def test_a_child_fails_with_its_parent_and_the_dispatcher_exits_when_idle(lab, workspace):
    parent = ended_run(workspace, status="failed", error="No luck.")
    queued_run(workspace, parents=[queued_run(workspace, parents=[parent])])
    child, grandchild = lab.wait(2, 3)
    assert (child.status, grandchild.status) == ("failed", "failed")
    assert "run 1, failed" in child.error
    until(lambda: not processes_of(workspace.root, "dispatcher"))


def test_a_broken_settings_file_holds_the_queue_and_says_why(lab, workspace):
    workspace.config.write_text("[gpus]\nruns_per_card = 2\n")
    queued_run(workspace)
    lab.restart_queue()
    assert "unknown key gpus.runs_per_card" in until(lambda: lab.run(1).activity)
