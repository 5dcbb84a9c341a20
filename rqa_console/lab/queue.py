"""Queueing, following, stopping and resuming runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from engine.events import ACTIVE, Event
from rqa_console.jobs import following, launch
from rqa_console.lab.runs import RunRef, Runs
from rqa_console.machine.environment import current_environment
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies
from rqa_console.workspace.views import Run


class Queue(Runs):
    def submit(
        self,
        recipe: str,
        *,
        parents: Sequence[RunRef] = (),
        name: str | None = None,
        backend: str | None = None,
        **fields: Any,
    ) -> Run:
        """Check a run and queue it. `fields` are those of the recipe's spec."""
        axes = {field: [value] for field, value in fields.items()}
        return self.sweep(recipe, axes, parents=parents, name=name, backend=backend)[0]

    def sweep(
        self,
        recipe: str,
        axes: Mapping[str, Sequence[Any]],
        *,
        parents: Sequence[RunRef] = (),
        name: str | None = None,
        backend: str | None = None,
    ) -> list[Run]:
        """Queue a run for every combination of the fields' values, or none if any of them is wrong."""
        from rqa_console.jobs.submit.sweeps import submit_sweep

        self.runs(ids=[0])  # Refuses a database from a newer version before anything is written.
        queued = submit_sweep(
            self.workspace, recipe, axes, self._folders(parents), name, backend, self._on_task, self._warn
        )
        return self.runs(ids=[run.id for run in queued])

    def follow(
        self, runs: Sequence[Run], from_start: bool = False, studies: Sequence[str] = ()
    ) -> Iterator[tuple[int, Event]]:
        """Ids and events, from where each of `runs` stood, until all have ended, with those that `studies` add."""
        offsets = {RunFolder(run.id, run.folder): 0 if from_start else run.journal_offset for run in runs}
        return following.follow(self.workspace, offsets, studies)

    def wait(self, *refs: RunRef) -> list[Run]:
        runs = self.find(refs)
        for _ in self.follow(runs):
            pass
        return self.find(runs)

    def wait_for_queue(self) -> list[Run]:
        """Wait until no run or study is active. Returns the runs that were waited for."""
        ended: dict[int, Run] = {}
        for _ in following.polls(self.workspace):
            studies = active_studies(self.workspace)
            if active := self.runs(status=ACTIVE):
                ended |= {run.id: run for run in self.wait(*active)}
            elif not studies:
                break
        return list(ended.values())

    def log(self, ref: RunRef, follow: bool = False) -> Iterator[str]:
        return following.read_log(self.workspace, self._folders([ref])[0], until_it_ends=follow)

    def log_tail(self, run: Run, max_bytes: int = 20_000) -> tuple[str, bool]:
        return following.log_tail(RunFolder(run.id, run.folder), max_bytes)

    def cancel(self, *refs: RunRef) -> list[Run]:
        """Ask runs to stop; `wait` says when they have. A running one writes a checkpoint first."""
        launch.cancel_runs(self.workspace, self._folders(refs))
        return self.find(refs)

    def resume(self, *refs: RunRef, backend: str | None = None) -> list[Run]:
        """Queue stopped runs again, to go on from their last checkpoints. Others are left as they are."""
        from rqa_console.jobs.submit.backend_choice import choose_backend

        runs, moved_to = self.find(refs), choose_backend(self.workspace, backend) if backend else None
        visible_devices = current_environment(self.workspace).visible_devices
        with self.workspace.locked():
            for run in self._folders(sorted(runs, key=lambda run: run.id)):
                run.requeue(visible_devices, moved_to)
        return self.find(runs)
