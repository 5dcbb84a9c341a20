"""Pausing and reordering the queue, and telling which device each run has."""

import json
import os
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.events import Queued, Started
from rqa_console.jobs.scheduler import QueuedRun, Start, Wait, schedule, schedule_jobs
from rqa_console.lab import queue_control
from rqa_console.lab.reading import watch_runs
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import GpuPolicy
from rqa_console.workspace.queue_settings import PAUSED_REASON, QueueSettings, read_queue_settings
from tests.support.processes import kill_all, processes_of
from tests.support.runs import add, ended_run, queued_run, started, until


def queued_ids(lab):
    return [entry.run.id for entry in lab.queue_state().entries if entry.position]


@contextmanager
def working_on(run, gpu):
    """Act as the run's worker on the GPU with this UUID."""
    lease = run.lease()
    assert lease.acquire()
    try:
        lease.start_heartbeat(gpu)
        yield add(run, *started())
    finally:
        lease.release()


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.lists(st.tuples(st.integers(0, 7), st.integers(0, 10))))
def test_a_move_puts_its_run_in_place_and_leaves_the_others_in_order(kinds, moves):
    in_study = dict(enumerate(kinds))
    settings = QueueSettings()
    expected = sorted(in_study, key=lambda run_id: in_study[run_id])
    for number, index in moves:
        run_id = number % len(kinds)
        settings = settings.with_run_moved(in_study, run_id, index)
        expected.remove(run_id)
        expected.insert(index, run_id)
    assert settings.order(in_study) == expected


def test_after_a_move_a_new_single_run_still_passes_a_study_but_not_a_run_moved_to_the_front():
    in_study = {1: True, 2: True, 3: True, 4: True}
    settings = QueueSettings().with_run_moved(in_study, 1, 99).with_run_moved(in_study, 4, 0)
    assert settings.order(in_study | {5: True, 6: False}) == [4, 6, 2, 3, 1, 5]


@pytest.mark.parametrize(
    "decide",
    [
        lambda queue, settings: schedule(queue, [], GpuPolicy(), settings=settings),
        lambda queue, settings: schedule_jobs(queue, 0, 1, settings),
    ],
    ids=["local", "slurm"],
)
def test_both_schedulers_follow_the_order_and_the_pause(decide):
    queue = [QueuedRun(1), QueuedRun(2), QueuedRun(3, parents={1: "queued"})]
    decisions = decide(queue, QueueSettings(front=(3, 2, 1)))
    assert list(decisions) == [3, 2, 1]
    assert decisions[3] == Wait("waiting for its parent, run 1")
    assert decisions[2] == Start(None)
    assert isinstance(decisions[1], Wait)
    assert set(decide(queue, QueueSettings(is_paused=True)).values()) == {Wait(PAUSED_REASON)}


def test_a_pause_lets_a_running_run_continue_outlasts_the_dispatcher_and_ends_in_the_new_order(lab, workspace, quick):
    endless = lab.submit("finetune", **quick | {"max_steps": 100_000})
    until(lambda: lab.run(endless).step)
    assert lab.queue_state().entries[0].device == "CPU"
    lab.pause_queue()
    runs = lab.sweep("finetune", {field: [value] for field, value in quick.items()} | {"seed": [1, 2, 3]})
    until(lambda: all("`rqa queue resume`" in (run.activity or "") for run in lab.find(runs)))
    step = lab.run(endless).step
    until(lambda: lab.run(endless).step > step)

    kill_all(workspace.root)
    lab.move_in_queue(4)
    late = lab.submit("finetune", **quick)  # This starts a new dispatcher, which finds the CPU free.
    until(lambda: lab.run(late).activity == PAUSED_REASON)
    assert not processes_of(workspace.root, "worker")
    assert queued_ids(lab) == [4, 2, 3, 5]

    lab.resume_queue()
    ended = lab.wait(*runs, late)
    assert {run.status for run in ended} == {"done"}
    assert [run.id for run in sorted(ended, key=lambda run: run.started)] == [4, 2, 3, 5]


def test_a_run_moved_to_the_tail_of_a_long_queue_does_not_say_for_ever_that_it_is_paused(lab, workspace):
    with working_on(queued_run(workspace), gpu=None):
        for _ in range(101):
            queued_run(workspace)
        lab.pause_queue()
        until(lambda: lab.run(2).activity == PAUSED_REASON)
        lab.move_in_queue(2, 999)
        lab.resume_queue()
        until(lambda: "CPU" in (lab.run(2).activity or ""), seconds=30)


def test_running_runs_come_first_with_their_devices(lab, workspace, paused, monkeypatch):
    gpus = {"GPU-a": Gpu("GPU-a", 1), "MIG-b": Gpu("MIG-b", 0)}
    monkeypatch.setattr("rqa_console.machine.gpus.read_gpus", lambda: gpus)
    monkeypatch.setattr(queue_control, "_gpu_labels", queue_control._gpu_labels.__wrapped__)
    queued_run(workspace)
    on_gpu, on_slice, on_cpu, in_job = (queued_run(workspace) for _ in range(4))
    with working_on(on_gpu, "GPU-a"), working_on(on_slice, "MIG-b"), working_on(on_cpu, None), in_job.leased():
        add(in_job, Started(0, "node1", 123, job="77"))
        entries = lab.queue_state().entries
        assert [(entry.run.id, entry.position, entry.device) for entry in entries] == [
            (2, None, "GPU 1"),
            (3, None, "MIG-b"),
            (4, None, "CPU"),
            (5, None, "Slurm job 77 on node1"),
            (1, 1, ""),
        ]
        monkeypatch.delattr(lab, "index")  # No database is read.
        assert queue_control.running_devices(lab, [entries[0].run, entries[-1].run]) == {2: "GPU 1"}


def test_only_your_own_waiting_runs_can_be_moved(lab, workspace, paused, monkeypatch, tmp_path):
    ended_run(workspace)
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "colleague"))
        queued_run(workspace)
    queued_run(workspace)
    queued_run(workspace, name="urgent")
    add(queued_run(workspace), Queued("pending in Slurm", "77"))
    assert queued_ids(lab) == [5, 3, 4, 2]

    for run_id, message in {1: "is done", 2: "another user", 5: "pending in Slurm", 9: "no run"}.items():
        with pytest.raises(InputError, match=message):
            lab.move_in_queue(run_id)
    for position in (0, -1, "2"):
        with pytest.raises(InputError, match="position"):
            lab.move_in_queue(3, position)
    lab.move_in_queue("urgent", 2)
    assert queued_ids(lab) == [5, 4, 3, 2]
    lab.move_in_queue("urgent", 10**30)
    assert queued_ids(lab) == [5, 3, 4, 2]


def test_one_users_pause_is_not_anothers(lab, workspace, monkeypatch):
    lab.pause_queue()
    assert read_queue_settings(workspace).is_paused
    colleague = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: colleague)
    assert not read_queue_settings(workspace).is_paused


def test_a_pause_or_a_move_gives_a_new_snapshot(lab, workspace, paused):
    queued_run(workspace)
    queued_run(workspace)
    watcher = watch_runs(lab)
    assert not watcher.poll().is_paused
    until(lambda: watcher.poll() is None)
    lab.pause_queue()
    assert watcher.poll().is_paused
    assert watcher.glance().is_paused
    lab.move_in_queue(2)
    assert watcher.poll() is not None
    lab.resume_queue()
    assert not watcher.poll().is_paused
    assert watcher.poll(force=True) is None


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00",
        b"[1]",
        b'{"is_paused": true}',
        b'{"is_paused": "no", "front": [], "back": []}',
        b'{"is_paused": false, "front": [[2]], "back": []}',
        b'{"is_paused": false, "front": [2], "back": [2]}',
    ],
)
def test_a_damaged_file_gives_the_defaults_and_a_warning_until_it_is_rewritten(rqa, workspace, paused, content):
    queued_run(workspace)
    queued_run(workspace)
    workspace.queue_settings.write_bytes(content)
    shown = rqa("queue", "show", "--json")
    assert shown.json["paused"] is False
    assert [run["id"] for run in shown.json["runs"]] == [1, 2]
    assert "is damaged" in shown.err
    assert "is damaged" not in rqa("queue", "pause").err
    assert json.loads(workspace.queue_settings.read_bytes())["is_paused"]


def test_a_damaged_file_stops_no_run(lab, workspace, quick):
    lab.pause_queue()
    run = lab.submit("finetune", **quick)
    until(lambda: lab.run(run).activity == PAUSED_REASON)
    workspace.queue_settings.write_text('{"is_paused": tr')
    assert lab.wait(run)[0].status == "done"


def test_the_commands_show_pause_move_and_resume(rqa, workspace, paused):
    assert "No run is running or queued" in rqa("queue", "show").err
    for name in ("first", "second", "third"):
        queued_run(workspace, name)
    assert rqa("queue", "pause", "--json").json["paused"] is True

    moved = rqa("queue", "move", "third")
    assert [line.split()[:3] for line in moved.out.splitlines()[-3:]] == [
        ["1", "3", "third"],
        ["2", "1", "first"],
        ["3", "2", "second"],
    ]
    assert "rqa queue resume" in moved.err
    runs = rqa("queue", "move", 3, "--to", 2, "--json").json["runs"]
    assert [(run["id"], run["position"], run["device"]) for run in runs] == [(1, 1, ""), (3, 2, ""), (2, 3, "")]
    assert rqa("queue", "move", 3, "--to", 0).status == 2
    assert rqa("queue", "resume", "--json").json["paused"] is False
