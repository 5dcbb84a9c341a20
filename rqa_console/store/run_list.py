"""Keeping a list of every run current, at almost no cost while nothing happens."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.errors import RqaError
from rqa_console.store import queries
from rqa_console.store.database import Store, open_store
from rqa_console.store.forecasting import forecast
from rqa_console.store.index import Index
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.pace import Forecast
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.study_progress import started_studies
from rqa_console.workspace.views import ListedRun, Snapshot

# A killed worker touches no file, and a network disk may hide a change for a while.
_SECONDS_BETWEEN_READINGS_WHEN_BUSY = 3.0
_SECONDS_BETWEEN_READINGS_WHEN_IDLE = 10.0
_SECONDS_BETWEEN_FORECASTS = 5.0
_MAX_JOURNALS_WATCHED, _RUNS_AT_A_GLANCE = 64, 120


class RunListWatcher:
    """Reads the runs that have changed, whenever a file suggests that one has."""

    def __init__(self, workspace: Workspace, index: Index) -> None:
        self._workspace, self._index = workspace, index
        self._last: Snapshot | None = None
        self._stamps: dict[int, str] = {}
        self._journals: list[Path] = []
        self._files_seen: object = None
        self._next_reading, self.has_work = 0.0, False
        self._forecast_for, self._next_forecast = list[str](), 0.0

    def glance(self) -> Snapshot | None:
        """The newest runs as the database has them, for a first screenful that waits for nothing."""
        with suppress(RqaError, OSError):
            if self._workspace.database.exists():
                with open_store(self._workspace.database, busy_seconds=0.02, migrate=False) as store:
                    runs = queries.listed_runs(store, queries.newest_ids(store, _RUNS_AT_A_GLANCE))
                return Snapshot({run.id: run for run in runs}, is_whole=False) if runs else None
        return None

    def poll(self, force: bool = False) -> Snapshot | None:
        """None if nothing has changed."""
        files = self._file_states()
        if not force and files == self._files_seen and time.monotonic() < self._next_reading:
            return None
        before = self._last or Snapshot()
        stamps, changed, active = self._index.read(self._read) if self._index.exists else ({}, [], [])
        gone = self._stamps.keys() - stamps.keys()
        runs = {**before.runs, **{run.id: run for run in changed}}
        for run_id in gone:
            del runs[run_id]
        statuses = [run["status"] for run in active]
        snapshot = Snapshot(
            runs,
            started_studies(self._workspace),
            frozenset([*gone, *(run.id for run in changed)]),
            statuses.count("running"),
            statuses.count("queued"),
            self._forecast(statuses) if active else Forecast(),
        )
        watched = sorted(active, key=lambda run: run["status"] != "running")[:_MAX_JOURNALS_WATCHED]
        self._journals = [self._workspace.runs / run["folder"] / JOURNAL for run in watched]
        pause = _SECONDS_BETWEEN_READINGS_WHEN_BUSY if active else _SECONDS_BETWEEN_READINGS_WHEN_IDLE
        self._stamps, self._files_seen, self._next_reading = stamps, files, time.monotonic() + pause
        is_news = self._last is None or snapshot.changed or snapshot.studies != before.studies
        self._last, self.has_work = snapshot, bool(active) or any(s.active for s in snapshot.studies.values())
        return snapshot if is_news else None

    def _forecast(self, statuses: list[str]) -> Forecast:
        """Reading a long queue at every step of a run would keep the console busy."""
        if not self._last or statuses != self._forecast_for or time.monotonic() >= self._next_forecast:
            self._forecast_for, self._next_forecast = statuses, time.monotonic() + _SECONDS_BETWEEN_FORECASTS
            return self._index.read(lambda store: forecast(store, self._workspace))
        return self._last.forecast

    def _read(self, store: Store) -> tuple[dict[int, str], list[ListedRun], list[Any]]:
        stamps = queries.stamps(store)
        changed = queries.listed_runs(store, [run for run, stamp in stamps.items() if self._stamps.get(run) != stamp])
        return stamps, changed, queries.active_runs(store)

    def _file_states(self) -> dict[Path, tuple[int, int]]:
        states = {}
        for path in (self._workspace.database, self._workspace.runs, self._workspace.studies, *self._journals):
            with suppress(OSError):
                found = path.stat()
                states[path] = found.st_mtime_ns, found.st_size
        return states
