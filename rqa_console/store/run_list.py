"""Keeping a list of every run current, at almost no cost while nothing happens."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rqa_console.store import queries
from rqa_console.store.database import Store
from rqa_console.store.index import Index
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.study_progress import StudyProgress, started_studies
from rqa_console.workspace.views import ListedRun

# A killed worker touches no file, and a network disk may hide a change for a while.
_SECONDS_BETWEEN_READINGS_WHEN_BUSY = 3.0
_SECONDS_BETWEEN_READINGS_WHEN_IDLE = 10.0
_MAX_JOURNALS_WATCHED = 64


@dataclass(frozen=True)
class Snapshot:
    runs: Mapping[int, ListedRun] = field(default_factory=dict)
    studies: Mapping[str, StudyProgress] = field(default_factory=dict)
    changed: frozenset[int] = frozenset()
    """The runs that came, went or changed since the last snapshot."""
    running: int = 0
    queued: int = 0


class RunListWatcher:
    def __init__(self, workspace: Workspace, index: Index) -> None:
        self._workspace, self._index = workspace, index
        self._last: Snapshot | None = None
        self._stamps: dict[int, str] = {}
        self._journals: list[Path] = []
        self._files_seen: object = None
        self._next_reading = 0.0

    def poll(self, force: bool = False) -> Snapshot | None:
        """None if nothing has changed."""
        files = self._file_states()
        if not force and files == self._files_seen and time.monotonic() < self._next_reading:
            return None
        before = self._last or Snapshot()
        stamps, changed, folders = self._index.read(self._read) if self._index.exists else ({}, [], [])
        gone = self._stamps.keys() - stamps.keys()
        runs = {**before.runs, **{run.id: run for run in changed}}
        for run_id in gone:
            del runs[run_id]
        statuses = [status for status, _ in folders]
        snapshot = Snapshot(
            runs,
            started_studies(self._workspace),
            frozenset([*gone, *(run.id for run in changed)]),
            statuses.count("running"),
            statuses.count("queued"),
        )
        watched = sorted(folders, key=lambda folder: folder[0] != "running")[:_MAX_JOURNALS_WATCHED]
        self._journals = [self._workspace.runs / folder / JOURNAL for _, folder in watched]
        pause = _SECONDS_BETWEEN_READINGS_WHEN_BUSY if folders else _SECONDS_BETWEEN_READINGS_WHEN_IDLE
        self._stamps, self._files_seen, self._next_reading = stamps, files, time.monotonic() + pause
        is_news = self._last is None or snapshot.changed or snapshot.studies != before.studies
        self._last = snapshot
        return snapshot if is_news else None

    def _read(self, store: Store) -> tuple[dict[int, str], list[ListedRun], list[tuple[str, str]]]:
        """Also gives the status and folder of each active run."""
        stamps = queries.stamps(store)
        changed = queries.listed_runs(store, [run for run, stamp in stamps.items() if self._stamps.get(run) != stamp])
        return stamps, changed, queries.active_folders(store)

    def _file_states(self) -> dict[Path, tuple[int, int]]:
        states = {}
        for path in (self._workspace.database, self._workspace.runs, self._workspace.studies, *self._journals):
            with suppress(OSError):
                found = path.stat()
                states[path] = found.st_mtime_ns, found.st_size
        return states
