"""The process that starts queued runs and carries studies on. One per workspace, for as long as it has work."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError, RqaError
from engine.events import ACTIVE, Ended, Queued
from rqa_console.jobs import launch
from rqa_console.jobs.gpus import Inventory
from rqa_console.jobs.ingest import Ingest
from rqa_console.jobs.run_folder import LOG, RunFolder
from rqa_console.jobs.scheduler import Decision, Fail, Start, Wait, Waiting, schedule
from rqa_console.jobs.study_progress import active_studies
from rqa_console.jobs.study_runner import StudyRunner
from rqa_console.jobs.survey import Survey
from rqa_console.store.database import open_store
from rqa_console.workspace.config import read_config
from rqa_console.workspace.paths import Workspace

TICK_SECONDS = 0.3
_SECONDS_BETWEEN_INGESTS = 2.0


class Dispatcher:
    def __init__(self, workspace: Workspace, inventory: Inventory) -> None:
        self._workspace, self._inventory = workspace, inventory
        self._survey = Survey(workspace)
        self._workers: dict[int, tuple[subprocess.Popen[bytes], str | None]] = {}
        self._studies = StudyRunner(workspace, self._survey)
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
        studies = active_studies(self._workspace)
        self._survey.refresh()
        return bool(studies or self._survey.having(*ACTIVE))

    def _advance_studies(self) -> None:
        studies = active_studies(self._workspace)
        if (state := (studies, self._survey.statuses)) != self._advanced_for:
            with suppress(OSError):  # On a full disk, the next tick tries again.
                for name in studies:
                    self._studies.advance(name)
                self._advanced_for = state

    def _tick(self) -> bool:
        self._collect_workers()
        busy = self._has_work()
        self._advance_studies()
        for run_id, decision in self._decide().items():
            self._carry_out(self._survey.runs[run_id], decision)
        if time.monotonic() - self._ingested_at >= _SECONDS_BETWEEN_INGESTS:
            self._ingest()
        return busy or bool(self._workers)

    def _collect_workers(self) -> None:
        for run_id, (process, _) in list(self._workers.items()):
            if process.poll() is not None:
                del self._workers[run_id]
                if process.returncode > 0 and (run := self._survey.runs.get(run_id)):
                    with suppress(OSError):
                        last_words = (run.path / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
                        run.add_if_queued(Ended("failed", f"Its worker could not start: {last_words}"))

    def _decide(self) -> dict[int, Decision]:
        survey = self._survey
        queued = [run for run in survey.having("queued") if run.id not in self._workers]
        if not queued:
            return {}
        try:
            policy = read_config(self._workspace.config).gpus
        except InputError as error:
            return {run.id: Wait(str(error)) for run in queued}
        in_use = {run_id: gpu for run_id, (_, gpu) in self._workers.items()}
        for run in survey.having("running"):
            if holder := run.claim().holder():
                in_use[run.id] = holder.gpu
        self._inventory.forget_readings()
        queue = [
            Waiting(
                run.id,
                self._inventory.seen_by(run.record.setting),
                {parent.id: survey.statuses.get(parent.id or 0) for parent in run.needed_parents},
                in_study=run.record.study is not None,
            )
            for run in queued
        ]
        return schedule(queue, list(in_use.values()), policy)

    def _carry_out(self, run: RunFolder, decision: Decision) -> None:
        with suppress(OSError):  # On a full disk the run stays queued, and the next tick tries again.
            match decision:
                case Start(gpu):
                    try:
                        self._workers[run.id] = launch.start_worker(self._workspace, run, gpu), gpu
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
    Dispatcher(Workspace(Path(sys.argv[1])), Inventory()).serve()
