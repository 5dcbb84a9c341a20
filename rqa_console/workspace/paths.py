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

STAGING = ".staging"
"""The folder under `runs/` in which a batch of new runs is written."""
STAGED = ".staged"
"""What that folder is renamed to once the batch is complete, until its runs have been moved into `runs/`."""
_RUN_FOLDER = re.compile(r"([0-9]{4,15})-")
_MAX_ID_DIGITS = 14
_MAX_SLUG_LENGTH = 60


@dataclass(frozen=True)
class Workspace:
    """A folder that holds runs, their database and data sets."""

    root: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Self:
        """The workspace in `folder`, or else in $RQA_WORKSPACE, or else in the current folder."""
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
        """Where rqa puts its demo data. This is not in `datasets`, which may be a link to a shared folder."""
        return self.internal / "data"

    @property
    def data_roots(self) -> tuple[Path, ...]:
        """The folders in which a data set's name is looked up, as a relative path."""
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
    def replies(self) -> Path:
        """Holds generative models' replies. They may have been paid for, so `rqa gc` leaves them alone."""
        return self.internal / "replies"

    @property
    def pinned_labels(self) -> Path:
        """Holds a copy of the labels that each run was queued with, in a folder that is named by their hash."""
        return self.internal / "labels"

    @property
    def studies(self) -> Path:
        return self.internal / "studies"

    @property
    def plugins(self) -> Path:
        """Holds a copy of each plug-in file that a run was queued with, named by its hash."""
        return self.internal / "plugins"

    @property
    def timings(self) -> Path:
        return self.internal / "timings.json"

    @property
    def id_counter(self) -> Path:
        return self.internal / "last-id"

    def last_id(self) -> int | None:
        """The id that was last given to a run. None if the counter is missing or damaged."""
        try:
            text = self.id_counter.read_bytes().strip()
        except OSError:
            return None
        if text.isdigit() and len(text) <= _MAX_ID_DIGITS:
            return int(text)
        return None

    @property
    def uuid_file(self) -> Path:
        """Holds a random name, by which the workspace is recognized after it has been renamed or moved."""
        return self.internal / "uuid"

    @property
    def wake_up(self) -> Path:
        """A file that is touched to tell the dispatchers that something has changed."""
        return self.internal / "wake-up"

    @property
    def queue_settings(self) -> Path:
        """Holds whether this user's queue is paused, and its order. Each user has a file of their own."""
        return self.internal / f"queue-{os.getuid()}.json"

    @property
    def slurm_jobs(self) -> Path:
        return self.internal / "slurm"

    def folder_names(self) -> list[tuple[int, str]]:
        """Each run folder's id and name, oldest first."""
        names = self._subfolders_of_runs()
        if STAGED in names:  # A batch of new runs has been written, but not yet moved into place.
            self.finish_queueing()
            names = self._subfolders_of_runs()
        folders = []
        for name in names:
            match = _RUN_FOLDER.match(name)
            if match:
                folders.append((int(match[1]), name))
        return sorted(folders)

    def _subfolders_of_runs(self) -> list[str]:
        try:
            with os.scandir(self.runs) as entries:
                return [entry.name for entry in entries if entry.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def finish_queueing(self) -> None:
        """Move a fully written batch of new runs from its temporary folder into `runs/`.

        Any process that sees such a batch does so, so a kill cannot leave half of it queued.
        """
        staged = self.runs / STAGED
        with suppress(OSError):
            for name in sorted(os.listdir(staged)):  # noqa: PTH208
                with suppress(FileNotFoundError):  # Another process has moved it.
                    (staged / name).rename(self.runs / name)
            staged.rmdir()

    def id_of_run_containing(self, path: str) -> int | None:
        """The id of the run whose folder contains `path`, after following links. None if no run's folder does."""
        relative_path = os.path.relpath((self.root / path).resolve(), self.runs.resolve())
        match = _RUN_FOLDER.match(relative_path)
        return int(match[1]) if match else None

    def portable(self, path: str | Path) -> str:
        """A path in the form to store: relative if it is inside the workspace, so that the workspace can be moved.

        `root / result` gives the path again.
        """
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would step out of a virtual environment
        if absolute.is_relative_to(self.root):
            return str(absolute.relative_to(self.root))
        return str(absolute)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock under which runs are added or removed."""
        from filelock import FileLock

        _require_locks(self.internal)
        with FileLock(self.internal / "runs.lock", is_singleton=True):
            yield


def _require_locks(folder: Path) -> None:
    """Raise if the disk lacks flock. filelock would fall back on marker files, which a dead worker never frees."""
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
    """The name of a run's folder, such as `0007-finetune`."""
    slug = re.sub(r"[^A-Za-z0-9.+_]+", "-", run_name)
    slug = slug[:_MAX_SLUG_LENGTH].strip("-.")
    return f"{run_id:04d}-{slug or 'run'}"


def expand_home(typed: str | Path) -> Path:
    """A path that the user typed, with `~` expanded."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111 - Path.expanduser raises on an unknown user
