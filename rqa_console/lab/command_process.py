"""Running one of rqa's commands for the console, in a child process that can be watched and stopped.

The console itself then never loads torch, and does exactly what the command does.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from rqa_console.lab.commands import Command
from rqa_console.machine.environment import with_rqa_importable
from rqa_console.reports.render.console_link import MESSAGE_MARK, WIDTH_VARIABLE
from rqa_console.workspace.paths import Workspace

_MAX_LINES_KEPT = 2000


class CommandProcess:
    """A running or ended command. A thread keeps its attributes up to date from its output."""

    def __init__(
        self,
        workspace: Workspace,
        title: str,
        command: Command,
        texts: Mapping[str, str],
        width: int,
        on_end: Callable[["CommandProcess"], None],
    ) -> None:
        """Start the command with the values in `texts`, and lay out its output for `width` characters.

        `on_end` is called from a thread.
        """
        words = command.words(texts)
        self.title = title
        self.shell_line = command.shell_line(texts)
        self.output_paths = command.output_paths(texts)
        self.status = "running"
        """It becomes "done", "failed" or "cancelled"."""
        self.lines: deque[str] = deque(maxlen=_MAX_LINES_KEPT)
        """The latest lines of output, with their colours as ANSI codes."""
        self.task = ""
        self.fraction: float | None = None
        """How much of `task` is done, if that is known."""
        self.question = ""
        """A question of yes or no that the command waits on."""
        self.is_stopping = False
        self._started_at = time.monotonic()
        self._ended_at: float | None = None
        self._on_end = on_end
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "rqa_console", f"--workspace={workspace.root}", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=with_rqa_importable(os.environ) | {WIDTH_VARIABLE: str(width), "PYTHONIOENCODING": "utf-8"},
        )
        threading.Thread(target=self._read_output, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self.status == "running"

    @property
    def seconds(self) -> float:
        """How long the command has run."""
        return (self._ended_at or time.monotonic()) - self._started_at

    def answer(self, agrees: bool) -> None:
        """Answer the command's question."""
        assert self._process.stdin
        self.question = ""
        with suppress(OSError, ValueError):  # The command may have ended.
            print("y" if agrees else "n", file=self._process.stdin, flush=True)

    def stop(self) -> None:
        """Interrupt the command as Ctrl-C would, so that it removes its half-written files. A second call kills it."""
        self._process.send_signal(signal.SIGKILL if self.is_stopping else signal.SIGINT)
        self.is_stopping = True

    def abandon(self) -> None:
        """End the command as closing its terminal would, so that a run that it follows continues."""
        if not self.is_stopping:  # Otherwise it is removing its half-written files.
            self.is_stopping = True
            self._process.terminate()

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process:  # This closes the pipes, and waits for the exit status.
            for line in self._process.stdout:
                if line.startswith(MESSAGE_MARK):
                    self._apply_message(line.removeprefix(MESSAGE_MARK))
                else:
                    self.lines.append(line.rstrip("\n"))
        self._ended_at = time.monotonic()
        self.question = ""
        if self._process.returncode == 0:
            self.status = "done"
        else:
            self.status = "cancelled" if self.is_stopping else "failed"
        self._on_end(self)

    def _apply_message(self, line: str) -> None:
        with suppress(ValueError):  # A library's own output may have been mixed into the line.
            message = json.loads(line)
            self.question = message.get("question", "")
            self.task = message.get("task", "")
            self.fraction = message.get("fraction")
