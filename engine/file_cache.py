"""A cache on disk, such as that of logits: a folder of files that never change, with a size limit.

An entry's file is named after its key and a checksum of its content. So processes never write to the same file, a
damaged file is recognized, and no lock is needed. A cache that cannot be read or written costs only time.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from engine.files import atomic_write

DEFAULT_MAX_BYTES = 1 << 30
_SHARE_BETWEEN_SIZE_CHECKS = 0.05
"""How much of the limit a process may write before it measures the folder again, which others write to as well."""


def content_key(*parts: object) -> str:
    """A hash of some strings, numbers or lists of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class FileCache:
    """Stores entries of bytes, any number for each key. Over `max_bytes`, the least recently used are deleted."""

    def __init__(self, folder: Path, max_bytes: int = DEFAULT_MAX_BYTES, is_private: bool = False) -> None:
        """With `is_private`, only this user may read the folder."""
        self._folder = folder
        self._max_bytes = max_bytes
        self._folder_mode = 0o700 if is_private else 0o777
        self._bytes_until_size_check = 0
        self._entry_by_key: dict[str, Path] | None = None

    def get(self, key: str) -> bytes | None:
        """The content of a key that has a single entry, or None. The folder is listed once, at the first call."""
        if self._entry_by_key is None:
            self._entry_by_key = {entry.name.partition("-")[0]: entry for entry in self.entries("*")}
        entry = self._entry_by_key.get(key)
        if entry is None:
            return None
        self.mark_used(entry)
        return self.read(entry)

    def entries(self, key: str) -> list[Path]:
        """The files that are stored under a key."""
        with suppress(OSError):
            return sorted(self._folder.glob(f"{key}-*"))
        return []

    def read(self, entry: Path) -> bytes | None:
        """An entry's content, or None if it is gone or damaged. A damaged entry is deleted."""
        key, _, _ = entry.name.partition("-")
        with suppress(OSError):
            if not entry.is_file():  # Reading a pipe would never end.
                return None
            content = entry.read_bytes()
            if entry.name == _entry_name(key, content):
                return content
            entry.unlink()
        return None

    def mark_used(self, entry: Path) -> None:
        """Make an entry the last to be deleted when the cache is full."""
        with suppress(OSError):
            os.utime(entry)

    def write(self, key: str, content: bytes) -> None:
        """Add an entry, and delete old ones if the cache has grown past its limit."""
        with suppress(OSError):
            # No folder further up is made: if the workspace was renamed, a run must not bring its old name back.
            self._folder.parent.mkdir(exist_ok=True)
            self._folder.mkdir(self._folder_mode, exist_ok=True)
            with atomic_write(self._folder / _entry_name(key, content)) as partial:
                partial.write_bytes(content)
            self._bytes_until_size_check -= len(content)
            if self._bytes_until_size_check < 0:
                self._delete_least_recently_used()

    def delete(self, key: str) -> None:
        """Delete every entry that is stored under a key."""
        for entry in self.entries(key):
            with suppress(OSError):
                entry.unlink()

    def _delete_least_recently_used(self) -> None:
        """Shrink the folder until there is room for the next writes. This also removes what killed writers left."""
        self._bytes_until_size_check = int(self._max_bytes * _SHARE_BETWEEN_SIZE_CHECKS)
        statuses = {}
        for file in self._folder.iterdir():
            with suppress(OSError):  # Another process may have just deleted it.
                statuses[file] = file.lstat()
        total_bytes = sum(status.st_size for status in statuses.values())
        for file in sorted(statuses, key=lambda file: statuses[file].st_mtime_ns):
            if total_bytes + self._bytes_until_size_check <= self._max_bytes:
                return
            with suppress(OSError):
                file.unlink(missing_ok=True)
                total_bytes -= statuses[file].st_size


def document_cache(cache_folder: Path) -> FileCache:
    """The cache of documents' texts and indexes. Others may have no right to read the documents, so it is private."""
    return FileCache(cache_folder / "documents", is_private=True)


def _entry_name(key: str, content: bytes) -> str:
    digest = hashlib.sha256(key.encode())
    digest.update(content)
    return f"{key}-{digest.hexdigest()[:32]}"
