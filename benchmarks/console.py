"""Time the real console, in a pseudo-terminal, on 10,000 runs of which one is running and has 1,000,000 steps."""

import json
import math
import os
import pty
import random
import select
import statistics
import subprocess
import tempfile
import termios
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import psutil

from rqa_console.lab import Lab
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace, folder_name
from rqa_console.workspace.run_folder import RunFolder
from tests.support.processes import RQA, kill_all
from tests.support.runs import add, ended_run, queued_run, started, stepped

RUNS = 10_000
STEPS = 1_000_000
SIZE = (50, 200)
DOWN = b"\x1b[B"


class Terminal:
    """The console, running in a pseudo-terminal."""

    def __init__(self, root: Path) -> None:
        self._screen, side = pty.openpty()
        termios.tcsetwinsize(side, SIZE)
        environment = os.environ | {"TERM": "xterm-256color", "LINES": str(SIZE[0]), "COLUMNS": str(SIZE[1])}
        self.console = subprocess.Popen([RQA], cwd=root, stdin=side, stdout=side, stderr=side, env=environment)
        os.close(side)

    def press(self, key: bytes) -> None:
        os.write(self._screen, key)

    def seconds_until(self, text: str) -> float:
        """Read the screen until `text` is drawn, and return how long that took."""
        began = time.perf_counter()
        written = b""
        while text.encode() not in written:
            if time.perf_counter() - began > 30 or not select.select([self._screen], [], [], 30)[0]:
                raise TimeoutError(f"{text!r} never appeared.")
            written += os.read(self._screen, 1 << 16)
        return time.perf_counter() - began

    def watch(self, seconds: float) -> None:
        """Read and discard what the console draws for this long, so that it never blocks."""
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            if select.select([self._screen], [], [], left)[0]:
                os.read(self._screen, 1 << 16)

    def close(self) -> None:
        self.console.kill()
        self.console.wait()
        os.close(self._screen)


def fill_workspace(workspace: Workspace, rng: random.Random) -> RunFolder:
    """Write all the runs, and return the long one. The others are copies, written without waiting for the disk."""
    first = ended_run(workspace)
    for number in range(2, RUNS):
        record = replace(first.record, name=f"sweep-{number}", uuid=str(uuid4()))
        folder = workspace.runs / folder_name(number, record.name)
        folder.mkdir()
        record.write(folder)
        (folder / JOURNAL).write_bytes(first.journal.read_bytes())
    long_run = add(queued_run(workspace, "long-run"), *started(total_steps=2 * STEPS))
    with long_run.journal.open("a") as journal:
        for step in range(1, STEPS + 1):
            event = stepped(step, 5 / math.log(step + 2) + rng.random())
            journal.write(json.dumps({"event": "stepped", **vars(event)}) + "\n")
    return long_run


def report(what: str, values: list[float], unit: str, scale: float = 1) -> None:
    median = statistics.median(values) * scale
    maximum = max(values) * scale
    print(f"{what}: median {median:.2f} {unit}, at most {maximum:.2f}, of {len(values)}", flush=True)


def measure(root: Path, long_run: RunFolder, rng: random.Random) -> None:
    """Print the console's start-up time, its latencies, its idle load and its peak memory."""
    for what, text in (("the first screenful of runs", "long-run"), ("all the runs", "10,000 runs")):
        paints = []
        for _ in range(9):
            with closing(Terminal(root)) as terminal:
                paints.append(terminal.seconds_until(text))
        report(f"From the command to {what}", paints, "s")

    with closing(Terminal(root)) as terminal:
        print(f"From the command to the long curve: {terminal.seconds_until('00k'):.2f} s")
        steps = []
        keys = []
        console = psutil.Process(terminal.console.pid)
        for step in range(STEPS + 1, STEPS + 21):
            terminal.watch(0.3 + rng.random())
            add(long_run, stepped(step))
            steps.append(terminal.seconds_until(f"{step:,}"))
        report("From a new step to the screen", steps, "s")

        terminal.watch(2)
        console.cpu_percent()
        terminal.watch(30)
        print(f"Idle for 30 s: {console.cpu_percent():.1f}% of a core")

        for _ in range(100):
            terminal.watch(0.03 + 0.4 * rng.random())
            terminal.press(DOWN)
            keys.append(terminal.seconds_until("▸"))
        report("From a key to the moved cursor", keys, "ms", 1000)
        forms = []
        for _ in range(9):
            terminal.press(b"n")
            forms.append(terminal.seconds_until("Presets"))
            terminal.watch(1)
            terminal.press(b"\x1b")
            terminal.watch(1)
        report("From a key to the form", forms, "s")
        peak = next(line for line in Path(f"/proc/{console.pid}/status").read_text().splitlines() if "VmHWM" in line)
        print(f"Peak memory: {int(peak.split()[1]) * 1024 / 1e6:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        lab = Lab(root)
        rng = random.Random(0)
        long_run = fill_workspace(lab.workspace, rng)
        with long_run.leased():  # As its worker would, or it would be found interrupted.
            try:
                assert len(lab.runs()) == RUNS
                measure(lab.workspace.root, long_run, rng)
            finally:
                kill_all(lab.workspace.root)


if __name__ == "__main__":
    main()
