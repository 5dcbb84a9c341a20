"""Time `rqa compare` on 100 runs of 382 questions, from command to result."""

import random
import statistics
import subprocess
import tempfile
import time

from rqa_console.lab import Lab
from tests.support.graded import graded_run
from tests.support.processes import RQA

RUNS, QUESTIONS, ROUNDS = 100, 382, 5


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        lab, chance = Lab(root), random.Random(0)
        for seed in range(RUNS):
            graded_run(lab.workspace, [chance.choice([0.0, 50.0, 100.0]) for _ in range(QUESTIONS)], seed=seed)
        command = [RQA, "--workspace", root, "compare", *(str(run.id) for run in lab.runs())]
        seconds = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
    print(f"median {statistics.median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}")


if __name__ == "__main__":
    main()
