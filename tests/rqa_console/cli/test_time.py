"""Estimates of steps and time."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from engine import events
from engine.data.cutting import WindowCutter
from engine.data.io.formats import read_dataset
from engine.workload import DataSize, Portion
from rqa_console.workspace.run_folder import RunFolder
from tests.support.console import console
from tests.support.models import save_language_model
from tests.support.runs import add, scores


def write_study(fields, stages='a = { recipe = "finetune" }'):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())
    Path("s.toml").write_text(f"[defaults]\n{lines}[stages]\n{stages}")
    return "s.toml"


def finish_slowly(run, teacher_seconds=0):
    """20 s to start, 10 s for each step after the first, and 30 s for each of two evaluations."""
    timed = [(-teacher_seconds, events.Started(0, "here", 1)), (15, events.Prepared(4, "CPU", "float32", 1, {}))]
    timed += [(45, events.Evaluated(0, scores(1), True))]
    timed += [(40 + 10 * step, events.Stepped(step, 1.0, 0.1, 1.0, 0.0)) for step in (1, 2, 3, 4)]
    timed += [
        (110, events.Evaluated(4, scores(2), True)),
        (110, events.Scored(4, scores(2))),
        (110, events.Ended("done")),
    ]
    add(RunFolder(run.id, run.folder), *(replace(event, time=run.created + seconds) for seconds, event in timed))


async def test_waiting_runs_are_timed_by_those_that_are_done(rqa, lab, workspace, small, paused):
    fields = small | {"epochs": 100, "eval_every": 1000}
    first, second = lab.sweep("finetune", {name: [value] for name, value in fields.items()} | {"max_steps": [4, 61]})
    assert [(run["estimated_steps"], run["estimated_seconds"]) for run in rqa("ls", "--json").json] == [
        (4, None),
        (61, None),
    ]
    study = write_study(fields | {"max_steps": 61, "seed": [42, 1]})
    assert rqa("study", "plan", study, "--json").json["seconds"] is None
    finish_slowly(first)
    expected = 20 + 60 * 10 + 2 * 30 + 1
    assert lab.forecast().queued[second.id].seconds == lab.forecast().seconds == pytest.approx(expected)
    assert "What is queued now ends in about 11m." in rqa("ls").out
    assert rqa("study", "plan", study, "--json").json["seconds"] == pytest.approx(2 * expected)
    assert "Evaluating would" not in rqa("study", "plan", study).out
    assert "most of each run of a (75%)" in rqa("study", "plan", study, "--set", "eval_every=1").out
    async with console(workspace) as user:
        await user.see("queue ends in ~11m")


def test_an_ensemble_takes_the_time_of_all_its_members(rqa, lab, small, paused):
    finish_slowly(lab.submit("finetune", **small | {"max_steps": 4}))
    stages = """
    a = { recipe = "finetune", seed = [1, 2, 3] }
    ensemble = { recipe = "combine", from = "a" }
    average = { recipe = "combine", from = "a", method = "average" }
    with-start = { recipe = "combine", from = { stage = "a", where = { seed = [1] } } }
    scored = { recipe = "eval", from = "ensemble", decoder = "course" }
    """
    runs = rqa("study", "plan", write_study(small, stages), "--json").json["runs"]
    evaluations = {run["stage"]: (run["estimated_seconds"] - 21) / 30 for run in runs if run["stage"] != "a"}
    assert evaluations == pytest.approx({"ensemble": 3, "average": 1, "with-start": 2, "scored": 3})


def test_one_runs_wait_for_its_teacher_is_not_expected_of_the_next(lab, small, paused):
    fields = {name: [value] for name, value in small.items()} | {"max_steps": [4], "eval_every": [1000]}
    plain, taught, waiting = lab.sweep("finetune", fields | {"seed": [1, 2, 3]})
    finish_slowly(plain)
    before = lab.forecast().queued[waiting.id].seconds
    finish_slowly(taught, teacher_seconds=900)
    assert lab.forecast().queued[waiting.id].seconds == pytest.approx(before)


def test_another_model_has_no_time(rqa, lab, small, models, paused):
    finish_slowly(lab.submit("finetune", **small))
    assert rqa("study", "plan", write_study(small | {"model": str(models["bert"])}), "--json").json["seconds"] is None


@pytest.mark.slow
def test_timing_a_plan_leaves_no_runs(rqa, lab, small):
    study = write_study(small, 'a = { recipe = "finetune" }\nb = { recipe = "eval", from = "a", seed = 1 }')
    assert "--time" in rqa("study", "plan", study).out
    timed = rqa("study", "plan", study, "--time", "--json").json
    assert timed["seconds"] == pytest.approx(sum(run["estimated_seconds"] for run in timed["runs"]))
    assert lab.runs() == []
    assert rqa("study", "plan", study, "--json").json["seconds"] == timed["seconds"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "fields"),
    [
        ("finetune", {"augment": "rd", "n_aug": 2, "folds": 2, "val": None}),
        ("finetune", {"loss": "mentions", "mix": "inventions:2"}),
        ("baseline", {"epochs": 2}),
        ("mlm", {"batch_size": 2}),
        ("reptile", {"split": "by-task", "batch_size": 4, "inner_steps": 1}),
        ("reptile", {"split": "even", "batch_size": 2, "inner_steps": 2, "feeding": "different"}),
        ("reptile", {"split": "separated", "held_out": "inventions", "batch_size": 2, "inner_steps": 1}),
    ],
)
def test_the_steps_are_foreseen(lab, small, demo_data, tmp_path, recipe, fields):
    if recipe == "mlm":
        fields = fields | {"model": save_language_model(tmp_path / "model", "distilbert")}
    fields = small | {"train": demo_data / "history_train", "epochs": 1, "eval_every": 1000} | fields
    (run,) = lab.wait(lab.submit(recipe, **{name: value for name, value in fields.items() if value}))
    assert run.status == "done" and run.total_steps > 3
    assert run.record.workload.steps == pytest.approx(run.total_steps, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["race", "duorc", "relation_extraction"])
def test_tokens_and_windows_are_near_the_tokenizers(real_data, name):
    examples = read_dataset(real_data / "datasets" / "oodomain_train" / name, name).examples
    tokenizer = AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2").backend_tokenizer
    windows = WindowCutter(tokenizer, 384, 128).cut(examples)
    estimate = Portion.of(DataSize.of(examples), len(examples), 384, 128)
    assert (estimate.windows, estimate.tokens) == pytest.approx((len(windows), sum(map(len, windows))), rel=0.15)
