"""What the dispatcher needs from a back end."""

from collections.abc import Sequence, Set
from itertools import chain
from typing import Protocol

from rqa_console.jobs.scheduler import Decision, Fail, Wait, Waiting
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace.config import Config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_inputs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder


class Backend(Protocol):
    """A place where workers run: this machine, or a Slurm cluster."""

    @property
    def busy(self) -> bool:
        """Whether it has started something that it has yet to see the end of."""

    def tend(self) -> None:
        """Learn what has become of what it started, and record it."""

    @property
    def taken(self) -> Set[int]:
        """The runs that it has started, or that are on their way to a worker."""

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]: ...

    def start(self, run: RunFolder, gpu: str | None) -> None: ...


def waiting(workspace: Workspace, run: RunFolder, scan: FolderScan, gpus: Sequence[Gpu] | Wait | Fail = ()) -> Waiting:
    """A queued run as the scheduler sees it."""
    record, parents = run.record, {}
    if record.inputs is None or any(source.kind == "run" for source in chain(*record.inputs.values())):
        runs = (source.run for source in chain(*needed_inputs(workspace, run).values()) if source.kind == "run")
        parents = {run_id: scan.statuses.get(run_id or 0) for run_id in runs}
    others = [i for i, status in parents.items() if i and status == "queued" and not scan.is_signed(scan.runs[i])]
    return Waiting(run.id, gpus, parents, bool(record.study), others)
