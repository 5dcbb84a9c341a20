"""Restarting the queue, as after a reboot. Only this user's own runs and studies are started."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from engine.errors import InputError
from engine.events import Ended
from rqa_console.jobs.launch import DISPATCHER_MODULE, dispatcher_lease, ensure_dispatcher, has_dispatcher
from rqa_console.jobs.notifications import waiting_notifications
from rqa_console.jobs.slurm.tickets import read_ticket
from rqa_console.reports.render.text import format_duration
from rqa_console.workspace.endpoints import KEY_ID, key_id
from rqa_console.workspace.lease import SILENCE_SECONDS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import SIGNATURE, RunFolder
from rqa_console.workspace.study_progress import StudyProgress, active_studies


class Stranded(NamedTuple):
    """The queued runs and active studies that nothing will start, since this user did not queue them here."""

    runs: Collection[int] = ()
    studies: Collection[str] = ()


def own_active_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    """The active studies that this user started here, by name.

    A study whose stored definition is damaged or gone is included, so that the dispatcher reports the error.
    """
    studies = active_studies(workspace)
    return {name: progress for name, progress in studies.items() if not is_foreign_study(workspace, name)}


def is_foreign_study(workspace: Workspace, name: str) -> bool:
    """Whether the study was started by another user or in another workspace. False if that cannot be read."""
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot

    try:
        snapshot = StudySnapshot.read(workspace, name)
        return snapshot is not None and not snapshot.is_signed(workspace)  # Starting a study signs it.
    except InputError:
        return False


def restart_queue(workspace: Workspace, active_runs: Iterable[RunFolder], warn: Callable[[str], None]) -> Stranded:
    """Start a dispatcher if this user has work and no dispatcher.

    Returns the stranded runs and studies: those that were not queued here by this user, and that no dispatcher will
    start. They are looked for only if this user had no dispatcher.
    """
    with suppress(OSError):  # The workspace may be read-only. Someone who can write to it will do this.
        _stop_hung_dispatcher(workspace, warn)
        if not has_dispatcher(workspace):
            return _start_dispatcher_if_needed(workspace, active_runs)
    return Stranded()


def offer_api_key(workspace: Workspace, waiting_runs: Iterable[RunFolder]) -> None:
    """Start a dispatcher with this process's API key, if that is what one of the runs waits for."""
    with suppress(OSError, InputError):
        for run in waiting_runs:
            if run.record.launch_env.environment.get(KEY_ID) == key_id(workspace) and run.is_signed(workspace):
                ensure_dispatcher(workspace, with_own_key=True)
                return


def _stop_hung_dispatcher(workspace: Workspace, warn: Callable[[str], None]) -> None:
    """Kill a dispatcher that still holds its lock but whose heartbeat has stopped, so that a new one can start."""
    lock = dispatcher_lease(workspace)
    silent_seconds = lock.silent_seconds()  # Since the last heartbeat.
    if silent_seconds > SILENCE_SECONDS and has_dispatcher(workspace):
        silence = format_duration(silent_seconds)
        warn(f"The queue's dispatcher showed no sign of life for {silence}, so it is being replaced.")
        lock.seize(DISPATCHER_MODULE)  # Kills the holder, if it runs this Python module, and frees the lock.


def _start_dispatcher_if_needed(workspace: Workspace, active_runs: Iterable[RunFolder]) -> Stranded:
    """Start a dispatcher if any run, study or notification is this user's.

    Queueing a run or study signs it, and a dispatcher starts only what its user signed in this workspace. Returns the
    stranded runs and studies: those that this user did not sign, and whose owner (that of the signature's file) has no
    dispatcher either. The search for such runs stops as soon as this user turns out to have work.
    """

    @cache
    def user_has_dispatcher(user: int | None) -> bool:
        return has_dispatcher(workspace, user)

    own_studies = own_active_studies(workspace)
    has_work = bool(own_studies)
    stranded_runs = []
    for run in active_runs:
        try:
            has_work = has_work or run.is_signed(workspace) or _has_a_job_to_follow(workspace, run)
            if has_work:
                break
            if run.is_stranded(workspace) and not user_has_dispatcher(_file_owner(run.path / SIGNATURE)):
                stranded_runs.append(run.id)
        except InputError as error:  # The run's record cannot be read.
            run.add_if_queued(Ended("failed", str(error)))
    if has_work or waiting_notifications(workspace):
        ensure_dispatcher(workspace)

    stranded_studies = []
    for name in sorted(active_studies(workspace).keys() - own_studies):
        signature = workspace.studies / f"{name}.definition.signature"
        if not user_has_dispatcher(_file_owner(signature)):
            stranded_studies.append(name)
    return Stranded(stranded_runs, stranded_studies)


def _has_a_job_to_follow(workspace: Workspace, run: RunFolder) -> bool:
    """Whether this user's dispatcher should track the run's Slurm job.

    Tracking executes none of the run's code, so it is safe even for a run that this user did not queue here.
    """
    ticket = read_ticket(workspace, run.id)
    if ticket:  # The stored id of the run's job.
        return ticket.is_own
    # A stranded run is queued, has no job, and was not queued here by this user. So there is nothing to track.
    return run.record.launch_env.backend == "slurm" and not run.is_stranded(workspace)


def _file_owner(path: Path) -> int | None:
    """The uid of the file's owner, or None if there is no such file."""
    return path.stat().st_uid if path.exists() else None
