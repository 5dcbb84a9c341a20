"""A run that shows no sign of life says so, and can be stopped."""

import os
import time

import psutil
import pytest

from engine.events import Queued
from rqa_console.jobs.dispatcher import Dispatcher
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.launch import dispatcher_lease
from rqa_console.lab import Lab
from tests.support.processes import processes_of
from tests.support.runs import add, ended_run, queued_run, until

ENDLESS = {"max_steps": 100_000}


def stop_minutes_ago(process, heartbeat, minutes):
    """Suspend a process, and date its heartbeat back as if that had happened so many minutes ago."""
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    os.utime(heartbeat, (0, time.time() - 60 * minutes))


def test_a_stopped_worker_is_reported_and_only_force_ends_it(rqa, lab, quick):
    run = lab.submit("finetune", **quick | ENDLESS)
    until(lambda: lab.run(run).step > 5)
    worker = psutil.Process(lab.run(run).pid)
    stop_minutes_ago(worker, run.folder / "worker.heartbeat", 7)
    listed = rqa("ls").out
    assert "No sign of life for 7 minutes" in listed
    assert "left" not in listed
    asked = rqa("cancel", 1)
    assert asked.status == 1
    assert "rqa cancel --force 1" in asked.err
    assert rqa("cancel", "--force", 1, "--json").json[0]["status"] == "cancelled"
    until(lambda: not worker.is_running())
    lab.resume(run)
    assert until(lambda: lab.history(run).attempts[1:])[0].first_step >= 5


def test_force_kills_no_process_that_a_heartbeat_merely_names(lab, workspace, quick):
    victim = lab.submit("finetune", **quick | ENDLESS)
    until(lambda: lab.run(victim).step)
    liar = queued_run(workspace)
    (liar.path / "worker.heartbeat").write_bytes((victim.folder / "worker.heartbeat").read_bytes())
    liar.lease().seize("rqa_console.jobs.worker")
    step = lab.run(victim).step
    until(lambda: lab.run(victim).step > step + 3)


def test_a_stopped_dispatcher_is_replaced_with_a_warning(rqa, lab, workspace, quick):
    first = lab.submit("finetune", **quick | ENDLESS)
    second = lab.submit("finetune", **quick)
    until(lambda: lab.run(first).step and lab.run(second).activity)
    dispatcher = psutil.Process(dispatcher_lease(workspace).holder().pid)
    stop_minutes_ago(dispatcher, workspace.internal / "dispatcher.heartbeat", 3)
    assert "dispatcher showed no sign of life for 3m" in rqa("cancel", 1).err
    assert lab.wait(second)[0].status == "done"


@pytest.mark.slow
def test_a_run_outlives_the_renaming_of_its_workspace(lab, workspace, small, tmp_path):
    run = lab.submit("finetune", **small, epochs=100, checkpoint_seconds=0.2)
    until(lambda: lab.run(run).step)
    moved = Lab(workspace.root.rename(tmp_path / "renamed"))
    assert moved.wait(1)[0].status == "done"
    until(lambda: not processes_of(workspace.root, "worker") + processes_of(workspace.root, "dispatcher"))
    assert not workspace.root.exists()
    assert "Traceback" not in (moved.workspace.internal / "dispatcher.log").read_text() + "".join(moved.log(1))


def test_a_child_is_not_failed_for_a_parent_that_was_resumed_during_the_scan(workspace, paused, monkeypatch):
    parent = ended_run(workspace, status="cancelled")
    child = queued_run(workspace, parents=[parent])
    dispatcher = Dispatcher(workspace, GpuInventory())
    monkeypatch.setattr(dispatcher, "_advance_studies", lambda: add(parent, Queued()))
    dispatcher._dispatch()
    assert child.status() == "queued"


def test_a_waiting_queue_is_looked_through_only_when_something_changes(lab, workspace, paused, monkeypatch):
    parent = queued_run(workspace)
    (parent.path / "signature").unlink()
    child = queued_run(workspace, parents=[parent])
    dispatcher = Dispatcher(workspace, GpuInventory())
    dispatches = []
    dispatch = dispatcher._dispatch_task._work
    monkeypatch.setattr(dispatcher._dispatch_task, "_work", lambda: dispatches.append(dispatch()))
    monkeypatch.setattr(dispatcher._dispatch_task, "_min_interval_seconds", 1000)
    assert [dispatcher._tick() for _ in range(10)] == [True] * 10
    assert len(dispatches) == 1
    assert "`rqa resume 1`" in child.last_event().reason
    lab.cancel(2)
    assert not dispatcher._tick()
