"""Opening the database: its version, its transactions and its errors."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError, RqaError
from rqa_console.store.schema import APPLICATION_ID, MIGRATIONS

if TYPE_CHECKING:
    from sqlite_utils import Database

BUSY_SECONDS = 3.0
"""How long to wait for another process's lock on the database."""
_SECONDS_PER_TRANSACTION = 0.3
_SECONDS_BETWEEN_TRANSACTIONS = 0.02
# SQLite's error names, without their SQLITE_ prefix.
_UNAVAILABLE_ERRORS = ("BUSY", "LOCKED", "FULL", "IOERR", "READONLY", "CANTOPEN")
_DAMAGE_ERRORS = ("CORRUPT", "NOTADB")


class StoreUnavailable(RqaError):
    """The database is locked, or cannot be written. The run folders still hold everything."""


class Store:
    """A connection to the database."""

    def __init__(self, location: Path | str, lock_wait_seconds: float = BUSY_SECONDS) -> None:
        self._location = location
        # The journal mode is left at SQLite's default: WAL needs shared memory, which network disks do not give.
        self.sql = sqlite3.connect(location, timeout=lock_wait_seconds, isolation_level=None, check_same_thread=False)
        self.sql.row_factory = sqlite3.Row
        # json_extract turns a lone surrogate in one damaged record into invalid UTF-8, which must not fail the query.
        self.sql.text_factory = partial(str, encoding="utf-8", errors="replace")
        self.sql.execute("PRAGMA foreign_keys = ON")
        self._column_names: dict[str, list[str]] = {}
        self._transaction_start = 0.0

    @cached_property
    def tables(self) -> "Database":
        """The connection as sqlite-utils wraps it. That is imported on first use, as it is slow to load."""
        from sqlite_utils import Database

        return Database(self.sql, execute_plugins=False)

    def column_names(self, table: str) -> list[str]:
        """The names of a table's columns, in their order. They are read once."""
        if table not in self._column_names:
            self._column_names[table] = list(self.tables.table(table).columns_dict)
        return self._column_names[table]

    def rows(self, query: str, *values: object) -> list[Any]:
        """Run a query, and return rows that can be read by column name."""
        return self.sql.execute(query, values).fetchall()

    def tuples(self, query: str, *values: object) -> list[Any]:
        """Run a query, and return plain tuples, which are quicker than `rows` for large results."""
        cursor = self.sql.cursor()
        cursor.row_factory = None
        return cursor.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """Run a query, and return the first column of the first row, or None if there is no row."""
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def close(self) -> None:
        self.sql.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that takes the write lock at its start, waiting for it if need be.

        SQLite's default is to take the lock at the first write, and after a read that fails at once if the lock is
        taken.
        """
        self._begin()
        try:
            yield
            self.sql.commit()
        except BaseException:
            self.sql.rollback()
            raise

    def let_others_write(self) -> None:
        """If the current transaction has grown long, commit it, pause, and begin another."""
        if time.monotonic() - self._transaction_start > _SECONDS_PER_TRANSACTION:
            self.sql.commit()
            # SQLite has no queue for its lock, so a waiting process gets it only if it finds it free.
            time.sleep(_SECONDS_BETWEEN_TRANSACTIONS)
            self._begin()

    def _begin(self) -> None:
        self.sql.execute("BEGIN IMMEDIATE")
        self._transaction_start = time.monotonic()

    def migrate(self) -> None:
        """Apply the migrations that the database lacks, all in one transaction."""
        if self.version() == len(MIGRATIONS):
            return
        tables = self.tables  # Its first use imports sqlite-utils, which is too slow to do while holding the lock.
        with self.writing():
            # The version is read again, since another process may have migrated meanwhile.
            for migration in MIGRATIONS[self.version() :]:
                migration(tables)
            self.sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.sql.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def version(self) -> int:
        """How many migrations the database has had. Raises if it is from a newer rqa, or from another program."""
        # SQLite keeps two numbers in the file for us: our count of migrations, and an id that marks the file as rqa's.
        version, application_id, object_count = self.sql.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self._location} has format {version}, from a newer rqa; this one reads up to {len(MIGRATIONS)}.",
                "It was left untouched. Upgrade rqa.",
            )
        is_empty = object_count == 0  # It has no tables, indexes or views.
        if not is_empty and application_id != APPLICATION_ID:
            raise InputError(f"{self._location} belongs to another program.", "Move it, or use another --workspace.")
        return int(version)


@contextmanager
def open_store(path: Path, lock_wait_seconds: float = BUSY_SECONDS, migrate: bool = True) -> Iterator[Store]:
    """Open the database for one operation only, so that a file that was deleted or replaced is noticed.

    Without `migrate`, a database of an older version raises `StoreUnavailable`.
    """
    # The file is created here because SQLite would never make it writable by the user's group, whatever the umask.
    with suppress(OSError):
        path.touch(exist_ok=False)
    with _translating_errors(path), closing(Store(path, lock_wait_seconds)) as store:
        if migrate:
            store.migrate()
        elif store.version() != len(MIGRATIONS):
            raise StoreUnavailable(f"{path} has yet to be migrated.")
        yield store


def open_memory_store() -> Store:
    """An empty database in memory, with the current tables."""
    store = Store(":memory:")
    store.migrate()
    return store


def inspect_database(path: Path) -> str:
    """Check the database without changing it. Returns a sentence on its state, or raises what is wrong."""
    if not path.exists():
        return "There is no database yet. The first run creates it."
    with _translating_errors(path), closing(Store(path)) as store:
        version = store.version()
        report = store.value("PRAGMA integrity_check(1)")
        if report != "ok":
            raise _damage_error(path, " ".join(report.split()))
    return f"{path.name} is intact, in format {version}."


def _damage_error(path: Path, detail: object) -> InputError:
    return InputError(f"{path} is damaged ({detail}).", "Move the file away. It is then rebuilt from runs/.")


@contextmanager
def _translating_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors for a locked, unwritable or damaged database into errors for the user."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name.startswith(_UNAVAILABLE_ERRORS):
            raise StoreUnavailable(f"{path} cannot be used just now ({error}).") from None
        if name.startswith(_DAMAGE_ERRORS):
            raise _damage_error(path, error) from None
        raise
