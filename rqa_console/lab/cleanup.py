"""What can be deleted to free the disk, and what must stay."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.files import hide
from engine.run_files import CHECKPOINT, PARTIAL, WEIGHTS
from rqa_console.store import writes
from rqa_console.store.index import Index
from rqa_console.workspace.inputs import needed_runs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import KEEP_TAG
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import active_studies
from rqa_console.workspace.views import Run


@dataclass(frozen=True)
class Garbage:
    """Files that `gc` could delete."""

    run: Run | None
    """None for the workspace's cache of checked and tokenized data."""
    paths: list[Path]
    size_bytes: int
    spared: str | None = None
    """Why it stays, if it does."""


def find_garbage(workspace: Workspace, runs: Sequence[Run], named: Sequence[int]) -> list[Garbage]:
    """The weights of the `named` runs or, with none named, of all that are done and not tagged to keep."""
    needed = _needed_by(workspace, (run for run in runs if run.active))
    needed_to_resume = _needed_by(workspace, (run for run in runs if run.status != "done"))
    studies = {run: name for name, study in active_studies(workspace).items() for run in study.keeps_weights_of}

    def reason_to_spare(run: Run) -> str | None:
        if run.active:
            return f"it is {run.status}"
        if run.id in needed:
            return f"run {needed[run.id]} needs it"
        if run.id in studies:
            return f"the study {studies[run.id]} may need it"
        if named:
            return None
        if run.status != "done":
            return "it can be resumed"
        if run.id in needed_to_resume:
            return f"run {needed_to_resume[run.id]} needs it to resume"
        return f"it is tagged {KEEP_TAG}" if KEEP_TAG in run.record.tags else None

    found = []
    for run in runs:
        paths = [path for name in (CHECKPOINT, PARTIAL, WEIGHTS) if (path := run.folder / name).exists()]
        if paths and (not named or run.id in named):
            found.append(Garbage(run, paths, size_of(paths), reason_to_spare(run)))
    if not named and (size := size_of([workspace.cache])):
        found.append(Garbage(None, [workspace.cache], size))
    return found


def remove_runs(workspace: Workspace, index: Index, runs: Sequence[Run], active: Sequence[Run]) -> None:
    from rqa_console.jobs.submit.enqueue import remember_ids

    needed = _needed_by(workspace, active)
    studies = {run: name for name, study in active_studies(workspace).items() for run in study.runs}
    for run in runs:
        if run.id in {other.id for other in active}:
            raise InputError(f"Run {run.id} has not ended. Stop it first: rqa cancel {run.id}")
        if run.id in needed:
            raise InputError(
                f"Run {needed[run.id]} still needs the weights of run {run.id}. Let it finish, or cancel it."
            )
        if study := studies.get(run.id):
            raise InputError(f"Run {run.id} is part of a study under way. Stop that first: rqa study cancel {study}")
    remember_ids(workspace)
    hidden: dict[Path, Path] = {}
    try:
        with index.writing() as store:
            writes.delete_runs(store, [run.id for run in runs])
            for run in runs:
                if run.folder.exists():
                    hidden[run.folder] = hide(run.folder)
    except BaseException:
        for folder, hiding_place in hidden.items():
            hiding_place.rename(folder)
        raise
    for hiding_place in hidden.values():
        shutil.rmtree(hiding_place, ignore_errors=True)


def _needed_by(workspace: Workspace, runs: Iterable[Run]) -> dict[int, int]:
    return needed_runs(workspace, (RunFolder(run.id, run.folder) for run in runs if run.folder.is_dir()))


def size_of(paths: Sequence[Path]) -> int:
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*"))]
    return sum(file.stat().st_size for file in files if file.is_file())
