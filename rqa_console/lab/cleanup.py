"""What can be deleted to free the disk, and what must stay."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import discard, hide
from engine.model.export_folder import abandoned_exports
from engine.run_files import CHECKPOINT, GENERATING, PARTIAL, SCORING, WEIGHTS
from rqa_console.store import writes
from rqa_console.store.database import StoreUnavailable
from rqa_console.store.index import Index
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.inputs import needed_runs
from rqa_console.workspace.paths import STAGING, Workspace
from rqa_console.workspace.record import KEEP_TAG, RECORD
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies
from rqa_console.workspace.views import Run


@dataclass(frozen=True)
class Garbage:
    """Files that `gc` could delete."""

    run: Run | None
    paths: list[Path]
    size_bytes: int
    spared: str | None = None
    """Why it stays, if it does."""
    what: str = ""
    """For files that belong to no run."""


def find_garbage(workspace: Workspace, runs: Sequence[Run], named: Sequence[int], weights: bool) -> list[Garbage]:
    """The weights of the `named` runs. With none named, caches and leftovers and, with `weights`, finished runs'."""
    (scan := FolderScan(workspace)).refresh()  # The database may be out of date, and deleting is for good.
    needed = needed_runs(workspace, scan.having(*ACTIVE))
    needed_to_resume = needed_runs(workspace, scan.having(*ACTIVE, "failed", "cancelled", "interrupted"))
    studies = {run: name for name, study in active_studies(workspace).items() for run in study.keeps_weights_of}

    def reason_to_spare(run: Run) -> str | None:
        if (status := scan.statuses.get(run.id)) is None or scan.runs[run.id].path != run.folder:
            return f"its {RECORD} cannot be read"
        if status in ACTIVE:
            return f"it is {status}"
        if run.id in needed:
            return f"run {needed[run.id]} needs it"
        if run.id in studies:
            return f"the study {studies[run.id]} may need it"
        if named:
            return None
        if status != "done":
            return "it can be resumed"
        if run.id in needed_to_resume:
            return f"run {needed_to_resume[run.id]} needs it to resume"
        if KEEP_TAG in scan.runs[run.id].record.tags:
            return f"it is tagged {KEEP_TAG}"
        return None if weights else "name the run, or give --weights"

    found = []
    for run in runs:
        paths = [
            path for name in (CHECKPOINT, SCORING, GENERATING, PARTIAL, WEIGHTS) if (path := run.folder / name).exists()
        ]
        if paths and (not named or run.id in named):
            found.append(Garbage(run, paths, size_of(paths), reason_to_spare(run)))
    if not named and (size := size_of([workspace.cache])):
        found.append(Garbage(None, [workspace.cache], size, what="cache of tokenized data and teachers' logits"))
    if not named and (left := _leftovers(workspace)):
        found.append(Garbage(None, left, max(1, size_of(left)), what="left by commands that were cut off"))
    return found


def _leftovers(workspace: Workspace) -> list[Path]:
    """Folders that killed commands left behind."""
    # The commands that make these hold the workspace's lock, so under that lock none of them is in use.
    patterns = [f"runs/{STAGING}", "runs/.*.removed", "runs/*/.*.removed", ".rqa/.*.removed"]
    found = {path for pattern in patterns for path in workspace.root.glob(pattern) if path.is_dir()}
    for folder in (workspace.root, *workspace.root.glob("*/")):
        found.update(abandoned_exports(folder))
    return sorted(found)


def remove_runs(workspace: Workspace, index: Index, runs: Sequence[Run]) -> None:
    """Delete runs for good. Their files go before anything is written, so that it works on a full disk."""
    from rqa_console.jobs.submit.enqueue import remember_ids

    (scan := FolderScan(workspace)).refresh()
    needed = needed_runs(workspace, scan.having(*ACTIVE))
    studies = {run: name for name, study in active_studies(workspace).items() for run in study.runs}
    for run in runs:
        if RunFolder(run.id, run.folder).reconcile_status() in ACTIVE and (
            run.id in scan.runs or run.status == "running"
        ):
            raise InputError(f"Run {run.id} has not ended. Stop it first: rqa cancel {run.id}")
        if run.id in needed:
            raise InputError(
                f"Run {needed[run.id]} still needs the weights of run {run.id}. Let it finish, or cancel it."
            )
        if study := studies.get(run.id):
            raise InputError(f"Run {run.id} is part of a study under way. Stop that first: rqa study cancel {study}")

    hidden = _hide_all([run.folder for run in runs if run.folder.exists()])
    for folder in hidden:
        _empty(folder)

    ids = [run.id for run in runs]
    if max(ids, default=0) > (workspace.last_id() or 0):
        remember_ids(workspace, at_least=max(ids))
    try:
        with index.writing() as store:
            writes.delete_runs(store, ids)
    except StoreUnavailable:
        if len(hidden) < len(runs):  # A run that had no folder exists only in the database.
            raise
        return  # The empty folders stay, and tell the next reader of the database to forget these runs.
    for folder in hidden:
        shutil.rmtree(folder, ignore_errors=True)


def _hide_all(folders: Sequence[Path]) -> list[Path]:
    """Rename all of the folders out of sight, or none. Returns their new paths."""
    hidden: dict[Path, Path] = {}
    try:
        for folder in folders:
            hidden[folder] = hide(folder)
    except BaseException:
        for folder, hiding_place in hidden.items():
            hiding_place.rename(folder)
        raise
    return list(hidden.values())


def _empty(folder: Path) -> None:
    """Delete what a folder holds. A link's target is not ours to delete, and what may not be deleted is left."""
    if folder.is_symlink():
        return
    for entry in folder.iterdir():
        with suppress(OSError):
            discard(entry)


def size_of(paths: Sequence[Path]) -> int:
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*"))]
    total = 0
    for file in files:
        with suppress(OSError):  # A worker may just have replaced it.
            total += file.stat().st_size * file.is_file()
    return total
