"""Reading every run folder's record and status, with no help from the database."""

from contextlib import suppress

from engine.errors import InputError
from engine.events import ACTIVE, Status
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECORD
from rqa_console.workspace.run_folder import RunFolder


class FolderScan:
    """The runs and their statuses, as of the last `refresh`. A record is read again only when it has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.runs: dict[int, RunFolder] = {}
        self.statuses: dict[int, Status] = {}
        self._versions: dict[int, tuple[int, int]] = {}

    def refresh(self) -> None:
        runs, statuses = {}, {}
        for run_id, name in self._workspace.folder_names():
            run = self.runs.get(run_id)
            if run is None or run.path.name != name:
                run = RunFolder(run_id, self._workspace.runs / name)
            with suppress(InputError, OSError):  # `rqa ls` warns of a folder that cannot be read.
                if run_id not in runs and run.record:
                    statuses[run_id] = "done" if self.statuses.get(run_id) == "done" else run.settle()
                    runs[run_id] = self._current(run) if statuses[run_id] in ACTIVE else run
        self.runs, self.statuses = runs, {run_id: statuses[run_id] for run_id in runs}

    def _current(self, run: RunFolder) -> RunFolder:
        """Resuming may give a run other cards or another back end, and then rewrites its record."""
        found = (run.path / RECORD).stat()
        if self._versions.get(run.id) != (version := (found.st_ino, found.st_mtime_ns)):
            self._versions[run.id], run = version, RunFolder(run.id, run.path)
        return run

    def having(self, *statuses: Status) -> list[RunFolder]:
        return [self.runs[run_id] for run_id, status in self.statuses.items() if status in statuses]
