"""What submitit calls on the node. The worker is a process of its own, so submitit keeps its signal handlers."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from submitit.helpers import DelayedSubmission

from engine.errors import RunError
from engine.events import ACTIVE, Ended, Queued
from engine.run_files import SCORING, read_checkpoint_info
from rqa_console.jobs import launch
from rqa_console.jobs.slurm.job_state import STOPPED_BY_SLURM
from rqa_console.workspace import journal
from rqa_console.workspace.lease import SILENCE_SECONDS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder

_MAX_REQUEUES_WITHOUT_PROGRESS = 3


@dataclass
class RunJob:
    """The body of a run's Slurm job. submitit stores it as a pickle, so jobs in flight depend on its field names."""

    root: Path
    run_id: int
    folder_name: str
    wordnet: Path | None
    """A copy of WordNet on the shared disk, for a node that has none."""
    reached: object = None
    """The run's `_progress_marker` when the job was last requeued."""
    requeues_in_vain: int = 0
    """How many times in a row the job has been requeued with no progress."""
    _worker: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def _run(self) -> RunFolder:
        return RunFolder(self.run_id, Workspace(self.root).runs / self.folder_name)

    def __call__(self) -> None:
        """Start the run's worker and wait for it. If it dies without recording its end, record that for it."""
        job_id = os.environ["SLURM_JOB_ID"]
        run = self._run
        if not _wait_until_assigned(run, job_id):
            return
        self._worker = launch.start_worker_in_job(Workspace(self.root), run, job_id, self._worker_environment())
        exit_status = self._worker.wait()
        if exit_status in (-signal.SIGTERM, -signal.SIGUSR2):  # Slurm stopped the worker while it was starting up.
            run.add_if_queued(Queued(STOPPED_BY_SLURM, job_id))
        elif exit_status != 0:
            _end_if_active(run, _describe_worker_death(job_id, exit_status))

    def checkpoint(self) -> DelayedSubmission | None:
        """Make the worker checkpoint and exit. Returns the job to requeue, or None if the run has ended.

        submitit calls this from its signal handler, near the time limit or on pre-emption.
        """
        if self._worker:
            # Popen.wait() would deadlock: this handler has interrupted another call of it, which holds its lock.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._worker.pid, signal.SIGUSR2)
                os.waitpid(self._worker.pid, 0)
        run = self._run
        progress_now = _progress_marker(run)
        progress_at_last_requeue = self.reached
        requeues_in_vain = self.requeues_in_vain + 1 if progress_now == progress_at_last_requeue else 0
        if requeues_in_vain >= _MAX_REQUEUES_WITHOUT_PROGRESS:
            error = (
                f"The run made no progress in {requeues_in_vain} Slurm jobs in a row. "
                "Raise time (each job's limit) under [slurm] in rqa.toml, and resume the run."
            )
            _end_if_active(run, Ended("failed", error))
        if run.status() not in ACTIVE:
            return None
        return DelayedSubmission(replace(self, reached=progress_now, requeues_in_vain=requeues_in_vain))

    def _worker_environment(self) -> dict[str, str]:
        """The job's environment, with defaults that keep the worker to the GPUs and cores that Slurm gave it."""
        environment = dict(os.environ)
        environment.setdefault("CUDA_VISIBLE_DEVICES", "")  # Slurm sets it only for a job that asked for GPUs.
        environment.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_PER_TASK", "1"))
        if self.wordnet:  # The path of a copy of WordNet on the shared disk, for synonym augmentation.
            environment["WNSEARCHDIR"] = str(self.wordnet)
        return environment


def _wait_until_assigned(run: RunFolder, job_id: str) -> bool:
    """Wait until the run's journal names this job and the run's lock is free. Returns whether to start a worker.

    The submitter may not have written the job's id yet. And after a node has failed, the dead worker counts as holding
    the lock until its last heartbeat is old.
    """
    deadline = time.monotonic() + 2 * SILENCE_SECONDS
    while run.reconcile_status() in ACTIVE and time.monotonic() < deadline:
        last_event = run.last_event()
        assigned_job = last_event.job if isinstance(last_event, Queued) else None
        if assigned_job and assigned_job != job_id:
            return False
        # The lock is tested even if the run is queued: a node may have failed just after its worker took the lock.
        with run.leased() as got_lock:
            if got_lock and assigned_job:
                return True
            if got_lock and run.status() == "running":
                # The last worker died with its node, and Slurm requeued the job.
                journal.append(run.journal, Queued("Slurm has started its job again", job_id))
        time.sleep(0.2)
    return False


def _progress_marker(run: RunFolder) -> object:
    """A value that changes whenever the run saves progress in training or in scoring. None if it has saved none."""
    marker: object = None
    with suppress(RunError, OSError):
        checkpoint = read_checkpoint_info(run.path)
        if checkpoint:
            marker = (checkpoint.step, checkpoint.evaluated_step)
    # The answers scored so far are saved as a zip file, whose checksums change with its content.
    with suppress(OSError, ValueError, EOFError, BadZipFile), ZipFile(run.path / SCORING) as scoring_state:
        marker = tuple(member.CRC for member in scoring_state.infolist())
    return marker


def _describe_worker_death(job_id: str, exit_status: int) -> Ended:
    """The last event of a run whose worker crashed (a positive status) or was killed by a signal (a negative one)."""
    worker = f"The run's worker in Slurm job {job_id}"
    if exit_status > 0:
        return Ended("failed", f"{worker} ended with status {exit_status}.")
    error = f"{worker} was killed ({signal.Signals(-exit_status).name})."
    if exit_status == -signal.SIGKILL:
        error += " If it ran out of memory, raise memory under [slurm] in rqa.toml."
    return Ended("interrupted", error)


def _end_if_active(run: RunFolder, ending: Ended) -> None:
    """Record `ending` for a run that is still queued or running, unless another process holds the run's lock."""
    with run.leased(wait_seconds=3) as got_lock:
        if got_lock and run.status() in ACTIVE:
            run.end(ending)
