"""Setting the queue going again, as after a reboot, for this user's own runs and studies alone."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from engine.errors import InputError
from rqa_console.jobs.launch import ensure_dispatcher, has_dispatcher
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder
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


def restart_queue(workspace: Workspace, active: Iterable[RunFolder]) -> Stranded:
    """Start a dispatcher if none is at work and there is work for one."""
    with suppress(OSError):  # Someone who can write here will do it.
        if not has_dispatcher(workspace):
            stranded, studies = {}, own_active_studies(workspace)
            for run in active:
                with suppress(InputError):
                    stranded[run.id] = run.is_stranded(workspace)
            if studies or not all(stranded.values()):
                ensure_dispatcher(workspace)
            return Stranded(list(filter(stranded.get, stranded)), sorted(active_studies(workspace).keys() - studies))
    return Stranded()
