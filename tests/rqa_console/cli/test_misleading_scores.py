"""Has-answer and no-answer F1, warnings, the reasons for a difference, and thresholds."""

import json
import re
from pathlib import Path

import pytest

from engine import events
from engine.data.io.writing import write_squad
from engine.evaluation.metrics import grade
from engine.evaluation.mistakes import kind_of_mistake
from rqa_console.event_log import EventDescriber
from tests.support.console import console
from tests.support.data import example
from tests.support.runs import add, queued_run, started, stepped

QUESTIONS = 60


def gold_of(number):
    return [f"Ada {number}"] if number % 2 else []


def stored_run(workspace, says, losses=(3.0,), kept_step=1, rated=lambda number: {}, **fields):
    """As rqa 0.1 stored one, with F1 and EM alone. Every other question has no answer."""
    run = add(
        queued_run(workspace, **fields),
        *started(total_steps=len(losses)),
        *(stepped(n, loss) for n, loss in enumerate(losses, 1)),
    )
    grades = [grade(says(number), gold_of(number)) for number in range(QUESTIONS)]
    for n, (f1, em) in enumerate(grades):
        asked = {"position": n, "id": str(n), "question": "Who?", "answers": gold_of(n), "spans": []}
        said = {"exact": {"text": says(n), "start": 0, "f1": f1, "em": em, **rated(n)}}
        question = asked | {"columns": {"shop": "ab"[n < 20]}, "predictions": said}
        add(run, events.Answered("val", "shop", f"It was built, we think, by Ada {n}.", [question]))
    means = dict(zip(("f1", "em"), (sum(column) / QUESTIONS for column in zip(*grades, strict=True)), strict=True))
    score = {"split": "val", "dataset": "all", "decoder": "exact", "n": QUESTIONS, **means}
    return add(run, events.Scored(kept_step, [score]), events.Ended("done"))


def right(number):
    return "".join(gold_of(number))


def wrong(number):
    return f"think {number}x"


@pytest.mark.parametrize(
    ("says", "more", "kinds"),
    [
        (right, {}, []),
        (lambda number: "", {}, ["collapsed"]),
        (lambda number: "built", {}, ["collapsed"]),
        (lambda number: "a" if number % 3 else wrong(number), {"losses": [5.0] * 20}, ["diverged"]),
        (right, {"losses": [1.0] * 3 + [6.0] * 20}, ["diverged"]),
        (wrong, {"losses": [5.0] * 20, "lr": 0.03}, ["diverged"]),
        (wrong, {"losses": [5.0] * 20, "lr": 1e-6}, ["trivial"]),
        (wrong, {"losses": [5.0] * 20, "lr": 0.03, "recipe": "reptile", "outer_update": "interpolate"}, ["trivial"]),
        (right, {"losses": [1.0] * 20, "lr": 0.03}, []),
        (wrong, {}, ["trivial"]),
        (right, {"kept_step": 0, "keep": "best"}, ["best_at_start"]),
    ],
)
def test_a_warning_names_what_happened(rqa, workspace, says, more, kinds):
    stored_run(workspace, says, **more)
    warnings = rqa("show", 1, "--json").json["warnings"]
    assert [warning["kind"] for warning in warnings] == kinds
    assert all(warning["message"] in rqa(*command).out for warning in warnings for command in (["ls"], ["show", 1]))


def test_a_gain_by_a_collapsed_run_is_suspect_but_a_gain_over_one_is_not(rqa, workspace):
    for epochs, says in enumerate((wrong, lambda number: "", right), 1):
        stored_run(workspace, says, epochs=epochs)
    rows = rqa("compare", 1, 2, 3, "--json").json["rows"]
    assert [row["verdict"] for row in rows] == ["reference", "suspect", "ahead"]
    assert [rows[1][name] for name in ("f1", "has_answer_f1", "no_answer_f1", "abstained")] == [50, 0, 100, 100]
    assert rqa("compare", 2, 3, "--json").json["rows"][1]["verdict"] == "ahead"
    assert all(
        text in rqa("compare", 1, 2, "--format", "md").out
        for text in ("Run 2 (run): The model collapsed", "Never answering would score 50.00")
    )


async def test_the_console_shows_a_warning_in_the_table_and_on_the_run(workspace):
    stored_run(workspace, lambda number: "")
    async with console(workspace, (80, 24)) as user:
        await user.see("Warnings", "collapsed")
        await user.press("enter")
        await user.see("The model collapsed to no answer", "abstained 100%")


def test_a_run_is_warned_of_once_while_it_trains():
    describer = EventDescriber()
    score = {"f1": 50.0, "em": 50.0, "n": 40, "has_answer_f1": 0.0, "no_answer_f1": 100.0, "abstained": 100.0}
    score |= {"never_f1": 50.0, "opening_f1": 1.0, "one_answer": 0.0, "blank": 0.0}
    assert "has answer 0.00, no answer 100.00, abstained 100%" in describer.describe(events.Evaluated(5, [score], True))
    assert [len(describer.new_warnings(events.Evaluated(step, [score], True))) for step in (0, 5, 10)] == [0, 1, 0]


def test_each_wrong_answer_has_a_kind():
    def kind(text, *gold, **more):
        return kind_of_mistake({"text": text, **grade(text, gold)._asdict(), **more}, gold, None)

    said = ["the old mill", "old mill race", "mill", "mill race", "race", ""]
    assert [kind(text, "old mill") for text in said] == [
        None,
        "too long",
        "too short",
        "overlapping",
        "elsewhere",
        "abstained",
    ]
    assert (kind("mill"), kind("")) == ("should have abstained", None)
    assert [kind(text, "x y", gold_tokens=31) for text in ("x", "")] == ["too short", "abstained"]


def test_kinds_and_slices_each_add_up_to_the_difference(rqa, workspace):
    stored_run(workspace, right)
    stored_run(workspace, lambda number: right(number) if number >= 20 else "" if number % 2 else "built", lr=1)
    found = rqa("diff", 1, 2, "--slice", "shop", "--json").json
    parts = {reason["group"]: reason for reason in found["why"]}
    expected = {"abstained": -100 / 6, "should have abstained": -100 / 6, "a": 0, "b": -100 / 3}
    assert {group: part["delta_f1"] for group, part in parts.items()} == pytest.approx(expected)
    assert parts["b"]["delta_f1_low"] < found["rows"][1]["delta_f1"] < parts["b"]["delta_f1_high"] < 0
    assert "should have abstained" in rqa("compare", 1, 2).out


def test_calibrating_picks_thresholds_and_says_when_it_cannot(rqa, workspace):
    """It always answers. Its 30 right answers are its surest, and its 30 wrong ones have lower margins."""

    def rated(number):
        return {
            "confidence": number % 2 / 2 + number / 200,
            "margin": 1 + 4.0 * (number % 2),
            "span_f1": 100.0 * (number % 2),
        }

    stored_run(workspace, lambda number: right(number) or wrong(number), rated=rated)
    found = rqa("calibrate", 1, "--accuracy", 75, "--json").json
    figures = [found[name] for name in ("min_confidence", "coverage", "accuracy", "no_answer_threshold", "f1")]
    # 30 of 33 is the most whose interval lies above 75%. The threshold is between the 33rd and the 34th answer.
    assert figures == pytest.approx([0.265, 55, 3000 / 33, -3, 100])
    assert found["held_out"]["accuracy_low"] > 75
    assert rqa("plot", 1, "--metric", "risk", "--json").json["panels"][0]["series"][0]["points"][-1] == [100, 50]
    stored_run(workspace, wrong, rated=rated)
    assert "80% accuracy cannot be promised" in rqa("calibrate", 2).out
    stored_run(workspace, right)
    assert "no stored confidences" in rqa("calibrate", 3).err


def test_stored_confidences_are_predicts_and_thresholds_travel_with_an_export(rqa, lab, workspace, small):
    (run,) = lab.wait(lab.submit("finetune", **small | {"limit": None}, max_steps=2))
    rqa("predict", small["val"], "--from", 1, "-o", "all.jsonl")
    lines = [json.loads(line) for line in (workspace.root / "all.jsonl").read_text().splitlines()]
    for line, stored in zip(lines, lab.answers(1), strict=True):
        assert (line["id"], line["answer"], line["confidence"]) == (
            stored.id,
            stored.text,
            pytest.approx(stored.confidence),
        )
        assert (stored.passage[line["start"] : line["end"]], len(line["alternatives"])) == (line["answer"], 3)
    assert rqa("score", "all.jsonl", small["val"], "--json").json["f1"] == run.f1
    least = sorted(line["confidence"] for line in lines)[10]
    rqa("export", 1, "model", "--min-confidence", least)
    assert rqa("predict", small["val"], "--model", "model", "-o", "some.json", "--json").json["empty"] == 10
    assert "course" not in rqa("show", 1).out
    assert "F1 (course)" in rqa("show", 1, "--decoder", "course").out + rqa("show", 1, "--format", "csv").out


@pytest.mark.slow
def test_a_study_on_ones_own_files_draws_what_never_answering_scores(rqa, lab, workspace, small):
    examples = [example(f"Ada built mill {n}.", "Ada" if n % 4 else None, id=str(n)) for n in range(8)]
    write_squad(workspace.root / "mine.json", examples)
    (workspace.root / "s.toml").write_text(
        '[stages.short]\nrecipe = "finetune"\nmax_steps = 1\n'
        '[[tables]]\ntitle = "Cost"\nstages = "short"\nfigure = { x = "minutes" }\n'
    )
    own = ["--train", small["train"], "--val", "mine.json", "--model", small["model"]]
    assert rqa("study", "run", "s.toml", *own).status == 0
    assert lab.report_study("s.toml").sections[0].figure.panels[0].levels == {"never answering": 25}


def test_the_threshold_gives_predict_the_promised_f1_where_only_one_file_has_unanswerable_questions(rqa, lab, small):
    """The run trained on answerable questions alone, so it does not abstain until it is told to."""
    write_squad(Path("none.json"), [example(f"Nobody built mill {n}.", id=f"none{n}") for n in range(30)])
    data = [small["val"], "none.json"]
    lab.wait(lab.submit("finetune", **small | {"limit": None, "val": data}, max_steps=2))
    promised = rqa("calibrate", 1, "--json").json
    flags = re.search(r"`export`: (--set no_answer=on --set \S+)", rqa("calibrate", 1).out)[1].split()
    rqa("predict", *data, "--from", 1, *flags, "-o", "answers.json")
    assert promised["f1"] > promised["f1_before"]
    assert rqa("score", "answers.json", *data, "--json").json["f1"] == pytest.approx(promised["f1"])
