import json
from collections import Counter

import pytest

from engine.events import Ended, Scored
from engine.run_files import WEIGHTS
from rqa_console.jobs.study_runner import StudyRunner
from rqa_console.lab.queue import wait_for_queue
from rqa_console.workspace.run_folder import RunFolder
from tests.support.processes import processes_of
from tests.support.runs import add, queued_run, scores, started, until

STAGES = """
[stages.base]
recipe = "baseline"

[stages.rates]
recipe = "finetune"
from = "base"
lr = [0.0, 3e-3]

[stages.longer]
recipe = "finetune"
from = { best = "rates" }

[[tables]]
title = "Rates: 100% of them"
stages = "rates"
by = "lr"
against = "base"
published = { "0" = [12.5, 6.25] }
figure = { x = "lr", levels = "base" }
"""


@pytest.fixture
def study(workspace, small):
    defaults = "".join(f"{key} = {json.dumps(value)}\n" for key, value in {**small, "max_steps": 6}.items())
    path = workspace.root / "mine.toml"
    path.write_text(f"[defaults]\n{defaults}{STAGES}")
    return path


def edit(study, old, new):
    study.write_text(study.read_text().replace(old, new))


def test_a_study_can_be_planned_before_its_data_is_there(rqa, models):
    outcome = rqa("study", "plan", "paper", "--model", models["bert"], "--json")
    assert (outcome.json["total"], outcome.json["done"], len(outcome.json["runs"])) == (76, 0, 76)
    assert "The study cannot run yet" in outcome.err
    assert rqa("study", "run", "paper", "--model", models["bert"]).status == 2
    assert rqa("ls", "--json").json == []


@pytest.mark.slow
def test_a_study_outlives_its_dispatcher_and_repeats_nothing(study, workspace, lab, rqa):
    assert rqa("study", "run", study, "--detach", "--json").json["queued"] == [1]
    until(lambda: len(lab.runs()) == 3)
    for dispatcher in processes_of(workspace.root, "dispatcher"):
        dispatcher.kill()

    assert rqa("study", "run", study).status == 0

    _, *rates, longer = runs = lab.runs()
    assert [(run.status, len(lab.history(run).attempts)) for run in runs] == [("done", 1)] * 4
    winner = max(rates, key=lambda run: run.f1)
    assert longer.parents == [winner.id]
    assert all((run.folder / WEIGHTS).exists() for run in runs)
    assert rqa("study", "run", study, "--json").json["queued"] == []

    [table] = rqa("study", "report", study, "-o", "report", "--json").json["tables"]
    course = [next(score["f1"] for score in run.results if score["decoder"] == "course") for run in rates]
    assert [row["F1"] for row in table["rows"]] == pytest.approx(course)
    assert [row["Published F1"] for row in table["rows"]] == [12.5, None]
    written = {path.name for path in (workspace.root / "report").iterdir()}
    assert written == {f"1-rates.{kind}" for kind in ("md", "csv", "tex", "json", "png", "svg", "pdf")}


def test_a_started_study_keeps_its_definition_until_it_is_cancelled(study, paused, lab, rqa):
    rqa("study", "run", study, "--detach")
    edit(study, "[0.0, 3e-3]", "[0.0, 3e-3, 1e-2]")

    assert rqa("study", "plan", study, "--json").json["total"] == 4
    assert "under way with another definition" in rqa("study", "run", study, "--detach").err

    assert [run["status"] for run in rqa("study", "cancel", study, "--json").json] == ["cancelled"]
    again = rqa("study", "run", study, "--detach", "--json").json
    assert (again["total"], again["queued"], len(lab.runs())) == (5, [1], 1)


def test_a_report_says_that_it_is_scaled_down_and_unfinished(study, paused, rqa):
    rqa("study", "run", study, "--detach", "--limit", 8)
    for flags in ([], ["--format", "md"], ["--format", "csv"], ["--format", "latex"], ["--json"]):
        printed = rqa("study", "report", study, *flags).out
        assert all(text in printed for text in ("Scaled down", "limit=8", "0 of 4 runs", "12.5"))


@pytest.mark.parametrize(
    ("flags", "marks"),
    [
        ([], []),
        (["--limit", 8], ["(scaled down)"]),
        (["--set", "clip=2"], ["(changed)"]),
        (["--val", "demo/cooking_val"], []),
    ],
)
def test_a_table_is_called_scaled_down_only_when_its_runs_are_cut_short(study, rqa, flags, marks):
    title = rqa("study", "report", study, *flags, "--json").json["tables"][0]["title"]
    assert [mark for mark in ("(scaled down)", "(changed)") if mark in title] == marks


def test_other_data_is_named_but_is_no_scaling_down(study, rqa):
    caveats = rqa("study", "report", study, "--val", "demo/cooking_val", "--json").json["caveats"]
    assert caveats[0] == "These results are on other data than the study names (val=demo/cooking_val)."


@pytest.mark.slow
def test_a_failed_run_leaves_the_others_to_finish(study, rqa):
    edit(study, "[0.0, 3e-3]", "[1e30, 3e-3]")
    outcome = rqa("study", "run", study, "--json")
    assert outcome.status == 1
    assert [run["status"] for run in outcome.json["runs"]] == ["done", "failed", "done", "blocked"]


@pytest.mark.slow
def test_the_demo_shows_learning(rqa, workspace):
    assert rqa("demo").status == 0
    assert not workspace.datasets.exists(), "it may be a link to a shared folder"
    tables = rqa("study", "report", "demo", "--json").json["tables"]
    f1 = {row["stage"]: row["F1"] for table in tables for row in table["rows"]}
    assert f1["finetune"] > f1["baseline"] > f1["untrained"]
    verdicts = {row["Verdict"] for table in tables for row in table["rows"]}
    assert verdicts <= {"reference", "better", "worse", "within noise"}, "three seeds settle each comparison"
    assert rqa("show", "baseline", "--json").json["name"] == "baseline-seed1"
    assert rqa("run", "eval", "--from", "baseline", "--json").json["parents"] == [2]
    assert rqa("rm", "baseline", "--yes").status == 2
    runs = rqa("ls", "--json").json
    assert Counter(run["status"] for run in runs) == {"done": 17}
    assert len({run["step"] for run in runs if run["recipe"] == "finetune"}) == 1


def end(lab, run_id, *events):
    """Stands in for a worker and then the dispatcher."""
    add(RunFolder(run_id, lab.run(run_id).folder), *started(), *events)
    StudyRunner(lab.workspace).advance("mine")


def test_a_bare_wait_fails_after_a_study_has_until_the_study_is_cancelled(study, paused, lab, rqa):
    rqa("study", "run", study, "--detach")
    end(lab, 1, Ended("failed", "It broke."))
    waited = rqa("wait", "--json")
    assert (waited.status, waited.json) == (1, [])
    assert "The study mine did not finish. Run 1 is failed." in waited.err
    assert "The study mine did not finish." in rqa("ls").err
    assert rqa("ls", "--json").status == 0
    rqa("study", "cancel", "mine")
    assert (rqa("wait").status, rqa("ls").err) == (0, "")


def test_a_bare_wait_fails_after_a_study_stopped_with_every_run_done(study, paused, lab, workspace, rqa):
    rqa("study", "run", study, "--detach")
    (workspace.studies / "mine.definition.json").unlink()
    end(lab, 1, Scored(3, scores(50)), Ended("done"))
    waited = rqa("wait")
    assert (waited.status, "Its stored definition is gone." in waited.err) == (1, True)
    assert "Its stored definition is gone." in rqa("ls").err


@pytest.mark.parametrize("command", ["wait", "watch"])
def test_waiting_fails_for_a_stranded_study_that_has_no_queued_run(study, paused, lab, workspace, rqa, command):
    rqa("study", "run", study, "--detach")
    (workspace.studies / "mine.definition.signature").unlink()
    end(lab, 1, Scored(3, scores(50)), Ended("done"))
    paused.release()
    waited = rqa(command)
    assert (waited.status, "`rqa study run mine`" in waited.err) == (1, True)
    assert "The study mine is stranded" in rqa("ls").err


def test_a_study_whose_only_failed_run_was_resumed_and_finished_has_not_failed(study, paused, lab, rqa):
    study.write_text(study.read_text().partition("[stages.rates]")[0])
    rqa("study", "run", study, "--detach")
    end(lab, 1, Ended("failed", "It broke."))
    assert list(lab.unfinished_studies()) == ["mine"]
    end(lab, 1, Scored(3, scores(50)), Ended("done"))
    assert rqa("wait").status == 0


def test_a_bare_wait_counts_a_run_that_came_and_failed_while_it_waited_for_another(lab, workspace, paused, monkeypatch):
    first = queued_run(workspace)
    wait = lab.wait

    def wait_while_both_end(*runs):
        add(queued_run(workspace), Ended("failed", "It broke."))
        add(first, *started(), Ended("done"))
        return wait(*runs)

    monkeypatch.setattr(lab, "wait", wait_while_both_end)
    assert [run.status for run in wait_for_queue(lab)] == ["done", "failed"]
