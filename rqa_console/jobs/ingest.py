"""Bringing the database up to date with the run folders."""

from collections.abc import Callable

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.jobs import journal
from rqa_console.jobs.run_folder import RunFolder
from rqa_console.store import queries, writes
from rqa_console.store.database import Store
from rqa_console.workspace.paths import Workspace

Warn = Callable[[str], None]


def catch_up(workspace: Workspace, store: Store, warn: Warn) -> bool:
    """Adopt new folders and take in new events. Returns whether any run is queued or running."""
    known = queries.indexed(store)
    for run_id, name in workspace.folder_names():
        if run_id not in known or known[run_id].folder != name:
            try:
                _adopt(store, RunFolder(run_id, workspace.runs / name))
            except InputError as error:
                warn(f"Left out: {error}")
    busy = False
    for run_id, row in queries.indexed(store).items():
        if row.status != "done":
            run = RunFolder(run_id, workspace.runs / row.folder)
            try:
                if row.status in ACTIVE or run.journal.stat().st_size != row.journal_offset:
                    busy |= run.settle() in ACTIVE
                    _take_in(store, run)
            except FileNotFoundError:
                if row.status in ACTIVE:
                    with store.writing():
                        writes.add_events(store, run_id, [run.last_event()], row.journal_offset, row.journal_offset)
    return busy


def _adopt(store: Store, run: RunFolder) -> None:
    if not run.path.exists():
        return
    record = run.record
    store.tables  # noqa: B018 - loaded before the lock is taken
    with store.writing():
        taken = queries.folders_with(store, run.id, record.uuid)
        if run.path.name in taken or not run.path.exists():  # Another process was first, or removed it.
            return
        for folder, (run_id, uuid) in taken.items():
            if (run_id, uuid) != (run.id, record.uuid) or (run.path.parent / folder).exists():
                raise InputError(f"{run.path} clashes with run {run_id}. Move it out of runs/ and `rqa import` it.")
        writes.put_run(store, run.id, run.path.name, record)


def _take_in(store: Store, run: RunFolder) -> None:
    while (offset := queries.journal_offset(store, run.id)) is not None:
        if offset > run.journal.stat().st_size:  # A power cut took the journal's end.
            with store.writing():
                writes.forget_events(store, run.id)
            continue
        events, new_offset = journal.read_from(run.journal, offset)
        if new_offset == offset:
            return
        with store.writing():
            writes.add_events(store, run.id, events, offset, new_offset)
