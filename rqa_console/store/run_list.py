"""Keeping the console's list of every run up to date, at almost no cost while nothing happens."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.errors import RqaError
from engine.events import Score
from rqa_console.store import queries
from rqa_console.store.database import Store, open_store
from rqa_console.store.index import Index
from rqa_console.workspace.forecast import Forecast
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.queue_settings import DEFAULT_QUEUE_SETTINGS, read_queue_settings
from rqa_console.workspace.run import Run
from rqa_console.workspace.snapshot import Snapshot
from rqa_console.workspace.study_progress import started_studies

# The database is read this often even if no file has changed: a killed worker touches no file, and a network disk
# may hide a change for a while.
_SECONDS_BETWEEN_READS_WHEN_BUSY = 3.0
_SECONDS_BETWEEN_READS_WHEN_IDLE = 10.0
_SECONDS_BETWEEN_FORECASTS = 5.0
_MAX_JOURNALS_WATCHED = 64
_RUNS_ON_FIRST_SCREEN = 120
_BRIEF_LOCK_WAIT_SECONDS = 0.02


class _LazyResults(Sequence[Score]):
    """A run's final scores, read from the database on first use. A list of runs has no need of them."""

    def __init__(self, index: Index, run_id: int) -> None:
        self._index = index
        self._run_id = run_id

    @cached_property
    def _scores(self) -> list[Score]:
        return self._index.read(lambda store: queries.results_by_run(store, [self._run_id])[self._run_id])

    def __getitem__(self, position: Any) -> Any:
        return self._scores[position]

    def __iter__(self) -> Iterator[Score]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)


class RunListWatcher:
    """Makes snapshots of all the runs. It watches a few files for a sign of change, and rereads only changed runs."""

    def __init__(self, workspace: Workspace, index: Index) -> None:
        self._workspace = workspace
        self._index = index
        self.has_work = False
        """Whether any run or study was active at the last poll."""
        self._last_snapshot: Snapshot | None = None
        self._change_stamps: dict[int, str] = {}  # By run id, a text that changes whenever the run's row does.
        self._queue_settings = DEFAULT_QUEUE_SETTINGS  # The queue's pause and order at the last poll.
        self._watched_journals: list[Path] = []  # The event logs of some active runs.
        self._last_file_states: dict[Path, tuple[int, int]] | None = None  # Modification times and sizes.
        self._next_read_time = 0.0  # When to read the database even if no file has changed.
        # The forecast of the queue's duration is reused until the active runs' statuses change, or this time comes.
        self._statuses_at_forecast: list[str] = []
        self._next_forecast_time = 0.0

    def glance(self) -> Snapshot | None:
        """A snapshot of only the newest runs, for the first screenful. It waits for no lock and reads no run folder.

        Returns None if the database is missing, empty, busy or not yet migrated.
        """
        database = self._workspace.database
        with suppress(RqaError, OSError):
            if database.exists():
                with open_store(database, lock_wait_seconds=_BRIEF_LOCK_WAIT_SECONDS, migrate=False) as store:
                    runs = self._read_runs(store, queries.newest_and_running_ids(store, _RUNS_ON_FIRST_SCREEN))
                if runs:
                    return Snapshot(runs, is_whole=False, is_paused=read_queue_settings(self._workspace).is_paused)
        return None

    def poll(self, force: bool = False) -> Snapshot | None:
        """A new snapshot, or None if nothing has changed. With `force`, read the database even if no file has."""
        file_states = self._file_states()
        is_due = time.monotonic() >= self._next_read_time
        if not (force or is_due or file_states != self._last_file_states):
            return None

        # A run's stamp is a text that changes whenever its row does. A run with no stamp has been removed.
        stamps, changed_runs, active_rows = self._index.read(self._read_changes) if self._index.exists else ({}, {}, [])
        previous = self._last_snapshot or Snapshot()
        runs = {**previous.runs, **changed_runs}
        removed_ids = self._change_stamps.keys() - stamps.keys()
        for run_id in removed_ids:
            del runs[run_id]
        statuses = [row["status"] for row in active_rows]
        queue_settings = read_queue_settings(self._workspace)
        snapshot = Snapshot(
            runs,
            studies=started_studies(self._workspace),
            changed=frozenset([*removed_ids, *changed_runs]),
            running=statuses.count("running"),
            queued=statuses.count("queued"),
            forecast=self._forecast(statuses),
            is_paused=queue_settings.is_paused,
        )
        has_changed = self._last_snapshot is None or snapshot.changed or snapshot.studies != previous.studies
        has_queue_changed = queue_settings != self._queue_settings

        self._last_snapshot = snapshot
        self._change_stamps = stamps
        self._queue_settings = queue_settings
        self._last_file_states = file_states
        self._plan_next_poll(active_rows)
        self.has_work = bool(active_rows) or any(study.active for study in snapshot.studies.values())
        return snapshot if has_changed or has_queue_changed else None

    def _read_changes(self, store: Store) -> tuple[dict[int, str], dict[int, Run], list[Any]]:
        """Every run's change stamp, the runs whose stamps differ from the last poll's, and the active runs' rows.

        A change stamp is a text that changes whenever the run's row does.
        """
        stamps = queries.change_stamps(store)
        changed_ids = [run_id for run_id, stamp in stamps.items() if self._change_stamps.get(run_id) != stamp]
        return stamps, self._read_runs(store, changed_ids), queries.active_runs(store)

    def _read_runs(self, store: Store, ids: Sequence[int]) -> dict[int, Run]:
        runs = queries.runs_by_id(store, self._workspace.runs, ids, lambda run_id: _LazyResults(self._index, run_id))
        return {run.id: run for run in runs}

    def _plan_next_poll(self, active_rows: Sequence[Any]) -> None:
        """Choose the runs' event logs to watch, and the time at which to read again even if no file changes."""
        running_first = sorted(active_rows, key=lambda row: row["status"] != "running")
        watched = running_first[:_MAX_JOURNALS_WATCHED]
        self._watched_journals = [self._workspace.runs / row["folder"] / JOURNAL for row in watched]
        pause = _SECONDS_BETWEEN_READS_WHEN_BUSY if active_rows else _SECONDS_BETWEEN_READS_WHEN_IDLE
        self._next_read_time = time.monotonic() + pause

    def _forecast(self, statuses: list[str]) -> Forecast:
        """The forecast of how long the queue will take, given the active runs' statuses.

        A recent forecast is reused while they stay the same, since estimating a long queue at every step is slow.
        """
        if not statuses:
            return Forecast()
        is_recent = time.monotonic() < self._next_forecast_time
        if self._last_snapshot and is_recent and statuses == self._statuses_at_forecast:
            return self._last_snapshot.forecast
        self._statuses_at_forecast = statuses
        self._next_forecast_time = time.monotonic() + _SECONDS_BETWEEN_FORECASTS
        return self._index.forecaster().forecast_queue()

    def _file_states(self) -> dict[Path, tuple[int, int]]:
        """The modification time and size of each watched file and folder that exists."""
        states = {}
        workspace = self._workspace
        workspace_paths = (workspace.database, workspace.runs, workspace.studies, workspace.queue_settings)
        for path in (*workspace_paths, *self._watched_journals):
            with suppress(OSError):
                stat = path.stat()
                states[path] = stat.st_mtime_ns, stat.st_size
        return states
