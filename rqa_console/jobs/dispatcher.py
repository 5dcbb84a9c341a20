"""The process that starts a user's queued runs and advances their studies, for as long as there is work."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError, RqaError
from engine.events import ACTIVE, Ended, Queued
from engine.files import modification_stamp
from rqa_console.jobs import launch
from rqa_console.jobs.backend import Backend, parent_statuses
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.local import LocalBackend
from rqa_console.jobs.notifications import NotificationSender
from rqa_console.jobs.restart import own_active_studies
from rqa_console.jobs.scheduler import Decision, Fail, Start, Wait
from rqa_console.jobs.slurm.backend import SlurmBackend
from rqa_console.jobs.study_runner import StudyRunner
from rqa_console.store.database import open_store
from rqa_console.store.ingest import Ingest
from rqa_console.workspace.config import read_config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.lease import Lease
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import StudyProgress

TICK_SECONDS = 0.3
_SECONDS_BETWEEN_DISPATCHES = 1.0
_SECONDS_BETWEEN_INGESTS = 2.0
_MAX_SHARE_OF_A_CORE = 0.005
_MAX_PAUSE_SECONDS = 120.0
_SECONDS_TO_WAIT_FOR_GPU_LOCK = 5.0
# Only the head of the queue is told why it waits, since each reason is a write to a run's journal.
_MAX_RUNS_WITH_WAIT_REASON = 100


class _PeriodicTask:
    """Work that repeats every `seconds`, or less often if it would otherwise take more than a small share of a core."""

    def __init__(self, work: Callable[[], None], seconds: float) -> None:
        self._work = work
        self._min_interval_seconds = seconds
        self._next_run_time = 0.0

    def run_if_due(self, force: bool = False) -> None:
        """Do the work if its time has come, or at once with `force`. Costly work is repeated less often."""
        if not force and time.monotonic() < self._next_run_time:
            return
        cpu_time_before = time.thread_time()
        self._work()
        cpu_seconds = time.thread_time() - cpu_time_before
        # After this pause, the work has used only a small share of one core on average.
        pause = min(_MAX_PAUSE_SECONDS, cpu_seconds / _MAX_SHARE_OF_A_CORE)
        self._next_run_time = time.monotonic() + max(self._min_interval_seconds, pause)


class Dispatcher:
    """Starts this user's queued runs as places come free. All that it knows is in files, so it can die at any time."""

    def __init__(self, workspace: Workspace, inventory: GpuInventory) -> None:
        self._workspace = workspace
        self._scan = FolderScan(workspace)
        self._local_backend = LocalBackend(workspace, self._scan, inventory)
        self._backends: dict[BackendName, Backend] = {
            "local": self._local_backend,
            "slurm": SlurmBackend(workspace, self._scan),
        }
        self._study_runner = StudyRunner(workspace, self._scan)
        self._notifications = NotificationSender(workspace, self._scan)
        # It copies the run folders' content into the database. No one is there to read its warnings.
        self._ingest = Ingest(workspace, warn=lambda message: None)
        self._dispatch_task = _PeriodicTask(self._dispatch, _SECONDS_BETWEEN_DISPATCHES)
        self._database_task = _PeriodicTask(self._update_database, _SECONDS_BETWEEN_INGESTS)

        # All users' dispatchers share this lock, and hold it while they hand out GPUs.
        self._gpu_lock = Lease(workspace.internal, "placing")
        self._holds_gpu_lock = False

        # What the latest dispatch found.
        self._has_work = False
        self._own_studies: dict[str, StudyProgress] = {}
        self._starting_or_running_runs: list[RunFolder] = []

        # The queued runs that have been told why they wait.
        self._runs_with_wait_reason: set[int] = set()

        # Summaries that are only compared, to skip work while nothing changes.
        self._state_at_last_tick: object = None
        self._state_at_last_advance: object = None

    def serve(self) -> None:
        """Dispatch until no work is left. Returns at once if this user already has a dispatcher here."""
        lock = launch.dispatcher_lease(self._workspace)  # It allows each user only one dispatcher.
        while self._workspace.runs.is_dir() and lock.acquire(wait_seconds=0.5):
            try:
                with suppress(OSError):  # A full disk must not stop the dispatcher, or its runs would wait for ever.
                    # The heartbeat is a file that is touched regularly, to show that this process has not hung.
                    lock.start_heartbeat()
                self._scan.refresh()  # Read the run folders, in which the first tick's back ends look up runs.
                while self._workspace.runs.is_dir() and self._tick():
                    self._local_backend.sleep(TICK_SECONDS)
                    lock.beat()
                self._update_database()
            finally:
                self._local_backend.close()
                self._release_gpu_lock()
                lock.release()
            # This check must follow the release. A command that queued a run a moment ago found the lock held, and
            # so started no other dispatcher.
            if not self._rescan_for_work():
                return

    def _tick(self) -> bool:
        """Do one round of the main loop, and return whether the dispatcher is still needed.

        The whole queue is gone through only periodically or after a change, so a long queue costs almost nothing.
        """
        for backend in self._backends.values():
            backend.poll()
        state = self._summarize_state()
        self._dispatch_task.run_if_due(force=state != self._state_at_last_tick)
        self._state_at_last_tick = state
        self._database_task.run_if_due()
        return self._has_work or any(backend.busy for backend in self._backends.values())

    def _summarize_state(self) -> object:
        """A cheap value that changes when a run is added, starts or ends, or a study or a setting changes."""
        workspace = self._workspace
        started_run_ids = [sorted(backend.in_flight) for backend in self._backends.values()]
        # Other processes touch the file `wake_up` to make the dispatcher go through the queue.
        watched_paths = (
            workspace.runs,
            workspace.wake_up,
            workspace.config,
            workspace.studies,
            workspace.queue_settings,
        )
        file_versions = [modification_stamp(path) for path in watched_paths]  # Each file's inode, size and time.
        statuses = [run.reconcile_status() for run in self._starting_or_running_runs]
        return file_versions, started_run_ids, statuses

    def _dispatch(self) -> None:
        """Go through the whole workspace: advance studies, send notifications, and start the runs that can start."""
        # Two users' dispatchers must not both take one free GPU. So each takes this shared lock before it scans, and
        # keeps it until its new workers show as running.
        if not self._holds_gpu_lock:
            self._holds_gpu_lock = self._gpu_lock.acquire(wait_seconds=_SECONDS_TO_WAIT_FOR_GPU_LOCK)
        self._has_work = self._rescan_for_work()
        self._advance_studies()
        with suppress(OSError):
            self._notifications.send_due()

        # A run is signed if this user queued it here. No other run is started.
        queued = [run for run in self._scan.having("queued") if self._scan.is_signed(run)]
        for name, backend in self._backends.items():
            self._dispatch_to(backend, [run for run in queued if run.record.launch_env.backend == name])

        local_in_flight = self._local_backend.in_flight
        is_starting_a_worker = any(run.id in local_in_flight for run in queued)
        if self._holds_gpu_lock and not is_starting_a_worker:
            self._release_gpu_lock()

        in_flight = local_in_flight | self._backends["slurm"].in_flight
        self._starting_or_running_runs = self._scan.having("running") + [run for run in queued if run.id in in_flight]

    def _rescan_for_work(self) -> bool:
        """Read the studies and run folders again. Returns whether this user has a study, run or notification left."""
        self._own_studies = own_active_studies(self._workspace)
        self._scan.refresh()
        # A run is signed if this user queued it in this workspace.
        has_own_active_runs = any(self._scan.is_signed(run) for run in self._scan.having(*ACTIVE))
        return bool(self._own_studies or has_own_active_runs or self._notifications.untried())

    def _advance_studies(self) -> None:
        """Queue each study's next runs, unless no study and no run's status has changed since the last time."""
        state = (self._own_studies, self._scan.statuses)
        if state == self._state_at_last_advance:
            return
        with suppress(OSError):  # On a full disk, the next tick tries again.
            for name in self._own_studies:
                self._study_runner.advance(name)
            self._state_at_last_advance = state

    def _dispatch_to(self, backend: Backend, queued: list[RunFolder]) -> None:
        """Apply a back end's decisions about those of its queued runs that it has not started yet."""
        in_flight = backend.in_flight
        queue = [run for run in queued if run.id not in in_flight]
        if not queue:
            return
        decisions: dict[int, Decision]
        try:
            decisions = backend.decide(queue, read_config(self._workspace.config))
        except InputError as error:  # A mistake in rqa.toml holds the queue until it is fixed.
            decisions = {run.id: Wait(str(error)) for run in queue}
        for position, (run_id, decision) in enumerate(decisions.items()):
            if position < _MAX_RUNS_WITH_WAIT_REASON:
                self._runs_with_wait_reason.add(run_id)
            # Applying a Wait only writes its reason to disk, which is skipped for the tail of a long queue. A run that
            # was moved there already has a reason, which must not go out of date.
            if run_id in self._runs_with_wait_reason or not isinstance(decision, Wait):
                self._apply(decision, self._scan.runs[run_id], backend)

    def _apply(self, decision: Decision, run: RunFolder, backend: Backend) -> None:
        """Start the run, note in its event log why it waits, or fail it."""
        with suppress(OSError):  # On a full disk the run stays queued, and the next tick tries again.
            match decision:
                case Start(gpu) if run.status() == "queued":  # The run may have ended since the scan.
                    try:
                        backend.start(run, gpu)
                    except OSError as error:
                        run.add_if_queued(Ended("failed", f"The run's worker could not start: {error}"))
                case Wait(reason) if run.last_event() != Queued(reason):  # The reason is new.
                    run.add_if_queued(Queued(reason))
                case Fail(reason):
                    # A failed parent may have been resumed since the scan. Resuming takes the same lock.
                    with self._workspace.locked():
                        if not self._has_a_parent_changed(run):
                            run.add_if_queued(Ended("failed", reason))
                    launch.wake_dispatchers(self._workspace)  # Runs that need this one must now fail too.

    def _has_a_parent_changed(self, run: RunFolder) -> bool:
        """Whether the status of any run that `run` needs differs from what the latest scan found."""
        for parent_id, scanned_status in parent_statuses(self._workspace, run, self._scan).items():
            if parent_id and scanned_status and self._scan.runs[parent_id].status() != scanned_status:
                return True
        return False

    def _release_gpu_lock(self) -> None:
        """Free the lock under which one user's dispatcher at a time hands out GPUs."""
        self._gpu_lock.release()
        self._holds_gpu_lock = False

    def _update_database(self) -> None:
        """Copy the runs' new events into the database, for SQL queries. No run needs it, so errors are ignored."""
        with suppress(RqaError, OSError), open_store(self._workspace.database, lock_wait_seconds=0.2) as store:
            self._ingest.catch_up(store)


if __name__ == "__main__":
    Dispatcher(Workspace(Path(sys.argv[1])), GpuInventory()).serve()
