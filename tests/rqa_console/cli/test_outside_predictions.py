"""Scoring what other systems predicted, and using it as a run."""

import csv
import json
import shlex
import sqlite3
from pathlib import Path

import pytest

from engine.data.io.writing import write_squad
from tests.support.console import console
from tests.support.data import example

EXAMPLES = [example(f"Mill {n} was built by Ada {n}.", f"Ada {n}" if n % 4 else None, id=f"q{n}") for n in range(40)]


def gold(one):
    return "".join(one.answers)


def write_table(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture
def files(workspace):
    write_squad(workspace.root / "data.json", EXAMPLES)
    Path("right.json").write_text(json.dumps({one.id: gold(one) for one in EXAMPLES}))
    wordy = {one.id: f"I believe it was {gold(one)}." if one.answers else "No answer." for one in EXAMPLES}
    Path("wordy.json").write_text(json.dumps(wordy))


def test_scoring_alone_stores_nothing(rqa, workspace, files):
    assert rqa("score", "right.json", "data.json", "--json").json["f1"] == 100
    assert {path.name for path in workspace.root.iterdir()} == {"data.json", "right.json", "wordy.json"}


def test_missing_unknown_and_repeated_ids_are_counted(rqa, files):
    rows = [{"id": one.id, "prediction": gold(one)} for one in EXAMPLES[4:]]
    Path("some.jsonl").write_text("\n".join(map(json.dumps, [*rows, rows[0], {"id": "x", "prediction": "y"}])))
    outcome = rqa("score", "some.jsonl", "data.json", "--name", "some", "--json")
    assert outcome.json.items() >= {"f1": 90, "missing": 4, "unknown": 1, "repeated": 1, "run": 1}.items()
    assert "4 of the 40 questions have no prediction" in outcome.err
    assert all("no prediction for 4 of its 40" in rqa(*command).out for command in (["ls"], ["compare", 1]))
    assert "have no prediction" in rqa("logs", 1).out
    assert rqa("show", "some", "--json").json["mistakes"] == {"missing": 4}
    assert rqa("compare", "some", "--metric", "recall", "--json").json["rows"][0]["value"] == 90


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ('{"a1": "x", "a2": "y"}', "The predictions have 'a1', 'a2', and the data has 'q0', 'q1', 'q2'."),
        ('[{"id": "q1", "answer": "x"}, {"id": "q1", "answer": "y"}]', "two different answers for the id 'q1'"),
        ("{}", "holds no predictions"),
        ('[{"id": "q1", "answer": "Ada 1", "llm_says": "Bob"}]', "answer may be the gold answer"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_and_not_stored(rqa, lab, files, predictions, message):
    Path("theirs.json").write_text(predictions)
    outcome = rqa("score", "theirs.json", "data.json", "--name", "theirs")
    assert (outcome.status, list(lab.runs())) == (2, [])
    assert message in outcome.err


def test_predictions_match_by_whichever_id_fits_or_by_their_question(rqa, workspace):
    qas = [{"qid": f"new{n}", "id": f"old{n}", "question": f"Who {n}?", "answers": ["Ada"]} for n in range(2)]
    Path("mrqa.jsonl").write_text(json.dumps({"context": "Ada built it.", "qas": qas}))
    Path("new.json").write_text('{"new0": "Ada", "new1": "it"}')
    Path("old.json").write_text('{"old0": "Ada", "old1": "it"}')
    write_table(
        "asked.csv",
        ["Question", "Context", "Response"],
        [["who 1?", "Ada built it.", "it"], ["Who 0?", "Ada built it.", "Ada"]],
    )
    write_table("shifted.csv", ["id", "question", "prediction"], [["new1", "Who 0?", "Ada"], ["new2", "Who 1?", "it"]])
    for file in ("new.json", "old.json", "asked.csv", "shifted.csv"):
        assert rqa("score", file, "mrqa.jsonl", "--json").json.items() >= {"f1": 50, "missing": 0}.items()


@pytest.mark.parametrize(
    ("said", "flags", "abstains"),
    [
        ("NO ANSWER", [], True),
        ("[no_answer]", [], True),
        ("I don't know.", [], True),
        ("Unknown", [], False),
        ("Pass", [], False),
        ("Pass", ["--no-answer-text", "pass"], True),
    ],
)
def test_a_usual_wording_is_an_abstention_unless_the_passage_has_it(rqa, workspace, said, flags, abstains):
    write_squad(workspace.root / "data.json", [example("Its builder is unknown.")])
    Path("p.json").write_text(json.dumps({"q": said}))
    found = rqa("score", "p.json", "data.json", *flags, "--json").json
    assert (found["f1"], found["worded_abstentions"]) == (100 * abstains, abstains)


def test_one_table_may_hold_gold_answers_predictions_and_confidences(rqa, workspace):
    rows = [
        [one.question, one.passage, gold(one) if n < 30 else "Mill", gold(one), 1 - n / 40]
        for n, one in enumerate(EXAMPLES)
    ]
    write_table("all.csv", ["question", "context", "answer", "ground_truth", "sure"], rows)
    flags = ["--prediction-column", "answer", "--confidence-column", "sure", "--name", "theirs"]
    assert rqa("score", "all.csv", *flags, "--json").json["f1"] == 75
    assert rqa("calibrate", "theirs", "--accuracy", 80, "--json").json["accuracy"] == 100
    assert "--prediction-column" in rqa("score", "all.csv").err
    write_table("bare.csv", ["question", "answer", "prediction"], [["Who?", "Ada", "Bob"]])
    assert "no column of passages" in rqa("score", "bare.csv", "--prediction-column", "prediction").err
    assert "has no column 'reply'" in rqa("score", "all.csv", "--prediction-column", "reply").err


def test_files_that_are_named_as_seeds_are_samples_of_one_system(rqa, lab, files):
    lab.score("right.json", "data.json", name="right")
    for seed, right in enumerate((16, 24, 39), 1):
        said = {one.id: gold(one) if n < right else "Mill" for n, one in enumerate(EXAMPLES)}
        lab.score(said, "data.json", name=f"llm-seed{seed}")
    row = rqa("compare", "right", "llm", "--json").json["rows"][1]
    assert (row["name"], row["seeds"], row["verdict"]) == ("llm", 3, "within noise")


def test_a_slice_may_come_from_either_runs_file(rqa, lab, files):
    lab.score("right.json", "data.json", name="right")
    rows = [[one.question, one.passage, gold(one), "Mill", "ab"[n % 2]] for n, one in enumerate(EXAMPLES)]
    write_table("all.csv", ["question", "context", "answer", "llm", "topic"], rows)
    lab.score("all.csv", prediction_column="llm", name="llm")
    why = rqa("compare", "right", "llm", "--slice", "topic", "--json").json["rows"][1]["why"]
    assert {part["group"]: part["delta_f1"] for part in why if part["by"] == "topic"} == {"a": -50, "b": -50}


def test_close_answers_count_as_right_with_min_f1(rqa, lab, files):
    lab.score(
        {one.id: {"answer": f"by {gold(one)}", "score": 0.5} for one in EXAMPLES if one.answers},
        "data.json",
        name="long",
    )
    assert rqa("calibrate", "long", "--json").json["min_confidence"] is None
    assert rqa("calibrate", "long", "--min-f1", 50, "--json").json["accuracy"] == 100


def test_stored_predictions_are_compared_by_any_metric_and_need_no_seeds(rqa, workspace, files):
    for name in ("wordy", "right"):
        rqa("score", f"{name}.json", "data.json", "--name", name)
    by_f1 = rqa("compare", "wordy", "right", "--seeds", 3, "--json").json["rows"]
    assert [(row["f1"], row["verdict"], row["quoted"]) for row in by_f1] == [
        (62.5, "reference", 0),
        (100, "better", 100),
    ]
    by_recall = rqa("compare", "wordy", "right", "--metric", "recall", "--json").json["rows"][1]
    assert by_recall.items() >= {"metric": "recall", "value": 100, "delta": 0, "delta_f1": 37.5}.items()
    assert by_recall["verdict"] == "within noise"
    assert "I believe it was Ada 1." in rqa("diff", "wordy", "right").out
    for command in (
        ["ls"],
        ["show", 1],
        ["doctor"],
        ["compare", 1, 2, "-o", "page.html"],
        ["compare", 1, 2, "--by-dataset"],
    ):
        assert rqa(*command).status == 0
    with sqlite3.connect(workspace.database) as database:
        query = "SELECT metric, value FROM scores WHERE run_id = 1 AND dataset = 'all'"
        assert dict(database.execute(query)).items() >= {"f1": 62.5, "em": 25, "contains": 100}.items()


@pytest.mark.parametrize(
    "command",
    [
        "run eval --from 1",
        "run finetune --from 1 --train data.json",
        "ask Who? --from 1 --text Ada",
        "export 1 out",
        "probe 1",
    ],
)
def test_what_needs_a_model_says_that_there_is_none(rqa, files, command):
    rqa("score", "right.json", "data.json", "--name", "right")
    outcome = rqa(*command.split())
    assert outcome.status == 2
    assert "no model" in outcome.err


def test_a_study_scores_predictions_beside_a_model_and_reuses_stored_ones(rqa, lab, files, models):
    rqa("score", "right.json", "data.json", "--name", "right")
    Path("s.toml").write_text(
        f'[defaults]\nval = "data.json"\nmodel = {json.dumps(str(models["bert"]))}\n'
        '[stages.ours]\nrecipe = "eval"\n'
        '[stages.theirs]\nrecipe = "score"\npredictions = ["right.json", "wordy.json"]\n'
    )
    assert rqa("study", "run", "s.toml").status == 0
    assert [run.recipe for run in lab.runs()] == ["score", "eval", "score"]
    (table,) = rqa("study", "report", "s.toml", "--json").json["tables"]
    assert [(row["F1"], row["Verdict"]) for row in table["rows"][1:]] == [(100, "better"), (62.5, "better")]
    repeated = rqa(*shlex.split(rqa("show", "right", "--json").json["command"])[1:], "--json").json
    assert (repeated["fingerprint"], repeated["f1"]) == (lab.run("right").record.fingerprint, 100)


async def test_the_console_marks_only_an_answer_whose_place_is_known(lab, workspace):
    write_squad(workspace.root / "data.json", [example("Ada met Ada at the mill.", "mill", id=id) for id in "abc"])
    lab.score({"a": "It was the mill", "b": "Ada", "c": "met"}, "data.json", name="theirs")
    assert [answer.span for answer in lab.answers(1)] == [None, None, (4, 7)]
    async with console(workspace) as user:
        await user.see("theirs")
        await user.press("enter")
        await user.see("1 Overview", "16.67")
        await user.lose_sight_of("Loss")
        await user.press("a")
        await user.see("[It was the mill]", "Ada met Ada at the «mill».")
        await user.press("down", "down")
        await user.see("Ada [met] Ada at the «mill».")


@pytest.mark.parametrize(
    ("arguments", "f1"),
    [
        ("predictions/squad_dev_bert.json mrqa/SQuAD.jsonl.gz", 92.202),
        ("predictions/squad_dev_rnet.json mrqa/SQuAD.jsonl.gz", 88.511),
        ("predictions/squad2_llama.csv --prediction-column final_answer", 61.662),
    ],
)
def test_published_predictions_get_their_scores(rqa, real_data, arguments, f1):
    words = [real_data / word if "/" in word else word for word in arguments.split()]
    assert rqa("score", *words, "--json").json["f1"] == pytest.approx(f1, abs=0.001)


async def test_the_form_scores_a_file(lab, workspace, files):
    async with console(workspace) as user:
        await user.see("no runs")
        await user.press("n")
        await user.see("New run")
        await user.fill(recipe="score", predictions="wordy.json", val="data.json")
        await user.see("rqa run score --val data.json --predictions wordy.json")
        await user.press("ctrl+r")
        await user.see("62.50", seconds=60)
