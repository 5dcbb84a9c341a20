"""Asking Slurm's controller about all jobs at once. `sacct` is not used, as many clusters keep no accounts."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_TIMEOUT_SECONDS = 60
_ENDED_STATES = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_WAITING_STATES = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")


class SlurmJob(NamedTuple):
    """A job's state and the reason for it, as `squeue` prints them."""

    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED_STATES

    @property
    def is_running(self) -> bool:
        """Whether the job neither waits nor has ended. So starting, suspended, completing and unknown states count."""
        return not self.has_ended and self.state not in _WAITING_STATES


def list_and_cancel_jobs(to_cancel: Sequence[str]) -> dict[str, SlurmJob] | None:
    """List this user's jobs by id, and cancel those in `to_cancel` that are still alive.

    The list includes jobs that ended in the last few minutes. Returns None if the controller does not answer.
    """
    # By user and not by id: squeue fails on an id that it has forgotten.
    output = run_slurm("squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r")
    if output is None:
        return None
    jobs = {}
    for line in output.splitlines():
        columns = line.strip().split("|", 2)
        if len(columns) == 3:
            job_id, state, reason = columns
            jobs[job_id] = SlurmJob(state, reason)
    alive = [job_id for job_id in to_cancel if job_id in jobs and not jobs[job_id].has_ended]
    if alive:
        run_slurm("scancel", *alive)
    return jobs


def run_slurm(*command: str) -> str | None:
    """Run a Slurm command and return its output, or None if it failed or timed out."""
    # Variables such as SQUEUE_PARTITION filter the jobs, and rqa would think that a job they hide has ended.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
            errors="replace",
        )
    return None
