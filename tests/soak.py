"""Kill workers, the dispatcher and followers at random moments, then check that no run was harmed.

python -m tests.soak [--runs 20] [--kills 100] [--seed 0]
"""

import argparse
import os
import random
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

from engine.events import Checkpointed, Ended, Started, Stepped
from rqa_console.lab import Lab
from rqa_console.lab.queue import wait_for_queue
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.workspace import journal
from tests.support.models import save_model
from tests.support.processes import kill_all, processes_of, spawn

ROLES = ["worker", "worker", "dispatcher", "follower"]


class Soak:
    def __init__(self, root, seed):
        self.root, self.random, self.lab = root, random.Random(seed), Lab(root)
        write_demo_data(root / "datasets")
        self.fields = {
            "model": save_model(root / "model", "distilbert"),
            "train": "demo/cooking_train",
            "val": "demo/cooking_val",
            "limit": 24,
            "batch_size": 8,
            "lr": 1e-3,
            "epochs": 30,
            "keep": "last",
            "checkpoint_seconds": 0.2,
        }
        self.follower = None

    def run(self, runs, kills):
        (unbroken,) = self.lab.wait(self.lab.submit("finetune", **self.fields))
        killed = Counter()
        for number in range(runs):
            run = self.lab.submit("finetune", **self.fields)
            while killed.total() < kills * (number + 1) // runs and self.lab.run(run).status != "done":
                killed.update(self.kill_one(run))
        while killed.total() < kills:  # The last run finished before it had had its share.
            run = self.lab.submit("finetune", **self.fields) if self.lab.run(run).status == "done" else run
            killed.update(self.kill_one(run))
        wait_for_queue(self.lab)
        self.lab.wait(*self.lab.resume(*self.lab.runs()))
        self.follower.kill()
        return killed, self.check(unbroken, submitted=run.id)

    def kill_one(self, run):
        """Half of the kills wait for training, or nearly all would land while torch loads."""
        self.lab.resume(*self.lab.runs(status=["interrupted"]))
        if self.follower is None or self.follower.poll() is not None:
            self.follower = spawn(
                "--workspace", self.root, "watch", stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
            )
        if self.random.random() < 0.5:
            while self.lab.run(run).active and not any(r.activity == "training" for r in self.lab.runs()):
                time.sleep(0.05)
        time.sleep(self.random.uniform(0, 0.8))
        role = self.random.choice(ROLES)
        with suppress(psutil.Error):
            victims = [psutil.Process(self.follower.pid)] if role == "follower" else processes_of(self.root, role)
            if victims and victims[0].status() != psutil.STATUS_ZOMBIE:
                victims[0].kill()
                return [role]
        return []

    def check(self, unbroken, submitted):
        runs = self.lab.runs()
        assert [(run.id, run.status) for run in runs] == [(n, "done") for n in range(1, submitted + 1)]
        assert len({(run.folder / "best/model.safetensors").read_bytes() for run in runs}) == 1
        for run in runs:
            check_one_worker_at_a_time(run)
            assert (run.results, self.lab.curves(run)) == (unbroken.results, self.lab.curves(unbroken))
        database = self.lab.workspace.database
        stored = rows_of(database)
        database.unlink()
        self.lab.runs()
        rebuilt = rows_of(database)
        assert stored == rebuilt, f"the rebuilt database differs in these rows: {sorted(set(stored) ^ set(rebuilt))}"
        return Counter(attempt.first_step > 0 for run in runs for attempt in self.lab.history(run).attempts[1:])


def check_one_worker_at_a_time(run):
    step = None
    for event in journal.read_from(run.folder / journal.JOURNAL, 0)[0]:
        if isinstance(event, Started):
            assert step is None, f"run {run.id} was started twice at once"
            step = event.step
        elif isinstance(event, Stepped | Checkpointed):
            step += isinstance(event, Stepped)
            assert event.step == step
        elif isinstance(event, Ended):
            step = None


def rows_of(database):
    with closing(sqlite3.connect(database)) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(sql.iterdump())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--runs", 20), ("--kills", 100), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    workspace = Path(tempfile.mkdtemp(prefix="rqa-soak-")).resolve()
    try:
        kills, resumes = Soak(workspace, options.seed).run(options.runs, options.kills)
    finally:
        kill_all(workspace)
    print(f"All checks passed in {workspace}. Killed: {dict(kills)}.")
    print(f"Resumed {resumes[True]} times from a checkpoint and {resumes[False]} times from the start.")
