"""Time the real console, in a pseudo-terminal, on 10,000 runs of which one is running and has 1,000,000 steps.

`python -m benchmarks.console [COMMIT]` times this checkout and an earlier commit in turns, and prints their ratios.
"""

import json
import math
import os
import pty
import random
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psutil

from benchmarks.earlier_commit import RELEASE, REPOSITORY, RQA, environment_for, unpack_commit
from rqa_console.workspace.journal import JOURNAL
from rqa_console.workspace.paths import Workspace, folder_name
from rqa_console.workspace.run_folder import RunFolder
from tests.support.processes import kill_all
from tests.support.runs import add, ended_run, queued_run, started, stepped

RUNS = 10_000
STEPS = 1_000_000
STARTS = 21
ROUNDS = 4
NEW_STEPS_A_ROUND = 5
KEYS_A_ROUND = 50
FORMS_A_ROUND = 4
SIZE = (50, 200)
DOWN = b"\x1b[B"


Measurements = dict[str, list[float]]
"""The samples of each measure, by a name that ends in its unit."""


class Contender(NamedTuple):
    """A version of rqa's code, with a workspace of its own."""

    source: Path
    root: Path
    long_run: RunFolder


class Terminal:
    """The console, running in a pseudo-terminal."""

    def __init__(self, contender: Contender) -> None:
        self._written = b""
        self._screen, side = pty.openpty()
        termios.tcsetwinsize(side, SIZE)
        environment = environment_for(contender.source)
        environment |= {"TERM": "xterm-256color", "LINES": str(SIZE[0]), "COLUMNS": str(SIZE[1])}
        environment["XDG_CONFIG_HOME"] = str(contender.root / "config")  # So that no remembered sort order applies.
        self.console = subprocess.Popen(RQA, cwd=contender.root, stdin=side, stdout=side, stderr=side, env=environment)
        os.close(side)

    def press(self, key: bytes) -> None:
        os.write(self._screen, key)

    def seconds_until(self, text: str, or_already_drawn: bool = False) -> float:
        """Read the screen until `text` is drawn, and return how long that took.

        With `or_already_drawn`, what the previous call has read counts too.
        """
        began = time.perf_counter()
        if not or_already_drawn:
            self._written = b""
        while text.encode() not in self._written:
            if time.perf_counter() - began > 30 or not select.select([self._screen], [], [], 30)[0]:
                raise TimeoutError(f"{text!r} never appeared.")
            self._written += os.read(self._screen, 1 << 16)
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


def time_starts(contender: Contender, samples: Measurements) -> None:
    """Open the console once, and time its first screenful of runs and its count of all of them."""
    with closing(Terminal(contender)) as terminal:
        first_screenful = terminal.seconds_until("sweep-9980")  # This run is near the bottom of the table.
        samples["From the command to the first screenful, s"].append(first_screenful)
        # The first screenful may be drawn before Textual has loaded. Its own first frame has the footer.
        first_frame = first_screenful + terminal.seconds_until("Quit", or_already_drawn=True)
        samples["From the command to Textual's first frame, s"].append(first_frame)
        samples["From the command to all the runs, s"].append(first_frame + terminal.seconds_until("10,000 runs"))


def time_use(contender: Contender, samples: Measurements, first_step: int) -> None:
    """Open the console once, and measure its latencies, its idle load and its peak memory."""
    rng = random.Random(first_step)
    with closing(Terminal(contender)) as terminal:
        samples["From the command to the long curve, s"].append(terminal.seconds_until("00k"))
        for step in range(first_step, first_step + NEW_STEPS_A_ROUND):
            terminal.watch(0.3 + rng.random())
            add(contender.long_run, stepped(step))
            samples["From a new step to the screen, s"].append(terminal.seconds_until(f"{step:,}"))

        process = psutil.Process(terminal.console.pid)
        terminal.watch(2)
        process.cpu_percent()
        terminal.watch(10)
        samples["Idle, % of a core"].append(process.cpu_percent())

        for _ in range(KEYS_A_ROUND):
            terminal.watch(0.03 + 0.4 * rng.random())
            terminal.press(DOWN)
            samples["From a key to the moved cursor, ms"].append(1000 * terminal.seconds_until("▸"))
        for _ in range(FORMS_A_ROUND):
            terminal.watch(1)
            terminal.press(b"n")
            samples["From a key to the form, ms"].append(1000 * terminal.seconds_until("Presets"))
            terminal.watch(1)
            terminal.press(b"\x1b")
        peak = next(line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line)
        samples["Peak memory, MB"].append(int(peak.split()[1]) * 1024 / 1e6)


def print_ratios(now: Mapping[str, list[float]], then: Mapping[str, list[float]], commit: str) -> None:
    for name in now:
        ours = statistics.median(now[name])
        theirs = statistics.median(then[name])
        ratio = f"{ours / theirs:.2f}" if theirs else "-"
        print(f"{name}: {ours:.2f}, {theirs:.2f} in {commit}, ratio {ratio} (medians of {len(now[name])})")


def main(commit: str = RELEASE) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "filled").mkdir()
        filled_run = fill_workspace(Workspace.at(folder / "filled"), random.Random(0))
        contenders = []
        for source in (REPOSITORY, unpack_commit(commit, folder)):
            root = folder / f"workspace-{len(contenders)}"
            shutil.copytree(folder / "filled", root)
            long_run = RunFolder(filled_run.id, root / "runs" / filled_run.path.name)
            stack.enter_context(long_run.leased())  # As its worker would, or it would be found interrupted.
            stack.callback(kill_all, root)
            # Each version builds its own database, which is not timed.
            subprocess.run([*RQA, "ls"], cwd=root, env=environment_for(source), check=True, capture_output=True)
            contenders.append(Contender(source, root, long_run))

        samples: dict[Contender, Measurements] = {contender: defaultdict(list) for contender in contenders}
        for _ in range(STARTS):  # In turns, since the host's speed drifts.
            for contender in contenders:
                time_starts(contender, samples[contender])
        for round_number in range(ROUNDS):
            for contender in contenders:
                time_use(contender, samples[contender], first_step=STEPS + 1 + round_number * NEW_STEPS_A_ROUND)
        now, then = samples.values()
        print_ratios(now, then, commit)


if __name__ == "__main__":
    main(*sys.argv[1:])
