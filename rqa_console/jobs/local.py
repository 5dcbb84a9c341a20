"""Workers on this machine, each with one of its cards or its CPU."""

import subprocess
from collections.abc import Sequence, Set
from contextlib import suppress

from engine.events import Ended, Prepared, Queued, Started, Stepped
from rqa_console.jobs import launch
from rqa_console.jobs.backend import waiting
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.scheduler import Decision, schedule
from rqa_console.jobs.tailing import last_line
from rqa_console.workspace import journal
from rqa_console.workspace.config import Config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder


class Local:
    """The back end that starts workers as processes of this machine."""

    def __init__(self, workspace: Workspace, scan: FolderScan, inventory: GpuInventory) -> None:
        self._workspace, self._scan, self._inventory = workspace, scan, inventory
        self._workers: dict[int, tuple[subprocess.Popen[bytes], str | None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._workers)

    def tend(self) -> None:
        for run_id, (process, _) in list(self._workers.items()):
            if process.poll() is not None:
                del self._workers[run_id]
                if process.returncode > 0 and (run := self._scan.runs.get(run_id)):
                    with suppress(OSError):
                        run.add_if_queued(Ended("failed", f"Its worker could not start: {last_line(run.path / LOG)}"))

    @property
    def taken(self) -> Set[int]:
        return self._workers.keys()

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        in_use = {run_id: gpu for run_id, (_, gpu) in self._workers.items()}
        for run in self._scan.having("running"):
            if run.record.launch_env.backend == "local" and (holder := run.lease().holder()):
                in_use[run.id] = holder.gpu
        starting = [gpu for run_id, gpu in in_use.items() if gpu and not _has_its_memory(self._scan.runs.get(run_id))]
        self._inventory.forget_readings()
        cpu_only = config.gpus.use == ()  # Then a broken driver is never asked.
        runs = [
            waiting(
                self._workspace, run, self._scan, () if cpu_only else self._inventory.seen_by(run.record.launch_env)
            )
            for run in queue
        ]
        return schedule(runs, list(in_use.values()), config.gpus, starting)

    def start(self, run: RunFolder, gpu: str | None) -> None:
        self._workers[run.id] = launch.start_worker(self._workspace, run, gpu), gpu


def _has_its_memory(run: RunFolder | None) -> bool:
    """It has by its first step in this attempt or, with no steps to take, once its model is loaded."""
    with suppress(OSError):
        for event in journal.newest_first(run.journal) if run else ():
            if isinstance(event, Queued | Started | Prepared | Stepped):
                return isinstance(event, Stepped) or (isinstance(event, Prepared) and not event.total_steps)
    return False
