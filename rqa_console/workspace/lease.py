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
from engine.files import atomic_write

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

        self._file_lock = FileLock(folder / f"{role}.lock", thread_local=False)
        self._heartbeat_file = folder / f"{role}.heartbeat"
        self._heartbeat_sender: Holder | None = None
        """This process's host and id while it sends heartbeats, and otherwise None."""
        self._last_beat_time = 0.0
        self._thread_lock = threading.Lock()
        """Keeps the heartbeat thread from touching the file while `release` deletes it."""

    def holder(self) -> Holder | None:
        """The process that the heartbeat file names, or None if the file is missing or damaged."""
        try:
            return Holder(**json.loads(self._heartbeat_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def silent_seconds(self) -> float:
        """The seconds since the holder's last heartbeat, or 0 if there is no heartbeat."""
        try:
            age = time.time() - self._heartbeat_file.stat().st_mtime
        except OSError:
            return 0
        # Hosts' clocks differ a little. But a heartbeat dated far in the future would look fresh long after its holder
        # died, so it counts as being that far in the past.
        if age < -_MAX_CLOCK_SKEW_SECONDS:
            return -age
        return max(age, 0)

    def seize(self, module: str) -> None:
        """Free the lock from a holder that has hung, by killing it if it runs the Python `module` on this host.

        A holder that cannot be killed loses its heartbeat file, and so exits if it ever wakes.
        """
        holder = self.holder()
        if holder and holder.host == socket.gethostname():
            self._kill(holder.pid, module)
        self._heartbeat_file.unlink(missing_ok=True)
        if self.acquire(wait_seconds=3):
            self.release()
        else:  # The holder keeps its lock on the deleted file, and the next process locks a new one.
            Path(self._file_lock.lock_file).unlink(missing_ok=True)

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
            lock_path = os.path.realpath(self._file_lock.lock_file)
            if any(file.path == lock_path for file in process.open_files()):
                process.kill()

    def acquire(self, wait_seconds: float = 0) -> bool:
        """Try to take the file lock, and return whether that succeeded.

        On some shared disks, one host cannot see another's locks. So this also fails if another host has sent a
        heartbeat lately.
        """
        try:
            self._file_lock.acquire(timeout=wait_seconds)
        except TimeoutError:
            return False
        if self._is_held_on_another_host():
            self._file_lock.release()
            return False
        self._heartbeat_file.unlink(missing_ok=True)  # Any that is left is a dead holder's.
        return True

    def release(self) -> None:
        """Stop the heartbeat and free the lock."""
        with self._thread_lock:
            if self._heartbeat_sender and self.holder() == self._heartbeat_sender:
                self._heartbeat_file.unlink(missing_ok=True)
            self._heartbeat_sender = None
        self._file_lock.release()

    def start_heartbeat(self, gpu: str | None = None) -> None:
        """Name this process in the heartbeat file, and keep touching the file from a thread until `release`."""
        identity = Holder(socket.gethostname(), os.getpid(), gpu)
        with atomic_write(self._heartbeat_file) as partial:
            partial.write_text(json.dumps(identity._asdict()))
        self._last_beat_time = time.time()
        self._heartbeat_sender = identity

        def keep_beating() -> None:
            while self._heartbeat_sender is identity:
                time.sleep(HEARTBEAT_SECONDS)
                self.beat()

        threading.Thread(target=keep_beating, daemon=True).start()

    def beat(self) -> None:
        """Touch the heartbeat file if it is due.

        If the file no longer names this process, the lock was taken from it because it seemed dead. It then exits
        at once, so as not to overwrite the work of the new holder.
        """
        with self._thread_lock, suppress(OSError):  # A brief disk error is no reason to stop.
            if self._heartbeat_sender and time.time() - self._last_beat_time >= HEARTBEAT_SECONDS:
                if self.holder() != self._heartbeat_sender:
                    os._exit(1)
                os.utime(self._heartbeat_file)
                self._last_beat_time = time.time()

    def _is_held_on_another_host(self) -> bool:
        """Whether a process on another host has sent a heartbeat lately."""
        holder = self.holder()
        if holder is None or holder.host == socket.gethostname():
            return False
        return self._heartbeat_file.exists() and self.silent_seconds() < SILENCE_SECONDS
