"""The locks that keep two of a user's syncs from sending the same values to one place."""

import hashlib

from filelock import BaseFileLock, FileLock, Timeout

from engine.errors import InputError
from rqa_console.workspace.signature import key_path


class SyncLocks:
    """The places that one sync has to itself, until it is closed."""

    def __init__(self) -> None:
        self._held: dict[str, BaseFileLock] = {}

    def hold(self, place: str) -> None:
        """Call it before asking the tracker what it has. A sync that reconnects may call it again."""
        if place in self._held:
            return
        lock = lock_for(place)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError("Another `rqa sync` is writing there. Two at once would send values twice.") from None
        self._held[place] = lock

    def close(self) -> None:
        for lock in self._held.values():
            lock.release()


def lock_for(name: str) -> BaseFileLock:
    """Its file is in the user's configuration folder, since a tracker may have no folder of its own."""
    key_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    return FileLock(key_path().with_name(f"sync-{digest}.lock"))
