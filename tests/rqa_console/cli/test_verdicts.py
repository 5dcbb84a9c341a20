"""Which verdict a difference gets, and adding the seeds that it lacks."""

from pathlib import Path

import numpy as np
import pytest

from engine import events
from engine.errors import InputError
from rqa_console.lab.queue import wait_for_queue
from rqa_console.reports.render.table import SIGNED, Column
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from tests.support.console import console
from tests.support.graded import graded_run, scoring
from tests.support.runs import add, queued_run, started

NOISE = np.random.default_rng(0).normal(size=(12, 60))


def method(workspace, name, means, **fields):
    """A run for each seed, with these mean scores."""
    return [
        graded_run(workspace, (mean + NOISE[seed]).tolist(), f"{name}-seed{seed}", seed=seed, **fields)
        for seed, mean in enumerate(means, 1)
    ]


def rows(rqa, *arguments):
    return rqa("compare", *arguments, "--json").json["rows"]


@pytest.mark.parametrize(
    ("plain", "other", "verdict"),
    [
        ([50, 51, 49], [60, 61, 59], "better"),
        ([50, 51, 49], [40, 41, 39], "worse"),
        ([50, 51], [60, 61, 59], "ahead"),
        ([50], [40], "behind"),
        ([40, 50, 60], [45, 55, 65], "within noise"),
    ],
)
def test_only_three_seeds_of_each_side_make_a_method_better(rqa, workspace, plain, other, verdict):
    method(workspace, "plain", plain)
    method(workspace, "other", other, lr=1e-3)
    found = rows(rqa, "plain", "other")
    assert [(row["name"], row["seeds"]) for row in found][1] == ("other" if other[1:] else "other-seed1", len(other))
    assert [row["verdict"] for row in found] == ["reference", verdict]


def test_the_seeds_of_one_method_keep_their_rows_and_never_differ(rqa, lab, workspace):
    method(workspace, "plain", [40, 50, 50, 50, 50, 50, 50, 50, 50, 60])
    found = rows(rqa, *range(1, 11))
    assert {row["verdict"] for row in found[1:]} == {"within noise"}
    assert "Why" not in rqa("compare", 1, 10).out + rqa("diff", 1, 10).out
    assert len(lab.compare("plain", group_seeds=True).as_dict()["rows"]) == 1


def test_a_lead_is_suspect_on_the_questions_that_chose_its_weights(rqa, workspace):
    method(workspace, "plain", [50, 51, 49])
    method(workspace, "picked", [60, 61, 59], keep="best")
    assert [rows(rqa, *pair)[1]["verdict"] for pair in (["plain", "picked"], ["picked", "plain"])] == ["suspect"] * 2


def run_on(workspace, name, scores, **fields):
    """`scores` has, by split, the F1 of each numbered passage's one question. Ten passages make a document."""
    run = add(queued_run(workspace, name, **fields), *started())
    results = []
    for split, by_passage in scores.items():
        for position, (number, f1) in enumerate(by_passage.items()):
            asked = {"position": position, "id": str(number), "question": "Who?", "answers": ["Ada"], "spans": []}
            said = {"exact": {"text": "Ada", "start": 0, "f1": f1, "em": 0.0}}
            question = asked | {"columns": {"title": f"document {number // 10}"}, "predictions": said}
            add(run, events.Answered(split, "data", f"Ada built mill {number}.", [question]))
        mean = float(np.mean(list(by_passage.values())))
        results.append({"split": split, "dataset": "all", "decoder": "exact", "n": position + 1, "f1": mean, "em": 0.0})
    return add(run, events.Scored(3, results), events.Ended("done"))


def test_a_gain_on_two_documents_of_ten_is_not_a_gain_on_twenty_passages(rqa, workspace):
    run_on(workspace, "plain", {"val": dict.fromkeys(range(100), 50.0)})
    run_on(workspace, "other", {"val": {number: 50.0 + 50 * (number < 20) for number in range(100)}}, lr=1e-3)
    found = rqa("compare", 1, 2, "--json").json
    assert (found["clusters"], found["cluster"], found["rows"][1]["verdict"]) == (10, "document", "within noise")


def test_four_held_out_documents_are_too_few_however_many_passages_they_have(rqa, workspace):
    for f1 in (50.0, 90.0):
        run_on(workspace, f"at{f1}", {"val": dict.fromkeys(range(40), f1)}, lr=f1, holdout=0.2, group="title")
    assert rows(rqa, 1, 2)[1]["verdict"] == "unknown"
    assert "--folds 5" in rqa("compare", 1, 2).out


def test_val_scores_are_pooled_over_folds_and_test_scores_averaged(rqa, workspace):
    for name, lr, gain in (("plain", 1e-5, 0), ("other", 1e-3, 5)):
        for fold, f1 in ((1, 40.0 + gain), (2, 60.0 + gain)):
            scores = {"val": dict.fromkeys(range(fold, 60, 2), f1 / 2), "test": dict.fromkeys(range(100, 160), f1)}
            run_on(workspace, f"{name}-fold{fold}", scores, lr=lr, folds=2, fold=fold, test="more")
    for flags in ([], ["--split", "test"], ["--group-seeds"]):
        assert [(row["split"], row["f1"]) for row in rows(rqa, 1, 2, 3, 4, *flags)] == [("test", 50), ("test", 55)]
    found = rqa("compare", "plain", "other", "--split", "val", "--json").json
    assert (found["n"], found["rows"][1]["delta_f1"]) == (59, pytest.approx(2.5))
    assert len(rqa("diff", "plain", "other", "--split", "val", "--json").json["won"]) == 59


def test_no_difference_prints_as_minus_zero():
    assert Column("ΔF1", SIGNED).show(-0.001) == "+0.00"


def test_a_collapsed_run_never_wins_a_grid():
    text = '[stages.a]\nrecipe = "finetune"\nmodel = "a/b"\nlr = [1, 2]\n'
    study = parse_study("s", text + '[stages.b]\nrecipe = "eval"\nfrom = { best = "a" }', "s.toml", {})
    collapsed, healthy = Plan(study, Catalog()).stages["a"]
    known = [
        Known(1, collapsed.fingerprint, "done", True, scoring(50), lambda: {"collapsed"}),
        Known(2, healthy.fingerprint, "done", True, scoring(45)),
    ]
    (child,) = Plan(study, Catalog(), known).stages["b"]
    assert child.parents[0].spec.lr == 2


@pytest.fixture
def tiny(small):
    return small | {"max_steps": 2, "eval_at_start": False, "limit": 60}


def test_seeds_repeat_each_side_once_and_keep_the_start_that_they_share(rqa, lab, tiny):
    base = lab.submit("finetune", name="base", **tiny)
    child = {name: value for name, value in tiny.items() if name != "model"}
    lab.submit("finetune", parents=[base], name="short", **child)
    lab.wait(lab.submit("finetune", parents=[base], name="long", **child | {"max_steps": 4}))
    wait_for_queue(lab)

    outcome = rqa("compare", "short", "long", "--seeds", 3, "--json")

    assert outcome.err.startswith("Adding seeds needs 4 runs (short, long). That takes about ")
    assert [(row["name"], row["seeds"], row["steps"]) for row in outcome.json["rows"]] == [
        ("short", 3, 2),
        ("long", 3, 4),
    ]
    assert [(run.spec["seed"], run.parents) for run in lab.runs()[3:]] == [(1, [1]), (2, [1])] * 2
    assert lab.compare(2, 3, seeds=3).as_dict()["rows"][1]["runs"] == outcome.json["rows"][1]["runs"]
    assert len(lab.runs()) == 7
    assert {"steps", "~tokens"} <= {column.title for column in lab.compare("short", "long").table().columns}


def test_seeds_repeat_the_ancestors_that_differ(lab, workspace):
    first, second = (graded_run(workspace, [50.0] * 4, name, lr=lr) for name, lr in (("first", 1), ("second", 2)))
    graded_run(workspace, [50.0] * 4, "from-first", parents=[first])
    graded_run(workspace, [50.0] * 4, "from-second", parents=[second])

    def planned(*runs):
        return [(one.template.name, one.seed) for one in lab.plan_seeds(*runs, seeds=2).repeats]

    assert planned(3, 4) == [("first", 1), ("from-first", 1), ("second", 1), ("from-second", 1)]
    assert planned(1, 3) == [("first", 1), ("from-first", 1)]
    lab.remove(2)
    with pytest.raises(InputError, match="builds on a run that has been deleted"):
        planned(3, 4)


def test_the_members_of_an_ensemble_get_seeds_of_their_own(lab, workspace):
    members = method(workspace, "plain", [50, 51])
    both = graded_run(workspace, [52.0] * 60, "both", parents=members, recipe="combine")
    member_seeds = [one.seed for one in lab.plan_seeds(both.id, seeds=3).repeats if one.template.recipe == "finetune"]
    assert len(set(member_seeds) - {1, 2}) == 4


async def test_a_key_adds_the_seeds_after_saying_what_they_cost(lab, workspace, tiny):
    lab.wait(*lab.sweep("finetune", {**{name: [value] for name, value in tiny.items()}, "lr": [1e-5, 1e-3]}))
    async with console(workspace, size=(120, 30)) as user:
        await user.see("2/2")
        await user.press("c")
        await user.see("Verdict")
        await user.press("E")
        await user.see("Each trained method gets this many seeds")
        await user.press("ctrl+u", "2", "enter")
        await user.see("Adding seeds needs 2 runs")
        assert len(lab.runs()) == 2
        await user.press("y")
        await user.see("Compare 4 runs", "F1 sd", seconds=120)
        await user.press("B")
        await user.see("Compare by")
        await user.type("recall")
        await user.press("enter")
        await user.see("ΔRecall")


def test_a_plug_ins_metric_compares_keeps_and_searches(rqa, lab, tiny, monkeypatch):
    monkeypatch.setenv("RQA_PLUGINS", str(Path(__file__).parents[3] / "examples" / "plugin.py"))
    fields = "\n".join(
        f"{name} = {str(value).lower() if isinstance(value, bool) else repr(value)}"
        for name, value in tiny.items()
        if name != "lr"
    )
    search = 'search = { trials = 2, metric = "same_numbers", lr = { log = [1e-5, 1e-1] } }'
    Path("s.toml").write_text(f'[stages.rate]\nrecipe = "finetune"\n{fields}\n{search}\n')
    kept = lab.submit("finetune", **tiny | {"max_steps": 4, "eval_every": 1}, best_by="same_numbers")

    assert rqa("study", "run", "s.toml").status == 0

    by_step = dict(lab.curves(kept).metrics["same_numbers"])
    assert lab.wait(kept)[0].kept_step == max(by_step, key=by_step.get)
    compared = rows(rqa, 1, 2, 3, "--metric", "same_numbers")
    assert compared[0]["value"] == pytest.approx(max(by_step.values()))
    assert compared[1]["delta"] == pytest.approx(compared[1]["value"] - compared[0]["value"])
    (trials,) = rqa("study", "report", "s.toml", "--json").json["tables"]
    assert [row["same_numbers"] for row in trials["rows"]] == pytest.approx([row["value"] for row in compared[1:]])
    best = next(row for row in trials["rows"] if row["Rank"] == 1)
    assert best["same_numbers"] == max(row["same_numbers"] for row in trials["rows"])
    monkeypatch.delenv("RQA_PLUGINS")
    assert "There is no metric 'same_numbers'" in rqa("compare", 1, 2, "--metric", "same_numbers").err


def test_folds_that_leave_a_data_set_out_are_averaged_on_it(rqa, workspace):
    for fold, f1 in ((1, 40.0), (2, 60.0)):
        scores = {"val": dict.fromkeys(range(fold, 60, 2), 0.0), "test": dict.fromkeys(range(100, 160), f1)}
        run_on(workspace, f"plain-fold{fold}", scores, folds=2, fold=fold, leave_out="data")
    assert [row["f1"] for row in rows(rqa, 1, 2)] == [50]
    assert rows(rqa, 1, 2, "--by-dataset")[0]["datasets"] == {"data": 50}


@pytest.mark.slow
def test_the_probes_of_a_repeated_run_bear_its_own_name(lab, tiny):
    for name in ("first", "second"):
        (run,) = lab.wait(lab.submit("finetune", name=name, **tiny))
        table = lab.probe_table(*lab.wait(*lab.probe(run, probes=["typo"])))
        assert table.model_table().title == f"{run.id} {name} under the probes"
