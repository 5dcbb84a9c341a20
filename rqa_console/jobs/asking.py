"""Asking a run's model a question through a child process, so that the caller never loads torch."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from engine.errors import RunError
from rqa_console.machine.environment import with_rqa_importable
from rqa_console.workspace.paths import Workspace


class Reply(NamedTuple):
    """The answer server's reply to one question."""

    answers: list[dict[str, Any]]
    """The best answer and the runners-up, each with `text`, `start`, `end`, `probability`, `file` and so on."""
    warnings: list[str]
    has_parts: bool
    """Whether the answers are all parts of one."""
    coverage: list[int] | None
    """How much was read, as the fields of a `Coverage`."""


class AnswerClient:
    """Sends questions to an answer server: a child process that reads and writes one line of JSON per question.

    The server starts at the first question, and exits when its input closes. It uses the CPU, to leave the GPUs to
    the queue.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()  # The server takes one question at a time.
        self._server: subprocess.Popen[bytes] | None = None  # The child process that holds the model.

    def ask(
        self, run_id: int, question: str, passage: str, files: Sequence[str] = (), top_windows: int | None = None
    ) -> Reply:
        """Answer a question about a passage, or about `files` if any are given. Calls from threads take turns."""
        request = json.dumps([run_id, question, passage, list(files), top_windows]).encode() + b"\n"
        with self._lock:
            if self._server is None or self._server.poll() is not None:
                self._server = self._start_server()
            line = _exchange_line(self._server, request)
        if not line.endswith(b"\n"):
            raise RunError("The process that holds the model has ended. It may have run out of memory. Ask again.")
        reply = json.loads(line)
        if "error" in reply:
            raise RunError(reply["error"])
        return Reply(**reply)

    def close(self) -> None:
        """Kill the child process that holds the model, if one was started."""
        if self._server:
            self._server.kill()
            self._server.wait()

    def _start_server(self) -> subprocess.Popen[bytes]:
        """Start the child process that answers questions. It sees no GPU, to leave the GPUs to the queued runs."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "rqa_console.cli.answer_server", str(self._workspace.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=with_rqa_importable(os.environ) | {"CUDA_VISIBLE_DEVICES": ""},
        )


def _exchange_line(server: subprocess.Popen[bytes], request: bytes) -> bytes:
    """Write a line to the server and return its next line, which is empty or cut short if the server has died."""
    assert server.stdin
    assert server.stdout
    try:
        server.stdin.write(request)
        server.stdin.flush()
        return server.stdout.readline()
    except OSError:
        return b""
