"""Timing commands, together with the background processes that they start."""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple
from uuid import uuid4

import psutil

from benchmarks.earlier_commit import RQA, environment_for

_MARK = "RQA_BENCHMARK_COMMAND"
"""A variable that every descendant inherits, by which even detached processes are found."""
_SECONDS_BETWEEN_SAMPLES = 0.25


class Timed(NamedTuple):
    """A command's time, the peak of its processes' summed resident memory, and what it printed."""

    seconds: float
    peak_gb: float
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


@dataclass(frozen=True)
class Version:
    """One version of rqa, with a workspace of its own."""

    source: Path
    workspace: Path

    def run(self, *arguments: object) -> Timed:
        command = [*RQA, "--workspace", self.workspace, *arguments]
        return time_command(command, environment_for(self.source))


def time_command(command: Sequence[object], environment: Mapping[str, str] = os.environ) -> Timed:
    """Run a command. Then wait, off the clock, for the processes that it leaves, so that they slow no other."""
    mark = uuid4().hex
    peak_bytes = 0
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), env={**environment, _MARK: mark}, stdout=output, stderr=errors
        )
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _resident_bytes(mark))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
        seconds = time.monotonic() - began
        while _resident_bytes(mark):
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} ended with status {process.returncode}:\n{errors.read()}")
        return Timed(seconds, peak_bytes / 2**30, output.read())


def _resident_bytes(mark: str) -> int:
    """The memory of all the processes with this mark. Pages that they share count for each of them."""
    total = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                total += process.memory_info().rss
    return total
