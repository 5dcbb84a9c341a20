"""Time `rqa compare` from command to result, beside an earlier commit: `python -m benchmarks.comparing [COMMIT]`."""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.earlier_commit import RELEASE, REPOSITORY, RQA, environment_for, unpack_commit
from engine import events
from engine.evaluation.metrics import grade
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from tests.support.data import demo_words
from tests.support.runs import queued_run, started

CASES = [(2, 50_000), (100, 1_000)]
"""Runs, and the questions of each. Both make 100,000 predictions."""
WORDS_IN_A_PASSAGE = 120
QUESTIONS_ON_A_PASSAGE = 5
ROUNDS = 3


def write_run(workspace: Workspace, number: int, questions: int) -> None:
    """Write a finished run with made-up answers. Each is a little better than the last, so that runs differ."""
    text_random = random.Random(0)
    answer_random = random.Random(number + 1)
    words = demo_words()
    run = queued_run(workspace, f"run{number}x", lr=(number + 1) * 1e-5, keep="last")
    run_events = list(started())
    f1s = []
    for first in range(0, questions, QUESTIONS_ON_A_PASSAGE):
        passage = text_random.choices(words, k=WORDS_IN_A_PASSAGE)
        asked = []
        for position in range(first, first + QUESTIONS_ON_A_PASSAGE):
            start = text_random.randrange(WORDS_IN_A_PASSAGE - 5)
            gold = " ".join(passage[start : start + text_random.randint(1, 4)])
            question = " ".join([text_random.choice(["what", "who", "when"]), *text_random.choices(words, k=8)])
            is_right = answer_random.random() < 0.6 + 0.05 * min(number, 5)
            shift = 0 if is_right else answer_random.choice([-1, 1, -30])
            predicted = " ".join(passage[start + shift : start + shift + len(gold.split())])
            f1, em = grade(predicted, [gold])
            f1s.append(f1)
            predictions = {"exact": {"text": predicted, "start": 0, "f1": f1, "em": em}}
            place = {"position": position, "id": str(position), "spans": []}
            asked.append(place | {"question": question, "answers": [gold], "predictions": predictions})
        run_events.append(events.Answered("val", "data", " ".join(passage), asked))
    score = {"split": "val", "dataset": "all", "decoder": "exact", "f1": fmean(f1s), "em": 0.0, "n": questions}
    run_events += [events.Scored(3, [score]), events.Ended("done")]
    with run.journal.open("ab") as file:
        file.writelines(map(journal.line_of, run_events))


def time_command(source: Path, root: Path, *arguments: str) -> float:
    """The seconds that an rqa command takes in the workspace `root`, with the code in the folder `source`."""
    command = [*RQA, "--workspace", str(root), *arguments]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment_for(source))
    return time.perf_counter() - began


def main(commit: str = RELEASE) -> None:
    """For each case, print how long `rqa compare` takes with this checkout and with `commit`."""
    with tempfile.TemporaryDirectory() as folder:
        earlier = unpack_commit(commit, Path(folder))
        for runs, questions in CASES:
            roots = {REPOSITORY: Path(folder, f"{runs} now"), earlier: Path(folder, f"{runs} then")}
            roots[REPOSITORY].mkdir()
            for number in range(runs):
                write_run(Workspace.at(roots[REPOSITORY]), number, questions)
            shutil.copytree(roots[REPOSITORY], roots[earlier])
            seconds = {source: [] for source in roots}
            for source, root in roots.items():
                time_command(source, root, "ls")  # Each builds its own database, which is not timed.
            for _ in range(ROUNDS):  # In turns, since the host's speed drifts.
                for source, root in roots.items():
                    seconds[source].append(time_command(source, root, "compare", *map(str, range(1, runs + 1))))
            now, then = (statistics.median(seconds[source]) for source in (REPOSITORY, earlier))
            print(f"{runs} runs of {questions:,} questions: {now:.2f} s, {then:.2f} s in {commit}, {now / then:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
