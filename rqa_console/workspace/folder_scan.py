"""Reading every run folder's record and status, with no help from the database."""

from engine.errors import InputError
from engine.events import Status
from engine.files import version_of
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECORD
from rqa_console.workspace.run_folder import RunFolder


class FolderScan:
    """The runs and their statuses, as of the last `refresh`. A folder is read again only when it has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.runs: dict[int, RunFolder] = {}
        self.statuses: dict[int, Status] = {}
        self._versions: dict[str, tuple[str, str, str]] = {}
        self._signed: dict[int, bool] = {}

    def refresh(self) -> None:
        runs, statuses, root = {}, {}, str(self._workspace.runs)
        for run_id, name in self._workspace.folder_names():
            # The folder itself changes with a request to cancel, and with a new signature.
            version = (
                version_of(f"{root}/{name}"),
                version_of(f"{root}/{name}/{RECORD}"),
                version_of(f"{root}/{name}/{JOURNAL}"),
            )
            run, status = self.runs.get(run_id), self.statuses.get(run_id, "running")
            if run_id in runs:
                continue
            if run is None or status == "running" or self._versions.get(name) != version:
                self._signed.pop(run_id, None)
                try:
                    run = RunFolder(run_id, self._workspace.runs / name)
                    _, status = run.record, run.reconcile_status()
                except (InputError, OSError):  # `rqa ls` warns of a folder that cannot be read.
                    continue
            runs[run_id], statuses[run_id], self._versions[name] = run, status, version
        self.runs, self.statuses = runs, statuses

    def having(self, *statuses: Status) -> list[RunFolder]:
        return [self.runs[run_id] for run_id, status in self.statuses.items() if status in statuses]

    def is_signed(self, run: RunFolder) -> bool:
        if run.id not in self._signed:
            self._signed[run.id] = run.is_signed(self._workspace)
        return self._signed[run.id]
