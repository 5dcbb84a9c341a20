"""Runs on a real Slurm of two nodes."""

import json
import os
import re
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from engine.events import Progress, Queued, Started
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.workspace import journal
from rqa_console.workspace.lease import SILENCE_SECONDS
from rqa_console.workspace.run_folder import RunFolder
from tests import slurm_cluster
from tests.support.processes import processes_of
from tests.support.runs import until

pytestmark = pytest.mark.slow
NODE_HOST_NAME = Path(slurm_cluster.__file__).with_name("support") / "node_host_name"
ENDLESS = {"epochs": 10_000, "eval_every": 10_000}


@pytest.fixture(scope="module")
def conf():
    if why := slurm_cluster.obstacle():
        pytest.skip(why)
    yield (conf := slurm_cluster.start())
    slurm_cluster.stop(conf)


@pytest.fixture(autouse=True)
def slurm(conf, workspace, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(conf))
    configure(workspace)
    yield lambda *command: slurm_cluster.run(conf, *map(str, command))
    slurm_cluster.empty_queue(conf)


def configure(workspace, *lines):
    workspace.config.write_text("\n".join(['backend = "slurm"', "[slurm]", "poll_seconds = 1", *lines]))


def training(lab, run, past=0):
    return until(lambda: (now := lab.run(run)).activity == "training" and now.step > past and now)


def events_of(run):
    return list(journal.newest_first(run.folder / journal.JOURNAL))[::-1]


def jobs_of(slurm, run):
    return slurm("squeue", "-h", "--states=all", "-o", "%i", f"--name=rqa-{run.id}-{run.record.uuid[:8]}").split()


def processes_on(conf, node):
    """Its slurmd, and each job step's slurmstepd with all that it started. A slurmstepd holds its node's log open."""
    step_daemons = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.name() == "slurmstepd" and any(
                Path(f.path) == conf.with_name(f"{node}.log") for f in process.open_files()
            ):
                step_daemons.append(process)
    children = [child for daemon in step_daemons for child in daemon.children(recursive=True)]
    return [slurm_cluster.daemons(conf)[node], *step_daemons, *children]


def kill_dispatcher(workspace):
    for process in until(lambda: processes_of(workspace.root, "dispatcher")):
        process.kill()


def test_the_daemons_listen_on_loopback_only(conf):
    connections = [one for daemon in slurm_cluster.daemons(conf).values() for one in daemon.net_connections()]
    assert [one.laddr.ip[:4] for one in connections if one.status == psutil.CONN_LISTEN] == ["127."] * 3


def test_a_plug_in_runs_on_a_node_as_it_was_when_queued(lab, workspace, small, paused, monkeypatch):
    monkeypatch.setenv("RQA_PLUGINS", shutil.copy(Path(__file__).parents[4] / "examples/plugin.py", "mine.py"))
    run = lab.submit("noisy", **small, max_steps=2, noise=0.5, augment="upper", loss="smoothed")
    (workspace.root / "mine.py").unlink()
    paused.release()
    (run,) = lab.wait(run)
    assert (run.status, bool(run.job), lab.curves(run).metrics["noise"]) == ("done", True, [(1, 0.5), (2, 0.25)])


def test_a_run_that_is_requeued_and_then_pre_empted_ends_as_an_unbroken_local_one(lab, slurm, small):
    fields = small | {"epochs": 200, "eval_every": 200}
    local, run = lab.submit("finetune", **fields, backend="local"), lab.submit("finetune", **fields)
    job = training(lab, run).job
    slurm("scancel", "--signal=USR2", job)  # As Slurm does near the time limit.
    until(lambda: lab.run(run).status == "queued")
    training(lab, run, past=lab.run(run).step)
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    local, run = lab.wait(local, run)
    starts = [event for event in events_of(run) if isinstance(event, Started)]
    assert (run.status, [start.job for start in starts]) == ("done", [job] * 3)
    assert 0 == starts[0].step < starts[1].step < starts[2].step
    assert (run.folder / "best/model.safetensors").read_bytes() == (
        local.folder / "best/model.safetensors"
    ).read_bytes()
    assert (run.results, lab.curves(run)) == (local.results, lab.curves(local))


def test_a_run_that_is_requeued_to_another_node_and_loses_it_ends_as_an_unbroken_one(
    lab, workspace, conf, slurm, small, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(NODE_HOST_NAME))
    configure(workspace, 'partition = "both"')
    fields = small | {"epochs": 60, "eval_every": 100}
    local = lab.submit("finetune", **fields, backend="local")
    run = lab.submit("finetune", **fields)

    job = training(lab, run).job
    slurm("scontrol", "update", "NodeName=node1", "State=DRAIN", "Reason=maintenance")
    try:
        slurm("scontrol", "requeue", job)
        until(lambda: lab.run(run).host == "node2")
    finally:
        slurm("scontrol", "update", "NodeName=node1", "State=RESUME")

    # As in a power cut, nothing on the node gets to tell Slurm or rqa.
    training(lab, run, past=lab.run(run).step)
    on_the_node = processes_on(conf, "node2")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in on_the_node:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    slurm("scontrol", "update", "NodeName=node2", "State=DOWN", "Reason=power")
    slurm("slurmd", "-N", "node2")  # It stays down in Slurm's eyes.
    # The next job waits until the last heartbeat is old. Dating that back spares the test over a minute.
    long_ago = time.time() - SILENCE_SECONDS
    os.utime(run.folder / "worker.heartbeat", (long_ago, long_ago))

    local, run = lab.wait(local, run)
    starts = [event for event in events_of(run) if isinstance(event, Started)]
    assert run.status == "done"
    assert [(start.host, start.job) for start in starts] == [("node1", job), ("node2", job), ("node1", job)]
    assert 0 == starts[0].step < starts[1].step == starts[2].step
    weights = "best/model.safetensors"
    assert (run.folder / weights).read_bytes() == (local.folder / weights).read_bytes()
    assert (run.results, lab.curves(run)) == (local.results, lab.curves(local))


def test_an_empty_file_works_and_cancelling_leaves_a_checkpoint(rqa, lab, workspace, slurm, small_flags):
    workspace.config.write_text("")
    rqa("run", "finetune", *small_flags, "--epochs", 10_000, "--eval-every", 10_000, "--backend", "slurm", "--detach")
    run = training(lab, 1)
    assert rqa("ls").out.split()[-2:] == [run.job, run.host]
    assert psutil.Process(run.pid).environ()["CUDA_VISIBLE_DEVICES"] == ""
    assert "gres" not in slurm("scontrol", "show", "job", run.job)
    assert rqa("cancel", 1, "--json").json[0]["status"] == "cancelled"
    resumed = training(lab, *lab.resume(1), past=lab.run(1).step)
    assert resumed.job != run.job
    assert lab.history(resumed).attempts[1].first_step > 0


def test_scancel_from_outside_cancels_a_running_and_a_pending_run(lab, workspace, slurm, small):
    configure(workspace, "cpus = 4")
    running, pending = (lab.submit("finetune", **small, **ENDLESS) for _ in range(2))
    training(lab, running)
    until(lambda: lab.run(pending).activity == "pending in Slurm (Resources)")
    slurm("scancel", lab.run(pending).job, lab.run(running).job)
    for run in lab.wait(running, pending):
        assert (run.status, run.error) == ("cancelled", f"Slurm job {run.job} was cancelled from outside rqa.")
    assert (running.folder / "checkpoint.safetensors").exists()


def test_cancelling_a_pending_run_withdraws_its_job_even_with_no_dispatcher(lab, workspace, slurm, small):
    configure(workspace, 'partition = "closed"')
    run = lab.submit("finetune", **small)
    until(lambda: lab.run(run).activity == "pending in Slurm (PartitionDown)")
    kill_dispatcher(workspace)
    assert lab.wait(*lab.cancel(run))[0].status == "cancelled"
    until(lambda: not slurm("squeue", "-h") and not processes_of(workspace.root, "dispatcher"))
    assert not list(workspace.slurm_jobs.iterdir())


def test_a_refusal_and_a_failed_set_up_line_give_their_reasons_and_can_be_resumed(lab, workspace, small):
    configure(workspace, 'partition = "nowhere"')
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=1))
    assert (run.status, "Invalid partition name specified" in run.error) == ("failed", True)
    configure(workspace, 'setup = ["no-such-module load cuda"]')
    (run,) = lab.wait(*lab.resume(run))
    assert (run.status, "no-such-module: command not found" in run.error) == ("failed", True)
    (run,) = lab.wait(*lab.resume(run, backend="local"))
    assert (run.status, run.job) == ("done", None)


@pytest.mark.parametrize("victim", ["worker", "job"])
def test_a_killed_run_is_interrupted(lab, small, victim):
    worker = psutil.Process(training(lab, lab.submit("finetune", **small, **ENDLESS)).pid)
    for process in [worker.parent(), worker] if victim == "job" else [worker]:
        process.kill()
    (run,) = lab.wait(1)
    assert (run.status, ("ended as FAILED" if victim == "job" else "SIGKILL") in run.error) == ("interrupted", True)


def test_a_killed_dispatchers_jobs_are_adopted_and_none_is_submitted_twice(lab, workspace, slurm, small):
    configure(workspace, "max_jobs = 2")
    runs = lab.sweep("finetune", {name: [value] for name, value in small.items()} | {"seed": [1, 2, 3], "epochs": [1]})
    until(lambda: processes_of(workspace.root, "slurm.submit"))  # In the middle of a submission.
    kill_dispatcher(workspace)
    ensure_dispatcher(workspace)
    until(lambda: lab.run(2).job)
    kill_dispatcher(workspace)
    lab.restart_queue()
    in_flight = []
    until(lambda: in_flight.append(len(slurm("squeue", "-h").splitlines())) or not any(r.active for r in lab.runs()))
    assert [(run.status, len(jobs_of(slurm, run))) for run in lab.find(runs)] == [("done", 1)] * 3
    assert max(in_flight) == 2


def test_a_silent_controller_ends_nothing_and_doubles_no_job(lab, workspace, conf, small, tmp_path, monkeypatch):
    (tmp_path / "squeue").write_text(
        f'#!/bin/sh\n{shutil.which("squeue")} "$@"\ns=$?\necho $s >>{tmp_path}/calls\nexit $s\n'
    )
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    configure(workspace, 'partition = "closed"')
    runs = [lab.submit("finetune", **small) for _ in range(2)]
    until(lambda: all(run.activity == "pending in Slurm (PartitionDown)" for run in lab.runs()))
    controller = slurm_cluster.daemons(conf)["slurmctld"]
    controller.send_signal(signal.SIGSTOP)
    try:
        late = lab.submit("finetune", **small)
        until(
            lambda: (
                (tmp_path / "calls").read_text().count("1") >= 2 and "waiting for Slurm" in str(lab.run(late).activity)
            )
        )
        assert all(isinstance(RunFolder(run.id, run.folder).last_event(), Queued) for run in runs)
    finally:
        controller.send_signal(signal.SIGCONT)
    until(lambda: lab.run(late).activity == "pending in Slurm (PartitionDown)")
    assert slurm_cluster.run(conf, "squeue", "-h", "-o", "%i", "-S", "i").split() == [run.job for run in lab.runs()]


def test_rqa_toml_beats_exported_variables(lab, workspace, slurm, small, monkeypatch):
    for name, value in (("PARTITION", "urgent"), ("TIMELIMIT", "7"), ("REQUEUE", "1")):
        monkeypatch.setenv(f"SBATCH_{name}", value)
    configure(workspace, 'partition = "closed"', "time = 30", 'options = ["--no-requeue"]')
    run = lab.submit("finetune", **small)
    shown = slurm("scontrol", "show", "job", until(lambda: lab.run(run).job)).split()
    assert {"Partition=closed", "TimeLimit=00:30:00", "Requeue=0"} <= set(shown)


def test_a_run_that_is_pre_empted_with_a_grace_time_goes_on(lab, slurm, quick):
    slurm("scontrol", "update", "PartitionName=main", "GraceTime=60")
    try:
        training(lab, run := lab.submit("finetune", **quick | {"max_steps": 400}))
        slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
        (run,) = lab.wait(run)
    finally:
        slurm("scontrol", "update", "PartitionName=main", "GraceTime=0")
    assert (run.status, lab.history(run).attempts[-1].first_step > 0) == ("done", True)


@pytest.mark.parametrize("limit", ["AssocGrpSubmitJobsLimit", "QOSGrpSubmitJobsLimit"])
def test_a_limit_on_a_groups_jobs_makes_a_run_wait(lab, quick, tmp_path, monkeypatch, limit):
    """Such limits need an accounting daemon, so here sbatch refuses in Slurm's words for as long as a file is there."""
    (full := tmp_path / "full").touch()
    refusal = f'[ -e {full} ] && echo "sbatch: error: {limit}" >&2 && exit 1'
    (tmp_path / "sbatch").write_text(f'#!/bin/sh\n{refusal}\nexec {shutil.which("sbatch")} "$@"\n')
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    run = lab.submit("finetune", **quick)
    until(lambda: limit in (lab.run(run).activity or ""))
    full.unlink()
    assert lab.wait(run)[0].status == "done"


def test_a_combine_that_meets_the_time_limit_goes_on_where_it_was(lab, workspace, slurm, small):
    rows = [{"question": f"Who {n}?", "context": "the ship " * 4000 + "Ada", "answer": "Ada"} for n in range(120)]
    (workspace.root / "long.json").write_text(json.dumps(rows))
    parent = lab.submit("finetune", **small, max_steps=1, backend="local")
    local, run = (lab.submit("combine", parents=[parent], val="long.json", backend=b) for b in ("local", "slurm"))
    job = until(
        lambda: (now := lab.run(run)).job and re.fullmatch(r"evaluating [2-9]\d%", now.activity or "") and now.job
    )
    slurm("scancel", "--signal=USR2", job)
    local, run = lab.wait(local, run)
    events = events_of(run)
    restart = max(place for place, event in enumerate(events) if isinstance(event, Started))
    before, after = (
        [e.done for e in part if isinstance(e, Progress) and e.task == "evaluating" and e.done]
        for part in (events[:restart], events[restart:])
    )
    assert min(after) > max(before)
    assert lab.answers(run) == lab.answers(local)
