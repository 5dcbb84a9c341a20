"""Bringing the database up to date with the run folders."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from engine.errors import InputError
from engine.files import hidden_path, modification_stamp
from rqa_console.store import queries, writes
from rqa_console.store.database import Store
from rqa_console.store.schema import READ_AGAIN
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECORD, RunRecord
from rqa_console.workspace.run_folder import RunFolder

Warn = Callable[[str], None]
T = TypeVar("T")
_MTIME_RESOLUTION_SECONDS = 2.0


class _FolderListing(NamedTuple):
    """What is remembered of the last time that `runs/` was compared with the database."""

    state: tuple[int, int]
    """The modification time of `runs/`, and the number of runs in the database."""
    first_seen: float
    is_complete: bool
    """Whether it cannot have missed a change, and so holds for as long as `state` does."""


class _ChangedRecord(NamedTuple):
    """A record that the database lacks, or has in another version."""

    run: RunFolder
    record: RunRecord
    version: str


class Ingest:
    """Copies records and events into the database. It remembers a byte offset, so each event is copied exactly once."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace = workspace
        self._warn = warn
        self._last_listing: _FolderListing | None = None  # From the last comparison of runs/ with the database.

    def catch_up(self, store: Store) -> None:
        """Bring the database up to date with new, changed and removed run folders, and with new events."""
        self._sync_folders(store)
        self._sync_unfinished_runs(store)

    def _sync_unfinished_runs(self, store: Store) -> None:
        """Copy the new events of the runs that are not done, and mark the running runs that show no sign of life.

        A run's journal is its log of events, and `journal_offset` is how many of its bytes the database has read.
        """
        runs_folder = self._workspace.runs
        changed = []
        silence_warnings = {}
        for run_id, row in sorted(queries.ingest_states(store, with_done=False).items()):
            size = _file_size(f"{runs_folder}/{row['folder']}/{journal.JOURNAL}")
            if size is None and row["status"] == "failed":  # The loss of its journal is already recorded.
                continue
            # A running run is checked even without new events, since its worker may have died.
            if row["status"] != "running" and size and size == row["journal_offset"]:
                continue
            run = RunFolder(run_id, runs_folder / row["folder"])
            status = run.reconcile_status()  # This may add to the journal.
            if _file_size(str(run.journal)) != row["journal_offset"] or status != row["status"]:
                changed.append(run)
            if status == "running":
                warning = run.silence_warning()
                if warning and warning != row["activity"]:  # The warning is shown as the run's current activity.
                    silence_warnings[run_id] = warning
        _write_each(store, changed, self._copy_new_events)
        for run_id, warning in silence_warnings.items():
            writes.mark_silent(store, run_id, warning)

    def _sync_folders(self, store: Store) -> None:
        """Compare the listing of `runs/` with the database, unless neither has changed since the last comparison."""
        runs_folder = self._workspace.runs
        mtime = runs_folder.stat().st_mtime_ns if runs_folder.is_dir() else 0
        state = (mtime, queries.count_runs(store))
        first_seen = time.monotonic()
        if self._last_listing and self._last_listing.state == state:
            if self._last_listing.is_complete:  # The last comparison cannot have missed anything.
                return
            first_seen = self._last_listing.first_seen
        # Modification times are coarse, so a second change soon after the first may leave the time as it is. The
        # comparison is therefore repeated until this state has lasted longer than the times' resolution.
        is_settled = time.monotonic() - first_seen > _MTIME_RESOLUTION_SECONDS

        rows = queries.ingest_states(store)
        folders = self._workspace.folder_names()
        all_readable = self._sync_records(store, folders, rows)
        self._sync_missing_folders(store, folders, rows)
        self._last_listing = _FolderListing(state, first_seen, is_complete=is_settled and all_readable)

    def _sync_records(self, store: Store, folders: Sequence[tuple[int, str]], rows: dict[int, Any]) -> bool:
        """Store each run's record (`run.json`) that is new or has changed. Returns whether all could be read.

        `folders` has each run folder's id and name, and `rows` has what the database knows of each run, by id.
        """
        runs_folder = self._workspace.runs
        changed = []
        all_readable = True
        for run_id, name in folders:
            version = modification_stamp(f"{runs_folder}/{name}/{RECORD}")
            row = rows.get(run_id)
            if row is not None and row["folder"] == name and row["record_version"] == version:
                continue
            run = RunFolder(run_id, runs_folder / name)
            try:
                changed.append(_ChangedRecord(run, run.record, version))
            except InputError as error:
                all_readable = False
                if run.path.exists():
                    self._warn(f"Left out: {error} `rqa doctor` says how to fix it.")
        _write_each(store, changed, self._store_record)
        return all_readable

    def _sync_missing_folders(self, store: Store, folders: Sequence[tuple[int, str]], rows: dict[int, Any]) -> None:
        """Handle the runs in the database whose folders are gone: delete them after `rqa rm`, or else fail them.

        `folders` has each existing run folder's id and name, and `rows` has what the database knows of each run, by id.
        """
        listed_ids = {run_id for run_id, _ in folders}
        missing = [
            RunFolder(run_id, self._workspace.runs / row["folder"])
            for run_id, row in rows.items()
            if run_id not in listed_ids
        ]
        # `rqa rm` first hides a folder by renaming it. That stays if `rm` was killed, or could not write the database.
        removed_ids = [run.id for run in missing if hidden_path(run.path).exists()]
        if removed_ids:
            _write_each(store, [removed_ids], writes.delete_runs)  # One item, so that one call deletes them all.
        # `_copy_new_events` marks a run as failed if its event log is gone. It is called for every unfinished run
        # anyway, so only the done ones are left to do here.
        _write_each(store, [run for run in missing if rows[run.id]["status"] == "done"], self._copy_new_events)

    def _store_record(self, store: Store, changed: _ChangedRecord) -> None:
        """Insert or update a run's row, unless another folder has the same id or UUID."""
        run, record, version = changed
        for folder, (run_id, uuid) in queries.folders_with_id_or_uuid(store, run.id, record.uuid).items():
            is_same_run = run_id == run.id and uuid == record.uuid
            is_a_copy = folder != run.path.name and (run.path.parent / folder).exists()
            if not is_same_run or is_a_copy:
                self._warn(f"Left out: {run.path} clashes with run {run_id}. Move it out of runs/ and `rqa import` it.")
                return
        # `version` identifies `run.json` as it was read. Another process may have changed or removed it since.
        if version == modification_stamp(run.path / RECORD):
            writes.put_run(store, run.id, run.path.name, record, version)

    def _copy_new_events(self, store: Store, run: RunFolder) -> None:
        """Copy a run's journal (its log of events) into the database, from the stored byte offset to the end."""

        def warn_of_damage() -> None:
            self._warn(journal.damage_message(run.journal))

        has_started_over = False
        # The offset is read anew each time, since other processes may write between the transactions.
        while (offset := queries.journal_offset(store, run.id)) is not None:
            try:
                if not journal.is_line_start(run.journal, offset):  # The journal lost its end, as in a power cut.
                    writes.forget_events(store, run.id)  # This resets the offset to 0.
                    continue
                events, new_offset = journal.read_from(run.journal, offset, warn_of_damage)
            except OSError:
                # For an unreadable journal, `last_event` makes up a failure. The run keeps its stored scores, and the
                # offset READ_AGAIN has the journal read from its start if it comes back.
                writes.add_events(store, run.id, [run.last_event()], offset, READ_AGAIN)
                return

            if new_offset != offset:
                writes.add_events(store, run.id, events, offset, new_offset)
                store.let_others_write()
            elif not has_started_over and _has_stale_status(store, run, offset):
                has_started_over = True
                writes.forget_events(store, run.id)
            else:
                return


def _has_stale_status(store: Store, run: RunFolder, offset: int) -> bool:
    """Whether the database has read a run's whole event log, and yet gives it another status than the log does.

    That happens when the line that gave the status is damaged after it was copied.
    """
    return queries.run_status(store, run.id) != run.status() and _file_size(str(run.journal)) == offset


def _file_size(path: str) -> int | None:
    """A file's size in bytes, or None if it cannot be read."""
    try:
        return os.stat(path).st_size  # noqa: PTH116 - five times faster than pathlib
    except OSError:
        return None


def _write_each(store: Store, items: Sequence[T], write: Callable[[Store, T], None]) -> None:
    """Call `write` for each item, with many items in one transaction, since every commit waits for the disk."""
    if not items:
        return
    _ = store.tables  # Its first use imports sqlite-utils, which is too slow to do while holding the write lock.
    with store.writing():
        for item in items:
            write(store, item)
            store.let_others_write()
