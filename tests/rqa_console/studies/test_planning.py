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
    """Plays a study through, with no runs made."""

    def __init__(self, text=STUDY, study=None, **overrides):
        self.study, self.runs = study or parse_study("mine", text, "mine.toml", overrides), []

    @property
    def plan(self):
        return Plan(self.study, Catalog(), self.runs)

    def end_ready(self, f1=lambda cell: 50.0, failing=lambda cell: False):
        for planned in (ready := self.plan.having("ready")):
            status = "failed" if failing(planned.cell) else "done"
            self.runs.append(
                Known(len(self.runs) + 1, planned.cell.fingerprint, status, True, scoring(f1(planned.cell)))
            )
        return [planned.cell for planned in ready]

    def play(self, **outcomes):
        return [cell for cells in iter(lambda: self.end_ready(**outcomes), []) for cell in cells]


def favour_low_rs_and_high_rd(cell):
    return 50 + {"rs": -1, "rd": 1}.get(cell.value("augment"), 0) * (cell.value("alpha") or 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_paper_takes_76_runs_whichever_settings_win(seed):
    history, luck = History(study=read_study("paper", Path(), {})), random.Random(seed)
    assert len(history.plan.runs) == 76

    cells = history.play(f1=lambda cell: luck.uniform(30, 60))

    assert Counter(cell.stage for cell in cells) == {
        **{"baseline": 1, "finetune": 1, "alpha": 20, "copies": 16},
        **{"reptile": 7, "reptile-finetune": 7, "reptile-augment": 24},
    }
    assert len(history.plan.having("done")) == len({cell.fingerprint for cell in cells}) == 76


def test_a_stage_waits_for_its_parent_and_then_for_each_winner():
    history = History()
    assert [cell.stage for cell in history.end_ready()] == ["base", "other"]
    assert {cell.stage for cell in history.end_ready(favour_low_rs_and_high_rd)} == {"edits"}
    last = [(cell.spec.augment, cell.spec.alpha, cell.spec.n_aug) for cell in history.end_ready()]
    assert last == [("rs", 0.1, 4), ("rd", 0.2, 4)]
    assert not history.plan.can_go_on


def test_a_failed_run_blocks_only_what_depends_on_it():
    history = History()
    history.play(failing=lambda cell: cell.value("augment") == "rs" and cell.value("alpha") == 0.2)
    unfinished = [
        (run.cell.stage, run.cell.spec.augment, run.state) for run in history.plan.runs if run.state != "done"
    ]
    assert unfinished == [("edits", "rs", "failed"), ("more", "rs", "blocked")]
    assert not history.plan.can_go_on


def test_weights_are_dropped_only_if_the_study_says_so_and_then_only_the_losers():
    history = History('keep_weights = "needed"\n' + STUDY)
    cells = history.play(f1=favour_low_rs_and_high_rd)
    dropped = [cell.name for cell in cells if cell.fingerprint in history.plan.weights_to_drop()]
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
    assert [cell.stage for cell in history.play()] == ["base", "more"]


def test_children_keep_their_parents_seed_and_a_winner_is_the_best_mean():
    history = History("[defaults]\nseed = [1, 2]\n" + STUDY)
    f1s = {(0.1, 1): 90, (0.1, 2): 10, (0.2, 1): 60, (0.2, 2): 60}
    cells = history.play(f1=lambda cell: f1s.get((cell.value("alpha"), cell.spec.seed), 0))
    assert len(cells) == 2 * 8
    assert all(parent.spec.seed == cell.spec.seed for cell in cells for parent in cell.parents)
    assert {cell.spec.alpha for cell in cells if cell.stage == "more"} == {0.2}


def test_overrides_reach_every_run_but_the_model_only_those_with_no_parent():
    cells = History(model=["tiny"], limit=[5], inner_steps=[2]).play()
    assert {cell.spec.limit for cell in cells} == {5}
    assert {cell.stage: cell.spec.model for cell in cells} == {
        "base": "tiny",
        "other": "tiny",
        "edits": None,
        "more": None,
    }
    assert cells[1].spec.inner_steps == 2
