"""Workers that are forked from a process that has imported torch, and small runs side by side."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rqa_console.jobs import worker_starter
from rqa_console.jobs.launch import worker_launch
from rqa_console.jobs.worker_starter import WorkerStarter
from rqa_console.machine.cores import threads_of_small_run
from rqa_console.workspace.run_folder import RunFolder
from tests.support.models import save_model
from tests.support.processes import QUICK_WORKER, processes_of
from tests.support.runs import until


@pytest.fixture
def starter(workspace, paused):
    starter = WorkerStarter(workspace)
    yield starter
    starter.close()


def folder_of(run):
    return RunFolder(run.id, run.folder)


def ready_server(starter, workspace, run, uses_gpu=False):
    """Starts the server for a run, and returns its process once it takes requests."""
    starter.prepare_for(folder_of(run), uses_gpu)
    until(lambda: starter._find_server(worker_launch(workspace, folder_of(run), uses_gpu)).was_ready)
    (server,) = processes_of(workspace.root, "worker")
    return server


def exit_status(worker):
    until(lambda: worker.poll() is not None)
    return worker.poll()


def test_a_forked_run_beside_another_has_the_weights_of_one_that_ran_alone(lab, workspace, starter, small, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    workspace.config.write_text("[cache]\nlogits_gb = 0\n")
    alone, forked, other = (lab.submit("finetune", **small, max_steps=4, seed=seed) for seed in (1, 1, 2))
    first = starter.start(folder_of(alone), None)
    starter.prepare_for(folder_of(forked), uses_gpu=False)
    assert exit_status(first) == 0
    server = ready_server(starter, workspace, forked)
    workers = [starter.start(folder_of(run), None) for run in (other, forked)]
    until(lambda: len(server.children()) == 2)
    assert [exit_status(worker) for worker in workers] == [0, 0]

    alone, forked, other = ((run.folder / "best/model.safetensors").read_bytes() for run in (alone, forked, other))
    assert forked == alone != other
    assert lab.run(2).results == lab.run(1).results
    assert lab.run(2).windows_cached == 0
    assert "done" in (lab.run(2).folder / "log.txt").read_text()


def test_a_forked_worker_has_its_own_gpu_and_session_and_can_be_killed(lab, workspace, starter, quick):
    run = lab.submit("finetune", **quick | {"max_steps": 10_000, "epochs": 10_000})
    server = ready_server(starter, workspace, run, uses_gpu=True)
    worker = starter.start(folder_of(run), "NoDevFiles")
    holder = until(folder_of(run).lease().holder)
    assert (holder.gpu, os.getsid(holder.pid)) == ("NoDevFiles", holder.pid)
    assert psutil.Process(holder.pid).ppid() == server.pid
    lab.cancel(run, force=True)
    assert exit_status(worker) == -9
    assert server.is_running()


def test_a_run_outlives_its_server_and_the_next_starts_without_one(lab, workspace, starter, quick):
    first, second = (lab.submit("finetune", **quick | {"max_steps": 50, "epochs": 50}) for _ in range(2))
    server = ready_server(starter, workspace, first)
    worker = starter.start(folder_of(first), None)
    until(folder_of(first).lease().holder)
    server.kill()
    assert exit_status(worker) < 0
    assert exit_status(starter.start(folder_of(second), None)) == 0
    until(lambda: lab.run(1).status == "done")
    assert lab.run(2).status == "done"


def test_a_run_with_other_variables_is_not_forked_from_the_same_server(lab, workspace, starter, quick, monkeypatch):
    ready_server(starter, workspace, lab.submit("finetune", **quick))
    monkeypatch.setenv("HF_HUB_OFFLINE", "yes")
    run = lab.submit("finetune", **quick | {"max_steps": 10_000, "epochs": 10_000})
    starter.start(folder_of(run), None)
    worker = psutil.Process(until(folder_of(run).lease().holder).pid)
    assert (worker.ppid(), worker.environ()["HF_HUB_OFFLINE"]) == (os.getpid(), "yes")


def test_preparing_for_another_environment_leaves_a_ready_server(lab, workspace, starter, quick):
    run = lab.submit("finetune", **quick)
    server = ready_server(starter, workspace, run)
    starter.prepare_for(folder_of(run), uses_gpu=True)
    assert server.is_running()
    assert len(processes_of(workspace.root, "worker")) == 2


def test_a_server_whose_code_has_changed_forks_nothing(lab, workspace, starter, quick, tmp_path, monkeypatch):
    code = Path(shutil.copytree(QUICK_WORKER, tmp_path / "code"))
    monkeypatch.setenv("PYTHONPATH", str(code))
    run = lab.submit("finetune", **quick)
    ready_server(starter, workspace, run)
    os.utime(code / "sitecustomize.py", (1, 1))
    assert exit_status(starter.start(folder_of(run), None)) < 0
    assert lab.run(1).status == "queued"
    assert exit_status(starter.start(folder_of(run), None)) == 0
    assert lab.run(1).status == "done"


def test_an_idle_server_ends(lab, workspace, starter, quick, monkeypatch):
    server = ready_server(starter, workspace, lab.submit("finetune", **quick))
    monkeypatch.setattr(worker_starter, "IDLE_SECONDS", 0)
    starter.close_if_idle(has_workers=True)
    assert server.is_running()
    starter.close_if_idle(has_workers=False)
    assert not server.is_running()


def test_a_queue_forks_its_later_runs_and_its_server_ends_with_the_dispatcher(lab, workspace, quick):
    fields = quick | {"max_steps": 10_000, "epochs": 10_000}
    lab.sweep("finetune", {name: [value] for name, value in fields.items()} | {"seed": [1, 2]})
    until(lambda: lab.run(1).step > 50 and len(processes_of(workspace.root, "worker")) == 2)
    lab.cancel(1)
    worker = psutil.Process(until(lambda: lab.run(2).pid))
    server = worker.parent()
    assert server.cmdline()[-1] == "--fork-server"
    server.parent().kill()
    until(lambda: processes_of(workspace.root, "worker") == [worker])


def test_importing_ahead_asks_nothing_of_cuda():
    program = (
        "import torch\n"
        "asked = []\n"
        "for name in ('is_available', 'device_count', '_lazy_init', 'current_device'):\n"
        "    setattr(torch.cuda, name, lambda name=name: asked.append(name))\n"
        "from engine.run import import_ahead\n"
        "import_ahead()\n"
        "print(asked)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("variables", "cores", "threads"),
    [({}, 2, 1), ({}, 16, 4), ({"OMP_NUM_THREADS": "2"}, 16, 2), ({"OMP_NUM_THREADS": "0"}, 1, 1)],
)
def test_a_small_runs_threads_follow_from_the_machine_and_its_variables(variables, cores, threads):
    assert threads_of_small_run(variables, cores) == threads


def test_a_run_is_small_only_if_every_model_behind_it_is(lab, paused, small, tmp_path):
    wide = save_model(tmp_path / "wide", "distilbert", width=256)
    data = {"train": small["train"], "val": small["val"]}
    runs = [
        lab.submit("finetune", **small),
        lab.submit("finetune", parents=[1], **data),
        lab.submit("finetune", **small, teacher=str(wide)),
        lab.submit("finetune", **data, model=str(wide)),
        lab.submit("finetune", parents=[4], **data),
    ]
    assert [folder_of(run).record.is_small for run in runs] == [True, True, False, False, False]
