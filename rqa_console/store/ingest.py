"""Bringing the database up to date with the run folders."""

import os
import time
from collections.abc import Callable

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.store import queries, writes
from rqa_console.store.database import Store
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder

Warn = Callable[[str], None]
_CLOCK_TICK_SECONDS = 2.0


class Ingest:
    """Takes each journal into the database by byte offset, exactly once."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace, self._warn = workspace, warn
        self._listings: dict[tuple[int, int], tuple[float, bool]] = {}

    def catch_up(self, store: Store) -> None:
        """Adopt new folders, and take in new events."""
        self._adopt_new_folders(store)
        runs = self._workspace.runs
        for run_id, row in sorted(queries.indexed(store, with_done=False).items()):
            folder, offset = row["folder"], row["journal_offset"]
            try:
                size = os.stat(f"{runs}/{folder}/{journal.JOURNAL}").st_size  # noqa: PTH116 - five times faster
                if row["status"] == "running" or size != offset:
                    run = RunFolder(run_id, runs / folder)
                    run.settle()
                    _take_in(store, run)
            except FileNotFoundError:
                if row["status"] in ACTIVE:
                    ending = RunFolder(run_id, runs / folder).last_event()
                    with store.writing():
                        writes.add_events(store, run_id, [ending], offset, offset)

    def _adopt_new_folders(self, store: Store) -> None:
        runs = self._workspace.runs
        state = (runs.stat().st_mtime_ns if runs.is_dir() else 0), queries.count_runs(store)
        first_seen, trusted = self._listings.get(state, (time.monotonic(), False))
        if trusted:
            return
        # A folder's time is coarse, so a second change may not move it. Only a later listing is sure to be whole.
        trusted = time.monotonic() - first_seen > _CLOCK_TICK_SECONDS
        known = queries.indexed(store)
        for run_id, name in self._workspace.folder_names():
            if run_id not in known or known[run_id]["folder"] != name:
                try:
                    _adopt(store, RunFolder(run_id, runs / name))
                except InputError as error:
                    trusted = False
                    self._warn(f"Left out: {error}")
        self._listings = {state: (first_seen, trusted)}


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
