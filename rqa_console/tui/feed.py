"""The threads that tell the console what has changed in the workspace and on the machine."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from queue import Empty, SimpleQueue

from textual.message import Message

from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.lab.housekeeping import machine_load
from rqa_console.lab.queue_control import running_devices
from rqa_console.lab.reading import watch_runs
from rqa_console.workspace.snapshot import Load, Snapshot

_POLL_SECONDS = 0.35
_SECONDS_BETWEEN_LOAD_MEASUREMENTS = 2.0
_SECONDS_BETWEEN_QUEUE_CHECKS = 3.0


@dataclass
class WorkspacePolled(Message):
    """The workspace's runs or studies have changed, or a poll that was asked for has been made."""

    snapshot: Snapshot | None
    """None if nothing has changed."""
    on_shown: Sequence[Callable[[], None]]
    """The callbacks of those who asked for this poll."""


@dataclass(frozen=True)
class MachineState:
    """How busy each device is, and which device each running run has."""

    loads: Sequence[Load] = ()
    device_by_run: Mapping[int, str] = field(default_factory=dict)


@dataclass
class MachineMeasured(Message):
    """The machine's state has been measured again."""

    state: MachineState


class WorkspaceFeed:
    """Two polling threads that post messages to the app: one for the runs, and one for the machine's load."""

    def __init__(
        self,
        lab: Lab,
        post_message: Callable[[Message], object],
        warn: Callable[[str], None],
        on_bug: Callable[[Exception], None],
    ) -> None:
        self.is_started = False
        self._lab = lab
        self._post_message = post_message
        self._warn = warn
        self._on_bug = on_bug
        self._poll_requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._latest_snapshot = Snapshot()
        self._stopped = threading.Event()
        self._first_poll_done = threading.Event()

    def start(self) -> None:
        self.is_started = True
        threading.Thread(target=self._watch_runs, daemon=True).start()
        threading.Thread(target=self._watch_machine, daemon=True).start()

    def poll_now(self, on_shown: Callable[[], None]) -> None:
        """Read the runs again without waiting for the next poll. The app calls `on_shown` once it has the result."""
        self._poll_requests.put(on_shown)

    def stop(self) -> None:
        self._stopped.set()
        self.poll_now(lambda: None)  # Wakes the thread, so that it can end.

    def _wait_for_requests(self) -> list[Callable[[], None]]:
        """Wait until the next poll is due or is asked for. Returns the callbacks of those who asked."""
        try:
            requests = [self._poll_requests.get(timeout=_POLL_SECONDS)]
        except Empty:
            return []
        while not self._poll_requests.empty():
            requests.append(self._poll_requests.get())
        return requests

    def _watch_runs(self) -> None:
        """Post a snapshot whenever the runs change, until the feed is stopped.

        It also starts the process that works through the queue if that has died, as after a reboot. That is checked
        once at first, and then regularly while there is work to do.
        """
        watcher = watch_runs(self._lab)
        last_warning = ""
        next_queue_check_at = 0.0
        requests = self._wait_for_requests()
        while not self._stopped.is_set():
            snapshot = None
            try:
                try:
                    snapshot = watcher.poll(force=bool(requests))
                finally:  # Keys wait for a poll that was asked for, even one that fails.
                    if snapshot or requests:
                        self._post_message(WorkspacePolled(snapshot, requests))
                self._latest_snapshot = snapshot or self._latest_snapshot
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
            requests = self._wait_for_requests()
            self._first_poll_done.set()

    def _watch_machine(self) -> None:
        """Post the machine's load every few seconds."""
        self._first_poll_done.wait()  # So that loading psutil and NVML does not delay the table.
        machine_load(self._lab)  # CPU load is measured from one call to the next, so the first result is dropped.
        # This thread has time to spare, so it imports the form for a new run, which then opens at once.
        import_module("rqa_console.tui.screens.compose")
        time.sleep(_POLL_SECONDS)
        while not self._stopped.is_set():
            running = [run for run in self._latest_snapshot.runs.values() if run.status == "running"]
            state = MachineState(machine_load(self._lab), running_devices(self._lab, running))
            self._post_message(MachineMeasured(state))
            self._stopped.wait(_SECONDS_BETWEEN_LOAD_MEASUREMENTS)
