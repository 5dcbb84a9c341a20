"""Asking runs' models through a child process, so that the caller never loads torch."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from engine.errors import RunError
from rqa_console.machine.environment import finding_rqa
from rqa_console.workspace.paths import Workspace


class Reply(NamedTuple):
    answers: list[dict[str, Any]]
    """The best answer and the runners-up, each with `text`, `start`, `end` and `probability`."""
    warnings: list[str]


class AnswerClient:
    """The process starts at the first question, and ends with its input. It leaves the GPUs to the queue."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._one_at_a_time = workspace, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, run_id: int, question: str, passage: str) -> Reply:
        with self._one_at_a_time:
            if not self._process or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "rqa_console.cli.answer_server", str(self._workspace.root)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=finding_rqa(os.environ) | {"CUDA_VISIBLE_DEVICES": ""},
                )
            process, line = self._process, b""
            assert process.stdin
            assert process.stdout
            with suppress(OSError):
                process.stdin.write(json.dumps([run_id, question, passage]).encode() + b"\n")
                process.stdin.flush()
                line = process.stdout.readline()
        if not line.endswith(b"\n"):
            raise RunError("The process that holds the model has ended, perhaps for want of memory. Ask again.")
        if "error" in (reply := json.loads(line)):
            raise RunError(reply["error"])
        return Reply(reply["answers"], reply["warnings"])

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
