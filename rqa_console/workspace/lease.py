"""The right to be a run's worker, or a workspace's dispatcher.

On one host a file lock decides: the kernel frees it when its holder dies, so no process id is ever trusted.
Some shared disks keep locks to each host, so a holder on another host is judged by its heartbeat.
"""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import InputError
from engine.files import replacing

HEARTBEAT_SECONDS = 5.0
# Network disks may serve a stale file for up to a minute.
SILENCE_SECONDS = 75.0
_MAX_CLOCK_SKEW_SECONDS = 600.0


class Holder(NamedTuple):
    host: str
    pid: int
    gpu: str | None = None


class Lease:
    """A file lock, with a heartbeat file that names its holder."""

    def __init__(self, folder: Path, role: str) -> None:
        from filelock import FileLock

        self._lock = FileLock(folder / f"{role}.lock", thread_local=False)
        self._heartbeat = folder / f"{role}.heartbeat"
        self._me: Holder | None = None
        self._beat_at = 0.0
        self._beating = threading.Lock()

    def holder(self) -> Holder | None:
        try:
            return Holder(**json.loads(self._heartbeat.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def silent_seconds(self) -> float:
        """Since the holder's last heartbeat, or 0 if there is none. A date far ahead is as false as an old one."""
        with suppress(OSError):
            age = time.time() - self._heartbeat.stat().st_mtime
            return -age if age < -_MAX_CLOCK_SKEW_SECONDS else max(age, 0)
        return 0

    def seize(self, module: str) -> None:
        """Take it from a holder that does not answer. One that cannot be killed exits if it ever wakes."""
        import psutil

        if (holder := self.holder()) and holder.host == socket.gethostname():
            with suppress(psutil.NoSuchProcess, TypeError, ValueError):
                process = psutil.Process(holder.pid)
                if process.uids().real != os.getuid() != 0:
                    raise InputError(f"Process {holder.pid} is {process.username()}'s, so only they can kill it.")
                # A process id may have been given to another process since, and a file can name any.
                if module in process.cmdline() and self._is_open_in(process):
                    process.kill()
        self._heartbeat.unlink(missing_ok=True)
        if self.acquire(wait_seconds=3):
            self.release()
        else:
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def _is_open_in(self, process: Any) -> bool:
        return any(os.path.realpath(self._lock.lock_file) == file.path for file in process.open_files())

    def acquire(self, wait_seconds: float = 0) -> bool:
        try:
            self._lock.acquire(timeout=wait_seconds)
        except TimeoutError:
            return False
        if self._alive_elsewhere():
            self._lock.release()
            return False
        self._heartbeat.unlink(missing_ok=True)
        return True

    def release(self) -> None:
        with self._beating:
            if self._me and self.holder() == self._me:
                self._heartbeat.unlink(missing_ok=True)
            self._me = None
        self._lock.release()

    def start_heartbeat(self, gpu: str | None = None) -> None:
        me = Holder(socket.gethostname(), os.getpid(), gpu)
        with replacing(self._heartbeat) as partial:
            partial.write_text(json.dumps(me._asdict()))
        self._me, self._beat_at = me, time.time()

        def keep_beating() -> None:
            while self._me is me:
                time.sleep(HEARTBEAT_SECONDS)
                self.beat()

        threading.Thread(target=keep_beating, daemon=True).start()

    def beat(self) -> None:
        """Show a sign of life. A holder that was given up for dead exits here, before it can write over its heir."""
        with self._beating, suppress(OSError):  # A disk that stutters is no reason to stop.
            if self._me and time.time() - self._beat_at >= HEARTBEAT_SECONDS:
                if self.holder() != self._me:
                    os._exit(1)
                os.utime(self._heartbeat)
                self._beat_at = time.time()

    def _alive_elsewhere(self) -> bool:
        holder = self.holder()
        if holder is None or holder.host == socket.gethostname():
            return False
        return self._heartbeat.exists() and self.silent_seconds() < SILENCE_SECONDS
