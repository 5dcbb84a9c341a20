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
SIGNATURE = "signature"
_CANCEL_REQUEST = "cancel-requested"
_EMPTY = Ended("failed", f"Its {journal.JOURNAL} is empty or damaged.")
_MAX_SECONDS_BETWEEN_EVENTS = 900
_folders: dict[str, Path] = {}
"""Where each run that was asked for by its UUID was found. Listing `runs/` each time would be quadratic."""


@dataclass(frozen=True)
class RunFolder:
    """One run's files. Its status is its journal's last line, which only the holder of its claim may add to."""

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
        return (self.path / CHECKPOINT).exists() and self.has_weights

    @property
    def cancel_requested(self) -> bool:
        return (self.path / _CANCEL_REQUEST).exists()

    def lease(self) -> Lease:
        return Lease(self.path, "worker")

    def last_event(self) -> Event:
        try:
            return next(journal.newest_first(self.journal))
        except StopIteration:
            return _EMPTY
        except (FileNotFoundError, NotADirectoryError):
            return Ended("failed", "Its folder or its journal is gone.")
        except OSError as error:
            return Ended("failed", f"{self.journal} cannot be read ({error.strerror}).")

    def silence(self) -> str | None:
        """For a running run: that its worker is stopped, or has reported nothing for long."""
        with suppress(OSError):
            unheard, unreported = self.lease().silent_seconds(), time.time() - self.journal.stat().st_mtime
            if unheard > SILENCE_SECONDS or unreported > _MAX_SECONDS_BETWEEN_EVENTS:
                minutes = int(max(unheard, unreported) // 60)
                since = f"{minutes} minute{'s' * (minutes != 1)}"
                return f"No sign of life for {since}. `rqa cancel --force {self.id}` stops it."
        return None

    def status(self) -> Status:
        return status_after(self.last_event())

    def results(self) -> list[Score]:
        return next((event.scores for event in journal.newest_first(self.journal) if isinstance(event, Scored)), [])

    def val_answers(self, decoder: str) -> Iterator[tuple[str, AnsweredQuestion, StoredPrediction]]:
        """A finished run's passage, question and prediction for each val question, in no particular order."""
        for event in journal.newest_first(self.journal):
            if isinstance(event, Started):  # Earlier attempts do not count.
                return
            if isinstance(event, Answered) and event.split == "val":
                yield from ((event.passage, one, one["predictions"][decoder]) for one in event.questions)

    def warnings(self) -> list["RunWarning"]:
        """Whether a finished run has collapsed or diverged, from its journal alone."""
        from engine.evaluation.diagnosis import LOSSES_AT_EACH_END, Losses, diagnose

        by_step: dict[int, float | None] = {}
        for event in journal.newest_first(self.journal):  # So a later attempt's steps count.
            if isinstance(event, Stepped):
                by_step.setdefault(event.step, event.loss)
        losses = [loss for _, loss in sorted(by_step.items()) if loss is not None]
        ends = Losses(losses[:LOSSES_AT_EACH_END], losses[-LOSSES_AT_EACH_END:], max(by_step, default=0))
        return diagnose(self.record.spec, next(iter(self.results()), None), ends)

    @contextmanager
    def leased(self, wait_seconds: float = 0) -> Iterator[bool]:
        claim = self.lease()
        held = self.path.is_dir() and claim.acquire(wait_seconds)
        try:
            yield held
        finally:
            if held:
                claim.release()

    def reconcile_status(self) -> Status:
        """The true status: end a run whose worker is dead, or that was cancelled before it had one.

        A Slurm job may be requeued, so only Slurm's word ends its run.
        """
        status = status_after(last := self.last_event())
        if last is _EMPTY:  # Written down, so that the database learns of it.
            with suppress(OSError), self.leased() as held:
                if held and self.last_event() is _EMPTY:
                    journal.append(self.journal, replace(_EMPTY, time=time.time()))
        if status == "running" or (status == "queued" and self.cancel_requested):
            with suppress(OSError), self.leased() as held:  # Someone who can write here will do it.
                if held and (status := self.status()) in ACTIVE:
                    if self.cancel_requested:
                        self.end(Ended("cancelled"))
                    elif status == "running" and not self._has_a_job():
                        self.end(Ended("interrupted", "Its worker was killed, or its machine went down."))
            return self.status()
        return status

    def _has_a_job(self) -> bool:
        with suppress(InputError):
            return RunRecord.read(self.path).launch_env.backend == "slurm"
        return False

    def add_if_queued(self, event: Queued | Ended) -> None:
        with self.leased() as held:
            last = self.last_event()
            # A reason for waiting comes too late if the run has got a job meanwhile.
            if held and isinstance(last, Queued) and (isinstance(event, Ended) or event.job or not last.job):
                journal.append(self.journal, event)

    def request_cancel(self) -> None:
        (self.path / _CANCEL_REQUEST).touch()

    def queue_again(self) -> None:
        """For the claim's holder."""
        (self.path / _CANCEL_REQUEST).unlink(missing_ok=True)
        journal.append(self.journal, Queued())

    def sign(self, workspace: Workspace) -> None:
        sign(workspace, executed_by(self.record), self.path / SIGNATURE)

    def is_signed(self, workspace: Workspace) -> bool:
        """Whether this user queued it, in this workspace."""
        return (self.path / SIGNATURE).exists() and is_signed(
            workspace, executed_by(self.record), self.path / SIGNATURE
        )

    def is_stranded(self, workspace: Workspace) -> bool:
        """Whether it waits for a start that this user's dispatcher will not give it."""
        return isinstance(last := self.last_event(), Queued) and not last.job and not self.is_signed(workspace)

    def end(self, ending: Ended) -> None:
        """For the claim's holder. Space is freed first, in case the disk is full."""
        (self.path / RESERVE).unlink(missing_ok=True)
        shutil.rmtree(self.path / PARTIAL, ignore_errors=True)
        journal.append(self.journal, ending)
        (self.path / _CANCEL_REQUEST).unlink(missing_ok=True)
        if ending.status == "done":
            (self.path / CHECKPOINT).unlink(missing_ok=True)


def executed_by(record: RunRecord) -> list[object]:
    """All that decides what a worker executes. Labels are left out, since a colleague may change those."""
    plugins = [vars(plugin) for plugin in (record.inputs or {}).get(PLUGIN, ())]
    return [record.uuid, record.spec, vars(record.launch_env), plugins]


def cancel_all(runs: Iterable[RunFolder]) -> None:
    """Children go first, or they would fail for their parent's sake instead."""
    for run in sorted(runs, key=lambda run: -run.id):
        if run.status() in ACTIVE:
            run.request_cancel()
            run.reconcile_status()


def weights_removed(run_id: int | str) -> InputError:
    return InputError(f"The weights of run {run_id} have been removed. `rqa show {run_id}` says how to repeat it.")


def has_no_model(run_id: int) -> InputError:
    return InputError(f"Run {run_id} holds predictions that were made outside rqa, and has no model.")


def status_after(event: Event) -> Status:
    return event.status if isinstance(event, Ended) else "queued" if isinstance(event, Queued) else "running"


def find_run_by_uuid(workspace: Workspace, uuid: str) -> RunFolder | None:
    """For a run whose id is not known. It reads every record, the newest first."""
    for run_id, name in reversed(workspace.folder_names()):
        run = RunFolder(run_id, workspace.runs / name)
        with suppress(InputError):
            if run.record.uuid == uuid:
                return run
    return None


def find_run(workspace: Workspace, source: Input) -> RunFolder | None:
    """The run that an input names. None for one that was removed, or never imported."""
    if not source.run:
        return None
    if not (known := _folders.get(source.name)) or known.parent != workspace.runs or not known.is_dir():
        known = None
    for path in [known] if known else workspace.runs.glob(f"{source.run:04d}-*/"):
        with suppress(InputError):
            if (run := RunFolder(source.run, path)).record.uuid == source.name:
                _folders[source.name] = path
                return run
    return None
