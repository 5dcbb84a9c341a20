"""The back end for this machine, where each worker gets a GPU or the CPU, or a share of one."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from engine.events import Ended, Prepared, Queued, Started, Stepped
from rqa_console.jobs.backend import describe_for_scheduler, size_of
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.scheduler import Decision, Fail, QueuedRun, Running, RunSize, Start, Wait, schedule
from rqa_console.jobs.tailing import last_line
from rqa_console.jobs.worker_starter import WorkerProcess, WorkerStarter
from rqa_console.machine.gpus import Gpu
from rqa_console.workspace import journal
from rqa_console.workspace.config import Config
from rqa_console.workspace.endpoints import KEY_ID, endpoint_host, key_id, waiting_for_key
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.queue_settings import read_queue_settings
from rqa_console.workspace.run_folder import LOG, RunFolder


class _Worker(NamedTuple):
    process: WorkerProcess
    gpu: str | None
    size: RunSize


class LocalBackend:
    """The `Backend` that starts workers as processes of this machine."""

    def __init__(self, workspace: Workspace, scan: FolderScan, inventory: GpuInventory) -> None:
        self._workspace = workspace
        self._scan = scan
        self._inventory = inventory
        self._workers: dict[int, _Worker] = {}  # By run id.
        self._starter = WorkerStarter(workspace)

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
        self._starter.close_if_idle(has_workers=self.busy)

    def decide(self, queue: Sequence[RunFolder], config: Config) -> dict[int, Decision]:
        """Ask the scheduler which queued runs start, given the devices in use and the GPUs' free memory."""
        # Look at the runs' events before the free memory, so that a run that allocates in between is not overlooked.
        running = self._running_here()
        self._inventory.expire_cache()
        queued_runs = [
            describe_for_scheduler(self._workspace, run, self._scan, self._gpus_for(run, config)) for run in queue
        ]
        # The pause is read last, since one may have begun while the GPUs were being listed.
        settings = read_queue_settings(self._workspace)
        decisions = schedule(queued_runs, running, config.gpus, settings)
        if not settings.is_paused:
            self._prepare_next_start({run.id: run for run in queued_runs}, decisions)
        return decisions

    def start(self, run: RunFolder, gpu: str | None) -> None:
        self._workers[run.id] = _Worker(self._starter.start(run, gpu), gpu, size_of(run.record))

    def sleep(self, seconds: float) -> None:
        """Wait for that long, or until a forked worker ends, so that the next run can take its place at once."""
        self._starter.sleep(seconds)

    def close(self) -> None:
        """End the fork servers. The workers go on."""
        self._starter.close()

    def _gpus_for(self, run: RunFolder, config: Config) -> Sequence[Gpu] | Wait | Fail:
        """The GPUs that a queued run may use, or why it must wait or fail before any is chosen."""
        launch_env = run.record.launch_env
        if endpoint_host(run.record.spec):
            if launch_env.environment.get(KEY_ID) in (None, key_id(self._workspace)):
                return ()
            return Wait(waiting_for_key(run.id))
        if config.gpus.use == ():  # Then the driver, which may be broken, is never asked.
            return ()
        return self._inventory.seen_by(launch_env)

    def _prepare_next_start(self, queue: Mapping[int, QueuedRun], decisions: Mapping[int, Decision]) -> None:
        """While workers are busy here, have the libraries imported for the run that is next in line.

        If none waits, a study's run stands in for those that its study will queue when it ends.
        """
        starting = [queue[run_id] for run_id, decision in decisions.items() if isinstance(decision, Start)]
        if not starting and not self._workers:
            return
        waiting = [queue[run_id] for run_id, decision in decisions.items() if isinstance(decision, Wait)]
        for queued in waiting + [run for run in starting if run.in_study]:
            run = self._scan.runs[queued.id]
            # A run with no model only scores a file of predictions.
            needs_torch = bool(run.record.starts) and not queued.size.endpoint_host
            if needs_torch and isinstance(queued.gpus, Sequence):  # Otherwise its GPUs are not known yet.
                self._starter.prepare_for(run, uses_gpu=bool(queued.gpus))
                return

    def _running_here(self) -> list[Running]:
        """The device of each worker on this machine. Other dispatchers' workers are included."""
        devices = {run_id: (worker.gpu, worker.size) for run_id, worker in self._workers.items()}
        for run in self._scan.having("running"):
            if run.record.launch_env.backend != "local":
                continue
            worker_process = run.lease().holder()  # A worker notes its GPU beside the lock that it holds on the run.
            if worker_process:
                devices[run.id] = (worker_process.gpu, size_of(run.record))
        running = []
        for run_id, (gpu, size) in devices.items():
            is_starting = gpu is not None and not _has_allocated_memory(self._scan.runs.get(run_id))
            running.append(Running(gpu, size, is_starting))
        return running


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
