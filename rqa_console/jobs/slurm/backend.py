"""Workers as Slurm jobs. All that matters is in files and in Slurm, so a new dispatcher adopts the old one's jobs."""

import math
import subprocess
import time
from collections.abc import Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from engine.errors import InputError
from engine.events import ACTIVE, Ended, Queued
from rqa_console.jobs import launch
from rqa_console.jobs.backend import describe_for_scheduler
from rqa_console.jobs.scheduler import Decision, schedule_jobs
from rqa_console.jobs.slurm.controller import SlurmJob, list_and_cancel_jobs
from rqa_console.jobs.slurm.job_state import event_for_job_state
from rqa_console.jobs.slurm.tickets import TRY_LATER, Ticket, read_all_tickets, read_ticket
from rqa_console.jobs.tailing import last_line
from rqa_console.workspace import journal
from rqa_console.workspace.config import Config, SlurmPolicy, read_config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.queue_settings import PAUSED_REASON, read_queue_settings
from rqa_console.workspace.run_folder import LOG, RunFolder

_MIN_SECONDS_BETWEEN_QUERIES = 1.0
_POLL_SECONDS_UNTIL_UNWANTED_JOBS_END = 2.0


class _Submission(NamedTuple):
    """A process that is submitting a run to Slurm."""

    run: RunFolder
    process: subprocess.Popen[bytes]


class _ControllerQuery(NamedTuple):
    """A request for the list of jobs, which runs in a thread."""

    tickets: list[Ticket]
    """The tickets that existed when the query began. A later ticket's job may be missing from the answer."""
    jobs: Future[dict[str, SlurmJob] | None]


class SlurmBackend:
    """The `Backend` that submits a Slurm job for each run, and asks Slurm how those jobs stand."""

    def __init__(self, workspace: Workspace, scan: FolderScan) -> None:
        self._workspace = workspace
        self._scan = scan
        self._tickets: dict[int, Ticket] = {}  # By run id, the stored id of each of this user's Slurm jobs.
        self._submission: _Submission | None = None  # The process that is running sbatch, if any.
        self._refused_at = -math.inf  # When a submission last failed in a way that may be temporary.
        self._query_thread = ThreadPoolExecutor(1)  # A controller that does not answer must not hold up local runs.
        self._query: _ControllerQuery | None = None  # The call of squeue that is under way, if any.
        self._queried_at = -math.inf
        self._last_query_failed = False

    @property
    def busy(self) -> bool:
        """Whether a submission or a job is under way.

        Jobs do not count while Slurm does not answer. So if all their runs have ended, this dispatcher can exit and
        leave the jobs to a later one.
        """
        has_jobs = bool(self._tickets)  # A ticket is the stored id of a job.
        has_jobs_to_track = has_jobs and not self._last_query_failed
        return self._submission is not None or has_jobs_to_track

    @property
    def in_flight(self) -> Set[int]:
        """The ids of this user's runs that have a Slurm job, or are being submitted."""
        run_ids = set(self._tickets)  # It has each job's stored id, by run id.
        if self._submission:
            run_ids.add(self._submission.run.id)
        return run_ids

    def poll(self) -> None:
        """Take in a finished submission or query, and start the next query if it is due. This never waits for Slurm."""
        # A ticket is the stored id of a run's job. The tickets are read only now, since a submission writes one and
        # a query's answer may discard some.
        self._collect_submission()
        self._collect_query()
        self._tickets = {ticket.run_id: ticket for ticket in read_all_tickets(self._workspace) if ticket.is_own}
        self._interrupt_orphaned_runs()
        self._start_query_if_due()

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        """Ask the scheduler which runs to submit, unless a submission is under way or Slurm has just refused one."""
        was_just_refused = time.monotonic() - self._refused_at < config.slurm.poll_seconds
        if self._submission or was_just_refused:
            return {}
        queued_runs = [describe_for_scheduler(self._workspace, run, self._scan) for run in queue]
        job_count = len(self._tickets)  # There is a ticket for each of this user's Slurm jobs.
        return schedule_jobs(queued_runs, job_count, config.slurm.max_jobs, read_queue_settings(self._workspace))

    def start(self, run: RunFolder, gpu: str | None) -> None:
        """Start submitting the run. If another submission is under way, the run is left for a later tick."""
        if self._submission is None:
            self._submission = _Submission(run, launch.start_slurm_submitter(self._workspace, run))

    def _collect_submission(self) -> None:
        """If the submitting process has exited, note a temporary refusal, or fail the run if the process crashed."""
        if self._submission is None:
            return
        run, process = self._submission
        exit_status = process.poll()
        if exit_status is None:
            return
        self._submission = None
        was_killed = exit_status < 0
        if exit_status == TRY_LATER or was_killed:  # The run stays queued, and is submitted again after a pause.
            self._refused_at = time.monotonic()
        elif exit_status != 0:
            with suppress(OSError):
                error = f"The run could not be submitted to Slurm: {last_line(run.path / LOG)}"
                run.add_if_queued(Ended("failed", error))

    def _collect_query(self) -> None:
        """If Slurm has answered the request for its list of jobs, bring each run up to date with its job's state."""
        query = self._query
        if query is None or not query.jobs.done():
            return
        self._query = None
        jobs = query.jobs.result()
        self._last_query_failed = jobs is None
        if jobs is None:
            return
        is_paused = read_queue_settings(self._workspace).is_paused
        for ticket in query.tickets:  # Each pairs a run with its job's id.
            with suppress(OSError):
                self._record_job_state(ticket, jobs.get(ticket.job), is_paused)

    def _record_job_state(self, ticket: Ticket, job: SlurmJob | None, is_paused: bool) -> None:
        """Write a job's state to its run's journal, and discard the ticket once the job has ended.

        `ticket` is the stored link between the run and the job's id. `job` is None if Slurm no longer lists it.
        While the queue is paused, a pending job is withdrawn.
        """
        run = self._scan.runs.get(ticket.run_id)
        if run and self._is_job_wanted(ticket):
            if job and job.is_running:
                return
            with run.leased() as got_lock:
                if not got_lock:  # A worker holds the run's lock, whatever Slurm said a moment ago.
                    return
                last_event = run.last_event()
                event = event_for_job_state(ticket, job, last_event)
                if is_paused and isinstance(event, Queued):
                    # The event names no job. So a pending job will start no worker, and the next query cancels it.
                    event = Queued(PAUSED_REASON)
                if event != last_event and run.status() in ACTIVE:
                    if isinstance(event, Ended):
                        run.end(event)
                    else:
                        journal.append(run.journal, event)
        # The ticket goes last, so that a dispatcher that dies here leaves the next one the job's id.
        if job is None or job.has_ended:
            if run and run.status() in ("failed", "interrupted"):
                ticket.copy_output_to_log(run)
            ticket.discard()

    def _interrupt_orphaned_runs(self) -> None:
        """End each running Slurm run that has no stored job id and no worker, as in a copy of a workspace."""
        for run in self._scan.having("running"):
            if run.record.launch_env.backend != "slurm" or read_ticket(self._workspace, run.id):
                continue
            with suppress(OSError), run.leased() as got_lock:
                if got_lock and run.status() == "running":  # A live worker would have held the run's lock.
                    run.end(Ended("interrupted", "The run's worker is gone, and rqa has no Slurm job id for it."))

    def _start_query_if_due(self) -> None:
        """Every `poll_seconds`, ask Slurm for the jobs' states, and to cancel the jobs that no run needs."""
        if self._query or not self._tickets:
            return
        if time.monotonic() - self._queried_at < _MIN_SECONDS_BETWEEN_QUERIES:
            return
        tickets = list(self._tickets.values())  # Each pairs one of this user's runs with its job's id.
        unwanted = [ticket for ticket in tickets if not self._is_job_wanted(ticket)]
        interval = self._configured_poll_seconds()
        # An unwanted job takes one of the `max_jobs` places until Slurm says that it has ended, so ask more often.
        # The same goes for a job that a pause must withdraw before it starts.
        if (unwanted or self._has_jobs_to_withdraw()) and not self._last_query_failed:
            interval = min(interval, _POLL_SECONDS_UNTIL_UNWANTED_JOBS_END)
        if time.monotonic() - self._queried_at < interval:
            return
        to_cancel = [ticket.job for ticket in unwanted if self._should_cancel_job(ticket)]
        self._queried_at = time.monotonic()
        self._query = _ControllerQuery(tickets, self._query_thread.submit(list_and_cancel_jobs, to_cancel))

    def _has_jobs_to_withdraw(self) -> bool:
        """Whether the queue is paused while a queued run still has a Slurm job."""
        if not any(self._scan.statuses.get(run_id) == "queued" for run_id in self._tickets):
            return False
        return read_queue_settings(self._workspace).is_paused

    def _configured_poll_seconds(self) -> float:
        """How often to ask Slurm about the jobs: `poll_seconds` in rqa.toml, or its default if that file is invalid."""
        try:
            return read_config(self._workspace.config).slurm.poll_seconds
        except InputError:
            return SlurmPolicy().poll_seconds

    def _is_job_wanted(self, ticket: Ticket) -> bool:
        """Whether the run `ticket.run_id` still needs the Slurm job `ticket.job`.

        It does not if it has ended, or has been resumed since that job was submitted.
        """
        run = self._scan.runs.get(ticket.run_id)
        if run is None:
            return False
        last_event = run.last_event()
        if isinstance(last_event, Ended) or run.record.launch_env.backend != "slurm":
            return False
        if isinstance(last_event, Queued):
            return last_event.job == ticket.job
        return True  # The run is running.

    def _should_cancel_job(self, ticket: Ticket) -> bool:
        """Whether to cancel a Slurm job that its run seems not to need. A done run's job is left to end by itself."""
        run = self._scan.runs.get(ticket.run_id)
        if run is None:
            return True
        # A job that was submitted a moment ago looks unneeded until its id is in the run's event log. The submitting
        # process holds the run's lock until then, so the check is repeated under that lock.
        with suppress(OSError), run.leased() as got_lock:
            return got_lock and not self._is_job_wanted(ticket) and run.status() != "done"
        return False
