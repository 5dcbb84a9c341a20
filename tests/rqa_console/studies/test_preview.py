"""Looking at a study that was never started, which must download nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants

from engine.model.source import find_model
from engine.offline import NotDownloaded, offline
from rqa_console.lab.studying import preview_plan
from rqa_console.studies.sources import bundled_names
from tests.support.hub import serving_model

MODEL = "lab/model"


@pytest.fixture(autouse=True)
def hub(models, tmp_path, monkeypatch):
    """A local Hub that has a model under every name, and an empty cache."""
    with serving_model(models["distilbert"]) as server:
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server


@pytest.fixture
def write_study(workspace, demo_data):
    """A function that writes a study of one stage with these fields, and returns its path."""

    def write(**fields):
        data = {"train": str(demo_data / "cooking_train"), "val": str(demo_data / "cooking_val")}
        stage = {"recipe": "finetune", "model": MODEL} | data | fields
        path = workspace.root / "mine.toml"
        path.write_text("[stages.only]\n" + "".join(f"{name} = {value!r}\n" for name, value in stage.items()))
        return path

    return write


@pytest.mark.parametrize("fields", [{}, {"model": f"{MODEL}@main"}, {"teacher": "lab/teacher"}])
def test_a_model_that_is_not_downloaded_is_no_problem_and_only_planning_fetches_it(lab, hub, write_study, fields):
    study = write_study(**fields)
    plan, problems = preview_plan(lab, study)
    assert (len(plan.statuses), problems, hub.requests) == (1, [], 0)
    lab.plan_study(study)
    assert hub.requests > 0


def test_the_default_language_head_is_not_downloaded(lab, hub, write_study, models):
    study = write_study(recipe="mlm", model=str(models["distilbert"]))
    assert preview_plan(lab, study)[1] == []
    assert hub.requests == 0


def test_wordnet_is_not_downloaded(lab, write_study, no_wordnet, monkeypatch):
    downloads = []
    monkeypatch.setattr("nltk.download", lambda name, **options: downloads.append(name))
    study = write_study(augment="sr")
    assert preview_plan(lab, study)[1] == []
    assert downloads == []
    lab.plan_study(study)
    assert downloads == ["wordnet"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"train": "lost.json"}, "There is no data 'lost.json'"),
        ({"model": "./lost"}, "There is no model folder"),
        ({"model": "not a name"}, "There is no model 'not a name'"),
        ({"leave_out": "nowhere"}, "nowhere"),
    ],
)
def test_real_problems_are_returned_and_not_warned_of(lab, hub, warned, write_study, fields, expected):
    _, (problem,) = preview_plan(lab, write_study(**fields))
    assert expected in problem
    assert (warned, hub.requests) == ([], 0)


def test_a_cached_model_is_checked(lab, hub, write_study):
    find_model(MODEL)
    requests = hub.requests
    _, (problem,) = preview_plan(lab, write_study(max_length=4096))
    assert "reads at most" in problem
    assert hub.requests == requests


def test_a_started_study_is_shown_as_it_was_started(lab, write_study, paused):
    study = write_study()
    lab.run_study(study)
    write_study(train="lost.json")
    plan, problems = preview_plan(lab, study)
    assert [status.state for status in plan.statuses.values()] == ["queued"]
    assert problems == []


@pytest.mark.parametrize("name", bundled_names())
def test_no_bundled_study_downloads_anything_or_misses_its_models(lab, hub, no_wordnet, name):
    _, problems = preview_plan(lab, name)
    assert [problem for problem in problems if "There is no data" not in problem] == []
    assert hub.requests == 0


@pytest.mark.parametrize("flags", [[], ["--limit", 5], ["-o", "report.html"]])
def test_the_report_of_a_study_that_was_never_started_downloads_nothing(rqa, hub, write_study, flags):
    outcome = rqa("study", "report", write_study(), *flags)
    assert (outcome.status, hub.requests) == (0, 0)
    assert "cannot run yet" not in outcome.err


def test_another_thread_can_download_while_one_is_offline():
    with offline(), ThreadPoolExecutor(1) as thread:
        with pytest.raises(NotDownloaded):
            find_model(MODEL)
        assert thread.submit(find_model, MODEL).result().folder.is_dir()


def test_the_demo_has_no_problem_in_a_fresh_folder_and_leaves_it_empty(rqa, lab, workspace):
    assert preview_plan(lab, "demo")[1] == []
    outcome = rqa("study", "plan", "demo", "--json")
    assert outcome.json["total"] == 16
    assert "cannot run yet" not in outcome.err
    assert not workspace.bundled_data.exists()


def test_the_demo_starts_the_runs_that_were_planned(lab, paused):
    planned = lab.plan_study("demo")
    lab.run_study("demo")
    started, _ = preview_plan(lab, "demo")
    assert [run.fingerprint for run in started.statuses] == [run.fingerprint for run in planned.statuses]
