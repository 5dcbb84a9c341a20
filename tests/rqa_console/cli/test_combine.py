"""The methods beyond the paper, from flags and from a study file."""

import pytest

from rqa_console.studies.catalog import Catalog
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.sources import read_study
from tests.support.runs import queued_run

STUDY = """
[defaults]
model = "{model}"
train = "{train}"
lr = 1e-3
max_steps = 3
keep = "last"

[stages.trial]
recipe = "finetune"
folds = 2
fold = [1, 2]
empty_share = [0.5, 1]

[stages.final]
recipe = "finetune"
settings = {{ best = "trial" }}
val = "{val}"
seed = [1, 2]

[stages.both]
recipe = "combine"
from = "final"
val = "{val}"

[[tables]]
title = "Trials"
stages = "trial"

[[tables]]
title = "Results"
stages = ["final", "both"]
against = "final"
also_course = true
cost = true
figure = {{ x = "minutes" }}
"""


def test_a_study_joins_a_stages_runs_and_keeps_folds_apart(rqa, workspace, small):
    more = '[stages.per-fold]\nrecipe = "combine"\nfrom = "trial"\nval = "{val}"\n'
    (workspace.root / "s.toml").write_text((STUDY + more).format(**small))
    runs = rqa("study", "plan", "s.toml", "--json").json["runs"]
    assert [run["name"] for run in runs if run["stage"] == "per-fold"] == ["per-fold-fold1", "per-fold-fold2"]
    assert [len(run["parents"]) for run in runs if run["recipe"] == "combine"] == [2, 2, 2]


SEEDED_STUDY = """
[defaults]
model = "{model}"
train = "{train}"
val = "{val}"
seed = [0, 1]

[stages]
a = {{ recipe = "finetune", lr = 1e-3 }}
b = {{ recipe = "finetune", lr = 1e-4 }}
fixed = {{ recipe = "finetune", lr = 1e-5, seed = 7 }}
other = {{ recipe = "finetune", lr = 1e-6, seed = [1, 8] }}
joined = {{ recipe = "combine", {joined} }}
"""


def members_by_ensemble(workspace, small, joined, catalog):
    (workspace.root / "s.toml").write_text(SEEDED_STUDY.format(joined=joined, **small))
    ensembles = Expansion(read_study("s.toml", workspace.root, {}), catalog).stages["joined"]
    return {run.name: " ".join(parent.name for parent in run.parents) for run in ensembles}


@pytest.mark.parametrize(
    ("joined", "expected"),
    [
        ('from = ["a", "b"]', {"joined-seed0": "a-seed0 b-seed0", "joined-seed1": "a-seed1 b-seed1"}),
        ('from = ["fixed", "a"]', {"joined-seed0": "fixed a-seed0", "joined-seed1": "fixed a-seed1"}),
        ('from = "a"', {"joined": "a-seed0 a-seed1"}),
        ('from = "fixed"', {"joined": "fixed"}),
        ('from = ["a", "other"]', {"joined": "a-seed0 a-seed1 other-seed1 other-seed8"}),
        ('from = ["a", "b"], seed = 1', {"joined": "a-seed0 a-seed1 b-seed0 b-seed1"}),
    ],
)
def test_a_studys_seeds_never_repeat_the_same_ensemble(workspace, small, joined, expected):
    assert members_by_ensemble(workspace, small, joined, Catalog()) == expected


def test_a_study_that_rqa_0_2_started_keeps_its_ensembles_of_all_seeds(workspace, small):
    found = members_by_ensemble(workspace, small, 'from = ["a", "b"]', Catalog(has_previous_defaults=True))
    assert found == dict.fromkeys(["joined-seed0", "joined-seed1"], "a-seed0 a-seed1 b-seed0 b-seed1")


@pytest.mark.parametrize("study", ["strongest", "compact"])
def test_a_bundled_study_is_repeated_whole_for_each_seed(workspace, small, study):
    overrides = {name: [small[name]] for name in ("model", "train", "val")} | {"seed": ["1", "2", "3"]}
    repeats = Expansion(read_study(study, workspace.root, overrides), Catalog()).stages[study]
    assert [run.name for run in repeats] == [f"{study}-seed{seed}" for seed in (1, 2, 3)]
    assert [[parent.spec.seed for parent in run.parents] for run in repeats] == [[1] * 3, [2] * 3, [3] * 3]


@pytest.mark.parametrize("own", ["", "folds = 2\nfold = [1, 2]", "folds = 3"])
def test_the_child_of_a_fold_is_scored_on_that_fold_alone(rqa, workspace, small, own):
    more = f'[stages.per-fold]\nrecipe = "combine"\nfrom = "trial"\nval = "{{train}}"\n{own}\n'
    (workspace.root / "s.toml").write_text((STUDY + more).format(**small))
    cells = Expansion(read_study("s.toml", workspace.root, {}), Catalog()).stages["per-fold"]
    assert [(cell.spec.folds, cell.spec.fold) for cell in cells] == [(2, 1), (2, 2)]
    assert [{parent.spec.fold for parent in cell.parents} for cell in cells] == [{1}, {2}]


@pytest.mark.slow
def test_scoring_a_folds_run_on_the_other_folds_draws_a_warning(rqa, lab, small):
    cut = ["--val", small["train"], "--folds", 2, "--detach"]
    rqa("run", "finetune", "--model", small["model"], "--train", small["train"], "--max-steps", 1, *cut)
    rqa("run", "eval", "--from", 1, *cut, "--fold", "1,2")
    kinds = [[warning["kind"] for warning in run.warnings] for run in lab.wait(2, 3)]
    assert ["trained_on" in own for own in kinds] == [False, True]


@pytest.mark.slow
def test_settings_are_chosen_on_pooled_folds_and_the_reported_questions_stay_clean(rqa, lab, workspace, small):
    (workspace.root / "s.toml").write_text(STUDY.format(**small))
    assert rqa("study", "run", "s.toml").status == 0
    trials, results = rqa("study", "report", "s.toml", "--json").json["tables"]
    everything = rqa("data", "check", small["train"], "--json").json["questions"]
    assert (len(trials["rows"]), trials["notes"][0].split()[0]) == (2, str(everything))
    assert rqa("compare", 1, 2, 3, 4, "--group-seeds", "--json").json["n"] == everything
    assert [run.spec["folds"] for run in lab.runs()[4:6]] == [None, None]
    course = next(s["f1"] for s in lab.run(7).results if (s["dataset"], s["decoder"]) == ("all", "course"))
    assert ("Tuned" in results["columns"], results["rows"][1]["F1 (course)"]) == (False, pytest.approx(course))
    assert results["rows"][1]["Minutes"] > results["rows"][0]["Minutes"] > 0
    (panel,) = lab.report_study("s.toml").sections[1].figure.panels
    drawn = {series.label: series.points for series in panel.series}
    assert drawn == {row["stage"]: [pytest.approx((row["Minutes"], row["F1"]))] for row in results["rows"]}
    assert all(series.intervals[0][0] <= series.points[0][1] <= series.intervals[0][1] for series in panel.series)


@pytest.mark.slow
def test_combined_runs_score_predict_and_export_like_any_other(rqa, lab, small, small_flags):
    data = ["--val", small["val"], "--limit", small["limit"]]
    rqa("run", "finetune", *small_flags, "--set", "keep=last", "--epochs", 3, "-d")
    rqa("run", "combine", "--from", 1, "--from", 1, *data, "-d")
    rqa("run", "combine", "--from", 1, "--method", "average", "--shares", 0, *data, "-d")
    rqa("run", "combine", "--from", 3, "--from", 2, "--method", "experts", "--experts", "general+recipes", *data, "-d")
    assert rqa("run", "finetune", "--from", 2, *small_flags[2:]).status == 2
    trained, twice, start, experts, again = lab.wait(
        1, 2, 3, 4, lab.submit("eval", parents=[4], val=small["val"], limit=24)
    )
    assert trained.results == twice.results == experts.results == again.results
    assert start.f1 == lab.curves(trained).evaluations[0].f1 != trained.f1
    assert rqa("export", 4, "out").status == 0
    for expert, like in [(None, 1), ("general", 3)]:
        assert lab.predict(small["val"], model="out", expert=expert) == lab.predict(small["val"], run=like)
    asked = [rqa("ask", "Who?", "--text", "Ada baked the bread.", "--from", run, "--json").json for run in (4, 3)]
    assert asked[0] == asked[1]


@pytest.mark.slow
def test_runs_with_no_data_to_spare_are_combined_unscored(rqa, lab, small):
    unscored = ["--set", "val="]
    train = ["--model", small["model"], "--train", small["train"], "--max-steps", 2, "--set", "keep=last"]
    assert rqa("run", "finetune", *train, *unscored).status == 0
    assert rqa("run", "combine", "--from", 1, "--from", 1, *unscored).status == 0
    assert (lab.run(2).f1, rqa("export", 2, "out").status) == (None, 0)
    assert lab.predict(small["val"], model="out") == lab.predict(small["val"], run=1)
    assert "nothing to score" in rqa("run", "eval", "--from", 2, *unscored).err


@pytest.mark.parametrize("shares", ["1e308+1e308", "1e10+1"])
def test_huge_shares_get_a_message(rqa, workspace, paused, shares):
    queued_run(workspace)
    refused = rqa("run", "combine", "--from", 1, "--shares", shares)
    assert (refused.status, "a member's weight can be at most 1,000,000,000" in refused.err) == (2, True)
