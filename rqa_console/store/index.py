"""The database as the console uses it: brought up to date before every read, with a fallback while it is locked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from rqa_console.store.database import BUSY_SECONDS, Store, StoreUnavailable, open_memory_store, open_store
from rqa_console.store.ingest import Ingest, Warn
from rqa_console.store.work_done import active_runs, timed_runs
from rqa_console.workspace.forecast import Forecaster
from rqa_console.workspace.paths import Workspace

T = TypeVar("T")
_LOCK_WAIT_SECONDS_DURING_OUTAGE = 0.1


class Index:
    """A workspace's database, which catches up with the run folders whenever it is used. Threads take turns."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace = workspace
        self._warn = warn
        self._ingest = Ingest(workspace, self.warn_once)  # It copies the run folders' content into the database.
        self._database_is_unavailable = False  # Whether the last read found it locked or unwritable.
        self._warnings_given: set[str] = set()
        self._thread_lock = threading.RLock()

    @property
    def exists(self) -> bool:
        """Whether there is a database or a run. Check this first: reading must create no file in an empty workspace."""
        return self._workspace.database.exists() or bool(self._workspace.folder_names())

    def check_version(self) -> None:
        """Raise if the database is from a newer rqa. Call this before writing anything to the workspace."""
        if self.exists:
            self.read(Store.version)  # `version` raises for a newer format.

    def read(self, query: Callable[[Store], T]) -> T:
        """Call `query` with the up-to-date database, and return its result.

        While the database is locked or unwritable, `query` gets a copy in memory that is built from the run folders.
        """
        with self._thread_lock:
            lock_wait_seconds = _LOCK_WAIT_SECONDS_DURING_OUTAGE if self._database_is_unavailable else BUSY_SECONDS
            try:
                with self._open_and_catch_up(lock_wait_seconds) as store:
                    result = query(store)
            except StoreUnavailable as error:
                self._database_is_unavailable = True
                self.warn_once(f"{error} Reading the run folders instead; nothing is lost.")
                self._ingest.catch_up(self._memory_store)
                return query(self._memory_store)
            if self._database_is_unavailable:
                self._database_is_unavailable = False
                self._warnings_given = set()  # The next outage gets its own warning.
            return result

    def forecaster(self) -> Forecaster:
        """A forecaster of how long runs will take, given recent runs' speed and the runs now queued or running."""
        if not self.exists:
            return Forecaster(self._workspace, timed_runs=[], active_runs=[])
        return self.read(lambda store: Forecaster(self._workspace, timed_runs(store), active_runs(store)))

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """A transaction on the database file. Change a run's folder inside it, so that its folder and its row agree."""
        with self._thread_lock, self._open_and_catch_up(BUSY_SECONDS) as store, store.writing():
            yield store

    def warn_once(self, message: str) -> None:
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            self._warn(message)

    @cached_property
    def _memory_store(self) -> Store:
        return open_memory_store()

    @contextmanager
    def _open_and_catch_up(self, lock_wait_seconds: float) -> Iterator[Store]:
        """Open the database, and copy into it whatever is new in the run folders."""
        with open_store(self._workspace.database, lock_wait_seconds) as store:
            self._ingest.catch_up(store)
            yield store
