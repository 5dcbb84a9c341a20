"""Bringing the database up to date with the run folders."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from engine.errors import InputError
from engine.files import hidden_path, version_of
from rqa_console.store import queries, writes
from rqa_console.store.database import Store
from rqa_console.store.schema import READ_AGAIN
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RECORD, RunRecord
from rqa_console.workspace.run_folder import RunFolder

Warn = Callable[[str], None]
_CLOCK_TICK_SECONDS = 2.0
T = TypeVar("T")


class Ingest:
    """Takes each journal into the database by byte offset, exactly once."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace, self._warn = workspace, warn
        self._listings: dict[tuple[int, int], tuple[float, bool]] = {}

    def catch_up(self, store: Store) -> None:
        """Adopt new folders and changed records, and take in new events."""
        self._compare_folders(store)
        runs, changed, silent = self._workspace.runs, [], {}
        for run_id, row in sorted(queries.indexed(store, with_done=False).items()):
            size = _size(f"{runs}/{row['folder']}/{journal.JOURNAL}")
            if size is None and row["status"] == "failed":
                continue
            if row["status"] == "running" or not size or size != row["journal_offset"]:
                run = RunFolder(run_id, runs / row["folder"])
                status = run.reconcile_status()
                if _size(str(run.journal)) != row["journal_offset"] or status != row["status"]:
                    changed.append(run)
                if status == "running" and (silence := run.silence()) and silence != row["activity"]:
                    silent[run_id] = silence
        _for_each(store, changed, self._take_in)
        for run_id, silence in silent.items():
            writes.note_silence(store, run_id, silence)

    def _compare_folders(self, store: Store) -> None:
        runs = self._workspace.runs
        state = (runs.stat().st_mtime_ns if runs.is_dir() else 0), queries.count_runs(store)
        first_seen, trusted = self._listings.get(state, (time.monotonic(), False))
        if trusted:
            return
        # A folder's time is coarse, so a second change may not move it. Only a later listing is sure to be whole.
        trusted = time.monotonic() - first_seen > _CLOCK_TICK_SECONDS
        known, names, changed = queries.indexed(store), self._workspace.folder_names(), []
        for run_id, name in names:
            version, row = version_of(f"{runs}/{name}/{RECORD}"), known.get(run_id)
            if row is None or (row["folder"], row["record_version"]) != (name, version):
                try:
                    changed.append((run := RunFolder(run_id, runs / name), run.record, version))
                except InputError as error:
                    trusted = False
                    if run.path.exists():
                        self._warn(f"Left out: {error} `rqa doctor` says how to mend it.")
        _for_each(store, changed, self._adopt)
        listed = {run_id for run_id, _ in names}
        unlisted = [RunFolder(i, runs / row["folder"]) for i, row in known.items() if i not in listed]
        # `rm` leaves a hidden folder if it was killed, or could not write the database.
        removed = [run.id for run in unlisted if hidden_path(run.path).exists()]
        if removed:
            _for_each(store, [removed], writes.delete_runs)
        _for_each(store, [run for run in unlisted if known[run.id]["status"] == "done"], self._take_in)
        self._listings = {state: (first_seen, trusted)}

    def _adopt(self, store: Store, found: tuple[RunFolder, RunRecord, str]) -> None:
        run, record, version = found
        for folder, (run_id, uuid) in queries.folders_with(store, run.id, record.uuid).items():
            moved = folder == run.path.name or not (run.path.parent / folder).exists()
            if (run_id, uuid) != (run.id, record.uuid) or not moved:
                self._warn(f"Left out: {run.path} clashes with run {run_id}. Move it out of runs/ and `rqa import` it.")
                return
        if version == version_of(run.path / RECORD):  # Else another process has changed or removed it since.
            writes.put_run(store, run.id, run.path.name, record, version)

    def _take_in(self, store: Store, run: RunFolder) -> None:
        reread = False
        while (offset := queries.journal_offset(store, run.id)) is not None:
            try:
                if not journal.ends_a_line(run.journal, offset):  # Its end was lost, as in a power cut.
                    writes.forget_events(store, run.id)
                    continue
                events, new_offset = journal.read_from(
                    run.journal, offset, lambda: self._warn(journal.damage_message(run.journal))
                )
            except OSError:  # Its scores stay, and it is read anew if it comes back.
                writes.add_events(store, run.id, [run.last_event()], offset, READ_AGAIN)
                return
            if new_offset == offset:
                # A line that was damaged after it was taken in may have been the one that gave the status.
                if reread or queries.status_of(store, run.id) == run.status() or _size(str(run.journal)) != offset:
                    return
                reread = True
                writes.forget_events(store, run.id)
                continue
            writes.add_events(store, run.id, events, offset, new_offset)
            store.let_others_write()


def _size(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_size  # noqa: PTH116 - five times faster
    return None


def _for_each(store: Store, items: Sequence[T], write: Callable[[Store, T], None]) -> None:
    """Many in one transaction, since every commit waits for the disk."""
    if items:
        store.tables  # noqa: B018 - loaded before the lock is taken
        with store.writing():
            for item in items:
                write(store, item)
                store.let_others_write()
