"""Commands that wait for a run or a study to end.

They are kept in the user's configuration folder. So a workspace's files cannot name one, and colleagues cannot read
a webhook's address. They follow a workspace that is renamed or moved, and are not shared with a copy of it.
"""

import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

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
_ROOT = "root"
"""A file beside the commands, which holds the path of their workspace."""
_SECONDS_BEFORE_THE_NEXT = 30


class Notification(NamedTuple):
    """A file that holds a command. Renaming it takes it, so only one process ever runs the command."""

    workspace: Workspace
    name: str

    @classmethod
    def for_run(cls, workspace: Workspace, run_id: int, record: RunRecord) -> "Notification":
        """Its name has the UUID too, since a workspace may be deleted and made again."""
        return cls(workspace, f"run-{run_id}-{_digest(record.uuid)}")

    @classmethod
    def for_study(cls, workspace: Workspace, name: str) -> "Notification":
        return cls(workspace, f"study-{name}")

    @property
    def path(self) -> Path:
        return _folder(self.workspace) / f"{self.name}{_WAITING}"

    @property
    def study(self) -> str | None:
        return self.name.removeprefix("study-") if self.name.startswith("study-") else None

    @property
    def run(self) -> int:
        return 0 if self.study else int(self.name.split("-")[1])

    def ask(self, command: str) -> None:
        """Like `at`, it keeps this shell's folder and environment."""
        _give_uuid(self.workspace)
        _take_over_moved(self.workspace)
        _make_folder(self.workspace)
        asked = {"command": command, "folder": self.workspace.portable(Path.cwd()), "environment": {**os.environ}}
        with replacing(self.path) as partial:
            partial.touch(mode=0o600)
            partial.write_text(json.dumps(asked))

    def ask_again(self) -> None:
        """For a run that is resumed."""
        _take_over_moved(self.workspace)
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
    _take_over_moved(workspace)
    return [Notification(workspace, path.stem) for path in sorted(_folder(workspace).glob(f"*{_WAITING}"))]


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
    _take_over_moved(workspace)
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
        folder = workspace.root / asked["folder"]
        if not folder.is_dir():
            folder = workspace.root
        process = subprocess.Popen(asked["command"], shell=True, stdin=given, cwd=folder, env=asked["environment"])
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_BEFORE_THE_NEXT)
    outcome = "is still running" if process.returncode is None else f"ended with status {process.returncode}"
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {content['text']} Its command {outcome}.", flush=True)


def start_sender(workspace: Workspace) -> subprocess.Popen[bytes]:
    """Start a process that sends whatever is due."""
    return start_module(workspace, "rqa_console.cli.notifier", "notify.log")


class NotificationSender:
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
            self._sender = start_sender(self._workspace)


def _folder(workspace: Workspace) -> Path:
    """Named for the UUID, which a new workspace at this path lacks, and for the path, which a copy lacks."""
    return key_path().with_name("notifications") / _uuid_of(workspace) / _digest(str(workspace.root))


def _make_folder(workspace: Workspace) -> Path:
    folder = _folder(workspace)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / _ROOT).exists():
        with replacing(folder / _ROOT) as partial:
            partial.write_bytes(os.fsencode(workspace.root))
    return folder


def _uuid_of(workspace: Workspace) -> str:
    """A digest, since anyone may have written the file. It is empty until a notification is first asked for."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return _digest(workspace.uuid_file.read_text(errors="replace"))
    return ""


def _give_uuid(workspace: Workspace) -> None:
    with workspace.locked():
        if workspace.uuid_file.exists():
            return
        without_uuid = _folder(workspace)
        with replacing(workspace.uuid_file) as partial:
            partial.write_text(f"{uuid4()}\n")
        if without_uuid.is_dir():  # rqa 0.3 and earlier stored commands there.
            _move_commands(without_uuid, workspace)


def _take_over_moved(workspace: Workspace) -> None:
    """Move here the commands that were stored for this workspace under a path where it no longer is."""
    with suppress(OSError):  # The next look tries again.
        uuid = _uuid_of(workspace)
        # A dispatcher that is left at the old path must not take them back through a link.
        if not uuid or workspace.root != workspace.root.resolve():
            return
        for root_file in _folder(workspace).parent.glob(f"*/{_ROOT}"):
            earlier = Workspace(Path(os.fsdecode(root_file.read_bytes())))
            is_a_link_here = earlier.root.resolve() == workspace.root
            if earlier != workspace and (is_a_link_here or _uuid_of(earlier) != uuid):
                _move_commands(root_file.parent, workspace)


def _move_commands(source: Path, workspace: Workspace) -> None:
    target = _make_folder(workspace)
    for path in [*source.glob(f"*{_WAITING}"), *source.glob(f"*{_SENT}")]:
        with suppress(FileNotFoundError):  # Another process was quicker.
            path.rename(target / path.name)
    shutil.rmtree(source, ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
