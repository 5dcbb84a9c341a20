"""The database as the console uses it: brought up to date before every read, and never in the way."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from rqa_console.store.database import BUSY_SECONDS, Store, StoreUnavailable, open_store, scratch_store
from rqa_console.store.ingest import Ingest, Warn
from rqa_console.workspace.paths import Workspace

T = TypeVar("T")


class Index:
    """A workspace's database, with the run folders taken in."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace, self._warn = workspace, warn
        self._ingest = Ingest(workspace, self.warn_once)
        self._unavailable = False
        self._warned: set[str] = set()
        self._one_thread = threading.RLock()

    @property
    def exists(self) -> bool:
        """Reading a workspace that has no runs must not create files in it."""
        return self._workspace.database.exists() or bool(self._workspace.folder_names())

    def check_version(self) -> None:
        """Refuses a database from a newer rqa, before anything is written beside it."""
        if self.exists:
            self.read(Store.version)

    def read(self, query: Callable[[Store], T]) -> T:
        """While the database is out of reach, the answer comes from a copy in memory that the run folders fill."""
        with self._one_thread:
            try:
                with self._opened(busy_seconds=0.1 if self._unavailable else BUSY_SECONDS) as store:
                    answer = query(store)
                if self._unavailable:  # The next outage is news again.
                    self._unavailable, self._warned = False, set()
                return answer
            except StoreUnavailable as error:
                self._unavailable = True
                self.warn_once(f"{error} Reading the run folders instead; nothing is lost.")
                self._ingest.catch_up(self._scratch)
                return query(self._scratch)

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """A transaction on the real database. Folders changed inside it stay in step with their rows."""
        with self._one_thread, self._opened(BUSY_SECONDS) as store, store.writing():
            yield store

    @cached_property
    def _scratch(self) -> Store:
        return scratch_store()

    @contextmanager
    def _opened(self, busy_seconds: float) -> Iterator[Store]:
        with open_store(self._workspace.database, busy_seconds) as store:
            self._ingest.catch_up(store)
            yield store

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)
