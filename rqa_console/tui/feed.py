"""The threads that tell the console what has changed in the workspace and on the machine."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from textual.message import Message

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.lab.housekeeping import machine_load
from rqa_console.lab.reading import watch_runs
from rqa_console.workspace.snapshot import Load, Snapshot

_POLL_SECONDS = 0.35
_SECONDS_BETWEEN_LOAD_MEASUREMENTS = 2.0
_SECONDS_BETWEEN_QUEUE_CHECKS = 3.0


@dataclass
class SnapshotTaken(Message):
    """The workspace's runs or studies have changed."""

    snapshot: Snapshot


@dataclass
class LoadMeasured(Message):
    """The load of the CPU and of each GPU has been measured again."""

    loads: list[Load]


class WorkspaceFeed:
    """Two polling threads that post messages to the app: one for the runs, and one for the machine's load."""

    def __init__(
        self,
        lab: Lab,
        post_message: Callable[[Message], object],
        warn: Callable[[str], None],
        on_bug: Callable[[Exception], None],
    ) -> None:
        self._lab = lab
        self._post_message = post_message
        self._warn = warn
        self._on_bug = on_bug
        self._poll_requested = threading.Event()
        self._stopped = threading.Event()
        self._first_poll_done = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch_runs, daemon=True).start()
        threading.Thread(target=self._watch_machine, daemon=True).start()

    def poll_now(self) -> None:
        """Read the runs again without waiting for the next poll."""
        self._poll_requested.set()

    def stop(self) -> None:
        self._stopped.set()
        self._poll_requested.set()  # Wakes the thread, so that it can end.

    def _watch_runs(self) -> None:
        """Post a snapshot whenever the runs change, until the feed is stopped.

        It also starts the process that works through the queue if that has died, as after a reboot. That is checked
        once at first, and then regularly while there is work to do.
        """
        watcher = watch_runs(self._lab)
        last_warning = ""
        is_poll_requested = False
        next_queue_check_at = 0.0
        while not self._stopped.is_set():
            self._poll_requested.clear()
            try:
                snapshot = watcher.poll(force=is_poll_requested)
                if snapshot:
                    self._post_message(SnapshotTaken(snapshot))
                is_first_check = not next_queue_check_at
                if (watcher.has_work or is_first_check) and time.monotonic() >= next_queue_check_at:
                    next_queue_check_at = time.monotonic() + _SECONDS_BETWEEN_QUEUE_CHECKS
                    self._lab.restart_queue()  # Starts nothing if the queue is alive.
                last_warning = ""
            except (RqaError, OSError) as error:
                if str(error) != last_warning:  # A lasting problem is reported once, and not at every poll.
                    last_warning = str(error)
                    self._warn(last_warning)
            except Exception as error:
                self._on_bug(error)
            is_poll_requested = self._poll_requested.wait(_POLL_SECONDS)
            self._first_poll_done.set()

    def _watch_machine(self) -> None:
        """Post the machine's load every few seconds."""
        self._first_poll_done.wait()  # So that loading psutil and NVML does not delay the table.
        machine_load(self._lab)  # CPU load is measured from one call to the next, so the first result is dropped.
        # This thread has time to spare, so it imports the form for a new run, which then opens at once.
        import_module("rqa_console.tui.screens.compose")
        time.sleep(_POLL_SECONDS)
        while not self._stopped.is_set():
            self._post_message(LoadMeasured(machine_load(self._lab)))
            self._stopped.wait(_SECONDS_BETWEEN_LOAD_MEASUREMENTS)
