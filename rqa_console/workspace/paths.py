"""Where things are in a workspace."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from engine.errors import InputError

STAGING, STAGED = ".staging", ".staged"
"""Under `runs/`: a batch of new runs while it is written, and once it is whole."""
_RUN_FOLDER = re.compile(r"([0-9]{4,15})-")


@dataclass(frozen=True)
class Workspace:
    """A folder that holds runs, their database and data sets."""

    root: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Self:
        if sys.platform == "win32":
            raise InputError("rqa does not run on Windows itself. Run it in WSL: wsl --install")
        root = Path(folder or os.environ.get("RQA_WORKSPACE") or ".").expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The workspace {root} is a file. Name a folder.")
        return cls(root)

    @property
    def database(self) -> Path:
        return self.root / "results.db"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def bundled_data(self) -> Path:
        """Apart from `datasets`, which may be a link to a shared folder."""
        return self.internal / "data"

    @property
    def data_roots(self) -> tuple[Path, ...]:
        """The folders whose data is named by its path within them."""
        return self.datasets, self.bundled_data

    @property
    def config(self) -> Path:
        return self.root / "rqa.toml"

    @property
    def internal(self) -> Path:
        return self.root / ".rqa"

    @property
    def cache(self) -> Path:
        return self.internal / "cache"

    @property
    def studies(self) -> Path:
        return self.internal / "studies"

    @property
    def plugins(self) -> Path:
        """A copy of each plug-in file that a run was queued with, named by its hash."""
        return self.internal / "plugins"

    @property
    def timings(self) -> Path:
        return self.internal / "timings.json"

    @property
    def id_counter(self) -> Path:
        return self.internal / "last-id"

    def last_id(self) -> int | None:
        """None if the counter is missing or damaged."""
        with suppress(OSError):
            return int(text) if (text := self.id_counter.read_bytes().strip()).isdigit() and len(text) < 15 else None
        return None

    @property
    def uuid_file(self) -> Path:
        """Holds a random name, by which the workspace is recognized after it has been renamed or moved."""
        return self.internal / "uuid"

    @property
    def wake_up(self) -> Path:
        """Touched to tell the dispatchers that something has changed."""
        return self.internal / "wake-up"

    @property
    def slurm_jobs(self) -> Path:
        return self.internal / "slurm"

    def folder_names(self) -> list[tuple[int, str]]:
        """Each run folder's id and name, oldest first."""
        names = self._listing()
        if STAGED in names:
            self.finish_queueing()
            names = self._listing()
        return sorted((int(match[1]), name) for name in names if (match := _RUN_FOLDER.match(name)))

    def _listing(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.runs) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
        return []

    def finish_queueing(self) -> None:
        """Move staged runs into place. Whoever looks first does so, and so a batch appears whole even after a kill."""
        with suppress(OSError):
            for name in sorted(os.listdir(self.runs / STAGED)):  # noqa: PTH208
                with suppress(FileNotFoundError):
                    (self.runs / STAGED / name).rename(self.runs / name)
            (self.runs / STAGED).rmdir()

    def run_holding(self, path: str) -> int | None:
        """The id of the run whose folder a path lies in, by whatever links it is reached."""
        within = os.path.relpath((self.root / path).resolve(), self.runs.resolve())
        return int(match[1]) if (match := _RUN_FOLDER.match(within)) else None

    def portable(self, path: str | Path) -> str:
        """Relative if inside the workspace, so that it can be moved. `root / portable` is the path again."""
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would step out of a virtual environment
        return str(absolute.relative_to(self.root) if absolute.is_relative_to(self.root) else absolute)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held while runs are added or removed."""
        from filelock import FileLock

        _require_locks(self.internal)
        with FileLock(self.internal / "runs.lock", is_singleton=True):
            yield


def _require_locks(folder: Path) -> None:
    """Without flock, filelock would use marker files, which a dead worker never frees."""
    import fcntl
    from tempfile import TemporaryFile

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryFile(dir=folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            cause = f"The disk that holds {folder.parent} has no file locks (flock), which rqa needs."
            raise InputError(cause, "Use a workspace on another disk, or have this one mounted with flock.") from None


def folder_name(run_id: int, run_name: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9.+_]+", "-", run_name)[:60].strip("-.")
    return f"{run_id:04d}-{slug or 'run'}"
