"""The back end for this machine, where each worker gets one GPU or the CPU."""

import subprocess
from collections.abc import Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from engine.events import Ended, Prepared, Queued, Started, Stepped
from rqa_console.jobs import launch
from rqa_console.jobs.backend import describe_for_scheduler
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.scheduler import Decision, schedule
from rqa_console.jobs.tailing import last_line
from rqa_console.workspace import journal
from rqa_console.workspace.config import Config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.queue_settings import read_queue_settings
from rqa_console.workspace.run_folder import LOG, RunFolder


class _WorkerProcess(NamedTuple):
    process: subprocess.Popen[bytes]
    gpu: str | None


class LocalBackend:
    """The `Backend` that starts workers as processes of this machine."""

    def __init__(self, workspace: Workspace, scan: FolderScan, inventory: GpuInventory) -> None:
        self._workspace = workspace
        self._scan = scan
        self._inventory = inventory
        self._workers: dict[int, _WorkerProcess] = {}  # By run id.

    @property
    def busy(self) -> bool:
        return bool(self._workers)

    @property
    def in_flight(self) -> Set[int]:
        return self._workers.keys()

    def poll(self) -> None:
        """Forget the workers that have exited. Fail a run whose worker crashed before it could start the run."""
        for run_id, worker in list(self._workers.items()):
            exit_status = worker.process.poll()
            if exit_status is None:
                continue
            del self._workers[run_id]
            run = self._scan.runs.get(run_id)
            if run and exit_status > 0:  # A negative status means a signal, and not a crash.
                with suppress(OSError):
                    error = f"The run's worker could not start: {last_line(run.path / LOG)}"
                    run.add_if_queued(Ended("failed", error))

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        """Ask the scheduler which queued runs start, given the devices in use and the GPUs' free memory."""
        in_use = self._devices_in_use()
        # Look at the runs' events before the free memory, so that a run that allocates in between is not overlooked.
        gpus_of_starting_runs = [
            gpu for run_id, gpu in in_use.items() if gpu and not _has_allocated_memory(self._scan.runs.get(run_id))
        ]
        self._inventory.expire_cache()
        cpu_only = config.gpus.use == ()  # Then the driver, which may be broken, is never asked.
        queued_runs = []
        for run in queue:
            gpus = () if cpu_only else self._inventory.seen_by(run.record.launch_env)
            queued_runs.append(describe_for_scheduler(self._workspace, run, self._scan, gpus))
        # The pause is read last, since one may have begun while the GPUs were being listed.
        settings = read_queue_settings(self._workspace)
        return schedule(queued_runs, list(in_use.values()), config.gpus, gpus_of_starting_runs, settings)

    def start(self, run: RunFolder, gpu: str | None) -> None:
        self._workers[run.id] = _WorkerProcess(launch.start_worker(self._workspace, run, gpu), gpu)

    def _devices_in_use(self) -> dict[int, str | None]:
        """Each local worker's GPU UUID, or None for the CPU, by run id. Other dispatchers' workers are included."""
        in_use = {run_id: worker.gpu for run_id, worker in self._workers.items()}
        for run in self._scan.having("running"):
            if run.record.launch_env.backend != "local":
                continue
            worker_process = run.lease().holder()  # A worker notes its GPU beside the lock that it holds on the run.
            if worker_process:
                in_use[run.id] = worker_process.gpu
        return in_use


def _has_allocated_memory(run: RunFolder | None) -> bool:
    """Whether the run has allocated its GPU memory: after its first step or, if it only scores, once it has loaded."""
    if run is None:
        return False
    with suppress(OSError):
        for event in journal.newest_first(run.journal):
            if isinstance(event, Stepped):
                return True
            if isinstance(event, Prepared):  # The model and the data are loaded.
                return not event.total_steps  # A run with no training steps only scores.
            if isinstance(event, Queued | Started):  # Older events belong to an earlier attempt.
                return False
    return False
