"""Starting workers and the dispatcher, detached from the terminal and in the submitter's environment."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from engine.events import ACTIVE
from engine.files import nearest_existing_path
from engine.model.cpu_memory import CPU_WORKER_ENVIRONMENT
from engine.prompting.api_key import KEY_VARIABLE, api_key
from rqa_console.jobs.slurm.tickets import read_ticket
from rqa_console.machine.cores import count_cores, threads_of_small_run
from rqa_console.machine.environment import environment_for, with_rqa_importable
from rqa_console.workspace.endpoints import KEY_ID, endpoint_host
from rqa_console.workspace.lease import Lease
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder, cancel_all

DISPATCHER_MODULE = "rqa_console.jobs.dispatcher"
WORKER_MODULE = "rqa_console.jobs.worker"
_SECONDS_FOR_FIRST_HEARTBEAT = 1.0
_SLURM_SUBMITTER_MODULE = "rqa_console.jobs.slurm.submit"


@dataclass(frozen=True)
class PythonLaunch:
    """How to start Python: the interpreter, its working folder and its variables."""

    interpreter: str
    folder: Path
    environment: Mapping[str, str]

    def start(
        self, arguments: Sequence[str], log: Path, detached: bool = True, stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        """Start `python -m ARGUMENTS`, appending its output to `log`. A `detached` process outlives the terminal."""
        environment = self.environment
        if self.interpreter == sys.executable:
            environment = with_rqa_importable(environment)
        with log.open("ab") as output:
            return subprocess.Popen(
                [self.interpreter, "-P", "-m", *arguments],  # Without -P, a user's engine.py would shadow ours.
                cwd=self.folder,
                env=environment,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=detached,
            )


def worker_launch(workspace: Workspace, run: RunFolder, uses_gpu: bool) -> PythonLaunch:
    """How to start a run's worker on this machine. For a run on a GPU, CUDA_VISIBLE_DEVICES is yet to be set."""
    launch_env = run.record.launch_env
    if uses_gpu:
        return _as_submitted(workspace, run, environment_for(launch_env, visible_devices=None))
    environment = _with_cpu_defaults(environment_for(launch_env, visible_devices=""))
    if endpoint_host(run.record.spec):
        if KEY_ID not in launch_env.environment:  # It was queued with no key, so the dispatcher's is not for its host.
            environment = {name: value for name, value in environment.items() if name != KEY_VARIABLE}
    elif run.record.is_small:
        threads = threads_of_small_run(launch_env.environment, count_cores())
        environment = {**environment, "OMP_NUM_THREADS": str(threads)}
    return _as_submitted(workspace, run, environment)


def start_worker(workspace: Workspace, run: RunFolder, gpu: str | None) -> subprocess.Popen[bytes]:
    """Start a run's worker as a new process. It sees only the GPU with this UUID, or no GPU if `gpu` is None."""
    python = worker_launch(workspace, run, uses_gpu=gpu is not None)
    python = replace(python, environment={**python.environment, "CUDA_VISIBLE_DEVICES": gpu or ""})
    return python.start([WORKER_MODULE, *_run_arguments(workspace, run)], run.path / LOG)


def start_slurm_submitter(workspace: Workspace, run: RunFolder) -> subprocess.Popen[bytes]:
    """Start the process that submits a run to Slurm, in the interpreter, folder and environment of the run's record.

    The Slurm job inherits all three from that process.
    """
    environment = environment_for(run.record.launch_env, visible_devices=None)
    python = _as_submitted(workspace, run, environment)
    return python.start([_SLURM_SUBMITTER_MODULE, *_run_arguments(workspace, run)], run.path / LOG)


def start_worker_in_job(
    workspace: Workspace, run: RunFolder, job_id: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start a run's worker from inside a Slurm job.

    The worker stays in the job's process group, where some clusters look for a job's processes.
    """
    python = PythonLaunch(sys.executable, Path.cwd(), _with_cpu_defaults(environment))
    return python.start([WORKER_MODULE, *_run_arguments(workspace, run), job_id], run.path / LOG, detached=False)


def cancel_runs(workspace: Workspace, runs: Sequence[RunFolder], force: bool = False) -> None:
    """Ask runs to stop. With `force` their workers are killed, and each run keeps the checkpoint that it had."""
    cancel_all(runs)
    if force:
        for run in runs:
            if run.status() in ACTIVE:
                run.lease().seize(WORKER_MODULE)  # Kills the worker, and frees its lock on the run.
                run.reconcile_status()  # Records the end, which a killed worker cannot.
    wake_dispatchers(workspace)
    any_has_slurm_job = any(read_ticket(workspace, run.id) for run in runs)
    if any_has_slurm_job:  # Only the dispatcher cancels Slurm jobs.
        ensure_dispatcher(workspace)


def dispatcher_lease(workspace: Workspace, user: int | None = None) -> Lease:
    """The lease (a file lock) that a user's dispatcher holds while it lives. `user` is a uid, by default our own.

    Each user has a dispatcher of their own, so that a run executes as whoever queued it.
    """
    if user is None:
        user = os.getuid()
    workspace_owner = nearest_existing_path(workspace.root).stat().st_uid
    lock_name = "dispatcher" if user == workspace_owner else f"dispatcher-{user}"
    return Lease(workspace.internal, lock_name)


def has_dispatcher(workspace: Workspace, user: int | None = None) -> bool:
    """Whether a dispatcher is alive for the user with this uid, or by default for this process's user."""
    lock = dispatcher_lease(workspace, user)
    if not lock.acquire(wait_seconds=0.05):  # A live dispatcher holds this lock.
        return True
    lock.release()
    return False


def wake_dispatchers(workspace: Workspace) -> None:
    """Make every user's dispatcher go through the queue at once. They all watch the file that this touches."""
    with suppress(OSError):  # They also do so periodically, so a failure only delays them.
        workspace.wake_up.touch()


def ensure_dispatcher(workspace: Workspace, with_own_key: bool = False) -> None:
    """Wake this user's dispatcher, or start one. If two start at once, the second exits.

    An API key is in no file, so a worker can only inherit it from the dispatcher. `with_own_key` therefore replaces a
    dispatcher that lacks this process's key.
    """
    wake_dispatchers(workspace)
    if with_own_key and api_key() and has_dispatcher(workspace) and not _dispatcher_has_own_key(workspace):
        dispatcher_lease(workspace).seize(DISPATCHER_MODULE)
    if workspace.runs.is_dir() and not has_dispatcher(workspace):
        process = start_module(workspace, DISPATCHER_MODULE, "dispatcher.log")
        # Reap it when it exits. Otherwise a long-lived caller, such as a notebook, would collect zombies.
        threading.Thread(target=process.wait, daemon=True).start()


def _dispatcher_has_own_key(workspace: Workspace) -> bool:
    """Whether this user's dispatcher is known to have this process's API key."""
    import psutil

    lease = dispatcher_lease(workspace)
    deadline = time.monotonic() + _SECONDS_FOR_FIRST_HEARTBEAT
    while lease.holder() is None and time.monotonic() < deadline:  # It has only just taken its lock.
        time.sleep(0.05)
    holder = lease.holder()
    if holder is None:
        return True  # There is no process to replace.
    with suppress(psutil.Error):
        if holder.host == socket.gethostname():
            return psutil.Process(holder.pid).environ().get(KEY_VARIABLE, "").strip() == api_key()
    return False


def start_module(workspace: Workspace, module: str, log_name: str) -> subprocess.Popen[bytes]:
    """Start `python -m MODULE WORKSPACE` in the background, with its log in the workspace's internal folder."""
    python = PythonLaunch(sys.executable, Path.cwd(), os.environ)
    return python.start([module, str(workspace.root)], workspace.internal / log_name)


def _with_cpu_defaults(environment: Mapping[str, str]) -> Mapping[str, str]:
    """Add the variables that tune a worker for the CPU, unless it has a GPU. Variables that are already set win."""
    if environment.get("CUDA_VISIBLE_DEVICES"):
        return environment
    return {**CPU_WORKER_ENVIRONMENT, **environment}


def _as_submitted(workspace: Workspace, run: RunFolder, environment: Mapping[str, str]) -> PythonLaunch:
    """Python with the interpreter and working folder of a run's submission, if those still exist."""
    launch_env = run.record.launch_env
    # Recorded paths are relative to the workspace if they lie inside it, and otherwise absolute.
    recorded_interpreter = workspace.root / launch_env.interpreter
    interpreter = str(recorded_interpreter) if recorded_interpreter.exists() else sys.executable
    folder = workspace.root / launch_env.working_folder
    if not folder.is_dir():
        folder = workspace.root
    return PythonLaunch(interpreter, folder, environment)


def _run_arguments(workspace: Workspace, run: RunFolder) -> list[str]:
    return [str(workspace.root), str(run.id), run.path.name]
