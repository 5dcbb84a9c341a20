"""A lease: the exclusive right to be a run's worker, or a workspace's dispatcher.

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
from typing import NamedTuple

from engine.errors import InputError
from engine.files import replacing

HEARTBEAT_SECONDS = 5.0
# A holder that is silent for this long counts as dead. Network disks may serve a stale file for up to a minute.
SILENCE_SECONDS = 75.0
_MAX_CLOCK_SKEW_SECONDS = 600.0


class Holder(NamedTuple):
    """The process that holds a lease, as its heartbeat file names it."""

    host: str
    pid: int
    gpu: str | None = None


class Lease:
    """A file lock, with a heartbeat file that names its holder."""

    def __init__(self, folder: Path, role: str) -> None:
        from filelock import FileLock

        self._lock = FileLock(folder / f"{role}.lock", thread_local=False)
        self._heartbeat = folder / f"{role}.heartbeat"
        self._own_identity: Holder | None = None
        """This process, while it sends heartbeats."""
        self._last_beat_time = 0.0
        self._heartbeat_lock = threading.Lock()

    def holder(self) -> Holder | None:
        """The process that the heartbeat file names, or None if the file is missing or damaged."""
        try:
            return Holder(**json.loads(self._heartbeat.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def silent_seconds(self) -> float:
        """The seconds since the holder's last heartbeat, or 0 if there is no heartbeat."""
        try:
            age = time.time() - self._heartbeat.stat().st_mtime
        except OSError:
            return 0
        if age < -_MAX_CLOCK_SKEW_SECONDS:  # A date far in the future proves no more than an old one.
            return -age
        return max(age, 0)

    def seize(self, module: str) -> None:
        """Free the lock from a holder that has hung, by killing it if it runs the Python `module` on this host.

        A holder that cannot be killed loses its heartbeat file, and so exits if it ever wakes.
        """
        holder = self.holder()
        if holder and holder.host == socket.gethostname():
            self._kill(holder.pid, module)
        self._heartbeat.unlink(missing_ok=True)
        if self.acquire(wait_seconds=3):
            self.release()
        else:  # The holder keeps its lock on the deleted file, and the next process locks a new one.
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def _kill(self, pid: int, module: str) -> None:
        """Kill the process, provided that it runs `module` and has the lock file open."""
        import psutil

        with suppress(psutil.NoSuchProcess, TypeError, ValueError):
            process = psutil.Process(pid)
            is_root = os.getuid() == 0
            if process.uids().real != os.getuid() and not is_root:
                raise InputError(f"Process {pid} is {process.username()}'s, so only they can kill it.")
            # The process id may have been reused since, and a heartbeat file can name any process.
            if module not in process.cmdline():
                return
            lock_path = os.path.realpath(self._lock.lock_file)
            if any(file.path == lock_path for file in process.open_files()):
                process.kill()

    def acquire(self, wait_seconds: float = 0) -> bool:
        """Try to take the file lock, and return whether that succeeded.

        Some shared disks keep locks to each host, so a recent heartbeat from another host also counts as holding it.
        """
        try:
            self._lock.acquire(timeout=wait_seconds)
        except TimeoutError:
            return False
        if self._is_held_on_another_host():
            self._lock.release()
            return False
        self._heartbeat.unlink(missing_ok=True)  # Any that is left is a dead holder's.
        return True

    def release(self) -> None:
        """Stop the heartbeat and free the lock."""
        with self._heartbeat_lock:
            if self._own_identity and self.holder() == self._own_identity:
                self._heartbeat.unlink(missing_ok=True)
            self._own_identity = None
        self._lock.release()

    def start_heartbeat(self, gpu: str | None = None) -> None:
        """Name this process in the heartbeat file, and keep touching the file from a thread until `release`."""
        identity = Holder(socket.gethostname(), os.getpid(), gpu)
        with replacing(self._heartbeat) as partial:
            partial.write_text(json.dumps(identity._asdict()))
        self._last_beat_time = time.time()
        self._own_identity = identity

        def keep_beating() -> None:
            while self._own_identity is identity:
                time.sleep(HEARTBEAT_SECONDS)
                self.beat()

        threading.Thread(target=keep_beating, daemon=True).start()

    def beat(self) -> None:
        """Touch the heartbeat file if it is due.

        A holder that was given up for dead exits here, before it can overwrite the work of its successor.
        """
        with self._heartbeat_lock, suppress(OSError):  # A brief disk error is no reason to stop.
            if self._own_identity and time.time() - self._last_beat_time >= HEARTBEAT_SECONDS:
                if self.holder() != self._own_identity:
                    os._exit(1)
                os.utime(self._heartbeat)
                self._last_beat_time = time.time()

    def _is_held_on_another_host(self) -> bool:
        """Whether a process on another host has sent a heartbeat lately."""
        holder = self.holder()
        if holder is None or holder.host == socket.gethostname():
            return False
        return self._heartbeat.exists() and self.silent_seconds() < SILENCE_SECONDS
