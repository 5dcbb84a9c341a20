"""The shell commands that `--notify` runs when a run or a study ends.

They are stored in the user's configuration folder. So a workspace's files cannot name one, and colleagues cannot read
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
from engine.files import atomic_write, modification_stamp
from engine.prompting.api_key import KEY_VARIABLE
from rqa_console.jobs.launch import start_module
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.signature import key_path
from rqa_console.workspace.study_progress import read_progress

_WAITING_SUFFIX = ".waiting"
_SENT_SUFFIX = ".sent"
_WORKSPACE_PATH_FILE = "root"
"""A file beside the commands, which holds the path of their workspace."""
_SECONDS_TO_WAIT_FOR_COMMAND = 30


class Notification(NamedTuple):
    """A stored command for one run or study.

    A process takes it by renaming its file from `.waiting` to `.sent`. Only one rename can succeed, so the command
    runs once.
    """

    workspace: Workspace
    name: str

    @classmethod
    def for_run(cls, workspace: Workspace, run_id: int, record: RunRecord) -> "Notification":
        """A run's notification. The name has the run's UUID too, since ids repeat if a workspace is made anew."""
        return cls(workspace, f"run-{run_id}-{_digest(record.uuid)}")

    @classmethod
    def for_study(cls, workspace: Workspace, name: str) -> "Notification":
        return cls(workspace, f"study-{name}")

    @property
    def path(self) -> Path:
        """The command's file, while the notification waits to be sent."""
        return _commands_folder(self.workspace) / f"{self.name}{_WAITING_SUFFIX}"

    @property
    def study(self) -> str | None:
        """The study's name, or None for a run's notification."""
        if self.name.startswith("study-"):
            return self.name.removeprefix("study-")
        return None

    @property
    def run(self) -> int:
        """The run's id, or 0 for a study's notification."""
        if self.study:
            return 0
        return int(self.name.split("-")[1])  # The name is run-ID-HASH.

    def ask(self, command: str) -> None:
        """Store a shell command, to be run when the run or study ends, in the current folder and environment."""
        _ensure_workspace_uuid(self.workspace)  # The folder of commands is named after it.
        _fetch_commands_if_workspace_moved(self.workspace)
        _make_commands_folder(self.workspace)
        environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        request = {"command": command, "folder": self.workspace.portable(Path.cwd()), "environment": environment}
        with atomic_write(self.path) as partial:
            partial.touch(mode=0o600)  # Before the content is written, since the environment may hold secrets.
            partial.write_text(json.dumps(request))

    def rearm(self) -> None:
        """Mark a sent notification as unsent, so that its command runs again when a resumed run ends."""
        _fetch_commands_if_workspace_moved(self.workspace)
        with suppress(FileNotFoundError):
            self.path.with_suffix(_SENT_SUFFIX).rename(self.path)

    def take(self) -> dict[str, Any] | None:
        """Mark the notification as sent, and return its stored request. Returns None if another process was first."""
        with suppress(OSError, ValueError):
            sent_path = self.path.rename(self.path.with_suffix(_SENT_SUFFIX))
            return dict(json.loads(sent_path.read_text()))
        return None

    def forget(self) -> None:
        """Delete a sent notification's file, once it cannot be needed again."""
        self.path.with_suffix(_SENT_SUFFIX).unlink(missing_ok=True)


def check_command(command: str | None) -> None:
    """Refuse a `--notify` that is given but blank."""
    if command is not None and not command.strip():
        raise InputError("--notify needs a command, such as 'mail -s rqa me@example.org'.")


def waiting_notifications(workspace: Workspace) -> list[Notification]:
    """This user's `--notify` commands for the workspace that have not been run yet."""
    _fetch_commands_if_workspace_moved(workspace)
    paths = sorted(_commands_folder(workspace).glob(f"*{_WAITING_SUFFIX}"))
    return [Notification(workspace, path.stem) for path in paths]


def due_notifications(workspace: Workspace, scan: FolderScan) -> Iterator[Notification]:
    """Yield the unsent notifications whose run or study has ended, and delete those whose run no longer exists."""
    notifications = waiting_notifications(workspace)
    if notifications:
        scan.refresh()  # After the listing, so that a run that was queued just now is not taken for deleted.
    for notification in notifications:
        if notification.study:
            if _has_study_ended(workspace, notification.study, scan):
                yield notification
            continue
        run = scan.runs.get(notification.run)
        if run and scan.statuses[run.id] in ACTIVE:
            continue
        if run and notification == Notification.for_run(workspace, run.id, run.record):
            yield notification
        else:  # The run is gone, or another run has its id.
            notification.path.unlink(missing_ok=True)


def _has_study_ended(workspace: Workspace, name: str, scan: FolderScan) -> bool:
    """Whether the study will queue no more runs, and none of its runs is still active."""
    if read_progress(workspace, name).active:
        return False
    return not any(run.record.study and run.record.study.study == name for run in scan.having(*ACTIVE))


def forget_runs(workspace: Workspace, ids: Iterable[int]) -> None:
    """Delete the sent notifications of runs that have been deleted. Unsent ones stay."""
    _fetch_commands_if_workspace_moved(workspace)
    prefixes = tuple(f"run-{run_id}-" for run_id in ids)
    for path in _commands_folder(workspace).glob(f"*{_SENT_SUFFIX}"):
        if path.name.startswith(prefixes):
            path.unlink(missing_ok=True)


def deliver(workspace: Workspace, request: dict[str, Any], content: dict[str, Any]) -> None:
    """Run a stored `--notify` command, with `content` (how the run or study ended) as JSON on its standard input.

    `request` has the `command`, and the `folder` and `environment` to run it in. A slow command is left running, so
    that it does not hold up the next.
    """
    from tempfile import TemporaryFile

    with TemporaryFile() as stdin:
        stdin.write(json.dumps(content).encode() + b"\n")
        stdin.seek(0)
        folder = workspace.root / request["folder"]
        if not folder.is_dir():
            folder = workspace.root
        process = subprocess.Popen(request["command"], shell=True, stdin=stdin, cwd=folder, env=request["environment"])
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_WAIT_FOR_COMMAND)
    outcome = "is still running" if process.returncode is None else f"ended with status {process.returncode}"
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {content['text']} The --notify command {outcome}.", flush=True)


def start_sender(workspace: Workspace) -> subprocess.Popen[bytes]:
    """Start a process that sends all the notifications that are due."""
    return start_module(workspace, "rqa_console.cli.notifier", "notify.log")


_SendAttempt = tuple[Notification, str, str]
"""A notification, with the versions of its file and of its run's journal. If either changes, it is tried again."""


class NotificationSender:
    """Starts a sending process for the dispatcher whenever notifications are due, one process at a time."""

    def __init__(self, workspace: Workspace, scan: FolderScan) -> None:
        self._workspace = workspace
        self._scan = scan
        self._process: subprocess.Popen[bytes] | None = None  # The latest process that sends notifications.
        self._attempts_made: set[_SendAttempt] = set()

    def untried(self) -> set[_SendAttempt]:
        """The due notifications for which no process has been started yet.

        Each is tried once, or a process that crashes before it marks one as sent would be restarted for ever.
        """
        due = set()
        for notification in due_notifications(self._workspace, self._scan):
            run = self._scan.runs.get(notification.run)
            journal_version = modification_stamp(run.journal) if run else ""
            # A version changes whenever its file does, so a new command or a resumed run gets a new try.
            due.add((notification, modification_stamp(notification.path), journal_version))
        return due - self._attempts_made

    def send_due(self) -> None:
        """Start a process that sends the notifications of ended runs and studies, unless one is still at work."""
        is_sending = self._process is not None and self._process.poll() is None
        if is_sending:
            return
        untried = self.untried()
        if untried:
            self._attempts_made |= untried
            self._process = start_sender(self._workspace)


def _commands_folder(workspace: Workspace) -> Path:
    """The folder that holds this user's `--notify` commands for the workspace.

    The folder is named after the workspace's UUID, which a new workspace at the same path does not share, and after
    its path, which a copy does not share.
    """
    user_config_folder = key_path().parent
    return user_config_folder / "notifications" / _uuid_digest(workspace) / _digest(str(workspace.root))


def _make_commands_folder(workspace: Workspace) -> Path:
    """Create the folder of `--notify` commands, readable by this user alone, and note the workspace's path in it."""
    folder = _commands_folder(workspace)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / _WORKSPACE_PATH_FILE).exists():
        with atomic_write(folder / _WORKSPACE_PATH_FILE) as partial:
            partial.write_bytes(os.fsencode(workspace.root))
    return folder


def _uuid_digest(workspace: Workspace) -> str:
    """A hash of the workspace's UUID file, or "" until the first notification creates that file.

    Anyone may have written the file, so its text is not safe to use in a path.
    """
    with suppress(FileNotFoundError, NotADirectoryError):
        return _digest(workspace.uuid_file.read_text(errors="replace"))
    return ""


def _ensure_workspace_uuid(workspace: Workspace) -> None:
    """Give the workspace a UUID if it has none, and move any `--notify` commands into the folder for that UUID."""
    with workspace.locked():
        if workspace.uuid_file.exists():
            return
        folder_without_uuid = _commands_folder(workspace)
        with atomic_write(workspace.uuid_file) as partial:
            partial.write_text(f"{uuid4()}\n")
        if folder_without_uuid.is_dir():  # rqa 0.3 and earlier stored commands there.
            _move_commands(folder_without_uuid, workspace)


def _fetch_commands_if_workspace_moved(workspace: Workspace) -> None:
    """If the workspace has been renamed or moved, fetch the `--notify` commands stored under its old path."""
    with suppress(OSError):  # The next call tries again.
        uuid = _uuid_digest(workspace)
        # A process may still know a moved workspace by its old path, which is now a symbolic link to the new one.
        # It must not move the commands back.
        if not uuid or workspace.root != workspace.root.resolve():
            return
        # Each path at which this UUID was seen has a folder of commands, with a file that holds that path.
        for path_file in _commands_folder(workspace).parent.glob(f"*/{_WORKSPACE_PATH_FILE}"):
            earlier = Workspace(Path(os.fsdecode(path_file.read_bytes())))
            if earlier == workspace:
                continue
            # If the earlier path still holds a separate workspace with this UUID, that one keeps its commands.
            is_a_link_here = earlier.root.resolve() == workspace.root
            if is_a_link_here or _uuid_digest(earlier) != uuid:
                _move_commands(path_file.parent, workspace)


def _move_commands(source: Path, workspace: Workspace) -> None:
    """Move all the `--notify` commands in `source` to the workspace's own folder of them, and delete `source`."""
    target = _make_commands_folder(workspace)
    for path in [*source.glob(f"*{_WAITING_SUFFIX}"), *source.glob(f"*{_SENT_SUFFIX}")]:
        with suppress(FileNotFoundError):  # Another process was quicker.
            path.rename(target / path.name)
    shutil.rmtree(source, ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
