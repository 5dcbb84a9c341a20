"""A run's folder, which is the record of the run. The database only indexes it."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from engine.events import (
    ACTIVE,
    Answered,
    AnsweredQuestion,
    Ended,
    Event,
    Queued,
    Score,
    Scored,
    Started,
    Status,
    Stepped,
    StoredPrediction,
)
from engine.run_files import CHECKPOINT, PARTIAL, WEIGHTS
from rqa_console.workspace import journal
from rqa_console.workspace.lease import SILENCE_SECONDS, Lease
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import PLUGIN, Input, RunRecord
from rqa_console.workspace.signature import is_signed, sign

if TYPE_CHECKING:
    from engine.evaluation.diagnosis import RunWarning

LOG = "log.txt"
RESERVE = "reserve"
"""A file that only holds disk space, so that a run can still record its ending on a full disk."""
SIGNATURE = "signature"
_CANCEL_REQUEST = "cancel-requested"
_EMPTY_JOURNAL = Ended("failed", f"Its {journal.JOURNAL} is empty or damaged.")
_MAX_SECONDS_BETWEEN_EVENTS = 900
_folders_by_uuid: dict[str, Path] = {}
"""Where `find_run` last found each run. Listing `runs/` for every look-up would take quadratic time."""


@dataclass(frozen=True)
class RunFolder:
    """One run's files. The last event of its journal gives its status, and only the holder of its lease may add one."""

    id: int
    path: Path

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord.read(self.path)

    @property
    def journal(self) -> Path:
        return self.path / journal.JOURNAL

    @property
    def has_weights(self) -> bool:
        return (self.path / WEIGHTS).is_dir()

    @property
    def has_checkpoint(self) -> bool:
        """Whether the run can resume where it stopped, which takes both its checkpoint and its kept weights."""
        return (self.path / CHECKPOINT).exists() and self.has_weights

    @property
    def cancel_requested(self) -> bool:
        return (self.path / _CANCEL_REQUEST).exists()

    def lease(self) -> Lease:
        """The file lock that the run's worker holds while it lives. Only its holder may add to the journal."""
        return Lease(self.path, "worker")

    def last_event(self) -> Event:
        """The journal's last event. If the journal is empty, gone or unreadable, a failure that says so."""
        try:
            return next(journal.newest_first(self.journal))
        except StopIteration:
            return _EMPTY_JOURNAL
        except (FileNotFoundError, NotADirectoryError):
            return Ended("failed", "Its folder or its journal is gone.")
        except OSError as error:
            return Ended("failed", f"{self.journal} cannot be read ({error.strerror}).")

    def silence_warning(self) -> str | None:
        """A warning for a running run whose worker has stopped its heartbeat, or has long reported nothing."""
        try:
            since_heartbeat = self.lease().silent_seconds()
            since_event = time.time() - self.journal.stat().st_mtime
        except OSError:
            return None
        if since_heartbeat <= SILENCE_SECONDS and since_event <= _MAX_SECONDS_BETWEEN_EVENTS:
            return None
        minutes = int(max(since_heartbeat, since_event) // 60)
        unit = "minute" if minutes == 1 else "minutes"
        return f"No sign of life for {minutes} {unit}. `rqa cancel --force {self.id}` stops it."

    def status(self) -> Status:
        """The status that the journal gives. Unlike `reconcile_status`, this does not notice a dead worker."""
        return _status_after(self.last_event())

    def results(self) -> list[Score]:
        """The run's final scores, or an empty list if it has none."""
        for event in journal.newest_first(self.journal):
            if isinstance(event, Scored):
                return event.scores
        return []

    def final_answers(self) -> Iterator[Answered]:
        """A finished run's val and test questions with their predictions, by passage, in no particular order."""
        for event in journal.newest_first(self.journal):
            if isinstance(event, Started):  # Earlier attempts do not count.
                return
            if isinstance(event, Answered):
                yield event

    def val_answers(self, decoder: str) -> Iterator[tuple[str, AnsweredQuestion, StoredPrediction]]:
        """A finished run's passage, question and prediction for each val question, in no particular order."""
        for event in self.final_answers():
            if event.split == "val":
                for question in event.questions:
                    yield event.passage, question, question["predictions"][decoder]

    def warnings(self) -> list["RunWarning"]:
        """A finished run's warnings, such as that it collapsed or diverged, worked out from its journal alone."""
        from rqa_console.workspace.loss_tracker import LossTracker

        losses = LossTracker()
        last_step = 0
        for event in journal.oldest_first(self.journal):
            if isinstance(event, Stepped):
                losses.add(event.step, event.loss)
                last_step = event.step
        results = self.results()
        overall_score = results[0] if results else None  # The score over all data sets comes before each one's own.
        return losses.warnings(self.record.spec, overall_score, last_step)

    @contextmanager
    def leased(self, wait_seconds: float = 0) -> Iterator[bool]:
        """Try to take the run's lock (its lease) for the block, and yield whether that succeeded.

        It fails while another process, such as the run's worker, holds the lock.
        """
        lease = self.lease()
        got_lock = self.path.is_dir() and lease.acquire(wait_seconds)
        try:
            yield got_lock
        finally:
            if got_lock:
                lease.release()

    def reconcile_status(self) -> Status:
        """Return the true status, after ending a run whose worker has died or that was cancelled in the queue.

        A live worker holds the run's lock (its lease), so getting that lock shows that there is none.
        """
        last_event = self.last_event()
        status = _status_after(last_event)
        if last_event is _EMPTY_JOURNAL:
            # That is a made-up failure, for a journal with no events. It is appended so that the database, which is
            # built from the journals, shows it too.
            with suppress(OSError), self.leased() as got_lock:
                if got_lock and self.last_event() is _EMPTY_JOURNAL:
                    journal.append(self.journal, replace(_EMPTY_JOURNAL, time=time.time()))
        if status == "running" or (status == "queued" and self.cancel_requested):
            # An OSError means that this user cannot write to the run's folder. One who can will end the run later.
            with suppress(OSError), self.leased() as got_lock:
                if got_lock:
                    self._end_if_abandoned()
            return self.status()
        return status

    def _end_if_abandoned(self) -> None:
        """End an active run that has no worker, if it was cancelled or was running. The caller holds its lock."""
        status = self.status()
        if status not in ACTIVE:
            return
        if self.cancel_requested:
            self.end(Ended("cancelled"))
        elif status == "running" and not self._runs_on_slurm():  # Slurm may requeue a job, so only Slurm ends it.
            self.end(Ended("interrupted", "Its worker was killed, or its machine went down."))

    def _runs_on_slurm(self) -> bool:
        try:
            return RunRecord.read(self.path).launch_env.backend == "slurm"
        except InputError:
            return False

    def add_if_queued(self, event: Queued | Ended) -> None:
        """Add an event to the journal, provided that the run is still queued and no worker holds its lock."""
        with self.leased() as got_lock:
            last_event = self.last_event()
            if not got_lock or not isinstance(last_event, Queued):
                return
            # A `Queued` event says why the run waits, and names its Slurm job if it has one. If the run has got a job
            # since the caller looked, the caller's event would hide that job's id.
            is_out_of_date = isinstance(event, Queued) and last_event.job and not event.job
            if not is_out_of_date:
                journal.append(self.journal, event)

    def request_cancel(self) -> None:
        (self.path / _CANCEL_REQUEST).touch()

    def queue_again(self) -> None:
        """Put a stopped run back in the queue. The caller holds its lock."""
        (self.path / _CANCEL_REQUEST).unlink(missing_ok=True)
        journal.append(self.journal, Queued())

    def sign(self, workspace: Workspace) -> None:
        """Mark the run as queued by this user in this workspace, which allows it to start."""
        sign(workspace, signed_content(self.record), self.path / SIGNATURE)

    def is_signed(self, workspace: Workspace) -> bool:
        """Whether this user queued the run, in this workspace."""
        signature = self.path / SIGNATURE
        return signature.exists() and is_signed(workspace, signed_content(self.record), signature)

    def is_stranded(self, workspace: Workspace) -> bool:
        """Whether the run is queued but this user's dispatcher will never start it, as this user did not queue it here.

        A run that already has a Slurm job is not stranded, since Slurm starts it.
        """
        last_event = self.last_event()
        return isinstance(last_event, Queued) and not last_event.job and not self.is_signed(workspace)

    def end(self, ending: Ended) -> None:
        """Record the run's ending, and delete the files that it no longer needs. The caller holds its lock."""
        # Space is freed before the journal is written, in case the disk is full.
        (self.path / RESERVE).unlink(missing_ok=True)  # This file exists only to hold that space.
        shutil.rmtree(self.path / PARTIAL, ignore_errors=True)  # Weights that were still being written.
        journal.append(self.journal, ending)
        (self.path / _CANCEL_REQUEST).unlink(missing_ok=True)
        if ending.status == "done":
            (self.path / CHECKPOINT).unlink(missing_ok=True)


def signed_content(record: RunRecord) -> list[object]:
    """The parts of a record that are signed: all that decide what a worker executes.

    The name, tags and note are left out, since a colleague may change those.
    """
    plugins = [vars(plugin) for plugin in (record.inputs or {}).get(PLUGIN, ())]
    return [record.uuid, record.spec, vars(record.launch_env), plugins]


def cancel_all(runs: Iterable[RunFolder]) -> None:
    """Cancel the queued and running runs.

    The newest go first, so that a child is cancelled before its parent. It would otherwise end as failed.
    """
    for run in sorted(runs, key=lambda run: -run.id):
        if run.status() in ACTIVE:
            run.request_cancel()
            run.reconcile_status()


def weights_removed(run_id: int | str) -> InputError:
    return InputError(f"The weights of run {run_id} have been removed. `rqa show {run_id}` says how to repeat it.")


def has_no_model(run_id: int, recipe: str) -> InputError:
    """The error for using the weights of a run whose recipe is one of `RECIPES_WITHOUT_WEIGHTS`."""
    if recipe == "prompt":
        return InputError(f"Run {run_id} prompted a generative model, and has no weights of its own.")
    return InputError(f"Run {run_id} holds predictions that were made outside rqa, and has no model.")


def _status_after(event: Event) -> Status:
    """The status of a run whose journal ends with this event."""
    if isinstance(event, Ended):
        return event.status
    if isinstance(event, Queued):
        return "queued"
    return "running"


def find_run_by_uuid(workspace: Workspace, uuid: str) -> RunFolder | None:
    """Find a run whose id is not known. This reads every record, newest first, until one matches."""
    for run_id, name in reversed(workspace.folder_names()):
        run = RunFolder(run_id, workspace.runs / name)
        with suppress(InputError):
            if run.record.uuid == uuid:
                return run
    return None


def find_run(workspace: Workspace, source: Input) -> RunFolder | None:
    """The run that an input names. None if that run was removed, or never imported."""
    if not source.run:
        return None
    uuid = source.name  # An input that is a run has its UUID as `name`, and its id as `run`.
    cached = _folders_by_uuid.get(uuid)
    if cached and cached.parent == workspace.runs and cached.is_dir():
        candidates: Iterable[Path] = [cached]
    else:
        candidates = workspace.runs.glob(f"{source.run:04d}-*/")
    for path in candidates:
        run = RunFolder(source.run, path)
        with suppress(InputError):
            if run.record.uuid == uuid:
                _folders_by_uuid[uuid] = path
                return run
    return None
