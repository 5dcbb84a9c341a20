"""Commands that wait for a run or a study to end.

They are kept in the user's configuration folder. So a workspace's files cannot name one, and colleagues cannot read
a webhook's address.
"""

import hashlib
import json
import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import InputError
from engine.events import ACTIVE
from engine.files import replacing, version_of
from rqa_console.jobs.launch import start_module
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.signature import key_path
from rqa_console.workspace.study_progress import read_progress

_WAITING, _SENT = ".waiting", ".sent"
_SECONDS_BEFORE_THE_NEXT = 30


class Notification(NamedTuple):
    """A file that holds a command. Renaming it takes it, so only one process ever runs the command."""

    path: Path

    @classmethod
    def for_run(cls, workspace: Workspace, run_id: int, record: RunRecord) -> "Notification":
        """Its name has the UUID too, since a workspace may be deleted and made again."""
        return cls(_folder(workspace) / f"run-{run_id}-{_digest(record.uuid)}{_WAITING}")

    @classmethod
    def for_study(cls, workspace: Workspace, name: str) -> "Notification":
        return cls(_folder(workspace) / f"study-{name}{_WAITING}")

    @property
    def study(self) -> str | None:
        return self.path.stem.removeprefix("study-") if self.path.name.startswith("study-") else None

    @property
    def run(self) -> int:
        return 0 if self.study else int(self.path.stem.split("-")[1])

    def ask(self, command: str) -> None:
        """Like `at`, it keeps this shell's folder and environment."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(self.path) as partial:
            partial.touch(mode=0o600)
            partial.write_text(
                json.dumps({"command": command, "folder": str(Path.cwd()), "environment": {**os.environ}})
            )

    def ask_again(self) -> None:
        """For a run that is resumed."""
        with suppress(FileNotFoundError):
            self.path.with_suffix(_SENT).rename(self.path)

    def take(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.path.rename(self.path.with_suffix(_SENT)).read_text()))
        return None

    def forget(self) -> None:
        self.path.with_suffix(_SENT).unlink(missing_ok=True)


def check_command(command: str | None) -> None:
    if command is not None and not command.strip():
        raise InputError("--notify needs a command, such as 'mail -s rqa me@example.org'.")


def waiting_notifications(workspace: Workspace) -> list[Notification]:
    return [Notification(path) for path in sorted(_folder(workspace).glob(f"*{_WAITING}"))]


def due_notifications(workspace: Workspace, scan: FolderScan) -> Iterator[Notification]:
    """Those whose run or study has ended. It deletes those whose run is gone."""
    if notifications := waiting_notifications(workspace):
        scan.refresh()  # After the listing, so that it knows of every run that has one.
    for notification in notifications:
        if name := notification.study:
            own = (run for run in scan.having(*ACTIVE) if run.record.study and run.record.study.study == name)
            if not read_progress(workspace, name).active and not any(own):
                yield notification
        elif not (run := scan.runs.get(notification.run)):
            notification.path.unlink(missing_ok=True)
        elif scan.statuses[run.id] not in ACTIVE:
            if notification == Notification.for_run(workspace, run.id, run.record):
                yield notification
            else:
                notification.path.unlink(missing_ok=True)


def forget_runs(workspace: Workspace, ids: Iterable[int]) -> None:
    """For runs that are deleted. A notification that has not been sent yet stays."""
    starts = tuple(f"run-{run_id}-" for run_id in ids)
    for path in _folder(workspace).glob(f"*{_SENT}"):
        if path.name.startswith(starts):
            path.unlink(missing_ok=True)


def deliver(workspace: Workspace, asked: dict[str, Any], content: dict[str, Any]) -> None:
    """A command that takes long is left to run, so that it holds up no other."""
    from tempfile import TemporaryFile

    with TemporaryFile() as given:
        given.write(json.dumps(content).encode() + b"\n")
        given.seek(0)
        folder = asked["folder"] if Path(asked["folder"]).is_dir() else workspace.root
        process = subprocess.Popen(asked["command"], shell=True, stdin=given, cwd=folder, env=asked["environment"])
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_BEFORE_THE_NEXT)
    outcome = "is still running" if process.returncode is None else f"ended with status {process.returncode}"
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {content['text']} Its command {outcome}.", flush=True)


class Courier:
    """The dispatcher's part: it starts a process that sends whatever is due."""

    def __init__(self, workspace: Workspace, scan: FolderScan) -> None:
        self._workspace, self._scan = workspace, scan
        self._sender: subprocess.Popen[bytes] | None = None
        self._tried: set[tuple[Notification, str, str]] = set()

    def untried(self) -> set[tuple[Notification, str, str]]:
        """A sender that fails before it takes a notification would otherwise be started for ever."""
        journals = {
            notification: self._scan.runs.get(notification.run)
            for notification in due_notifications(self._workspace, self._scan)
        }
        due = {(n, version_of(n.path), version_of(run.journal) if run else "") for n, run in journals.items()}
        return due - self._tried

    def send(self) -> None:
        if (self._sender is None or self._sender.poll() is not None) and (due := self.untried()):
            self._tried |= due
            self._sender = start_module(self._workspace, "rqa_console.cli.notifier", "notify.log")


def _folder(workspace: Workspace) -> Path:
    return key_path().with_name("notifications") / _digest(str(workspace.root))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
