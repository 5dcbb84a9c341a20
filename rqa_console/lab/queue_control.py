"""Seeing, pausing and reordering the queue."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.endpoints import endpoint_host
from rqa_console.workspace.queue_settings import QueueSettings, read_queue_settings, write_queue_settings
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder

if TYPE_CHECKING:
    from rqa_console.lab import Lab


class QueueEntry(NamedTuple):
    """A running or queued run, with its device or its place in line."""

    run: Run
    position: int | None
    """1 for the run that is next in line. None for a running run."""
    device: str
    """Where a running run is: "GPU 0", a MIG slice's UUID, "CPU", or its Slurm job and node. Empty if it is queued."""


class QueueState(NamedTuple):
    """The queue at one moment."""

    is_paused: bool
    entries: list[QueueEntry]
    """The running runs, and then the queued ones in the order in which they are considered."""


class _QueuedRuns(NamedTuple):
    """The queued runs, by what decides when they start."""

    in_slurm: list[Run]
    """Those whose job is pending in Slurm."""
    own: dict[int, Run]
    """Those that this user's dispatcher has yet to start, by id."""
    foreign: list[Run]
    """Those that were queued by another user, or in another workspace."""

    @property
    def in_study(self) -> dict[int, bool]:
        """Whether a study queued the run, for the id of each of this user's runs."""
        return {run.id: bool(run.study) for run in self.own.values()}

    def in_order(self, settings: QueueSettings) -> list[Run]:
        own_in_order = [self.own[run_id] for run_id in settings.order(self.in_study)]
        return [*self.in_slurm, *own_in_order, *self.foreign]


def queue_state(lab: "Lab") -> QueueState:
    """Whether your queue is paused, and an entry with the `run`, `position` and `device` of each active run.

    Running runs come first. Then come your runs that are pending in Slurm, your other queued runs in the order in
    which they are considered, and last the runs that you did not queue here.
    """
    settings = read_queue_settings(lab.workspace)
    active = lab.runs(status=ACTIVE)
    devices = running_devices(lab, active)
    entries = [QueueEntry(run, None, devices[run.id]) for run in active if run.status == "running"]
    queued = _group_queued_runs(lab, active).in_order(settings)
    entries += [QueueEntry(run, position, "") for position, run in enumerate(queued, start=1)]
    return QueueState(settings.is_paused, entries)


def running_devices(lab: "Lab", runs: Sequence[Run]) -> dict[int, str]:
    """The device of each of the runs that is running, by id. It is empty for a run whose worker has just ended.

    This reads one small file for each run and no database, so a display can call it often.
    """
    return {run.id: _device_of(run) for run in runs if run.status == "running"}


def pause_queue(lab: "Lab") -> None:
    """Start none of your queued runs until `resume_queue`. Running runs continue, and so do other users' runs.

    Jobs that are pending in Slurm are withdrawn, and are submitted again after the pause.
    """
    _store_pause(lab, is_paused=True)


def resume_queue(lab: "Lab") -> None:
    """End the pause that `pause_queue` began, so that your queued runs start again."""
    _store_pause(lab, is_paused=False)


def move_in_queue(lab: "Lab", run: RunRef, position: int = 1) -> None:
    """Move one of your queued runs to a place in line, where 1 is next. A position past the end means last.

    The run is given as a `Run`, an id or a name. It still waits for its parents, and other runs may pass it meanwhile.
    """
    if position < 1:
        raise InputError(f"There is no position {position} in the queue. The next run in line has position 1.")
    run = lab.run(run)
    queued = _group_queued_runs(lab, lab.runs(status=["queued"]))
    if run.id not in queued.own:
        raise _cannot_move(lab.run(run), queued)
    index = max(0, position - 1 - len(queued.in_slurm))  # No run can pass those that Slurm already has.
    with lab.workspace.locked():
        settings = read_queue_settings(lab.workspace)
        write_queue_settings(lab.workspace, settings.with_run_moved(queued.in_study, run.id, index))


def _cannot_move(run: Run, queued: _QueuedRuns) -> InputError:
    """The error for moving a run that is not waiting for this user's dispatcher."""
    if run.id in [other.id for other in queued.foreign]:
        return InputError(
            f"{run.title} was queued by another user or in another workspace, so you cannot move it.",
            f"`rqa resume {run.id}` takes it over.",
        )
    if run.id in [other.id for other in queued.in_slurm]:
        return InputError(
            f"{run.title} is pending in Slurm, which decides when it starts.",
            "`rqa queue pause` takes pending runs back, so that they can be moved.",
        )
    return InputError(f"{run.title} is {run.status}, and only a queued run can be moved.")


def _store_pause(lab: "Lab", is_paused: bool) -> None:
    """Pause or resume this user's queue, and make sure that a dispatcher is there to act on it."""
    with lab.workspace.locked():
        settings = read_queue_settings(lab.workspace)
        write_queue_settings(lab.workspace, replace(settings, is_paused=is_paused))
    lab.restart_queue()


def _group_queued_runs(lab: "Lab", runs: Sequence[Run]) -> _QueuedRuns:
    """Sort the queued ones among `runs` by what decides when they start."""
    groups = _QueuedRuns(in_slurm=[], own={}, foreign=[])
    for run in runs:
        if run.status != "queued":
            continue
        if not _is_own(lab, run):
            groups.foreign.append(run)
        elif run.job:
            groups.in_slurm.append(run)
        else:
            groups.own[run.id] = run
    return groups


def _is_own(lab: "Lab", run: Run) -> bool:
    """Whether this user queued the run in this workspace. False if its record is damaged or has just been deleted."""
    try:
        return RunFolder(run.id, run.folder).is_signed(lab.workspace)
    except InputError:
        return False


def _device_of(run: Run) -> str:
    """What to call the device on which a running run works."""
    if run.job:
        return f"Slurm job {run.job} on {run.node}"
    worker = RunFolder(run.id, run.folder).lease().holder()  # A worker notes its GPU beside its lock on the run.
    if worker is None:
        return ""
    if not worker.gpu:
        return endpoint_host(run.spec) or "CPU"
    uuid = str(worker.gpu)
    return _gpu_labels().get(uuid, uuid)  # The GPU may be another host's.


@cache
def _gpu_labels() -> dict[str, str]:
    """The label of each of this machine's GPUs, by UUID. The driver is asked once, since it can be slow."""
    from rqa_console.machine.gpus import read_gpus

    return {uuid: gpu.label for uuid, gpu in read_gpus().items()}
