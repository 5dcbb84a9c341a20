"""A seeded mix of kills, stops, cut and zeroed files, and commands at bad moments, with a check after every fault.

python -m tests.damage_soak [--faults 1000] [--seed 0]

It covers runs, exports, generated questions, studies of a plug-in's recipe, and syncs to TensorBoard and MLflow.
Its worker only pretends to train, so that it starts quickly. `tests/soak.py` kills real ones.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from engine.checksums import EXPORT_CHECKSUMS, verify
from engine.errors import RqaError
from engine.files import modification_stamp
from engine.model.source import find_model
from rqa_console.lab import Lab
from rqa_console.lab.data import read_data
from rqa_console.lab.queue import is_stranded, wait_for_queue
from rqa_console.lab.studying import started_plan
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.workspace.damage import damaged_runs
from rqa_console.workspace.run_folder import RunFolder
from tests.support.models import save_generator, save_model
from tests.support.processes import QUICK_WORKER, kill_all, processes_of
from tests.support.runs import until

STEPS = 30
FAULTS = {
    "kill": 4,
    "stop": 2,
    "cancel": 2,
    "damage_run": 7,
    "rm": 2,
    "gc": 1,
    "import": 2,
    "kill_export": 1,
    "gc_during_export": 1,
    "damage_export": 2,
    "damage_questions": 2,
    "edit_plugin": 1,
    "damage_study": 1,
    "cancel_study": 1,
    "kill_sync": 1,
    "tear_sync": 1,
}
"""How often each is tried. The method `do_NAME` makes the fault, and returns whether there was anything to hit."""
RUN_FILES = [
    "run.json",
    "events.jsonl",
    "checkpoint.safetensors",
    "best/model.safetensors",
    "best/tokenizer.json",
    "best.sha256",
    "signature",
]

PLUGIN_OFFSET = 5000
PLUGIN = """
from typing import ClassVar, Literal
from engine.spec import FinetuneSpec, Recipe

class ShiftedSpec(FinetuneSpec):
    recipe: Literal["shifted"] = "shifted"
    offset: ClassVar[int] = {offset}

RECIPES = [Recipe(ShiftedSpec, lambda spec, setup: None)]
"""
STUDY = """
[defaults]
train = "demo/cooking_train"
val = "demo/cooking_val"
max_steps = {steps}
seed = {seed}

[stages.first]
recipe = "shifted"
model = {model}
lr = [1e-5, 2e-5]

[stages.second]
recipe = "shifted"
from = {{ best = "first" }}
"""


def expected(run):
    """The value of a finished run's weights and of its F1. A run with an edited plug-in would have another."""
    offset = PLUGIN_OFFSET if run.recipe == "shifted" else 0
    return run.spec["seed"] + offset + STEPS * (STEPS + 1) // 2


def attempt(verb, *arguments, **options):
    """The verb's result, or None if it refused. Any error but a plain message ends the soak."""
    with suppress(RqaError):
        return verb(*arguments, **options)


@contextmanager
def in_a_process(verb, *arguments):
    """Run the verb in a process that can be killed. It is forked, since starting Python would take most of the time."""
    process = multiprocessing.get_context("fork").Process(target=verb, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.join()
    assert process.exitcode in (0, -signal.SIGKILL)


def weights_in(folder):
    """The distinct values of a model's weights, found as `--model FOLDER` finds them. None if it is refused."""
    found = attempt(find_model, str(folder))
    return found and set(load_file(found.folder / "model.safetensors")["weights"].tolist())


class DamageSoak:
    def __init__(self, root, seed):
        self.folder = root
        self.root = root / "main"
        self.random = random.Random(seed)
        self.lab = Lab(self.root, warn=lambda message: None, progress=False)
        self.other = Lab(root / "other", warn=lambda message: None)
        write_demo_data(self.root / "datasets")
        self.model = save_model(root / "model", "distilbert")
        self.generator = save_generator(root / "generator")
        self.plugin = root / "shifted.py"
        self.destinations = {"tensorboard": root / "board", "mlflow": f"sqlite:///{root}/mlflow.db"}

        self.done = Counter()
        self.checked = Counter()
        """How often each kind of outcome was compared with its right value."""
        self.results = {}
        self.harmed = set()
        """The runs that have had a file damaged."""
        self.unweighted = set()
        """The runs whose weights `gc` has removed."""
        self.exports = {}
        """The right weights of each export that is whole and undamaged."""
        self.study_number = 0
        self.study_is_harmed = False

    def run(self, faults):
        while self.done.total() < faults:
            self.keep_busy()
            time.sleep(self.random.uniform(0, 0.5))
            (fault,) = self.random.choices(list(FAULTS), FAULTS.values())
            with suppress(psutil.Error):  # The process that it was aimed at has ended.
                if getattr(self, f"do_{fault}")():
                    self.done[fault] += 1
            self.check()
        self.finish()
        return self.done

    def keep_busy(self):
        self.lab.restart_queue()
        runs = self.lab.runs()
        for run in runs:
            if not run.study and (run.status in ("interrupted", "cancelled") or is_stranded(self.lab, run)):
                attempt(self.lab.resume, run)
        if self.random.random() < 0.15:
            self.carry_study_on()
        if sum(run.active for run in runs) >= 2:
            return
        seed = self.random.randrange(1000)
        if self.random.random() < 0.2:
            self.generate(seed)
        else:
            data = {"train": "demo/cooking_train", "val": "demo/cooking_val"}
            self.lab.submit("finetune", model=self.model, **data, max_steps=STEPS, seed=seed)

    # Processes

    def a_process(self):
        role = self.random.choice(["worker", "worker", "dispatcher"])
        return next(iter(processes_of(self.root, role)), None)

    def do_kill(self):
        process = self.a_process()
        if process:
            process.send_signal(self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        return process

    def do_stop(self):
        process = self.a_process()
        if process:
            process.suspend()
            stopped = [run for run in self.lab.runs(status="running") if run.pid == process.pid]
            if stopped and self.random.random() < 0.5:
                assert not self.lab.cancel(*stopped, force=True)[0].active
            with suppress(psutil.Error):
                process.resume()
        return process

    def do_cancel(self):
        active = self.lab.runs(status=["running", "queued"])
        return active and attempt(self.lab.cancel, active[0])

    # Runs and their files

    def a_run(self):
        """One of the last few, which may still be active, or of the last 30."""
        runs = self.lab.runs()[-self.random.choice([3, 30]) :]
        return self.random.choice(runs) if runs else None

    def a_finished_run(self, *recipes):
        """A recent one that is unharmed and has its weights."""
        runs = self.lab.runs(status="done", recipe=recipes)
        whole = [run for run in runs if run.id not in self.harmed and (run.folder / "best").is_dir()]
        return self.random.choice(whole[-10:]) if whole else None

    def damage(self, path):
        """Cut the file short, or zero a part of it. Returns whether that changed it."""
        with suppress(FileNotFoundError), path.open("r+b") as file:
            content = file.read()
            if not content:
                return False
            start = self.random.randrange(len(content))
            if self.random.random() < 0.5:
                # Half of the cuts leave whole lines, which are the hardest to notice.
                file.truncate(self.random.choice([start, content.rfind(b"\n", 0, start) + 1]))
                return True
            zeroed = content[start : start + 300]
            file.seek(start)
            file.write(bytes(len(zeroed)))
            return any(zeroed)
        return False

    def do_damage_run(self):
        run = self.a_run()
        name = self.random.choice([*RUN_FILES, None])
        if not run or not name:
            return self.damage(self.lab.workspace.id_counter)
        if not self.damage(run.folder / name):
            return False
        if run.status == "done" and name.startswith("best") and run.id not in self.harmed:
            assert weights_in(run.folder / "best") is None, run.id
            assert attempt(self.lab.export_model, run, self.folder / "refused") is None, run.id
            self.checked["damaged weights refused"] += 1
        self.harmed.add(run.id)
        return True

    def do_rm(self):
        run = self.a_run()
        if run:
            self.remove(run)
        return run

    def remove(self, run):
        if attempt(self.lab.remove, run):
            assert not run.folder.exists()
            assert not self.lab.runs(ids=[run.id])
            self.results.pop(run.id, None)

    def do_gc(self):
        if run := self.a_run():
            attempt(self.lab.label, run, tag="keep")
        for item in self.lab.collect(self.lab.garbage(weights=True)):
            if item.run:
                assert (item.run.status == "done" and "keep" not in item.run.tags) or item.run.id in self.harmed
                self.unweighted.add(item.run.id)
        return True

    def do_import(self):
        source = self.a_run()
        if not source:
            return False
        with suppress(OSError):  # A worker may replace a file while it is copied.
            for run, _ in attempt(self.other.import_runs, source.folder) or ():
                assert not run.active
                if run.status == "done" and run.recipe != "generate" and source.id not in self.harmed:
                    assert run.f1 == expected(run)
        return True

    # Exports

    @contextmanager
    def exporting(self, run):
        """Start an export. Gives its process and its folder once it has begun to copy, or has ended."""
        target = self.root / "exports" / f"model-{self.random.getrandbits(32)}"
        with in_a_process(self.lab.export_model, run, target) as process:
            while process.is_alive() and not any(target.parent.glob(f".{target.name}.*")):
                time.sleep(0.001)
            yield process, target
        assert target.exists() or process.exitcode
        if target.exists():
            assert (target / "README.md").exists()
            assert weights_in(target) == {expected(run)}
            self.exports[target] = {expected(run)}
            self.checked["exports whole"] += 1

    def do_kill_export(self):
        run = self.a_finished_run("finetune", "shifted")
        if not run:
            return False
        with self.exporting(run) as (process, target):
            time.sleep(self.random.uniform(0, 0.02))
            process.kill()
        self.lab.collect(self.lab.garbage())
        assert not list(target.parent.glob(".*"))
        return process.exitcode

    def do_gc_during_export(self):
        run = self.a_finished_run("finetune", "shifted")
        if not run:
            return False
        # The lock is taken first, because an export that was stopped while it held the lock would block `gc`.
        with self.exporting(run) as (process, target), self.lab.workspace.locked():
            if not process.is_alive():
                return False
            os.kill(process.pid, signal.SIGSTOP)
            try:
                was_under_way = not target.exists()
                self.do_gc()
            finally:
                os.kill(process.pid, signal.SIGCONT)
        return was_under_way

    def do_damage_export(self):
        run = self.a_finished_run("finetune", "shifted")
        if not run:
            return False
        target = self.lab.export_model(run, self.folder / "damaged-export")
        assert weights_in(target) == {expected(run)}
        is_damaged = self.damage(target / self.random.choice(["model.safetensors", EXPORT_CHECKSUMS]))
        if is_damaged:
            assert weights_in(target) is None
            self.checked["damaged exports refused"] += 1
        shutil.rmtree(target)
        return is_damaged

    # Generated questions

    def generate(self, seed):
        return self.lab.generate("demo/cooking_train", model=self.model, generator=str(self.generator), seed=seed)

    def check_questions(self, run):
        """Returns whether the run gave its questions. If it did, they are the right ones."""
        output = self.folder / "questions.json"
        if attempt(self.lab.save_generated, run, output) is None:
            return False
        questions = [example.question for example in read_data(self.lab, output)[0].examples]
        assert questions == [f"Who built mill {number} of {run.spec['seed']}?" for number in range(20)]
        self.checked["question files right"] += 1
        return True

    def do_damage_questions(self):
        run = self.a_finished_run("generate")
        if not run:
            return False
        assert self.check_questions(run)
        file = run.folder / "best/questions.json"
        if self.random.random() < 0.5:
            file.write_text(file.read_text().replace("mill", "hill"))  # It is still valid JSON.
        else:
            self.damage(file)
        self.harmed.add(run.id)
        assert not self.check_questions(run)
        assert attempt(read_data, self.lab, file) is None
        assert self.generate(run.spec["seed"]).id != run.id
        self.checked["damaged questions refused"] += 1
        return True

    # Studies of a plug-in's recipe. One is under way at a time.

    @property
    def study(self):
        return f"study{self.study_number}"

    def study_progress(self):
        return self.lab.studies().get(self.study)

    def carry_study_on(self):
        """Start the next study if this one is complete. Otherwise, do what rqa's messages advise, and run it again."""
        progress = self.study_progress()
        if progress and progress.complete and self.check_study():
            self.study_number += 1
            self.study_is_harmed = False
        file = self.root / f"{self.study}.toml"
        file.write_text(STUDY.format(steps=STEPS, seed=self.study_number, model=json.dumps(str(self.model))))
        self.plugin.write_text(PLUGIN.format(offset=PLUGIN_OFFSET))

        harmed_runs = [run for run in self.lab.runs(study=self.study) if run.id in self.harmed]
        if harmed_runs or self.study_is_harmed:
            attempt(self.lab.cancel_study, self.study)
            for run in harmed_runs:
                self.remove(run)
        with mock.patch.dict(os.environ, RQA_PLUGINS=str(self.plugin)):
            try:
                self.lab.run_study(file)
            except RqaError as error:
                assert self.study_is_harmed or harmed_runs, error
                (self.lab.workspace.studies / f"{self.study}.definition.json").unlink(missing_ok=True)

    def check_study(self):
        """Returns whether a study that was complete still is. It may have lost a run to a fault since."""
        plan = attempt(started_plan, self.lab, self.study)
        assert plan or self.study_is_harmed
        if not plan or not plan.is_complete:
            return False
        runs = self.lab.find([planned.result for planned in plan.statuses.values()])
        if not self.harmed.isdisjoint(run.id for run in runs):
            return False
        assert [(run.status, run.f1) for run in runs] == [("done", expected(run)) for run in runs]
        assert len(runs) == 3
        assert self.lab.report_study(self.study).as_dict()
        self.checked["studies complete"] += 1
        return True

    def do_edit_plugin(self):
        if not self.study_progress():
            return False
        self.plugin.write_text(self.random.choice([PLUGIN.format(offset=0), "raise SystemExit"]))
        return True

    def do_damage_study(self):
        files = [*self.lab.workspace.studies.glob(f"{self.study}.*"), *self.lab.workspace.plugins.glob("*.py")]
        is_damaged = bool(files) and self.damage(self.random.choice(sorted(files)))
        self.study_is_harmed |= is_damaged
        return is_damaged

    def do_cancel_study(self):
        progress = self.study_progress()
        if not progress or not progress.active:
            return False
        self.lab.cancel_study(self.study)
        assert not self.study_progress().active
        return True

    # Trackers

    def runs_to_sync(self):
        return [run for run in self.lab.runs()[-8:] if run.id not in self.harmed]

    def sync_and_check(self, tracker, runs):
        """After a sync, the tracker has each step of a finished run once, and calls no other run finished."""
        before = self.lab.find(runs)
        self.lab.sync(tracker, self.destinations[tracker], *runs)
        for run, after in zip(before, self.lab.find(runs), strict=True):
            if not run.step or run.recipe == "generate":
                continue
            losses, is_finished = getattr(self, f"read_{tracker}")(run)
            assert not is_finished or after.status == "done", run.id
            if run.status == "done":
                assert is_finished, run.id
                assert [step for step, _ in losses] == list(range(1, STEPS + 1)), run.id
                assert all(abs(loss - 1 / step) < 1e-6 for step, loss in losses), run.id
                self.checked[f"curves right in {tracker}"] += 1

    def read_tensorboard(self, run):
        (folder,) = self.destinations["tensorboard"].glob(f"{run.id:04d}-*")
        reader = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
        tags = reader.Tags()["scalars"]
        losses = sorted((one.step, one.value) for one in reader.Scalars("loss")) if "loss" in tags else []
        return losses, "result/val/f1" in tags

    def read_mlflow(self, run):
        from mlflow import MlflowClient

        client = MlflowClient(self.destinations["mlflow"])
        experiment = client.get_experiment_by_name(self.root.name).experiment_id
        (theirs,) = client.search_runs([experiment], f"tags.`rqa.uuid` = '{run.record.uuid}'")
        history = client.get_metric_history(theirs.info.run_id, "loss")
        return sorted((one.step, one.value) for one in history), theirs.info.status == "FINISHED"

    def do_kill_sync(self):
        """Kill a sync just after it has begun to write."""
        runs = self.runs_to_sync()
        if not any(run.step for run in runs):
            return False
        tracker = self.random.choice(list(self.destinations))

        def written():
            files = self.folder.glob("board/*/*" if tracker == "tensorboard" else "*mlflow.db*")
            return {file: modification_stamp(file) for file in files}

        before = written()
        with in_a_process(self.lab.sync, tracker, self.destinations[tracker], *runs) as process:
            while process.is_alive() and written() == before:
                time.sleep(0.002)
            time.sleep(self.random.uniform(0, 0.05 if tracker == "mlflow" else 0.002))
            process.kill()
        self.sync_and_check(tracker, runs)
        return process.exitcode

    def do_tear_sync(self):
        """Cut off the end of a run's latest TensorBoard file, as a power cut would."""
        runs = [run for run in self.runs_to_sync() if run.step]
        if not runs:
            return False
        run = self.random.choice(runs)
        self.sync_and_check("tensorboard", [run])
        file = max(self.destinations["tensorboard"].glob(f"{run.id:04d}-*/*"))
        os.truncate(file, self.random.randrange(file.stat().st_size + 1))
        self.sync_and_check("tensorboard", runs)
        return True

    # Checks

    def check(self):
        """No wrong result, ever. And no run that was left unharmed has lost its own."""
        runs = {run.id: run for run in self.lab.runs()}
        for run in runs.values():
            if run.status == "done" and run.results:
                assert run.f1 == self.results.setdefault(run.id, expected(run)), run.id
            if run.status == "failed" and run.id not in self.harmed:
                assert self.failed_for_another(run), (run.id, run.error)
        for run_id in self.results.keys() - self.harmed:
            assert (runs[run_id].status, runs[run_id].f1) == ("done", self.results[run_id])
            assert (runs[run_id].folder / "best").is_dir() or run_id in self.unweighted

    def failed_for_another(self, run):
        """Whether a study's run failed because of a fault in its plug-in's copy or in its parent, and says so."""
        if "plug-in" in run.error:
            return self.done["damage_study"] > 0
        named = [f"un {parent}" in run.error or f"/{parent:04d}-" in run.error for parent in run.parents]
        return any(named)

    def finish(self):
        for _ in range(2):
            for run in self.lab.runs():
                if not run.study:
                    attempt(self.lab.resume, run)
            wait_for_queue(self.lab)
        self.finish_study()
        until(lambda: not processes_of(self.root, "worker"))
        self.check()

        for run in self.lab.runs():
            assert not run.active or (run.study and is_stranded(self.lab, run)), run.id
            if run.id not in self.harmed:
                self.check_unharmed(run)
        for folder, weights in self.exports.items():
            assert weights_in(folder) == weights
        for error in damaged_runs(self.lab.workspace):
            assert any(f"runs/{run_id:04d}-" in error.cause for run_id in self.harmed), error
        for log in [*self.root.glob("runs/*/log.txt"), *self.root.glob(".rqa/*.log")]:
            assert "Traceback" not in log.read_text(errors="replace"), log
        self.lab.workspace.database.unlink()
        self.check()

    def finish_study(self):
        """Whatever befell the last study, a few rounds of rqa's own advice complete it."""
        for _ in range(4):
            progress = self.study_progress()
            if progress and progress.complete and self.check_study():
                return
            self.carry_study_on()
            wait_for_queue(self.lab)
        raise AssertionError(f"{self.study} cannot be completed: {self.study_progress()}")

    def check_unharmed(self, run):
        assert run.status == RunFolder(run.id, run.folder).status(), run.id
        assert run.status == "done" or run.study, run.id  # A study may have put another run in its place.
        if run.status != "done" or run.id in self.unweighted:
            return
        verify(run.folder / "best")
        if run.recipe == "generate":
            assert self.check_questions(run), run.id
        else:
            assert weights_in(run.folder / "best") == {expected(run)}, run.id


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="rqa-soak-")).resolve()
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": QUICK_WORKER, "XDG_CONFIG_HOME": str(folder)}
    soak = DamageSoak(folder, options.seed)
    print(f"In {folder}", flush=True)
    began = time.monotonic()
    try:
        soak.run(options.faults)
    finally:
        kill_all(soak.root)
        print(f"{soak.done.total()} faults in {time.monotonic() - began:.0f} s: {dict(soak.done)}.")
    print(f"All checks passed: {dict(soak.checked)}.")
    print(f"{len(soak.results)} results were kept, {len(soak.results.keys() - soak.harmed)} of them of unharmed runs.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
