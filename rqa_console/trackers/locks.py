"""The locks that keep two of a user's syncs from sending the same values to one place."""

import hashlib

from filelock import BaseFileLock, FileLock, Timeout

from engine.errors import InputError
from rqa_console.workspace.signature import key_path


class SyncLocks:
    """Locks on the destinations that one sync writes to, held until `close`."""

    def __init__(self) -> None:
        self._held: dict[str, BaseFileLock] = {}

    def hold(self, destination: str) -> None:
        """Lock a destination, unless this sync has already. Call this before asking the tracker what it holds."""
        if destination in self._held:
            return
        lock = user_lock(destination)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError(
                "Another `rqa sync` is writing there, and two at once would send values twice.",
                "Wait for it to end, or stop it.",
            ) from None
        self._held[destination] = lock

    def close(self) -> None:
        for lock in self._held.values():
            lock.release()


def user_lock(name: str) -> BaseFileLock:
    """A named lock in the user's configuration folder, since a tracker may have no folder of its own."""
    config_folder = key_path().parent
    config_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    return FileLock(config_folder / f"sync-{digest}.lock")
