"""Which runs a study queues, and which weights it keeps, as its runs end."""

import random
from collections import Counter
from pathlib import Path

import pytest

from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from rqa_console.studies.sources import read_study
from tests.support.graded import scoring

STUDY = """
[stages.base]
recipe = "baseline"

[stages.other]
recipe = "reptile"

[stages.edits]
recipe = "finetune"
from = "base"
augment = ["rs", "rd"]
alpha = [0.1, 0.2]

[stages.more]
recipe = "finetune"
from = "base"
settings = { best = "edits", per = "augment" }
n_aug = [1, 4]
"""


class History:
    """Plays a study through with made-up results, and without running anything."""

    def __init__(self, text=STUDY, study=None, **overrides):
        self.study = study or parse_study("mine", text, "mine.toml", overrides)
        self.runs = []

    @property
    def plan(self):
        return Plan(self.study, Catalog(), self.runs)

    def end_ready(self, f1=lambda run: 50.0, failing=lambda run: False):
        """End each planned run that is ready, as done with its `f1` or as failed. Returns those planned runs."""
        ready = [status.planned_run for status in self.plan.having("ready")]
        for run in ready:
            status = "failed" if failing(run) else "done"
            self.runs.append(Known(len(self.runs) + 1, run.fingerprint, status, True, scoring(f1(run))))
        return ready

    def play(self, **outcomes):
        """Call `end_ready` until no run is ready. Returns all the planned runs that were ended."""
        ended = []
        while ready := self.end_ready(**outcomes):
            ended += ready
        return ended


def favour_low_rs_and_high_rd(run):
    direction = {"rs": -1, "rd": 1}.get(run.value("augment"), 0)
    return 50 + direction * (run.value("alpha") or 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_paper_takes_76_runs_whichever_settings_win(seed):
    history = History(study=read_study("paper", Path(), {}))
    luck = random.Random(seed)
    assert len(history.plan.runs) == 76

    runs = history.play(f1=lambda run: luck.uniform(30, 60))

    assert Counter(run.stage for run in runs) == {
        "baseline": 1,
        "finetune": 1,
        "alpha": 20,
        "copies": 16,
        "reptile": 7,
        "reptile-finetune": 7,
        "reptile-augment": 24,
    }
    assert len(history.plan.having("done")) == len({run.fingerprint for run in runs}) == 76


def test_a_stage_waits_for_its_parent_and_then_for_each_winner():
    history = History()
    assert [run.stage for run in history.end_ready()] == ["base", "other"]
    assert {run.stage for run in history.end_ready(favour_low_rs_and_high_rd)} == {"edits"}
    last = [(run.spec.augment, run.spec.alpha, run.spec.n_aug) for run in history.end_ready()]
    assert last == [("rs", 0.1, 4), ("rd", 0.2, 4)]
    assert not history.plan.can_go_on


def test_a_failed_run_blocks_only_what_depends_on_it():
    history = History()
    history.play(failing=lambda run: run.value("augment") == "rs" and run.value("alpha") == 0.2)
    unfinished = [
        (status.planned_run.stage, status.planned_run.spec.augment, status.state)
        for status in history.plan.runs
        if status.state != "done"
    ]
    assert unfinished == [("edits", "rs", "failed"), ("more", "rs", "blocked")]
    assert not history.plan.can_go_on


def test_weights_are_dropped_only_if_the_study_says_so_and_then_only_the_losers():
    history = History('keep_weights = "needed"\n' + STUDY)
    runs = history.play(f1=favour_low_rs_and_high_rd)
    dropped = [run.name for run in runs if run.fingerprint in history.plan.weights_to_drop()]
    assert dropped == ["edits-rs-alpha0.2", "edits-rd-alpha0.1", "more-rs-alpha0.1-n_aug4", "more-rd-alpha0.2-n_aug4"]

    keeping = History()
    keeping.play()
    assert not keeping.plan.weights_to_drop()


def test_a_run_whose_weights_are_gone_is_repeated_only_for_a_child():
    history = History()
    history.play()
    history.runs = [run._replace(has_weights=False) for run in history.runs]
    assert not history.plan.having("ready")

    history.runs.pop()
    assert [run.stage for run in history.play()] == ["base", "more"]


def test_children_keep_their_parents_seed_and_a_winner_is_the_best_mean():
    history = History("[defaults]\nseed = [1, 2]\n" + STUDY)
    f1s = {(0.1, 1): 90, (0.1, 2): 10, (0.2, 1): 60, (0.2, 2): 60}
    runs = history.play(f1=lambda run: f1s.get((run.value("alpha"), run.spec.seed), 0))
    assert len(runs) == 2 * 8
    assert all(parent.spec.seed == run.spec.seed for run in runs for parent in run.parents)
    assert {run.spec.alpha for run in runs if run.stage == "more"} == {0.2}


def test_overrides_reach_every_run_but_the_model_only_those_with_no_parent():
    runs = History(model=["tiny"], limit=[5], inner_steps=[2]).play()
    assert {run.spec.limit for run in runs} == {5}
    assert {run.stage: run.spec.model for run in runs} == {
        "base": "tiny",
        "other": "tiny",
        "edits": None,
        "more": None,
    }
    assert runs[1].spec.inner_steps == 2
