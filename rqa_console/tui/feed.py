"""The thread that tells the console what has changed in the workspace and on the machine."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from textual.message import Message

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.workspace.views import Load, Snapshot

POLL_SECONDS = 0.35
_SECONDS_BETWEEN_LOAD_READINGS = 2.0
_SECONDS_BETWEEN_RESTARTS = 3.0


@dataclass
class Changed(Message):
    snapshot: Snapshot


@dataclass
class Measured(Message):
    loads: list[Load]


class Feed:
    """Two polling threads: one for runs, which also restarts the queue, and one for the machine's load."""

    def __init__(
        self,
        lab: Lab,
        post: Callable[[Message], object],
        warn: Callable[[str], None],
        fault: Callable[[Exception], None],
    ) -> None:
        self._lab, self._post, self._warn, self._fault = lab, post, warn, fault
        self._hurry, self._stopped = threading.Event(), threading.Event()
        self._has_listed_runs = threading.Event()

    def start(self) -> None:
        for job in (self._watch_runs, self._watch_machine):
            threading.Thread(target=job, daemon=True).start()

    def hurry(self) -> None:
        self._hurry.set()

    def stop(self) -> None:
        self._stopped.set()
        self._hurry.set()

    def _watch_runs(self) -> None:
        watcher, last_trouble, hurried, restart_at = self._lab.watcher(), "", False, 0.0
        while not self._stopped.is_set():
            self._hurry.clear()
            try:
                if snapshot := watcher.poll(force=hurried):
                    self._post(Changed(snapshot))
                if (watcher.has_work or not restart_at) and time.monotonic() >= restart_at:
                    restart_at = time.monotonic() + _SECONDS_BETWEEN_RESTARTS
                    self._lab.restart_queue()
                last_trouble = ""
            except (RqaError, OSError) as trouble:
                if str(trouble) != last_trouble:
                    self._warn(last_trouble := str(trouble))
            except Exception as error:
                self._fault(error)
            hurried = self._hurry.wait(POLL_SECONDS)
            self._has_listed_runs.set()

    def _watch_machine(self) -> None:
        self._has_listed_runs.wait()  # So that loading psutil and NVML does not delay the table.
        self._lab.machine_load()
        import_module("rqa_console.tui.screens.compose")  # So that the form opens at once.
        time.sleep(POLL_SECONDS)  # A CPU's load is measured from one reading to the next.
        while not self._stopped.is_set():
            self._post(Measured(self._lab.machine_load()))
            self._stopped.wait(_SECONDS_BETWEEN_LOAD_READINGS)
