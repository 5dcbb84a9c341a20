"""Searches, planned from made-up results, and then run."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from rqa_console.lab.studying import started_plan
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from rqa_console.studies.search import Range
from tests.support.graded import scoring
from tests.support.processes import processes_of
from tests.support.runs import until

RATES = "lr = { log = [1e-6, 1e-1] }"


def search_study(search=f"trials = 8, {RATES}", extra_toml="", **overrides):
    """A study whose stage `tune` has this `search`. `extra_toml` is added to the end of the file."""
    text = f'[stages.tune]\nrecipe = "finetune"\nmodel = "a/b"\nsearch = {{ {search} }}\n{extra_toml}'
    return parse_study("s", text, "s.toml", overrides)


def peak_at_1e_3(run):
    """A result whose F1 is highest at a learning rate of 1e-3."""
    return {"status": "done", "has_weights": True, "f1": 80 - 10 * abs(math.log10(run.spec.lr) + 3)}


def scored_by(f1):
    """A function like `peak_at_1e_3`, in which `f1` gives the score for a spec."""
    return lambda run: {"status": "done", "has_weights": True, "f1": f1(run.spec)}


def play_through(study, result=peak_at_1e_3, order=list):
    """End one ready run at a time, with its made-up `result`, and return the last plan. `order` sorts ready runs."""
    existing = []
    while True:
        plan = Plan(study, Catalog(), existing)
        ready = plan.having("ready")
        if not ready:
            return plan
        run = order(ready)[0].planned_run
        outcome = dict(result(run))
        score = scoring(outcome.pop("f1", 0.0))
        existing.append(Known(len(existing) + 1, run.fingerprint, score=score, **outcome))


def rates(plan, stage="tune"):
    return [run.spec.lr for run in plan.stages[stage]]


def tried(plan, *fields):
    """Each trial's values of `fields`."""
    return [tuple(getattr(run.spec, field) for field in fields) for run in plan.stages["tune"]]


def test_the_first_trials_are_spread_evenly_and_the_others_wait_for_them():
    plan = Plan(search_study(), Catalog())
    assert [status.state for status in plan.runs] == ["ready"] * 4 + ["waiting"] * 4
    assert rates(plan)[:4] == [4.22e-6, 7.5e-5, 1.33e-3, 2.37e-2]
    assert [status.planned_run.name for status in plan.runs[3:5]] == ["tune-trial4-lr0.0237", "tune-trial5-lr?"]


def test_each_range_and_each_choice_is_covered():
    space = 'trials = 8, augment = ["rd", "rs"], alpha = { range = [0, 1] }, n_aug = { range = [1, 4] }'
    specs = [status.planned_run.spec for status in Plan(search_study(space), Catalog()).having("ready")]
    assert sorted(spec.augment for spec in specs) == ["rd", "rd", "rs", "rs"]
    assert sorted(spec.alpha for spec in specs) == [0.125, 0.375, 0.625, 0.875]
    assert sorted(spec.n_aug for spec in specs) == [1, 2, 3, 4]


def test_later_trials_follow_the_results_and_not_the_order_in_which_they_came():
    study = search_study(f"trials = 20, at_once = 2, {RATES}")
    tried_rates = rates(play_through(study))
    assert tried_rates == rates(play_through(study, order=lambda ready: ready[::-1]))
    distances = sorted(abs(math.log10(rate) + 3) for rate in tried_rates[10:])
    assert distances[5] < 0.8  # Evenly spread, the median would be 1.25.
    assert tried_rates != rates(play_through(search_study(f"trials = 20, at_once = 2, seed = 1, {RATES}")))


def test_random_trials_need_no_results():
    plan = Plan(search_study(f'trials = 8, sampler = "random", {RATES}'), Catalog())
    assert len(plan.having("ready")) == len(set(rates(plan))) == 8


def test_collapsed_and_diverged_trials_rank_last_and_the_study_ends():
    def result(run):
        if run.spec.lr > 1e-2:
            return {"status": "failed", "diverged": True}
        if run.spec.lr < 1e-5:
            return peak_at_1e_3(run) | {"f1": 99.0, "warnings": lambda: {"collapsed"}}
        return peak_at_1e_3(run)

    final_stage = '[stages.final]\nrecipe = "finetune"\nsettings = { best = "tune" }\nseed = 7'
    plan = play_through(search_study(extra_toml=final_stage), result)
    assert plan.is_complete
    assert plan.having("diverged")
    assert rates(plan, "final") == [min(rates(plan), key=lambda rate: abs(math.log10(rate) + 3))]
    assert plan.winners_behind(plan.stages["final"][0])


def test_another_failure_blocks_the_later_trials():
    plan = play_through(search_study(), lambda run: {"status": "failed"} if run.trial == 2 else peak_at_1e_3(run))
    assert [status.state for status in plan.runs] == ["done", "failed", "done", "done"] + ["blocked"] * 4


def test_a_trial_has_all_folds_and_each_grid_point_has_its_own_search():
    def result(run):
        if run.spec.epochs == 2:  # In this search, the lowest rate is best.
            return peak_at_1e_3(run) | {"f1": -math.log10(run.spec.lr)}
        return peak_at_1e_3(run)

    plan = play_through(search_study(extra_toml="folds = 2\nfold = [1, 2]\nepochs = [1, 2]"), result)
    first, second = plan.searches["tune"]
    for trial in (*first.candidates, *second.candidates):
        rate = trial[0].spec.lr
        assert [(run.spec.fold, run.spec.lr) for run in trial] == [(1, rate), (2, rate)]
    assert second.winner[0].spec.lr < 1e-5 < 1e-4 < first.winner[0].spec.lr


@pytest.mark.parametrize(
    "search",
    [
        "trials = 4, seed = 17, max_length = { range = [256, 512] }, overlap = { range = [32, 256] }",
        "trials = 16, at_once = 4, max_length = { range = [256, 512] }, overlap = { range = [32, 256] }",
        # Here the very first proposal is impossible.
        "trials = 6, max_length = { range = [332, 400] }, overlap = { range = [300, 360] }",
    ],
)
def test_an_impossible_pair_is_drawn_again(search):
    study = search_study(search)
    plan = play_through(study, scored_by(lambda spec: 60 + (spec.overlap - spec.max_length) / 10))
    pairs = set(tried(plan, "max_length", "overlap"))
    assert plan.is_complete
    assert len(pairs) == study.definition.stages["tune"].search.trials
    assert min(max_length - overlap for max_length, overlap in pairs) >= 32


@pytest.mark.parametrize("keys", ["trials = 6", "trials = 20, at_once = 2", 'trials = 6, sampler = "random"'])
def test_no_combination_is_repeated_and_the_search_ends_with_the_last(keys):
    study = search_study(f"{keys}, batch_size = [8, 16], epochs = {{ range = [1, 3] }}")
    assert len(Plan(study, Catalog()).runs) == 6
    plan = play_through(study, scored_by(lambda spec: spec.epochs + spec.batch_size))
    assert sorted(tried(plan, "batch_size", "epochs")) == [(8, 1), (8, 2), (8, 3), (16, 1), (16, 2), (16, 3)]


def test_settings_that_differ_only_in_a_field_with_no_effect_are_a_repeat():
    plan = play_through(search_study('trials = 4, augment = ["none", "rd"], alpha = [0.1, 0.3]'))
    assert plan.is_complete
    assert sorted(str(augment) for augment, _ in tried(plan, "augment", "alpha")) == ["None", "rd", "rd"]


def test_a_search_that_an_earlier_release_started_keeps_its_repeats(lab, workspace, small, paused):
    lines = "".join(f"{name} = {json.dumps(small[name])}\n" for name in ("model", "train", "val"))
    search = 'search = { trials = 3, sampler = "random", epochs = [1, 2] }'
    Path("s.toml").write_text(f'[stages.tune]\nrecipe = "finetune"\n{lines}{search}')
    lab.run_study("s.toml")
    assert len(started_plan(lab, "s").stages["tune"]) == 2
    snapshot = workspace.studies / "s.definition.json"
    snapshot.write_text(json.dumps(json.loads(snapshot.read_text()) | {"format": 2}))
    assert len(started_plan(lab, "s").stages["tune"]) == 3
    assert lab.run_study("s.toml") == []
    assert len(started_plan(lab, "s").stages["tune"]) == 3


def test_a_range_that_ends_beyond_the_models_window_is_refused_before_any_trial(lab, small, paused):
    lines = "".join(f"{name} = {json.dumps(small[name])}\n" for name in ("model", "train", "val"))
    search = "search = { trials = 4, max_length = { range = [64, 520] } }"
    Path("s.toml").write_text(f'[stages.tune]\nrecipe = "finetune"\n{lines}{search}')
    with pytest.raises(InputError, match="520"):
        lab.run_study("s.toml")
    assert not lab.runs()


@pytest.mark.parametrize(
    "space",
    [
        "no_answer_threshold = { range = [-1e100, 1e100] }",
        "lr = { log = [1e-100, 1e100] }",
        "lr = { range = [0, 1e-100] }",
        "batch_size = { log = [1, 1_000_000_000] }",
    ],
)
def test_the_widest_and_narrowest_ranges_are_searched(space):
    plan = play_through(search_study(f"trials = 6, {space}", 'no_answer = "on"'), scored_by(lambda spec: 50))
    assert plan.finished == 6


def test_a_field_that_the_command_line_sets_is_not_searched():
    assert rates(Plan(search_study(lr=[0.5]), Catalog())) == [0.5]


@pytest.mark.parametrize(
    ("search", "extra_toml", "message"),
    [
        ("trials = 4", "", "Name a field"),
        (RATES, "", "trials is missing"),
        (f"trials = 201, {RATES}", "", "less than or equal to 200"),
        ("trials = 4, rl = [1]", "", "no field of finetune named 'rl'"),
        ("trials = 4, lr = { log = [0, 1] }", "", "begin above 0"),
        ("trials = 4, lr = { range = [1, 0] }", "", "the lower one first"),
        ("trials = 4, no_answer_threshold = { range = [-1e308, 1e308] }", "", "Each end of a range must be"),
        ("trials = 4, lr = { log = [1e-308, 1] }", "", "Each end of a range must be"),
        ("trials = 4, lr = { range = [0, inf] }", "", "Each end of a range must be"),
        ("trials = 4, lr = { range = [0, nan] }", "", "the lower one first"),
        pytest.param(f"trials = 4, batch_size = {{ range = [1, {10**400}] }}", "", "Each end", id="beyond a float"),
        ("trials = 4, lr = 0.1", "", "or a list of choices"),
        ("trials = 4, epochs = { range = [1, 2.5] }", "", "two whole numbers"),
        ("trials = 4, empty_share = { range = [0, 1.1] }", "", "empty_share cannot be 1.1"),
        ("trials = 4, alpha = { range = [0, 1] }", "", "alpha has no effect without augment"),
        ('trials = 4, model = ["a/b"]', "", "both sets model and searches it"),
        ('trials = 4, val = ["a", "b"]', "", "val cannot be searched"),
        (f"trials = 4, {RATES}", 'val = []\nkeep = "last"', "needs val data"),
    ],
)
def test_a_mistake_is_named_with_its_line(search, extra_toml, message):
    with pytest.raises(InputError, match=rf"s\.toml, line 4 .*{message}"):
        Plan(search_study(search, extra_toml), Catalog())


@given(st.floats(1e-9, 1e3), st.floats(1e-3, 1e6), st.booleans(), st.floats(0, 1))
def test_a_value_stays_in_its_range_and_near_its_place(low, times, log, share):
    high = low * (1 + times)
    exact = low * (high / low) ** share if log else low + (high - low) * share
    value = Range(low, high, log, False).at(share)
    assert low <= value <= high
    assert abs(value - exact) <= 0.01 * min(exact, high - low)


@pytest.mark.slow
def test_a_search_outlives_its_dispatcher_and_a_trial_that_fails(rqa, lab, workspace, small):
    fields = {name: value for name, value in small.items() if name != "lr"} | {"eval_every": 2, "patience": 1}
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())
    Path("s.toml").write_text(
        f'[stages.tune]\nrecipe = "finetune"\n{lines}search = {{ trials = 4, lr = {{ log = [1e-14, 1e30] }} }}'
    )
    rqa("study", "run", "s.toml", "--detach")
    until(lambda: lab.runs(status="done"))
    for dispatcher in processes_of(workspace.root, "dispatcher"):
        dispatcher.kill()
    assert rqa("study", "run", "s.toml").status == 0
    runs = lab.runs()
    assert [len(run.record.study.chosen_by) for run in runs] == [0, 0, 1, 1]
    assert (runs[1].status, "NaN" in runs[1].error) == ("failed", True)
    assert rqa("study", "run", "s.toml", "--json").json["queued"] == []
    (table,) = rqa("study", "report", "s.toml", "--json").json["tables"]
    assert [float(row["lr"]) for row in table["rows"]] == [run.spec["lr"] for run in runs]
    assert (table["rows"][1]["Status"], table["rows"][0]["Tuned"]) == ("diverged", "†")
    assert table["rows"][1]["Rank"] > table["rows"][0]["Rank"]
    assert "val F1 by lr" in rqa("study", "report", "s.toml").out
    assert rqa("study", "report", "s.toml", "-o", "trials.png").status == 0
