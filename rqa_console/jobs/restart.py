"""Setting the queue going again, as after a reboot, for this user's own runs and studies alone."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from engine.errors import InputError
from engine.events import Ended
from rqa_console.jobs.launch import DISPATCHER, dispatcher_claim, ensure_dispatcher, has_dispatcher
from rqa_console.jobs.notifications import waiting_notifications
from rqa_console.jobs.slurm.tickets import ticket_of
from rqa_console.reports.render.text import duration
from rqa_console.workspace.lease import SILENCE_SECONDS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import SIGNATURE, RunFolder
from rqa_console.workspace.study_progress import StudyProgress, active_studies


class Stranded(NamedTuple):
    """The queued runs and active studies that nothing will start, since this user did not queue them here."""

    runs: Collection[int] = ()
    studies: Collection[str] = ()


def own_active_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    """Those under way that this user started here. A damaged one is among them, so that the dispatcher says so."""
    own = active_studies(workspace)
    for name in list(own):
        from rqa_console.jobs.submit.study_snapshot import StudySnapshot

        with suppress(InputError):
            if (snapshot := StudySnapshot.read(workspace, name)) and not snapshot.is_signed(workspace):
                del own[name]
    return own


def restart_queue(workspace: Workspace, active: Iterable[RunFolder], warn: Callable[[str], None]) -> Stranded:
    """Start a dispatcher if none is at work and there is work for one."""
    with suppress(OSError):  # Someone who can write here will do it.
        claim = dispatcher_claim(workspace)
        if (silent := claim.silent_seconds()) > SILENCE_SECONDS and has_dispatcher(workspace):
            warn(f"The dispatcher showed no sign of life for {duration(silent)}, so another takes its place.")
            claim.seize(DISPATCHER)
        if has_dispatcher(workspace):
            return Stranded()
        stranded, is_served = [], cache(partial(has_dispatcher, workspace))
        studies = own_active_studies(workspace)
        has_work = bool(studies)
        for run in active:
            try:
                has_work = has_work or run.is_signed(workspace) or _has_a_job_to_follow(workspace, run)
                if has_work:
                    break
                if run.is_stranded(workspace) and not is_served(_owner(run.path / SIGNATURE)):
                    stranded.append(run.id)
            except InputError as error:
                run.add_if_queued(Ended("failed", str(error)))
        if has_work or waiting_notifications(workspace):
            ensure_dispatcher(workspace)
        others = active_studies(workspace).keys() - studies
        return Stranded(
            stranded,
            sorted(s for s in others if not is_served(_owner(workspace.studies / f"{s}.definition.signature"))),
        )
    return Stranded()


def _has_a_job_to_follow(workspace: Workspace, run: RunFolder) -> bool:
    """Following a job executes nothing, so it needs no signature."""
    if ticket := ticket_of(workspace, run.id):
        return ticket.is_own
    return run.record.launch_env.backend == "slurm" and not run.is_stranded(workspace)


def _owner(signature: Path) -> int | None:
    return signature.stat().st_uid if signature.exists() else None
