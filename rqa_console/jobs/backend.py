"""What the dispatcher needs from a back end."""

from collections.abc import Sequence, Set
from fractions import Fraction
from itertools import chain
from typing import Protocol

from engine.events import Status
from rqa_console.jobs.scheduler import Decision, Fail, QueuedRun, RunSize, Wait
from rqa_console.machine.cores import count_cores, threads_of_small_run
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import Config
from rqa_console.workspace.endpoints import endpoint_host
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.run_folder import RunFolder


class Backend(Protocol):
    """A place where workers run: this machine, or a Slurm cluster."""

    @property
    def busy(self) -> bool:
        """Whether a process or job that the back end started has yet to end. Until then the dispatcher stays alive."""

    @property
    def in_flight(self) -> Set[int]:
        """The ids of the runs that have a worker here or are about to get one, and so must not be started again."""

    def poll(self) -> None:
        """Check on the started processes or jobs, and write what has happened to them into their runs' journals."""

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        """Decide, by run id, which queued runs start, wait or fail. A run that is left out is decided later."""

    def start(self, run: RunFolder, gpu: str | None) -> None:
        """Start a run. `gpu` is the UUID that `decide` chose, or None for the CPU or the cluster's own choice."""


def describe_for_scheduler(
    workspace: Workspace, run: RunFolder, scan: FolderScan, gpus: Sequence[Gpu] | Wait | Fail = ()
) -> QueuedRun:
    """Gather what the scheduler needs to know about a queued run. `gpus` are those that the run may use."""
    parents = parent_statuses(workspace, run, scan)
    # A run is signed if this user queued it in this workspace. This user's dispatcher starts no other.
    stranded_parents = [
        parent_id
        for parent_id, status in parents.items()
        if parent_id and status == "queued" and not scan.is_signed(scan.runs[parent_id])
    ]
    return QueuedRun(run.id, gpus, parents, bool(run.record.study), stranded_parents, size_of(run.record))


def size_of(record: RunRecord) -> RunSize:
    """How much of one of this machine's devices a run needs."""
    host = endpoint_host(record.spec)
    if host:
        return RunSize(endpoint_host=host)
    if not record.is_small:
        return RunSize()
    cores = count_cores()
    threads = threads_of_small_run(record.launch_env.environment, cores)
    return RunSize(is_small=True, cpu_share=Fraction(min(threads, cores), cores))


def parent_statuses(workspace: Workspace, run: RunFolder, scan: FolderScan) -> dict[int | None, Status | None]:
    """The status at the last scan of each run that `run` needs as an input, by id. It is None for a missing run."""
    recorded_inputs = run.record.inputs  # None in an old record. `needed_inputs` then works them out.
    if recorded_inputs is not None and not any(source.kind == "run" for source in chain(*recorded_inputs.values())):
        return {}
    sources = chain(*needed_inputs(workspace, run).values())
    # `source.run` is None for a run that is not in this workspace. No run has the id 0.
    return {source.run: scan.statuses.get(source.run or 0) for source in sources if source.kind == "run"}
