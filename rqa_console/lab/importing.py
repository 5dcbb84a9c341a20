"""Importing run folders from another workspace or machine."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE, Ended
from engine.files import copy_folder, delete_safely, explaining_full_disk, flush_with_permissions, refuse_links
from engine.run_files import CHECKPOINT, CHECKSUMS, EXPOSURE, SHOTS, WEIGHTS
from engine.spec import stored_spec
from rqa_console.jobs.submit.enqueue import create_run_folders
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries, writes
from rqa_console.store.index import Index
from rqa_console.workspace.damage import check_run_folder
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import STAGING, Workspace
from rqa_console.workspace.record import RECORD, Input, Parent, RunRecord, checked_name
from rqa_console.workspace.run_folder import LOG, RunFolder, find_run

# The journal must be last: see the loops over this.
_COPIED_FILES = (CHECKSUMS, WEIGHTS, CHECKPOINT, EXPOSURE, SHOTS, LOG, JOURNAL)
# A later import recognizes this event in a stored journal by its text.
_IMPORTED_UNFINISHED = Ended("interrupted", "It had not finished when it was imported.")


def import_run_folders(workspace: Workspace, index: Index, folders: Sequence[Path]) -> dict[int, bool]:
    """Copy in the runs that are new, and update those that have progressed since an earlier import.

    Returns whether anything was copied, by each run's id in this workspace.
    """
    # Every run is checked before any is copied.
    record_and_source = []
    for folder in folders:
        for source in _find_run_folders(folder):
            record_and_source.append((_read_checked_record(source), source))
    record_and_source.sort(key=lambda pair: pair[0].created)  # So that parents come before their children.

    was_copied: dict[int, bool] = {}
    hint = "Free some space, as with `rqa gc --weights`. The same command then imports the runs that are missing."
    with explaining_full_disk(workspace.root, hint), workspace.locked():
        ids_by_uuid = index.read(queries.ids_by_uuid)
        for record, source in record_and_source:
            if record.uuid in ids_by_uuid:
                local_run = Input("run", record.uuid, run=ids_by_uuid[record.uuid])
                copied = _update_if_behind(workspace, index, local_run, source)
            else:
                # `launch_env` is the Python, folder and variables to run with. The other machine's do not apply here.
                local_record = replace(_with_local_ids(record, ids_by_uuid), launch_env=current_environment(workspace))
                (new_run,) = create_run_folders(workspace, [local_record], partial(_copy_run_files, source))
                ids_by_uuid[record.uuid] = new_run.id
                copied = True
            was_copied.setdefault(ids_by_uuid[record.uuid], copied)
        _link_earlier_imports(workspace, index, ids_by_uuid)
    return was_copied


def _update_if_behind(workspace: Workspace, index: Index, local_run: Input, source: Path) -> bool:
    """Replace a stopped run's files by those in `source`, if the run has got further there. Returns whether it had."""
    run = find_run(workspace, local_run)
    if run is None or run.status() in (*ACTIVE, "done") or not _is_continuation(source, run):
        return False
    staging = workspace.runs / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        _copy_run_files(source, run.record, staging)
        flush_with_permissions(staging)
        with index.writing() as store:
            writes.forget_events(store, run.id)  # The database will read them again, from the new files.
            # The journal, the log of events that gives the run its status, is last in this list. So the run never
            # counts as done before its weights are here.
            for name in _COPIED_FILES:
                old = run.path / name
                new = staging / name
                if old.is_dir() or not new.exists():  # A rename replaces a file, but not a folder that has content.
                    delete_safely(old)
                if new.exists():
                    new.replace(old)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return True


def _is_continuation(source: Path, run: RunFolder) -> bool:
    """Whether the journal (the log of events) in `source` is the local run's plus more lines.

    It is not if the run was resumed here, since the two have then diverged.
    """
    local_journal = run.journal.read_bytes() if run.journal.exists() else b""
    # Importing an unfinished run appends an "interrupted" event, which the source lacks. Compare without that line.
    if run.last_event() == _IMPORTED_UNFINISHED:
        local_journal = local_journal[:-1].rpartition(b"\n")[0]
    source_journal = (source / JOURNAL).read_bytes()
    has_more_lines = bool(source_journal[len(local_journal) :].strip())
    return source_journal.startswith(local_journal) and has_more_lines


def _link_earlier_imports(workspace: Workspace, index: Index, ids_by_uuid: dict[str, int]) -> None:
    """Link runs that were imported before their parents or other inputs to those runs, now that they are here."""
    for run in index.read(lambda store: queries.runs(store, workspace.runs)):
        relinked = _with_local_ids(run.record, ids_by_uuid)
        if relinked == run.record or not run.folder.is_dir():
            continue
        # A parent that was deleted is not in `ids_by_uuid`, so relinking would erase its id. Leave such a run alone.
        if _count_linked_runs(relinked) < _count_linked_runs(run.record):
            continue
        # `run.record` is only the database's copy, so the record to change is read from the run's folder.
        record = _with_local_ids(RunRecord.read(run.folder), ids_by_uuid)
        with index.writing() as store:
            writes.put_run(store, run.id, run.folder.name, record)
            record.write(run.folder)


def _with_local_ids(record: RunRecord, ids_by_uuid: dict[str, int]) -> RunRecord:
    """The record with this workspace's ids for the runs that it names, as parents, as inputs and in its spec.

    Ids differ between workspaces, and UUIDs do not. An input of the kind "run" has the UUID as its `name`.
    """

    def with_local_id(source: Input) -> Input:
        if source.kind == "run":
            return replace(source, run=ids_by_uuid.get(source.name))
        return source

    inputs = None
    if record.inputs is not None:
        inputs = {role: [with_local_id(source) for source in sources] for role, sources in record.inputs.items()}
    parents = [Parent(parent.uuid, ids_by_uuid.get(parent.uuid)) for parent in record.parents]
    # A run that is not in this workspace is named by its UUID, since its old id may belong to another run here.
    fields = {field: str(ids_by_uuid.get(uuid, uuid)) for field, uuid in _runs_named_in_spec(record).items()}
    return replace(record, spec=record.spec | fields, parents=parents, inputs=inputs)


def _runs_named_in_spec(record: RunRecord) -> dict[str, str]:
    """For each field of the spec that names a run, such as `teacher`, that run's UUID.

    The spec has the run's id or name as it was typed. The UUID is in `record.inputs`, which groups a run's inputs by
    role (what they are used for), as in {"start": [...], "teacher": [...]}. An input of the kind "run" has the UUID as
    its `name`.
    """
    sources_by_role = record.inputs or {}
    # A run that a field names is stored with a hash of its settings, as `revision`, and a parent is stored without.
    # Most records have no such input, and their spec need not be parsed.
    if not any(source.kind == "run" and source.revision for source in chain(*sources_by_role.values())):
        return {}
    # The recipe declares each field's role. If it comes from a plug-in that is not loaded, nothing is declared, so
    # start by assuming that a field has the name of its role.
    role_by_field = {role: role for role in sources_by_role if isinstance(record.spec.get(role), str)}
    role_by_field |= {field: declared.role for field, declared in stored_spec(record.spec).named_inputs.items()}

    uuids = {}
    for role, sources in sources_by_role.items():
        fields = [field for field, field_role in role_by_field.items() if field_role == role]
        # `sources` is [any inputs from the run's ancestors..., one input for each field], so pair them from the end.
        for field, source in zip(reversed(fields), reversed(sources), strict=False):
            if source.kind == "run":
                uuids[field] = source.name
    return uuids


def _count_linked_runs(record: RunRecord) -> int:
    """How many of the record's parents and other inputs have an id in this workspace, and not just a UUID."""
    # `starts` has the parents, or else the base model. An input's `run` is its id here, or None.
    sources = chain(record.starts, *(record.inputs or {}).values())
    return sum(1 for source in sources if source.run)


def _find_run_folders(folder: Path) -> list[Path]:
    """The run folders in `folder`, which may be one run, a `runs/` folder or a whole workspace."""
    patterns = (RECORD, f"[!.]*/{RECORD}", f"runs/[!.]*/{RECORD}")
    record_files = [path for pattern in patterns for path in folder.glob(pattern)]
    if not record_files:
        raise InputError(f"There is no run in {folder}. Name a folder with a {RECORD}, or a folder of those.")
    return [path.parent for path in record_files]


def _read_checked_record(folder: Path) -> RunRecord:
    """Read a run's record, once its folder is known to be undamaged and to hold no symbolic links."""
    for name in (RECORD, *_COPIED_FILES):
        if os.path.lexists(folder / name):
            refuse_links(folder / name)
    record = check_run_folder(folder)
    return replace(record, name=checked_name(record.name))


def _copy_run_files(source: Path, record: RunRecord, target: Path) -> None:
    """Copy a run's files, apart from its record. If the run is still active, the copy is marked as interrupted."""
    # Reversed, this list starts with the journal, which is the run's log of events. If the run is still going, a
    # journal that was copied last could mention a checkpoint that is newer than the copied one.
    for name in reversed(_COPIED_FILES):
        if name == WEIGHTS and (source / name).is_dir():
            copy_folder(source / name, target / name)
        elif (source / name).is_file():
            shutil.copyfile(source / name, target / name)
    copy = RunFolder(0, target)  # The id plays no part here.
    if copy.status() in ACTIVE:
        (target / CHECKSUMS).unlink(missing_ok=True)  # The weights may have changed while they were copied.
        copy.end(replace(_IMPORTED_UNFINISHED, time=time.time()))
