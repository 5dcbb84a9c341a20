"""Starting workers and the dispatcher, detached from the terminal and in the submitter's environment."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.events import ACTIVE
from engine.files import nearest_existing
from engine.model.cpu_memory import CPU_WORKER_ENVIRONMENT
from rqa_console.jobs.slurm.tickets import ticket_of
from rqa_console.machine.environment import environment_for, finding_rqa
from rqa_console.workspace.lease import Lease
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder, cancel_all

DISPATCHER = "rqa_console.jobs.dispatcher"


def start_worker(workspace: Workspace, run: RunFolder, gpu: str | None) -> subprocess.Popen[bytes]:
    return _start_for(workspace, run, "worker", _for_worker(environment_for(run.record.launch_env, gpu or "")))


def start_submitter(workspace: Workspace, run: RunFolder) -> subprocess.Popen[bytes]:
    """Its job inherits its interpreter, folder and environment."""
    return _start_for(workspace, run, "slurm.submit", environment_for(run.record.launch_env, None))


def start_job_worker(
    workspace: Workspace, run: RunFolder, job: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """It stays in the job's process group, where some clusters look for a job's processes."""
    arguments = ["rqa_console.jobs.worker", str(workspace.root), str(run.id), run.path.name, job]
    return _start(sys.executable, arguments, Path.cwd(), _for_worker(environment), run.path / LOG, detached=False)


def _for_worker(environment: Mapping[str, str]) -> Mapping[str, str]:
    return environment if environment.get("CUDA_VISIBLE_DEVICES") else {**CPU_WORKER_ENVIRONMENT, **environment}


def _start_for(
    workspace: Workspace, run: RunFolder, module: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    setting = run.record.launch_env
    interpreter, folder = workspace.root / setting.interpreter, workspace.root / setting.working_folder
    return _start(
        str(interpreter) if interpreter.exists() else sys.executable,
        [f"rqa_console.jobs.{module}", str(workspace.root), str(run.id), run.path.name],
        folder if folder.is_dir() else workspace.root,
        environment,
        run.path / LOG,
    )


def cancel_runs(workspace: Workspace, runs: Sequence[RunFolder], force: bool = False) -> None:
    """With `force` a worker is killed, and the run keeps the checkpoint that it had."""
    cancel_all(runs)
    for run in runs if force else ():
        if run.status() in ACTIVE:
            run.lease().seize("rqa_console.jobs.worker")
            run.reconcile_status()
    wake_dispatchers(workspace)
    if any(ticket_of(workspace, run.id) for run in runs):  # It is the dispatcher that withdraws a job.
        ensure_dispatcher(workspace)


def dispatcher_claim(workspace: Workspace, user: int | None = None) -> Lease:
    """Each user has a dispatcher of their own, so that a run executes as whoever queued it."""
    user = os.getuid() if user is None else user
    is_owner = user == nearest_existing(workspace.root).stat().st_uid
    return Lease(workspace.internal, "dispatcher" if is_owner else f"dispatcher-{user}")


def has_dispatcher(workspace: Workspace, user: int | None = None) -> bool:
    claim = dispatcher_claim(workspace, user)
    if free := claim.acquire(wait_seconds=0.05):
        claim.release()
    return not free


def wake_dispatchers(workspace: Workspace) -> None:
    with suppress(OSError):  # They also look by themselves, now and then.
        workspace.wake_up.touch()


def ensure_dispatcher(workspace: Workspace) -> None:
    """Wake this user's, or start one. If two start at once, the second exits."""
    wake_dispatchers(workspace)
    if workspace.runs.is_dir() and not has_dispatcher(workspace):
        process = start_module(workspace, DISPATCHER, "dispatcher.log")
        threading.Thread(target=process.wait, daemon=True).start()  # A notebook would collect zombies.


def start_module(workspace: Workspace, module: str, log: str) -> subprocess.Popen[bytes]:
    return _start(sys.executable, [module, str(workspace.root)], Path.cwd(), os.environ, workspace.internal / log)


def _start(
    interpreter: str,
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    log: Path,
    detached: bool = True,
) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        return subprocess.Popen(
            [interpreter, "-P", "-m", *arguments],  # Without -P, a user's engine.py would shadow ours.
            cwd=folder,
            env=finding_rqa(environment) if interpreter == sys.executable else environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=detached,
        )
