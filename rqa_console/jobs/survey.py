"""What the run folders say, with no help from the database."""

from contextlib import suppress

from engine.errors import InputError
from engine.events import Status
from rqa_console.jobs.run_folder import RunFolder
from rqa_console.workspace.paths import Workspace


class Survey:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.runs: dict[int, RunFolder] = {}
        self.statuses: dict[int, Status] = {}

    def refresh(self) -> None:
        runs, statuses = {}, {}
        for run_id, name in self._workspace.folder_names():
            run = self.runs.get(run_id)
            if run is None or run.path.name != name:
                run = RunFolder(run_id, self._workspace.runs / name)
            with suppress(InputError):  # `rqa ls` warns of a folder that cannot be read.
                if run_id not in runs and run.record:
                    statuses[run_id] = "done" if self.statuses.get(run_id) == "done" else run.settle()
                    runs[run_id] = run
        self.runs, self.statuses = runs, statuses

    def having(self, *statuses: Status) -> list[RunFolder]:
        return [self.runs[run_id] for run_id, status in self.statuses.items() if status in statuses]
