"""What a job's state means for a run that has no worker."""

from engine.events import Ended, Event, Queued
from rqa_console.jobs.slurm.controller import Job
from rqa_console.jobs.slurm.tickets import Ticket

NEAR_TIME_LIMIT = "checkpointed near its job's time limit"
STOPPED_BY_SLURM = "checkpointed, as Slurm stopped its job"
# With a grace time, a pre-empted job that checkpoints in good time ends as if it had finished.
_AFTER_A_STOP = ("TIMEOUT", "COMPLETED")
_DEATHS = {
    "OUT_OF_MEMORY": "ran out of memory. Raise memory under [slurm] in rqa.toml.",
    "NODE_FAIL": "lost its node.",
    "TIMEOUT": "reached its time limit before a checkpoint could be written.",
}


def fate(ticket: Ticket, job: Job | None, last: Event) -> Queued | Ended:
    """`job` is not running, and is None once Slurm has forgotten it. A `Queued` with no job asks for a new one."""
    name, reason = f"Slurm job {ticket.job}", last.reason if isinstance(last, Queued) else None
    if job and not job.has_ended:
        return Queued("pending in Slurm" + ("" if job.reason in ("None", "") else f" ({job.reason})"), ticket.job)
    state = job.state if job else None
    if state == "CANCELLED":
        return Ended("cancelled", f"{name} was cancelled from outside rqa.")
    # Where a cluster does not requeue, a new job takes the old one's place.
    if state == "PREEMPTED" or reason == NEAR_TIME_LIMIT or (reason == STOPPED_BY_SLURM and state in _AFTER_A_STOP):
        return Queued(f"{name} has ended; waiting for another")
    never_started = isinstance(last, Queued) and reason != STOPPED_BY_SLURM
    if never_started and state in ("FAILED", "COMPLETED"):
        said = " ".join(ticket.output()[-1:]) or f"it left no output. Can the nodes write to {ticket.folder}?"
        return Ended("failed", f"{name} ended before its worker started: {said}")
    death = _DEATHS.get(state, f"ended as {state}.") if state else "has ended, and Slurm no longer knows how."
    return Ended("interrupted", f"{name} {death}")
