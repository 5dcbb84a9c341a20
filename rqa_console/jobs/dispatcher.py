"""The process that starts queued runs and carries studies on. One per workspace, for as long as it has work."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError, RqaError
from engine.events import ACTIVE, Ended, Queued
from rqa_console.jobs import launch
from rqa_console.jobs.backend import Backend
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.jobs.local import Local
from rqa_console.jobs.restart import own_active_studies
from rqa_console.jobs.scheduler import Decision, Fail, Start, Wait
from rqa_console.jobs.slurm.backend import Slurm
from rqa_console.jobs.study_runner import StudyRunner
from rqa_console.store.database import open_store
from rqa_console.store.ingest import Ingest
from rqa_console.workspace.config import read_config
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import StudyProgress

TICK_SECONDS = 0.3
_SECONDS_BETWEEN_INGESTS = 2.0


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
        self._own_studies: dict[str, StudyProgress] = {}
        self._advanced_for: object = None
        self._intake = Ingest(workspace, warn=lambda message: None)
        self._ingested_at = 0.0

    def serve(self) -> None:
        claim = launch.dispatcher_claim(self._workspace)
        while self._workspace.runs.is_dir() and claim.acquire(wait_seconds=0.5):
            try:
                with suppress(OSError):  # On a full disk, runs must still be started to learn that they fail.
                    claim.start_heartbeat()
                while self._tick():
                    time.sleep(TICK_SECONDS)
                    claim.beat()
                self._ingest()
            finally:
                claim.release()
            # A run submitted just now saw the claim held, and so started no other dispatcher.
            if not self._has_work():
                return

    def _has_work(self) -> bool:
        self._own_studies = own_active_studies(self._workspace)
        self._scan.refresh()
        return bool(self._own_studies) or any(
            not run.is_stranded(self._workspace) for run in self._scan.having(*ACTIVE)
        )

    def _advance_studies(self) -> None:
        studies = self._own_studies
        if (state := (studies, self._scan.statuses)) != self._advanced_for:
            with suppress(OSError):  # On a full disk, the next tick tries again.
                for name in studies:
                    self._studies.advance(name)
                self._advanced_for = state

    def _tick(self) -> bool:
        busy = self._has_work()
        self._advance_studies()
        for name, backend in self._backends.items():
            backend.tend()
            queued = (run for run in self._scan.having("queued") if run.record.setting.backend == name)
            queue = [run for run in queued if not backend.has_taken(run) and run.is_signed(self._workspace)]
            for run_id, decision in self._decide(backend, queue).items():
                self._carry_out(backend, self._scan.runs[run_id], decision)
        if time.monotonic() - self._ingested_at >= _SECONDS_BETWEEN_INGESTS:
            self._ingest()
        return busy or any(backend.busy for backend in self._backends.values())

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
                    run.add_if_queued(Ended("failed", reason))

    def _ingest(self) -> None:
        """Keeps SQL queries current. Nothing depends on it, so a database in trouble is left alone."""
        with suppress(RqaError, OSError), open_store(self._workspace.database, busy_seconds=0.2) as store:
            self._intake.catch_up(store)
        self._ingested_at = time.monotonic()


if __name__ == "__main__":
    Dispatcher(Workspace(Path(sys.argv[1])), GpuInventory()).serve()
