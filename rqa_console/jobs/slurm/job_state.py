"""What a Slurm job's state means for a run that has no worker."""

from engine.events import Ended, Event, Queued
from rqa_console.jobs.slurm.controller import SlurmJob
from rqa_console.jobs.slurm.tickets import Ticket

# A worker that stops inside a job writes one of these reasons to the journal, and the dispatcher matches on it.
NEAR_TIME_LIMIT = "checkpointed near its job's time limit"
STOPPED_BY_SLURM = "checkpointed, as Slurm stopped its job"

# With a grace time, a pre-empted job that checkpoints in good time ends as if it had finished.
_STATES_AFTER_A_CLEAN_STOP = ("TIMEOUT", "COMPLETED")
_INTERRUPTION_CAUSES = {
    "OUT_OF_MEMORY": "ran out of memory. Raise memory under [slurm] in rqa.toml.",
    "NODE_FAIL": "lost its node.",
    "TIMEOUT": "reached its time limit before a checkpoint could be written.",
}


def event_for_job_state(ticket: Ticket, job: SlurmJob | None, last_event: Event) -> Queued | Ended:
    """The next event for the journal of a run whose job is pending or has ended.

    `ticket` has the job's id and output. `job` is its state, or None once Slurm has forgotten it. A returned `Queued`
    that names no job makes the dispatcher submit anew.
    """
    if job and not job.has_ended:
        if job.reason in ("None", ""):
            return Queued("pending in Slurm", ticket.job)
        return Queued(f"pending in Slurm ({job.reason})", ticket.job)

    job_title = f"Slurm job {ticket.job}"
    state = job.state if job else None
    if state == "CANCELLED":
        return Ended("cancelled", f"{job_title} was cancelled from outside rqa.")

    # A worker that checkpoints because its job is ending puts the run back in the queue, with one of the reasons
    # below. If Slurm then ends the job and does not requeue it, a new job must take its place.
    queue_reason = last_event.reason if isinstance(last_event, Queued) else None
    stopped_cleanly = queue_reason == STOPPED_BY_SLURM and state in _STATES_AFTER_A_CLEAN_STOP
    if state == "PREEMPTED" or queue_reason == NEAR_TIME_LIMIT or stopped_cleanly:
        return Queued(f"{job_title} has ended; waiting for another")

    # A worker that had started would have left the run running, or queued with one of those reasons.
    worker_never_started = isinstance(last_event, Queued) and queue_reason != STOPPED_BY_SLURM
    if worker_never_started and state in ("FAILED", "COMPLETED"):
        output = ticket.read_output()
        detail = output[-1] if output else f"it left no output. Can the nodes write to {ticket.folder}?"
        return Ended("failed", f"{job_title} ended before its worker started: {detail}")

    if not state:
        return Ended("interrupted", f"{job_title} has ended, and Slurm no longer knows how it ended.")
    cause = _INTERRUPTION_CAUSES.get(state, f"ended as {state}.")
    return Ended("interrupted", f"{job_title} {cause}")
