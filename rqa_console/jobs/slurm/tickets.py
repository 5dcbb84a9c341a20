"""A folder for each run that has a job in flight: the job's id, and submitit's script, pickles and output.

They are kept out of the run's own folder, which may come from elsewhere and must hold nothing that is executed.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.files import replacing
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder

TRY_LATER = os.EX_TEMPFAIL
_JOB = "job"


@dataclass(frozen=True)
class Ticket:
    run_id: int
    job: str
    folder: Path

    @property
    def is_own(self) -> bool:
        """Whether this user submitted the job. Slurm is asked only about those."""
        with suppress(OSError):
            return (self.folder / _JOB).stat().st_uid == os.getuid()
        return False

    def write(self) -> None:
        with replacing(self.folder / _JOB) as partial:
            partial.write_text(self.job)

    def output(self) -> list[str]:
        """What the job printed outside its worker, less submitit's routine lines."""
        with suppress(OSError):
            lines = (self.folder / f"{self.job}_0_log.out").read_text(errors="replace").splitlines()
            return [line for line in lines if line.strip() and not line.startswith("submitit INFO")]
        return []

    def discard(self, keeping_log_in: RunFolder | None) -> None:
        if keeping_log_in and (lines := self.output()):
            with (keeping_log_in.path / LOG).open("a", encoding="utf-8") as log:
                log.writelines(f"Slurm job {self.job}: {line}\n" for line in lines)
        shutil.rmtree(self.folder, ignore_errors=True)


def ticket_folder(workspace: Workspace, run_id: int) -> Path:
    return workspace.slurm_jobs / str(run_id)


def ticket_of(workspace: Workspace, run_id: int) -> Ticket | None:
    folder = ticket_folder(workspace, run_id)
    with suppress(OSError):
        return Ticket(run_id, job, folder) if (job := (folder / _JOB).read_text(errors="replace")).isdigit() else None
    return None


def tickets_in(workspace: Workspace) -> list[Ticket]:
    folders = workspace.slurm_jobs.iterdir() if workspace.slurm_jobs.is_dir() else ()
    return [
        ticket for folder in folders if folder.name.isdigit() and (ticket := ticket_of(workspace, int(folder.name)))
    ]
