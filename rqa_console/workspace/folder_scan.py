"""Reading every run folder's record and status, with no help from the database."""

from engine.errors import InputError
from engine.events import Status
from engine.files import modification_stamp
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
        self._versions_by_folder: dict[str, tuple[str, str, str]] = {}
        """For each run's folder, values that change with its files. A folder is read again when they do."""
        self._is_signed_by_id: dict[int, bool] = {}
        """A cache of whether each run has this user's signature, which shows that this user queued it."""

    def refresh(self) -> None:
        """Bring `runs` and `statuses` up to date. Folders that cannot be read are left out."""
        runs: dict[int, RunFolder] = {}
        statuses: dict[int, Status] = {}
        root = str(self._workspace.runs)
        for run_id, name in self._workspace.folder_names():
            if run_id in runs:  # Of two folders with one id, the first counts.
                continue
            versions = _file_versions(f"{root}/{name}")
            run = self.runs.get(run_id)
            status = self.statuses.get(run_id, "running")
            # A running run is always checked, since its worker can die without changing a file.
            if run is None or status == "running" or self._versions_by_folder.get(name) != versions:
                self._is_signed_by_id.pop(run_id, None)
                run = RunFolder(run_id, self._workspace.runs / name)
                try:
                    _ = run.record  # Raises if the record cannot be read.
                    status = run.reconcile_status()
                except (InputError, OSError):  # `rqa ls` warns of such a folder.
                    continue
            runs[run_id] = run
            statuses[run_id] = status
            self._versions_by_folder[name] = versions
        self.runs = runs
        self.statuses = statuses

    def having(self, *statuses: Status) -> list[RunFolder]:
        """The runs that have one of these statuses, oldest first."""
        return [self.runs[run_id] for run_id, status in self.statuses.items() if status in statuses]

    def is_signed(self, run: RunFolder) -> bool:
        """Whether this user queued the run. The answer is cached until the run's folder changes."""
        if run.id not in self._is_signed_by_id:
            self._is_signed_by_id[run.id] = run.is_signed(self._workspace)
        return self._is_signed_by_id[run.id]


def _file_versions(folder: str) -> tuple[str, str, str]:
    """Values that change with a run's record, its journal or its folder, which gains cancel requests and signatures."""
    return (
        modification_stamp(folder),
        modification_stamp(f"{folder}/{RECORD}"),
        modification_stamp(f"{folder}/{JOURNAL}"),
    )
