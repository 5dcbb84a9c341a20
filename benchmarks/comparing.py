"""Time `rqa compare` from command to result, beside an earlier commit: `python -m benchmarks.comparing [COMMIT]`."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from engine import events
from engine.evaluation.metrics import grade
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from tests.support.data import demo_words
from tests.support.runs import queued_run, started

REPOSITORY = Path(__file__).parents[1]
RELEASE = "5696de3"
CASES = [(2, 50_000), (100, 1_000)]
"""Runs, and the questions of each. Both make 100,000 predictions."""
WORDS_IN_A_PASSAGE, QUESTIONS_ON_A_PASSAGE, ROUNDS = 120, 5, 3


def write_run(workspace: Workspace, number: int, questions: int) -> None:
    """Each run answers a little better than the last, so that there are differences to explain."""
    text, luck, words = random.Random(0), random.Random(number + 1), demo_words()
    run = queued_run(workspace, f"run{number}x", lr=(number + 1) * 1e-5, keep="last")
    new, f1s = list(started()), []
    for first in range(0, questions, QUESTIONS_ON_A_PASSAGE):
        passage = text.choices(words, k=WORDS_IN_A_PASSAGE)
        asked = []
        for position in range(first, first + QUESTIONS_ON_A_PASSAGE):
            start = text.randrange(WORDS_IN_A_PASSAGE - 5)
            gold = " ".join(passage[start : start + text.randint(1, 4)])
            question = " ".join([text.choice(["what", "who", "when"]), *text.choices(words, k=8)])
            shift = 0 if luck.random() < 0.6 + 0.05 * min(number, 5) else luck.choice([-1, 1, -30])
            said = " ".join(passage[start + shift : start + shift + len(gold.split())])
            f1, em = grade(said, [gold])
            f1s.append(f1)
            predictions = {"exact": {"text": said, "start": 0, "f1": f1, "em": em}}
            place = {"position": position, "id": str(position), "spans": []}
            asked.append(place | {"question": question, "answers": [gold], "predictions": predictions})
        new.append(events.Answered("val", "data", " ".join(passage), asked))
    score = {"split": "val", "dataset": "all", "decoder": "exact", "f1": fmean(f1s), "em": 0.0, "n": questions}
    new += [events.Scored(3, [score]), events.Ended("done")]
    with run.journal.open("ab") as file:
        file.writelines(map(journal.line_of, new))


def seconds_of(source: Path, root: Path, *arguments: str) -> float:
    command = [sys.executable, "-P", "-m", "rqa_console", "--workspace", str(root), *arguments]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONPATH": str(source)})
    return time.perf_counter() - began


def main(commit: str = RELEASE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder, "source")
        archive = Path(folder, "source.tar")
        subprocess.run(["git", "-C", str(REPOSITORY), "archive", "-o", str(archive), commit], check=True)
        shutil.unpack_archive(archive, earlier)
        for runs, questions in CASES:
            roots = {
                source: Path(folder, f"{runs} {name}") for name, source in (("now", REPOSITORY), ("then", earlier))
            }
            roots[REPOSITORY].mkdir()
            for number in range(runs):
                write_run(Workspace.at(roots[REPOSITORY]), number, questions)
            shutil.copytree(roots[REPOSITORY], roots[earlier])
            seconds = {source: [] for source in roots}
            for source, root in roots.items():
                seconds_of(source, root, "ls")  # Each builds its own database, which is not timed.
            for _ in range(ROUNDS):  # In turns, since the host's speed drifts.
                for source, root in roots.items():
                    seconds[source].append(seconds_of(source, root, "compare", *map(str, range(1, runs + 1))))
            now, then = (statistics.median(seconds[source]) for source in (REPOSITORY, earlier))
            print(f"{runs} runs of {questions:,} questions: {now:.2f} s, {then:.2f} s in {commit}, {now / then:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
