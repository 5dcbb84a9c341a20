"""Reporting a study whose plug-in is edited, missing or not trusted."""

import json
import shutil
from pathlib import Path

import pytest

from engine.errors import InputError
from engine.events import Ended, Scored
from rqa_console.jobs.study_runner import StudyRunner
from rqa_console.lab import Lab
from rqa_console.lab.studying import started_plan
from rqa_console.studies import outline
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.planning import Known, Plan
from rqa_console.studies.sources import bundled_names, read_study
from rqa_console.studies.stored_plan import StoredPlan, plan_path
from rqa_console.workspace.run_folder import RunFolder
from tests.support.graded import scoring
from tests.support.runs import add, answered, scores, started

EXAMPLE = Path(__file__).parents[3] / "examples" / "plugin.py"
STUDY = """
[stages.tune]
recipe = "noisy"
model = MODEL
loss = "smoothed"
search = { trials = 3, metric = "same_numbers", noise = { range = [0, 1] } }

[stages.more]
recipe = "noisy"
from = { best = "tune" }
noise = [0.1, 0.2]

[[tables]]
title = "Noise"
stages = ["more"]
by = ["noise"]
"""
BY_ITS_METRIC = """
metric = "same_numbers"

[[claims]]
claim = "More helps."
runs = "more"
beat = { best = "tune" }
metric = "same_numbers"
"""


@pytest.fixture
def plugin(workspace, monkeypatch):
    path = Path(shutil.copy(EXAMPLE, workspace.root / "mine.py"))
    monkeypatch.setenv("RQA_PLUGINS", str(path))
    return path


@pytest.fixture
def run_study(lab, workspace, small, plugin, paused):
    """Starts a study and, in place of its workers, ends its first `runs` runs with an F1 of ten times their id."""

    def run_study(text=STUDY, runs=5):
        data = "".join(f"{split} = {json.dumps(small[split])}\n" for split in ("train", "val"))
        Path("s.toml").write_text(f"[defaults]\n{data}{text.replace('MODEL', json.dumps(small['model']))}")
        lab.run_study("s.toml")
        for run_id in range(1, runs + 1):
            run = RunFolder(run_id, lab.run(run_id).folder)
            shutil.copytree(small["model"], run.path / "best")
            add(run, *started(), answered(f1=10.0 * run_id), Scored(3, scores(10.0 * run_id)), Ended("done"))
            StudyRunner(workspace).advance("s")

    return run_study


def copy_workspace(workspace, tmp_path):
    """Copy the workspace, which voids its signatures. Loading the copy's plug-in would create the file `loaded`."""
    copy = shutil.copytree(workspace.root, tmp_path / "copy")
    for file in (copy / "mine.py", *copy.glob(".rqa/plugins/*.py")):
        file.write_text(f"open({str(tmp_path / 'loaded')!r}, 'w')")
    return copy


@pytest.mark.parametrize("place", ["where it ran", "a copy"])
@pytest.mark.parametrize("change", ["not listed", "edited", "deleted"])
def test_a_finished_study_is_reported_whatever_became_of_its_plug_in(
    rqa, workspace, plugin, run_study, tmp_path, monkeypatch, place, change
):
    run_study()
    expected = rqa("study", "report", "s", "--json").json
    assert (expected["caveats"], [row["noise"] for row in expected["tables"][0]["rows"]]) == ([], ["0.1", "0.2"])
    root = copy_workspace(workspace, tmp_path) if place == "a copy" else workspace.root
    if change == "not listed":
        monkeypatch.delenv("RQA_PLUGINS")
    elif change == "edited":
        plugin.write_text(EXAMPLE.read_text().replace("Field(0.01", "Field(0.02"))
    else:
        plugin.unlink()
    assert rqa("study", "report", "s", "--json", "--workspace", root).json == expected
    assert rqa("study", "report", "s", "-o", "report.html", "--workspace", root).status == 0
    assert not (tmp_path / "loaded").exists()


def test_an_unfinished_copy_is_reported_as_far_as_it_came(workspace, run_study, tmp_path, monkeypatch):
    run_study(runs=2)
    monkeypatch.delenv("RQA_PLUGINS")
    lab = Lab(copy_workspace(workspace, tmp_path), warn=print)
    assert lab.report_study("s").caveats == ["Unfinished: 2 of 5 runs are done."]
    assert lab.forecast_study(started_plan(lab, "s")).in_words
    assert not (tmp_path / "loaded").exists()


def test_a_plug_ins_metric_is_loaded_only_where_the_user_started_the_study(
    rqa, workspace, run_study, tmp_path, monkeypatch
):
    run_study(STUDY + BY_ITS_METRIC)
    expected = rqa("study", "report", "s", "--json").json
    assert "same_numbers" in expected["tables"][0]["columns"]
    monkeypatch.delenv("RQA_PLUGINS")
    assert rqa("study", "report", "s", "--json").json == expected

    in_a_copy = rqa("study", "report", "s", "--json", "--workspace", copy_workspace(workspace, tmp_path)).json
    assert "same_numbers needs its plug-in" in in_a_copy["caveats"][0]
    assert [row["F1"] for row in in_a_copy["tables"][0]["rows"]] == [40, 50]
    assert in_a_copy["claims"][0]["verdict"] == "inconclusive"
    assert not (tmp_path / "loaded").exists()

    Path("s.toml").write_text(Path("s.toml").read_text().replace('\nmetric = "same_numbers"', '\nmetric = "typo"'))
    assert "There is no metric 'typo'" in rqa("study", "report", "s").err


def test_with_a_damaged_plan_file_the_study_is_planned_again_or_its_plug_in_is_asked_for(
    lab, workspace, plugin, run_study, tmp_path, monkeypatch
):
    run_study()
    expected = lab.report_study("s").as_dict()
    content = bytearray(plan_path(workspace, "s").read_bytes())
    content[len(content) // 2] ^= 1
    plan_path(workspace, "s").write_bytes(content)
    plugin.write_text(EXAMPLE.read_text() + "# edited")
    assert lab.report_study("s").as_dict() == expected
    with pytest.raises(InputError, match=r"needs the plug-in mine\.py as it was"):
        Lab(copy_workspace(workspace, tmp_path)).report_study("s")


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_studys_plan_reads_back_as_it_was(workspace, name):
    study = read_study(name, workspace.root, {})
    runs = [
        Known(number, status.planned_run.fingerprint, "done", True, scoring(number % 7))
        for number, status in enumerate(Plan(study, Catalog()).runs, 1)
        if not status.planned_run.undecided
    ]
    plan = Plan(study, Catalog(), runs)
    workspace.studies.mkdir(parents=True)
    StoredPlan.of(plan.layout).write(workspace, name)
    restored = Plan(study, Catalog(), runs, StoredPlan.read(workspace, name))

    def described(plan):
        planned_runs = [(run.labels, vars(run.spec), plan.winners_behind(run)) for run in plan.statuses]
        tree = [(branch.lines, outline.line(branch.status, None)) for branch in outline.branches(plan)]
        return planned_runs, tree

    assert described(restored) == described(plan)
