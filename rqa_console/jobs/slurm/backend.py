"""Workers as Slurm jobs. All that matters is in files and in Slurm, so a new dispatcher adopts the old one's jobs."""

import math
import subprocess
import time
from collections.abc import Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from engine.errors import InputError
from engine.events import ACTIVE, Ended, Queued
from rqa_console.jobs import launch
from rqa_console.jobs.backend import waiting
from rqa_console.jobs.scheduler import Decision, schedule_jobs
from rqa_console.jobs.slurm.controller import Listing, ask_controller
from rqa_console.jobs.slurm.fate import fate
from rqa_console.jobs.slurm.tickets import TRY_LATER, Ticket, ticket_of, tickets_in
from rqa_console.jobs.tailing import last_line
from rqa_console.workspace import journal
from rqa_console.workspace.config import Config, SlurmPolicy, read_config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder

_SECONDS_WHILE_A_JOB_LEAVES = 2.0


class Slurm:
    """The back end that submits a job for each run, and asks Slurm how those jobs stand."""

    def __init__(self, workspace: Workspace, scan: FolderScan) -> None:
        self._workspace, self._scan = workspace, scan
        self._tickets: dict[int, Ticket] = {}
        self._submitter: tuple[RunFolder, subprocess.Popen[bytes]] | None = None
        self._asker = ThreadPoolExecutor(1)  # A silent controller must not hold up local runs.
        self._asking: tuple[list[Ticket], Future[Listing | None]] | None = None
        self._asked_at = self._refused_at = -math.inf
        self._silent = False

    @property
    def busy(self) -> bool:
        """With no answer from the controller, the jobs of runs that have ended are left to a later dispatcher."""
        return bool(self._submitter or (self._tickets and not self._silent))

    def tend(self) -> None:
        self._collect_submitter()
        if self._asking and self._asking[1].done():
            (asked_about, answer), self._asking = self._asking, None
            self._silent = (listing := answer.result()) is None
            for ticket in asked_about:
                with suppress(OSError):
                    self._record(ticket, listing)
        self._tickets = {ticket.run_id: ticket for ticket in tickets_in(self._workspace) if ticket.is_own}
        for run in self._scan.having("running"):
            if run.record.launch_env.backend == "slurm" and not ticket_of(self._workspace, run.id):
                with suppress(OSError), run.leased() as held:  # As in a copy of a workspace.
                    if held and run.status() == "running":
                        run.end(Ended("interrupted", "Its worker is gone, and its Slurm job is not known here."))
        if self._tickets and not self._asking and time.monotonic() - self._asked_at >= _SECONDS_WHILE_A_JOB_LEAVES / 2:
            self._ask_if_due()

    @property
    def taken(self) -> Set[int]:
        return {*self._tickets, *([self._submitter[0].id] if self._submitter else ())}

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        if self._submitter or time.monotonic() - self._refused_at < config.slurm.poll_seconds:
            return {}
        return schedule_jobs(
            [waiting(self._workspace, run, self._scan) for run in queue], len(self._tickets), config.slurm.max_jobs
        )

    def start(self, run: RunFolder, gpu: str | None) -> None:
        """One submission at a time. The others' turn comes at a later tick."""
        if not self._submitter:
            self._submitter = run, launch.start_submitter(self._workspace, run)

    def _collect_submitter(self) -> None:
        if self._submitter and (status := self._submitter[1].poll()) is not None:
            run, self._submitter = self._submitter[0], None
            if status == TRY_LATER or status < 0:
                self._refused_at = time.monotonic()
            elif status:
                with suppress(OSError):
                    run.add_if_queued(Ended("failed", f"It could not be submitted: {last_line(run.path / LOG)}"))

    def _ask_if_due(self) -> None:
        tickets = list(self._tickets.values())
        unwanted = [ticket for ticket in tickets if not self._is_wanted(ticket)]
        try:
            pause = read_config(self._workspace.config).slurm.poll_seconds
        except InputError:
            pause = SlurmPolicy().poll_seconds
        if unwanted and not self._silent:  # Its place is free only once Slurm says so.
            pause = min(pause, _SECONDS_WHILE_A_JOB_LEAVES)
        if time.monotonic() - self._asked_at >= pause:
            withdrawn = [ticket.job for ticket in unwanted if self._is_to_be_withdrawn(ticket)]
            self._asked_at, self._asking = time.monotonic(), (tickets, self._asker.submit(ask_controller, withdrawn))

    def _is_wanted(self, ticket: Ticket) -> bool:
        """Not if its run has ended, or has been resumed since and so needs a new job."""
        run = self._scan.runs.get(ticket.run_id)
        if run is None or isinstance(last := run.last_event(), Ended):
            return False
        return run.record.launch_env.backend == "slurm" and (not isinstance(last, Queued) or last.job == ticket.job)

    def _is_to_be_withdrawn(self, ticket: Ticket) -> bool:
        if (run := self._scan.runs.get(ticket.run_id)) is None:
            return True
        # A submitter holds the claim until the journal names the job. A finished run's job is leaving by itself.
        with suppress(OSError), run.leased() as held:
            return held and not self._is_wanted(ticket) and run.status() != "done"
        return False

    def _record(self, ticket: Ticket, listing: Listing | None) -> None:
        if listing is None:
            return
        job, run = listing.get(ticket.job), self._scan.runs.get(ticket.run_id)
        if run and self._is_wanted(ticket):
            if job and job.is_running:
                return
            with run.leased() as held:
                if not held:  # A worker is at work, whatever Slurm said a moment ago.
                    return
                if (last := run.last_event()) != (event := fate(ticket, job, last)) and run.status() in ACTIVE:
                    run.end(event) if isinstance(event, Ended) else journal.append(run.journal, event)
        if job is None or job.has_ended:
            ticket.discard(keeping_log_in=run if run and run.status() in ("failed", "interrupted") else None)
