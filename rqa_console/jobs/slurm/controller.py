"""Asking Slurm's controller about all jobs at once. `sacct` is not used, as many clusters keep no accounts."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_TIMEOUT_SECONDS = 60
_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")


class Job(NamedTuple):
    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def is_running(self) -> bool:
        """Also while it is starting, suspended or completing, and in any state that a later Slurm adds."""
        return not self.has_ended and self.state not in _WAITING


Listing = dict[str, Job]


def ask_controller(cancel: Sequence[str]) -> Listing | None:
    """The user's jobs by id, with those that ended in the last minutes. None if there is no answer."""
    # By user and not by id: squeue fails on an id that it has forgotten.
    listed = slurm("squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r")
    if listed is None:
        return None
    rows = (line.strip().split("|", 2) for line in listed.splitlines())
    listing = {row[0]: Job(*row[1:]) for row in rows if len(row) == 3}
    if alive := [job for job in cancel if job in listing and not listing[job].has_ended]:
        slurm("scancel", *alive)
    return listing


def slurm(*command: str) -> str | None:
    """Its output, or None if it failed."""
    # These variables are filters, and a job that one hid would be taken for gone.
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
