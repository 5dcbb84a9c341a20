"""A seeded mix of kills, stops, cut and zeroed files, `rm`, `gc` and `import`, with a check after every fault.

python -m tests.damage_soak [--faults 1000] [--seed 0]

Its worker only pretends to train, so that it starts quickly. `tests/soak.py` kills real ones.
"""

import argparse
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from safetensors.numpy import load_file

from engine.checksums import verify
from engine.errors import RqaError
from rqa_console.lab import Lab
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.workspace.damage import damaged_runs
from rqa_console.workspace.run_folder import RunFolder
from tests.support.models import save_model
from tests.support.processes import QUICK_WORKER, kill_all, processes_of
from tests.support.runs import until

STEPS = 30
FAULTS = ["kill", "kill", "stop", "cancel", "cut", "cut", "zero", "zero", "rm", "gc", "import"]
DAMAGED = ["run.json", "events.jsonl", "checkpoint.safetensors", "best/model.safetensors", "best.sha256", "signature"]


def expected(run):
    return run.spec["seed"] + STEPS * (STEPS + 1) // 2


class DamageSoak:
    def __init__(self, root, seed):
        self.root, self.random = root / "main", random.Random(seed)
        self.lab, self.other = (Lab(folder, warn=lambda message: None) for folder in (self.root, root / "other"))
        write_demo_data(self.root / "datasets")
        data = {"train": "demo/cooking_train", "val": "demo/cooking_val"}
        self.fields = {"model": save_model(root / "model", "distilbert"), **data, "max_steps": STEPS}
        self.results, self.harmed, self.unweighted, self.done = {}, set(), set(), Counter()

    def run(self, faults):
        while self.done.total() < faults:
            self.keep_busy()
            time.sleep(self.random.uniform(0, 0.5))
            fault = self.random.choice(FAULTS)
            with suppress(psutil.Error):
                self.done.update([fault] * bool(getattr(self, f"do_{fault}")()))
            self.check()
        self.finish()
        return self.done

    def keep_busy(self):
        self.lab.restart_queue()
        runs = self.lab.runs()
        for run in runs:
            if run.status in ("interrupted", "cancelled") or self.lab.is_stranded(run):
                self.attempt(self.lab.resume, run)
        if sum(run.active for run in runs) < 2:
            self.lab.submit("finetune", **self.fields, seed=self.random.randrange(1000))

    def attempt(self, verb, *arguments):
        """Any error but a plain message ends the soak."""
        with suppress(RqaError):
            return verb(*arguments)

    def a_process(self):
        return next(iter(processes_of(self.root, self.random.choice(["worker", "worker", "dispatcher"]))), None)

    def a_run(self):
        return self.random.choice(self.lab.runs()[-self.random.choice([3, 30]) :])

    def do_kill(self):
        return (process := self.a_process()) and not process.send_signal(
            self.random.choice([signal.SIGKILL, signal.SIGTERM])
        )

    def do_stop(self):
        if process := self.a_process():
            process.suspend()
            stopped = [run for run in self.lab.runs(status="running") if run.pid == process.pid]
            if stopped and self.random.random() < 0.5:
                assert not self.lab.cancel(*stopped, force=True)[0].active
            with suppress(psutil.Error):
                process.resume()
        return process

    def do_cancel(self):
        return (active := self.lab.runs(status=["running", "queued"])) and self.attempt(self.lab.cancel, active[0])

    def do_cut(self):
        return self.damage(lambda file, size: file.truncate(self.random.randrange(size)))

    def do_zero(self):
        return self.damage(
            lambda file, size: (
                file.seek(start := self.random.randrange(size)),
                file.write(bytes(min(300, size - start))),
            )
        )

    def damage(self, how):
        run, name = self.a_run(), self.random.choice([*DAMAGED, None])
        path = run.folder / name if name else self.lab.workspace.id_counter
        with suppress(FileNotFoundError, ValueError), path.open("r+b") as file:
            how(file, file.seek(0, os.SEEK_END))
            self.harmed |= {run.id} if name else set()
            return True
        return False

    def do_rm(self):
        run = self.a_run()
        if self.attempt(self.lab.remove, run):
            assert not run.folder.exists()
            self.results.pop(run.id, None)
        return True

    def do_gc(self):
        self.attempt(lambda: self.lab.label(self.a_run(), tag="keep"))
        for item in self.lab.collect(self.lab.garbage(weights=True)):
            assert (
                not item.run
                or (item.run.status == "done" and "keep" not in item.run.tags)
                or item.run.id in self.harmed
            )
            self.unweighted |= {item.run.id} if item.run else set()
        return True

    def do_import(self):
        with suppress(OSError):  # A worker may replace a file while it is copied.
            source = self.a_run()
            for run, _ in self.attempt(self.other.import_runs, source.folder) or ():
                assert not run.active
                assert run.status != "done" or run.f1 == expected(run) or source.id in self.harmed
        return True

    def check(self):
        """No wrong result, ever. And no run that was left unharmed has lost its own."""
        runs = {run.id: run for run in self.lab.runs()}
        for run in runs.values():
            if run.status == "done" and run.results:
                assert run.f1 == self.results.setdefault(run.id, expected(run)), run.id
            assert run.status != "failed" or run.id in self.harmed, (run.id, run.error)
        for run_id in self.results.keys() - self.harmed:
            assert (runs[run_id].status, runs[run_id].f1) == ("done", self.results[run_id])
            assert (runs[run_id].folder / "best").is_dir() or run_id in self.unweighted

    def finish(self):
        for _ in range(2):
            for run in self.lab.runs():
                self.attempt(self.lab.resume, run)
            self.lab.wait_for_queue()
        until(lambda: not processes_of(self.root, "worker"))
        self.check()
        for run in self.lab.runs():
            assert not run.active
            assert (run.status == RunFolder(run.id, run.folder).status() == "done") or run.id in self.harmed
            # Weights that pass their checksum are the right ones.
            if run.status == "done" and (run.folder / "best").exists() and run.id not in self.harmed:
                verify(run.folder / "best")
                assert (load_file(run.folder / "best/model.safetensors")["weights"] == expected(run)).all()
        for error in damaged_runs(self.lab.workspace):
            assert any(f"runs/{run_id:04d}-" in error.cause for run_id in self.harmed), error
        for log in [*self.root.glob("runs/*/log.txt"), *self.root.glob(".rqa/*.log")]:
            assert "Traceback" not in log.read_text(errors="replace"), log
        self.lab.workspace.database.unlink()
        self.check()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--faults", 1000), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="rqa-soak-")).resolve()
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": QUICK_WORKER, "XDG_CONFIG_HOME": str(folder)}
    soak = DamageSoak(folder, options.seed)
    print(f"In {folder}", flush=True)
    try:
        faults = soak.run(options.faults)
    finally:
        kill_all(soak.root)
    print(f"All checks passed. Faults: {dict(faults)}.")
    print(f"{len(soak.results)} results were kept, {len(soak.results.keys() - soak.harmed)} of them of unharmed runs.")
    shutil.rmtree(folder)
