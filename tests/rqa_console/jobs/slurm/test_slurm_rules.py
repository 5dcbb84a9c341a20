"""The parts of the Slurm back end that need no cluster."""

import json
import os
import time
from dataclasses import replace

import pytest

from engine.errors import InputError
from engine.events import Queued
from rqa_console.jobs.scheduler import QueuedRun, Start, Wait, schedule_jobs
from rqa_console.jobs.slurm.controller import SlurmJob
from rqa_console.jobs.slurm.job import RunJob, _wait_until_assigned
from rqa_console.jobs.slurm.job_state import NEAR_TIME_LIMIT, STOPPED_BY_SLURM, event_for_job_state
from rqa_console.jobs.slurm.submit import sbatch_parameters
from rqa_console.jobs.slurm.tickets import Ticket
from rqa_console.workspace.config import read_config
from tests.support.runs import add, queued_run, started, stepped

NEW_JOB = "a new job"


@pytest.mark.parametrize(
    ("state", "last", "outcome"),
    [
        ("PENDING", stepped(5), "7"),
        ("PREEMPTED", Queued(STOPPED_BY_SLURM, "7"), NEW_JOB),
        ("FAILED", Queued(NEAR_TIME_LIMIT, "7"), NEW_JOB),
        ("TIMEOUT", Queued(STOPPED_BY_SLURM, "7"), NEW_JOB),
        ("TIMEOUT", Queued("pending in Slurm", "7"), "interrupted"),
        ("CANCELLED", Queued(NEAR_TIME_LIMIT, "7"), "cancelled"),
        ("OUT_OF_MEMORY", stepped(5), "interrupted"),
        ("FAILED", Queued("pending in Slurm", "7"), "failed"),
        (None, stepped(5), "interrupted"),
    ],
)
def test_a_jobs_state_decides_its_runs(tmp_path, state, last, outcome):
    """`outcome` is the job that the run then waits for, or the status with which it ends."""
    job = SlurmJob(state, "None") if state else None
    event = event_for_job_state(Ticket(1, "7", tmp_path), job, last)
    if isinstance(event, Queued):
        assert (event.job or NEW_JOB) == outcome
    else:
        assert event.status == outcome


def test_the_cap_counts_jobs_in_flight_and_not_runs_that_wait_for_a_parent():
    decisions = schedule_jobs(
        [QueuedRun(2, parents={1: "running"}), QueuedRun(3), QueuedRun(4)], in_flight=1, max_jobs=2
    )
    assert [type(decisions[run]) for run in (2, 3, 4)] == [Wait, Start, Wait]


def test_a_run_that_never_gets_further_is_not_requeued_for_ever(workspace):
    run = queued_run(workspace)
    job = RunJob(workspace.root, run.id, run.path.name, None)
    for _ in range(2):
        job = job.checkpoint().function  # The job as submitit would requeue it.
    assert job.checkpoint() is None
    assert "Raise time" in run.last_event().error


def test_a_job_waits_out_the_heartbeat_of_a_node_that_died_before_its_worker_had_reported(workspace, monkeypatch):
    run = add(queued_run(workspace), Queued("pending in Slurm", "7"))
    heartbeat = run.path / "worker.heartbeat"
    heartbeat.write_text(json.dumps({"host": "another-node", "pid": 1}))
    # While the job waits, the heartbeat grows old.
    monkeypatch.setattr(time, "sleep", lambda seconds: os.utime(heartbeat, (0, 0)))
    assert _wait_until_assigned(run, "7")
    with run.leased() as held:
        assert held, "its worker could not have started"


def read_policy(workspace, text):
    workspace.config.write_text(f"[slurm]\n{text}")
    return read_config(workspace.config).slurm


def test_settings_become_sbatch_parameters(workspace):
    text = 'gpus = 1\nmemory = "16 GB"\ntime = "1-02:03:00"\noptions = ["--gres=gpu:a100:1", "--exclusive"]'
    parameters = sbatch_parameters(read_policy(workspace, text))
    assert [parameters[key] for key in ("gres", "mem", "time")] == ["gpu:1", "16G", 1563]
    assert parameters["additional_parameters"] == {"requeue": True, "gres": "gpu:a100:1", "exclusive": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memory = 16", "with its unit"),
        ('time = "2:30"', "HH:MM:SS"),
        ('options = ["--job-name=x"]', "sets --job-name itself"),
        ('options = ["--qos=a\\nrm x"]', "long form"),
        ('options = ["--clusters=gpu"]', "this cluster only"),
        ('queue = "gpu"', r"Under \[slurm\] it takes: partition"),
    ],
)
def test_a_wrong_setting_is_named(workspace, text, message):
    with pytest.raises(InputError, match=message):
        read_policy(workspace, text)


def test_without_slurm_nothing_is_queued(rqa, lab, small_flags, monkeypatch):
    monkeypatch.setenv("PATH", "")
    refused = rqa("run", "finetune", *small_flags, "--backend", "slurm")
    assert refused.status == 2
    assert "sbatch is not on the PATH" in refused.err
    assert lab.runs() == []


def test_a_run_with_neither_worker_nor_job_is_not_running_for_ever(lab, workspace):
    run = add(queued_run(workspace), *started())
    replace(run.record, launch_env=replace(run.record.launch_env, backend="slurm")).write(run.path)
    assert lab.wait(1)[0].error == "The run's worker is gone, and rqa has no Slurm job id for it."
