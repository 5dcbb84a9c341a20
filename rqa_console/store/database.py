"""Opening the database: its version, its transactions and its faults."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError, RqaError
from rqa_console.store.schema import APPLICATION_ID, MIGRATIONS

if TYPE_CHECKING:
    from sqlite_utils import Database

BUSY_SECONDS = 3.0
_SECONDS_PER_TRANSACTION = 0.3
_OUT_OF_REACH = ("BUSY", "LOCKED", "FULL", "IOERR", "READONLY", "CANTOPEN")
_DAMAGED = ("CORRUPT", "NOTADB")


class StoreUnavailable(RqaError):
    """The database is locked, or cannot be written. The run folders still hold everything."""


class Store:
    """A connection to the database. Its rows are read by column name."""

    def __init__(self, location: Path | str, busy_seconds: float = BUSY_SECONDS) -> None:
        self._location = location
        # The rollback journal stays: WAL needs shared memory, which network disks do not give.
        self.sql = sqlite3.connect(location, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
        self.columns = cache(lambda table: list(self.tables.table(table).columns_dict))
        self.sql.row_factory = sqlite3.Row
        self.sql.execute("PRAGMA foreign_keys = ON")

    @cached_property
    def tables(self) -> "Database":
        """Imported on first use, because it takes longer to load than all the rest of `rqa ls`."""
        from sqlite_utils import Database

        return Database(self.sql, execute_plugins=False)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.sql.execute(query, values).fetchall()

    def tuples(self, query: str, *values: object) -> list[Any]:
        """As `rows`, but read by position, which is quicker for very many."""
        cursor = self.sql.cursor()
        cursor.row_factory = None
        return cursor.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def close(self) -> None:
        self.sql.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that takes the write lock first. A deferred one could not wait for it after a read."""
        self._begin()
        try:
            yield
            self.sql.commit()
        except BaseException:
            self.sql.rollback()
            raise

    def let_others_write(self) -> None:
        """Commit a transaction that has grown long, and begin another."""
        if time.monotonic() - self._began > _SECONDS_PER_TRANSACTION:
            self.sql.commit()
            time.sleep(0.02)  # SQLite has no queue, so one who waits must find the lock free.
            self._begin()

    def _begin(self) -> None:
        self.sql.execute("BEGIN IMMEDIATE")
        self._began = time.monotonic()

    def migrate(self) -> None:
        if self.version() == len(MIGRATIONS):
            return
        tables = self.tables  # Loaded before the lock is taken.
        with self.writing():
            for migration in MIGRATIONS[self.version() :]:
                migration(tables)
            self.sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.sql.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def version(self) -> int:
        version, application, objects = self.sql.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self._location} has format {version}, from a newer rqa; this one reads up to {len(MIGRATIONS)}.",
                "It was left untouched. Upgrade rqa.",
            )
        if objects and application != APPLICATION_ID:
            raise InputError(f"{self._location} belongs to another program.", "Move it, or use another --workspace.")
        return int(version)


@contextmanager
def open_store(path: Path, busy_seconds: float = BUSY_SECONDS, migrate: bool = True) -> Iterator[Store]:
    """Open for one operation, so that a database that was deleted or replaced is noticed."""
    with suppress(OSError):  # SQLite would make it unwritable for the group, whatever the umask.
        path.touch(exist_ok=False)
    with _explained(path), closing(Store(path, busy_seconds)) as store:
        if migrate:
            store.migrate()
        elif store.version() != len(MIGRATIONS):
            raise StoreUnavailable(f"{path} has yet to be migrated.")
        yield store


def inspect_database(path: Path) -> str:
    """Says how it stands, without changing it, or raises what is wrong."""
    if not path.exists():
        return "There is none yet. The first run makes it."
    with _explained(path), closing(Store(path)) as store:
        version = store.version()
        if (verdict := store.value("PRAGMA integrity_check(1)")) != "ok":
            raise _damaged(path, " ".join(verdict.split()))
    return f"{path.name} is intact, in format {version}."


def _damaged(path: Path, how: object) -> InputError:
    return InputError(f"{path} is damaged ({how}).", "Move it away: it is rebuilt from runs/.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        kind = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if kind.startswith(_OUT_OF_REACH):
            raise StoreUnavailable(f"{path} cannot be used just now ({error}).") from None
        if kind.startswith(_DAMAGED):
            raise _damaged(path, error) from None
        raise


def scratch_store() -> Store:
    store = Store(":memory:")
    store.migrate()
    return store
