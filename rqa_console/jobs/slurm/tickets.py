"""Tickets: a folder for each run that has a Slurm job, with the job's id and submitit's script, pickles and output.

They are kept out of the run's own folder, which may come from elsewhere and must hold nothing that is executed.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.files import atomic_write
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder

TRY_LATER = os.EX_TEMPFAIL
"""The exit status of a submitting process that got no ticket, but may get one later."""
_JOB_ID_FILE = "job"


@dataclass(frozen=True)
class Ticket:
    """The record that a run has a Slurm job. It exists from the submission until Slurm says that the job has ended."""

    run_id: int
    job: str
    """Slurm's id for the job."""
    folder: Path

    @property
    def is_own(self) -> bool:
        """Whether this user submitted the job. Slurm is asked only about such jobs."""
        with suppress(OSError):
            return (self.folder / _JOB_ID_FILE).stat().st_uid == os.getuid()
        return False

    def write(self) -> None:
        """Store the Slurm job's id, so that any later dispatcher can follow the job."""
        with atomic_write(self.folder / _JOB_ID_FILE) as partial:
            partial.write_text(self.job)

    def read_output(self) -> list[str]:
        """The lines that the job printed outside its worker, without submitit's routine ones."""
        with suppress(OSError):
            lines = (self.folder / f"{self.job}_0_log.out").read_text(errors="replace").splitlines()
            return [line for line in lines if line.strip() and not line.startswith("submitit INFO")]
        return []

    def copy_output_to_log(self, run: RunFolder) -> None:
        """Append the Slurm job's own output to the run's log, since the job's folder is deleted once it ends."""
        lines = self.read_output()
        if lines:
            with (run.path / LOG).open("a", encoding="utf-8") as log:
                log.writelines(f"Slurm job {self.job}: {line}\n" for line in lines)

    def discard(self) -> None:
        """Delete the Slurm job's stored id, script and output."""
        shutil.rmtree(self.folder, ignore_errors=True)


def ticket_folder(workspace: Workspace, run_id: int) -> Path:
    """The folder for the id, the script and the output of a run's Slurm job."""
    return workspace.slurm_jobs / str(run_id)


def read_ticket(workspace: Workspace, run_id: int) -> Ticket | None:
    """The stored id and folder of the run's Slurm job, or None if the run has no job."""
    folder = ticket_folder(workspace, run_id)
    try:
        job_id = (folder / _JOB_ID_FILE).read_text(errors="replace")
    except OSError:
        return None
    return Ticket(run_id, job_id, folder) if job_id.isdigit() else None


def read_all_tickets(workspace: Workspace) -> list[Ticket]:
    """The stored id and folder of every Slurm job in the workspace, whichever user submitted it."""
    if not workspace.slurm_jobs.is_dir():
        return []
    run_ids = [int(folder.name) for folder in workspace.slurm_jobs.iterdir() if folder.name.isdigit()]
    tickets = [read_ticket(workspace, run_id) for run_id in run_ids]
    return [ticket for ticket in tickets if ticket]
