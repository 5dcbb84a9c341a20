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
from rqa_console.jobs.slurm.fate import STOPPED_BY_SLURM
from rqa_console.workspace import journal
from rqa_console.workspace.lease import SILENCE_SECONDS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder

_MAX_REQUEUES_IN_VAIN = 3


@dataclass
class RunJob:
    root: Path
    run_id: int
    folder_name: str
    wordnet: Path | None
    """A copy on the shared disk, for a node that has none."""
    reached: object = None
    requeues_in_vain: int = 0
    _worker: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def _run(self) -> RunFolder:
        return RunFolder(self.run_id, Workspace(self.root).runs / self.folder_name)

    def __call__(self) -> None:
        job, run = os.environ["SLURM_JOB_ID"], self._run
        if not _is_ours(run, job):
            return
        # Slurm names the cards that it gave, and a job that asked for none must take none.
        defaults = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_PER_TASK", "1")}
        environment = defaults | dict(os.environ) | ({"WNSEARCHDIR": str(self.wordnet)} if self.wordnet else {})
        self._worker = launch.start_job_worker(Workspace(self.root), run, job, environment)
        status = self._worker.wait()
        if status in (-signal.SIGTERM, -signal.SIGUSR2):  # Before it had set its handlers.
            run.add_if_queued(Queued(STOPPED_BY_SLURM, job))
        elif status:
            how = f"was killed ({signal.Signals(-status).name})" if status < 0 else f"ended with status {status}"
            mend = " If it ran out of memory, raise memory under [slurm] in rqa.toml." * (status == -signal.SIGKILL)
            _end(run, Ended("interrupted" if status < 0 else "failed", f"Its worker in Slurm job {job} {how}.{mend}"))

    def checkpoint(self) -> DelayedSubmission | None:
        """Called from submitit's handler near the time limit, or on pre-emption. Unless None, the job is requeued."""
        if self._worker:
            # Not through Popen: the signal has interrupted its wait(), which still holds its lock.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._worker.pid, signal.SIGUSR2)
                os.waitpid(self._worker.pid, 0)
        run = self._run
        reached: object = None
        with suppress(RunError, OSError):
            position = read_checkpoint_info(run.path)
            reached = position and (position.step, position.evaluated_step)
        with suppress(OSError, ValueError, EOFError, BadZipFile), ZipFile(run.path / SCORING) as scored:
            reached = tuple(member.CRC for member in scored.infolist())
        in_vain = self.requeues_in_vain + 1 if reached == self.reached else 0
        if in_vain >= _MAX_REQUEUES_IN_VAIN:
            mend = "Raise time under [slurm] in rqa.toml, and resume it."
            _end(run, Ended("failed", f"It got no further in {in_vain} jobs in a row. {mend}"))
        if run.status() not in ACTIVE:
            return None
        return DelayedSubmission(replace(self, reached=reached, requeues_in_vain=in_vain))


def _is_ours(run: RunFolder, job: str) -> bool:
    """Waits for the submitter's line in the journal or, after a node has failed, for the old heartbeat to stop."""
    deadline = time.monotonic() + 2 * SILENCE_SECONDS
    while run.reconcile_status() in ACTIVE and time.monotonic() < deadline:
        last = run.last_event()
        named_job = last.job if isinstance(last, Queued) else None
        if named_job and named_job != job:
            return False
        # Even a queued run may have a heartbeat, if its node failed before the worker had reported.
        with run.leased() as held:
            if held and named_job:
                return True
            if held and run.status() == "running":
                journal.append(run.journal, Queued("Slurm has started its job again", job))
        time.sleep(0.2)
    return False


def _end(run: RunFolder, ending: Ended) -> None:
    with run.leased(wait_seconds=3) as held:
        if held and run.status() in ACTIVE:
            run.end(ending)
