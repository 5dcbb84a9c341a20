"""`rqa probe`, and probes in studies and in training."""

import json
from pathlib import Path
from statistics import fmean

import pytest

from rqa_console.analysis.answer_selection import AnswerSelection
from tests.support.console import console

KEYS = {"probe", "n", "f1", "delta_f1", "delta_f1_low", "delta_f1_high", "changed"}


async def test_a_run_is_probed_once_and_each_question_is_paired(rqa, lab, workspace, small_flags):
    rqa("run", "finetune", *small_flags, "--max-steps", 8, "--augment", "typo", "--seed", 7, "--name", "mine")
    rows = rqa("probe", "mine", "--probe", "typo,filler", "--json").json["rows"]
    assert [(row["probe"], row["trained_on"]) for row in rows] == [("typo", True), ("filler", False)]
    clean = {answer.key: answer for answer in lab.answers(2, "val", "exact")}
    assert lab.run(2).f1 == lab.run(1).f1
    for row in rows:
        assert row.keys() >= KEYS
        answers = lab.answers(row["runs"][0], "val", "exact")
        gaps = [answer.f1 - clean[answer.key].f1 for answer in answers]
        assert (row["n"], row["changed"]) == (len(answers), sum(map(bool, gaps)))
        assert row["delta_f1"] == row["delta_has_answer_f1"] == pytest.approx(fmean(gaps))
        assert row["delta_f1_low"] <= row["delta_f1"] <= row["delta_f1_high"]
    assert "typo‡" in rqa("probe", "mine", "--probe", "typo").out
    assert rqa("probe", "mine", "--probe", "typo", "-o", "bars.png").status == 0
    assert Path("bars.png").read_bytes().startswith(b"\x89PNG")
    assert len(lab.runs()) == 4
    assert "keeps no weights" in rqa("run", "finetune", "--from", 3, *small_flags[2:]).err
    assert "is a probe itself" in rqa("probe", 3).err
    diff = rqa("diff", 2, 4, "--json").json
    flipped = diff["won"] + diff["lost"]
    assert flipped
    for change in flipped:
        assert change["passage"] in change["b"]["passage"] != change["passage"]
        assert change["b"]["passage"][change["b"]["start"] :].startswith(change["b"]["text"])
    async with console(workspace) as user:
        user.app.open_answers(AnswerSelection.of_runs(2, 4))
        await user.see("differs")


def test_mistakes_queue_nothing(rqa, lab, small, paused):
    lab.submit("eval", model=small["model"], val=small["val"])
    assert "choose from clean, typo" in rqa("probe", 1, "--probe", "typos").err
    assert "Choose bars or heat" in rqa("probe", 1, "--figure", "pie").err
    assert "Give one value" in rqa("probe", 1, "--limit", "5,6").err
    assert len(lab.runs()) == 1


def test_runs_with_other_seeds_meet_the_same_changes_on_their_own_data(lab, small, paused):
    runs = lab.sweep("finetune", {name: [value] for name, value in small.items()} | {"seed": [1, 2], "folds": [2]})
    specs = [run.spec for run in lab.probe(*runs, probes=["typo"])]
    assert [spec["probe"] for spec in specs] == ["clean", "typo"] * 2
    assert {(spec["seed"], spec["limit"], spec["folds"]) for spec in specs} == {(42, small["limit"], 2)}
    other = lab.probe(runs[0], probes=["typo"], val=small["train"], limit=5)[0].spec
    assert (other["limit"], other["folds"]) == (5, None)


@pytest.mark.slow
def test_a_study_has_a_table_of_probes(rqa, lab, small):
    lab.submit("finetune", **small, max_steps=4, augment="case", name="mine")
    Path("p.toml").write_text(
        f"""[stages.probed]
        recipe = "eval"
        from = {{ run = "mine" }}
        val = {json.dumps(small["val"])}
        limit = 12
        probe = ["clean", "case", "no-question"]"""
    )
    assert rqa("study", "run", "p.toml").status == 0
    ((row,),) = (table["rows"] for table in rqa("study", "report", "p.toml", "--json").json["tables"])
    assert [run.parents for run in lab.runs()[1:]] == [[1]] * 3
    assert (row["case ΔF1"], row["case mark"]) == (0, "‡")  # The model is uncased.
    assert row["probes"]["no-question"]["delta_f1"] == pytest.approx(lab.run(4).f1 - lab.run(2).f1)
