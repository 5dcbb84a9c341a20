"""The process that starts a user's queued runs and carries their studies on, for as long as it has work."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError, RqaError
from engine.events import ACTIVE, Ended, Queued
from engine.files import version_of
from rqa_console.jobs import launch
from rqa_console.jobs.backend import Backend, waiting
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.local import Local
from rqa_console.jobs.notifications import NotificationSender
from rqa_console.jobs.restart import own_active_studies
from rqa_console.jobs.scheduler import Decision, Fail, Start, Wait
from rqa_console.jobs.slurm.backend import Slurm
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
_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_INGESTS = 1.0, 2.0
_SHARE_OF_A_CORE, _LONGEST_PAUSE_SECONDS = 0.005, 120.0
_RUNS_TOLD_WHY_THEY_WAIT = 100
_SECONDS_TO_WAIT_FOR_A_TURN = 5.0


class _PeriodicTask:
    """Work that comes round by the clock: every so many seconds, or less often where it has grown costly."""

    def __init__(self, work: Callable[[], None], seconds: float) -> None:
        self._work, self._seconds, self._due = work, seconds, 0.0

    def do(self, now: bool = False) -> None:
        if now or time.monotonic() >= self._due:
            began = time.thread_time()
            self._work()
            pause = min(_LONGEST_PAUSE_SECONDS, (time.thread_time() - began) / _SHARE_OF_A_CORE)
            self._due = time.monotonic() + max(self._seconds, pause)


class Dispatcher:
    """Starts this user's queued runs as places come free. All that it knows is in files, so it can die at any time."""

    def __init__(self, workspace: Workspace, inventory: GpuInventory) -> None:
        self._workspace = workspace
        self._scan = FolderScan(workspace)
        self._backends: dict[BackendName, Backend] = {
            "local": Local(workspace, self._scan, inventory),
            "slurm": Slurm(workspace, self._scan),
        }
        self._studies = StudyRunner(workspace, self._scan)
        self._courier = NotificationSender(workspace, self._scan)
        self._own_studies: dict[str, StudyProgress] = {}
        self._advanced_for: object = None
        self._intake = Ingest(workspace, warn=lambda message: None)
        self._looking, self._ingesting = (
            _PeriodicTask(self._look, _SECONDS_BETWEEN_LOOKS),
            _PeriodicTask(self._ingest, _SECONDS_BETWEEN_INGESTS),
        )
        self._placing = Lease(workspace.internal, "placing")
        self._watched: list[RunFolder] = []
        self._seen: object = None
        self._busy = self._is_placing = False

    def serve(self) -> None:
        claim = launch.dispatcher_claim(self._workspace)
        while self._workspace.runs.is_dir() and claim.acquire(wait_seconds=0.5):
            try:
                with suppress(OSError):  # On a full disk, runs must still be started to learn that they fail.
                    claim.start_heartbeat()
                self._scan.refresh()  # The back ends tend the runs that it lists, even if none is this user's.
                while self._workspace.runs.is_dir() and self._tick():
                    time.sleep(TICK_SECONDS)
                    claim.beat()
                self._ingest()
            finally:
                self._placing.release()
                self._is_placing = False
                claim.release()
            # A run submitted just now saw the claim held, and so started no other dispatcher.
            if not self._has_work():
                return

    def _has_work(self) -> bool:
        self._own_studies = own_active_studies(self._workspace)
        self._scan.refresh()
        has_runs = any(map(self._scan.is_signed, self._scan.having(*ACTIVE)))
        return bool(self._own_studies or has_runs or self._courier.untried())

    def _advance_studies(self) -> None:
        studies = self._own_studies
        if (state := (studies, self._scan.statuses)) != self._advanced_for:
            with suppress(OSError):  # On a full disk, the next tick tries again.
                for name in studies:
                    self._studies.advance(name)
                self._advanced_for = state

    def _tick(self) -> bool:
        """It looks through the whole queue only when something has changed, so a long one costs next to nothing."""
        for backend in self._backends.values():
            backend.tend()
        workspace, taken = self._workspace, [sorted(backend.taken) for backend in self._backends.values()]
        files = [version_of(path) for path in (workspace.runs, workspace.wake_up, workspace.config, workspace.studies)]
        state = files, taken, [run.reconcile_status() for run in self._watched]
        self._looking.do(now=state != self._seen)
        self._seen = state
        self._ingesting.do()
        return self._busy or any(backend.busy for backend in self._backends.values())

    def _look(self) -> None:
        # Two users' dispatchers must not both take one free card, so each keeps this until its workers have started.
        self._is_placing = self._is_placing or self._placing.acquire(wait_seconds=_SECONDS_TO_WAIT_FOR_A_TURN)
        self._busy = self._has_work()
        self._advance_studies()
        with suppress(OSError):
            self._courier.send()
        own = [run for run in self._scan.having("queued") if self._scan.is_signed(run)]
        for name, backend in self._backends.items():
            taken = backend.taken
            queue = [run for run in own if run.record.launch_env.backend == name and run.id not in taken]
            for place, (run_id, decision) in enumerate(self._decide(backend, queue).items()):
                if place < _RUNS_TOLD_WHY_THEY_WAIT or not isinstance(decision, Wait):
                    self._carry_out(backend, self._scan.runs[run_id], decision)
        starting = [run for run in own if run.id in self._backends["local"].taken]
        if self._is_placing and not starting:
            self._placing.release()
            self._is_placing = False
        taken = self._backends["local"].taken | self._backends["slurm"].taken
        self._watched = [*self._scan.having("running"), *(run for run in own if run.id in taken)]

    def _decide(self, backend: Backend, queue: list[RunFolder]) -> dict[int, Decision]:
        try:
            return backend.decide(queue, read_config(self._workspace.config)) if queue else {}
        except InputError as error:
            return {run.id: Wait(str(error)) for run in queue}

    def _carry_out(self, backend: Backend, run: RunFolder, decision: Decision) -> None:
        with suppress(OSError):  # On a full disk the run stays queued, and the next tick tries again.
            match decision:
                case Start(gpu) if run.status() == "queued":  # `tend` may have ended it since the scan.
                    try:
                        backend.start(run, gpu)
                    except OSError as error:
                        run.add_if_queued(Ended("failed", f"Its worker could not start: {error}"))
                case Wait(reason) if run.last_event() != Queued(reason):
                    run.add_if_queued(Queued(reason))
                case Fail(reason):
                    with self._workspace.locked():  # Its parent may have been resumed since the scan.
                        parents = waiting(self._workspace, run, self._scan).parents.items()
                        if all(self._scan.runs[i].status() == status for i, status in parents if i and status):
                            run.add_if_queued(Ended("failed", reason))
                    launch.wake_dispatchers(self._workspace)

    def _ingest(self) -> None:
        """Keeps SQL queries current. Nothing depends on it, so a database in trouble is left alone."""
        with suppress(RqaError, OSError), open_store(self._workspace.database, busy_seconds=0.2) as store:
            self._intake.catch_up(store)


if __name__ == "__main__":
    Dispatcher(Workspace(Path(sys.argv[1])), GpuInventory()).serve()
