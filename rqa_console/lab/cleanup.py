"""Deleting runs (`rqa rm`), and freeing the disk of files that nothing needs (`rqa gc`)."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import delete_safely, rename_to_hidden
from engine.model.export_folder import abandoned_exports
from engine.run_files import CHECKPOINT, GENERATING, PARTIAL, SCORING, WEIGHTS
from rqa_console.jobs.notifications import forget_runs
from rqa_console.lab.reading import RunRef
from rqa_console.store import writes
from rqa_console.store.database import StoreUnavailable
from rqa_console.store.index import Index
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_runs
from rqa_console.workspace.paths import STAGING, Workspace
from rqa_console.workspace.record import KEEP_TAG, RECORD
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies

if TYPE_CHECKING:
    from rqa_console.lab import Lab

_LARGE_RUN_FILES = (CHECKPOINT, SCORING, GENERATING, PARTIAL, WEIGHTS)


@dataclass(frozen=True)
class Garbage:
    """A group of files that `gc` considers deleting: one run's weights and checkpoints, a cache, or leftovers."""

    run: Run | None
    paths: list[Path]
    size_bytes: int
    spared: str | None = None
    """Why the files stay, or None if they can be deleted."""
    what: str = ""
    """A description of files that belong to no run."""


def find_garbage(lab: "Lab", *refs: RunRef, weights: bool = False) -> list[Garbage]:
    """List what `gc` would delete, and what it would keep and why. Nothing is deleted.

    Given runs, it lists their weights and checkpoints. Given none, it lists every run's, with the cache and leftovers,
    but finished runs' weights count as deletable only with `weights`.
    """
    runs = lab.runs()
    named_ids = {run.id for run in lab.find(refs)}
    usage = _WeightUsage(lab.workspace)
    garbage = []
    for run in runs:
        if named_ids and run.id not in named_ids:
            continue
        paths = [run.folder / name for name in _LARGE_RUN_FILES if (run.folder / name).exists()]
        if not paths:
            continue
        reason_to_keep = usage.why_in_use(run)
        if not reason_to_keep and not named_ids:
            reason_to_keep = usage.why_kept_unless_named(run, weights)
        garbage.append(Garbage(run, paths, _total_bytes(paths), reason_to_keep))
    if not named_ids:
        garbage += _garbage_outside_runs(lab.workspace)
    return garbage


def delete_garbage(lab: "Lab", shown: Sequence[Garbage], *refs: RunRef) -> list[Garbage]:
    """Delete what `find_garbage` listed as deletable for `refs`, except what has come into use since.

    `shown` is that list, to which the user has agreed. An item's `spared` is a reason to keep it.
    Returns what was deleted.
    """
    agreed_paths = {path for item in shown if not item.spared for path in item.paths}
    # Runs are queued under this lock, so nothing can come into use between the second look and the deletion.
    with lab.workspace.locked():
        candidates = find_garbage(lab, *refs, weights=True)
        to_delete = [item for item in candidates if not item.spared and agreed_paths.issuperset(item.paths)]
        for item in to_delete:
            for path in item.paths:
                delete_safely(path)
    return to_delete


class _WeightUsage:
    """Which runs' weights are needed. It reads the run folders, since the database may be out of date."""

    def __init__(self, workspace: Workspace) -> None:
        self._scan = FolderScan(workspace)
        self._scan.refresh()
        # Each maps a run's id to a run or study that needs its weights.
        self._needed_by_active = needed_runs(workspace, self._scan.having(*ACTIVE))
        unfinished = self._scan.having(*ACTIVE, "failed", "cancelled", "interrupted")
        self._needed_to_resume = needed_runs(workspace, unfinished)
        self._needed_by_study = {
            run_id: name for name, study in active_studies(workspace).items() for run_id in study.keeps_weights_of
        }

    def why_in_use(self, run: Run) -> str | None:
        """Why `rqa gc` must keep the run's weights even if the user names the run. None if nothing uses them."""
        status = self._scan.statuses.get(run.id)
        # The scan of the run folders skips any whose record is unreadable, so this run's state is unknown.
        if status is None or self._scan.runs[run.id].path != run.folder:
            return f"its {RECORD} cannot be read"
        if status in ACTIVE:
            return f"it is {status}"
        if run.id in self._needed_by_active:
            return f"run {self._needed_by_active[run.id]} needs it"
        if run.id in self._needed_by_study:
            return f"the study {self._needed_by_study[run.id]} may need it"
        return None

    def why_kept_unless_named(self, run: Run, delete_finished_weights: bool) -> str | None:
        """Why `rqa gc` keeps this idle run's weights unless the user names the run. None if it may delete them."""
        if self._scan.statuses[run.id] != "done":
            return "it can be resumed"
        if run.id in self._needed_to_resume:
            return f"run {self._needed_to_resume[run.id]} needs it to resume"
        if KEEP_TAG in self._scan.runs[run.id].record.tags:
            return f"it is tagged {KEEP_TAG}"
        if not delete_finished_weights:
            return "name the run, or give --weights"
        return None


def _garbage_outside_runs(workspace: Workspace) -> list[Garbage]:
    """The workspace's cache and the folders that killed commands left behind, where there are any."""
    garbage = []
    cache_bytes = _total_bytes([workspace.cache])
    if cache_bytes:
        garbage.append(Garbage(None, [workspace.cache], cache_bytes, what="cache of tokenized data and logits"))
    leftovers = _find_leftovers(workspace)
    if leftovers:
        leftover_bytes = max(1, _total_bytes(leftovers))  # So that even empty folders count as something to free.
        garbage.append(Garbage(None, leftovers, leftover_bytes, what="left by commands that were cut off"))
    return garbage


def _find_leftovers(workspace: Workspace) -> list[Path]:
    """Folders that killed commands left behind."""
    # `STAGING` holds runs that are being created, and `.NAME.removed` is a folder that is being deleted. Commands hold
    # the workspace's lock while they use these, so any that is found under that lock was left by a killed command.
    patterns = [f"runs/{STAGING}", "runs/.*.removed", "runs/*/.*.removed", ".rqa/.*.removed"]
    leftovers = {path for pattern in patterns for path in workspace.root.glob(pattern) if path.is_dir()}
    for folder in (workspace.root, *workspace.root.glob("*/")):
        leftovers.update(abandoned_exports(folder))
    return sorted(leftovers)


def _total_bytes(paths: Sequence[Path]) -> int:
    """The size of the files, and of all the files under the folders."""
    total = 0
    for path in paths:
        entries = [path] if path.is_file() else path.rglob("*")
        for entry in entries:
            with suppress(OSError):  # A worker may just have replaced it.
                if entry.is_file():
                    total += entry.stat().st_size
    return total


def remove(lab: "Lab", *refs: RunRef) -> list[Run]:
    """Delete runs for good, with their scores and folders. Returns the runs as they were.

    Nothing is deleted if one of them is active, is needed by an active run, or belongs to a study that is under way.
    """
    runs_by_id = {run.id: run for run in lab.find(refs)}
    runs = list(runs_by_id.values())
    with lab.workspace.locked():
        _check_removable(lab.workspace, runs)
        _delete_runs(lab.workspace, lab.index, runs)
    forget_runs(lab.workspace, runs_by_id)  # Deletes the `notify` commands that were kept in case they resumed.
    return runs


def _check_removable(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Raise an InputError if any of the runs is active, or is needed by an active run or study."""
    scan = FolderScan(workspace)
    scan.refresh()
    needed_by = needed_runs(workspace, scan.having(*ACTIVE))
    study_by_run = {run_id: name for name, study in active_studies(workspace).items() for run_id in study.runs}
    for run in runs:
        is_active = RunFolder(run.id, run.folder).reconcile_status() in ACTIVE
        has_readable_record = run.id in scan.runs
        # A queued run whose record cannot be read can never start, so it may be deleted.
        if is_active and (has_readable_record or run.status == "running"):
            raise InputError(f"Run {run.id} has not ended. Stop it first: rqa cancel {run.id}")
        if run.id in needed_by:
            raise InputError(
                f"Run {needed_by[run.id]} still needs the weights of run {run.id}. Let it finish, or cancel it."
            )
        if run.id in study_by_run:
            study = study_by_run[run.id]
            raise InputError(f"Run {run.id} is part of a study under way. Stop that first: rqa study cancel {study}")


def _delete_runs(workspace: Workspace, index: Index, runs: Sequence[Run]) -> None:
    """Delete runs' folders and database rows. The files go before anything is written, so it works on a full disk."""
    from rqa_console.jobs.submit.enqueue import update_id_counter

    hidden_folders = _hide_all([run.folder for run in runs if run.folder.exists()])
    for folder in hidden_folders:
        _delete_contents(folder)

    ids = [run.id for run in runs]
    highest_id = max(ids, default=0)
    # Make sure that the id counter covers these runs while their rows still exist, so that no new run reuses an id.
    if highest_id > (workspace.last_id() or 0):
        update_id_counter(workspace, at_least=highest_id)
    try:
        with index.writing() as store:
            writes.delete_runs(store, ids)
    except StoreUnavailable:
        # The database cannot be written now. Leave the emptied hidden folders as markers: the next command that finds
        # them deletes these runs' rows. A run that had no folder leaves no marker, so then the deletion has failed.
        every_run_has_a_marker = len(hidden_folders) >= len(runs)
        if not every_run_has_a_marker:
            raise
        return
    for folder in hidden_folders:
        shutil.rmtree(folder, ignore_errors=True)


def _hide_all(folders: Sequence[Path]) -> list[Path]:
    """Give all of the folders hidden names, or none if one rename fails. Returns their new paths."""
    hidden_paths: dict[Path, Path] = {}
    try:
        for folder in folders:
            hidden_paths[folder] = rename_to_hidden(folder)
    except BaseException:
        for folder, hidden_path in hidden_paths.items():
            hidden_path.rename(folder)
        raise
    return list(hidden_paths.values())


def _delete_contents(folder: Path) -> None:
    """Delete what a folder holds. A link's target is not ours to delete, and what may not be deleted is left."""
    if folder.is_symlink():
        return
    for entry in folder.iterdir():
        with suppress(OSError):
            delete_safely(entry)
