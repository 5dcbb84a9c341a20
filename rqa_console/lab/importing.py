"""Taking in run folders from another workspace or machine."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE, Ended
from engine.files import copy_folder, discard, explaining_full_disk, refuse_links, settle_on_disk
from engine.run_files import CHECKPOINT, CHECKSUMS, EXPOSURE, WEIGHTS
from engine.spec import stored_spec
from rqa_console.jobs.submit.enqueue import add_folders
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries, writes
from rqa_console.store.index import Index
from rqa_console.workspace.damage import check_run_folder
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import STAGING, Workspace
from rqa_console.workspace.record import RECORD, Input, Parent, RunRecord, checked_name
from rqa_console.workspace.run_folder import LOG, RunFolder, find_run

_COPIED = (CHECKSUMS, WEIGHTS, CHECKPOINT, EXPOSURE, LOG, JOURNAL)
_UNFINISHED = Ended("interrupted", "It had not finished when it was imported.")


def import_runs(workspace: Workspace, index: Index, folders: Sequence[Path]) -> dict[int, bool]:
    """Copy in new runs, and those that have gone on since. Returns each run's id, and whether it brought anything."""
    found = [(_checked_record(source), source) for folder in folders for source in _run_folders(folder)]
    arrivals: dict[int, bool] = {}
    hint = "Free some space, with `rqa gc --weights` for one. The same command then imports the runs that are missing."
    with explaining_full_disk(workspace.root, hint), workspace.locked():
        ids = index.read(queries.ids_by_uuid)
        for record, source in sorted(found, key=lambda pair: pair[0].created):  # Parents come before their children.
            if new := record.uuid not in ids:
                local = replace(_relinked(record, ids), launch_env=current_environment(workspace))
                ids[record.uuid] = add_folders(workspace, [local], partial(_copy, source))[0].id
            else:
                new = _bring_up_to_date(workspace, index, Input("run", record.uuid, run=ids[record.uuid]), source)
            arrivals.setdefault(ids[record.uuid], new)
        _reunite_orphans(workspace, index, ids)
    return arrivals


def _bring_up_to_date(workspace: Workspace, index: Index, wanted: Input, source: Path) -> bool:
    """Only if all that is here came from there. A run that has been resumed here has its own history."""
    if (run := find_run(workspace, wanted)) is None or run.status() in (*ACTIVE, "done"):
        return False
    here = run.journal.read_bytes() if run.journal.exists() else b""
    if run.last_event() == _UNFINISHED:
        here = here[:-1].rpartition(b"\n")[0]
    theirs = (source / JOURNAL).read_bytes()
    if not theirs.startswith(here) or not theirs[len(here) :].strip():
        return False
    shutil.rmtree(staging := workspace.runs / STAGING, ignore_errors=True)
    staging.mkdir()
    try:
        _copy(source, run.record, staging)
        settle_on_disk(staging)
        with index.writing() as store:
            writes.forget_events(store, run.id)
            for name in _COPIED:  # The journal comes last, so the run is not done before its weights are here.
                if (run.path / name).is_dir() or not (staging / name).exists():
                    discard(run.path / name)
                if (staging / name).exists():
                    (staging / name).replace(run.path / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return True


def _reunite_orphans(workspace: Workspace, index: Index, ids: dict[str, int]) -> None:
    """Give runs that were imported earlier the ids of those that they name."""
    for run in index.read(lambda store: queries.runs(store, workspace.runs)):
        relinked = _relinked(run.record, ids)
        if relinked != run.record and _links(relinked) >= _links(run.record) and run.folder.is_dir():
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
    parents = [Parent(parent.uuid, ids.get(parent.uuid)) for parent in record.parents]
    # A run that is not here is named by its UUID, which no other run can be taken for.
    fields = {field: str(ids.get(uuid, uuid)) for field, uuid in _runs_named_in_spec(record).items()}
    return replace(record, spec=record.spec | fields, parents=parents, inputs=inputs)


def _runs_named_in_spec(record: RunRecord) -> dict[str, str]:
    """For each field that names a run, such as `teacher`, that run's UUID."""
    sources = {role: list(own) for role, own in (record.inputs or {}).items()}
    # Only a run that a field names is pinned by its fingerprint. Most records have none, and need not be parsed.
    if not any(source.kind == "run" and source.revision for source in chain(*sources.values())):
        return {}
    # A plug-in's recipe may not be loaded. Its fields are then taken to have the names of their roles.
    roles = {role: role for role in sources if isinstance(record.spec.get(role), str)}
    roles |= {field: mark.role for field, mark in stored_spec(record.spec).named_inputs.items()}
    uuids = {}
    for field, role in reversed(roles.items()):  # A role lists what the run inherits first, and then its fields.
        if sources.get(role):
            source = sources[role].pop()
            if source.kind == "run":
                uuids[field] = source.name
    return uuids


def _links(record: RunRecord) -> int:
    return sum(bool(source.run) for source in chain(record.starts, *(record.inputs or {}).values()))


def _run_folders(folder: Path) -> Iterator[Path]:
    """FOLDER may be one run, a `runs/` folder or a whole workspace."""
    records = [path for pattern in (RECORD, f"[!.]*/{RECORD}", f"runs/[!.]*/{RECORD}") for path in folder.glob(pattern)]
    if not records:
        raise InputError(f"There is no run in {folder}. Name a folder with a {RECORD}, or a folder of those.")
    return (path.parent for path in records)


def _checked_record(folder: Path) -> RunRecord:
    for path in (folder / name for name in (RECORD, *_COPIED)):
        if os.path.lexists(path):
            refuse_links(path)
    record = check_run_folder(folder)
    return replace(record, name=checked_name(record.name))


def _copy(source: Path, record: RunRecord, target: Path) -> None:
    for name in reversed(_COPIED):  # The journal comes first, so that it claims no more than the other files hold.
        if (source / name).is_dir() and name == WEIGHTS:
            copy_folder(source / name, target / name)
        elif (source / name).is_file():
            shutil.copyfile(source / name, target / name)
    copy = RunFolder(0, target)
    if copy.status() in ACTIVE:
        (target / CHECKSUMS).unlink(missing_ok=True)
        copy.end(replace(_UNFINISHED, time=time.time()))
