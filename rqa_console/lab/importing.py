"""Taking in run folders from another workspace or machine."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE, Ended
from engine.run_files import CHECKPOINT, WEIGHTS
from rqa_console.jobs.submit.enqueue import add_folder
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries, writes
from rqa_console.store.index import Index
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECORD, Parent, RunRecord, checked_name
from rqa_console.workspace.run_folder import LOG, RunFolder


def import_runs(workspace: Workspace, index: Index, folders: Sequence[Path]) -> dict[int, bool]:
    """Copy the runs that are not here yet, under new ids. Returns each run's id, and whether it is new."""
    found = [(_checked_record(source), source) for folder in folders for source in _run_folders(folder)]
    arrivals: dict[int, bool] = {}
    with workspace.locked():
        ids = index.read(queries.ids_by_uuid)
        for record, source in sorted(found, key=lambda pair: pair[0].created):  # Parents come before their children.
            if new := record.uuid not in ids:
                local = replace(_relinked(record, ids), setting=current_environment(workspace))
                ids[record.uuid] = add_folder(workspace, local, partial(_copy, source)).id
            arrivals.setdefault(ids[record.uuid], new)
        _reunite_orphans(workspace, index, ids)
    return arrivals


def _reunite_orphans(workspace: Workspace, index: Index, ids: dict[str, int]) -> None:
    for run in index.read(lambda store: queries.runs(store, workspace.runs)):
        if _links(_relinked(run.record, ids)) > _links(run.record) and run.folder.is_dir():
            record = _relinked(RunRecord.read(run.folder), ids)
            with index.writing() as store:
                writes.put_run(store, run.id, run.folder.name, record)
                record.write(run.folder)


def _relinked(record: RunRecord, ids: dict[str, int]) -> RunRecord:
    """The record with this workspace's ids for the runs that it names."""
    inputs = record.inputs and {
        role: [replace(source, run=ids.get(source.name)) if source.kind == "run" else source for source in sources]
        for role, sources in record.inputs.items()
    }
    return replace(record, parents=[Parent(p.uuid, ids.get(p.uuid)) for p in record.parents], inputs=inputs)


def _links(record: RunRecord) -> int:
    return sum(bool(source.run) for source in chain(record.starts, *(record.inputs or {}).values()))


def _run_folders(folder: Path) -> Iterator[Path]:
    """FOLDER may be one run, a `runs/` folder or a whole workspace."""
    records = [path for pattern in (RECORD, f"[!.]*/{RECORD}", f"runs/[!.]*/{RECORD}") for path in folder.glob(pattern)]
    if not records:
        raise InputError(f"There is no run in {folder}. Name a folder with a {RECORD}, or a folder of those.")
    return (path.parent for path in records)


def _checked_record(folder: Path) -> RunRecord:
    record = RunRecord.read(folder)
    if not (folder / JOURNAL).is_file():
        raise InputError(f"{folder} has no {JOURNAL}. Copy the whole run folder.")
    return replace(record, name=checked_name(record.name))


def _copy(source: Path, target: Path) -> None:
    for name in (JOURNAL, LOG, CHECKPOINT):
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)
    if (source / WEIGHTS).is_dir():
        shutil.copytree(source / WEIGHTS, target / WEIGHTS)
    copy = RunFolder(0, target)
    if copy.status() in ACTIVE:
        copy.end(Ended("interrupted", "It had not finished when it was imported."))
