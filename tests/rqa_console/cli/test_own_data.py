"""From a table with its own column names, to a split without leaks, to scores by its columns and its language."""

import json
import shlex

import pytest

from engine.data.io.formats import read_dataset
from tests.support.data import CASES

SUBJQA = "--column context=review --column answer=human_ans_spans --column answer_start=human_ans_indices"
SUBJQA += " --no-answer-text ANSWERNOTFOUND --merge"


@pytest.fixture
def reviews(workspace):
    """Thirty passages with two questions each. Each question has two rows, of which one may find an answer."""
    lines = ["shop;ask;body;found;where"]
    for n in range(30):
        for ask, found in (("How is the café?", "good;(15, 19)"), ("Why?", "NOPE;(0, 0)")):
            lines += [
                f"{'A/b' if n % 3 else 'c'};{ask};The café {n:02} is good. NOPE;{cell}"
                for cell in ("NOPE;(0, 0)", found)
            ]
    (path := workspace.root / "reviews.csv").write_text("\n".join(lines), encoding="cp1252")
    return path


@pytest.fixture
def converted(rqa, reviews):
    assert "--encoding cp1252" in rqa("data", "check", reviews).err
    refusal = rqa("data", "convert", reviews, "-o", "x.json", "--encoding", "cp1252").err
    assert "Its columns are: shop, ask, body, found, where." in refusal
    assert rqa(*shlex.split(refusal.strip().splitlines()[-1])[1:]).status == 0
    return "reviews.converted.json"


def test_the_printed_command_converts_a_refused_table(workspace, converted):
    dataset = read_dataset(workspace.root / converted)
    assert (len(dataset.examples), dataset.unanswerable, dataset.problems) == (60, 30, {})
    first = dataset.examples[0]
    assert (first.passage, first.answers, first.columns) == ("The café 00 is good.", ("good",), (("shop", "c"),))


def test_a_split_shares_no_passage_and_without_mends_a_leak(rqa, workspace, converted):
    files = rqa("data", "split", converted, "-o", "cut", "--by", "shop", "--json").json["files"]
    assert [(file["name"], file["questions"]) for file in files] == [
        ("A-b", 32),
        ("c", 16),
        *[("A-b", 4), ("c", 2)] * 2,
    ]
    assert rqa("data", "check", "cut/train", "cut/val", "cut/test", "--json").json["shared"] == []
    assert rqa("data", "split", converted, "-o", "cut").status == 2
    assert (
        rqa("data", "convert", converted, "-o", "rest.json", "--without", "cut/val", "--json").json["questions"] == 54
    )
    assert rqa("data", "check", "rest.json", "cut/val", "--json").json["shared"] == []
    assert "left out" not in rqa("data", "convert", "rest.json", "-o", "same.json", "--without", "cut/val").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column context", "FIELD=NAME"),
        ("--column colour=shop", "no field 'colour'"),
        ("--column question=ask --column context=body --column answer=lost", "no column 'lost'"),
        ("--encoding klingon", "no encoding 'klingon'"),
    ],
)
def test_a_wrong_flag_is_named(rqa, reviews, flags, message):
    encoding = [] if "--encoding" in flags else ["--encoding", "cp1252"]
    assert message in rqa("data", "convert", reviews, "-o", "x.json", *encoding, *flags.split()).err


def test_scores_are_sliced_by_other_columns_and_compared_only_under_one_metric(rqa, models, converted):
    rqa("run", "eval", "--model", models["bert"], "--val", converted, "--language", "none,de")
    slices = rqa("show", 1, "--slice", "Shop", "--json").json["breakdown"]
    assert [(part["group"], part["n"]) for part in slices] == [("A/b", 40), ("c", 20)]
    assert "SQuAD's rule, and run 2" in rqa("compare", 1, 2).err
    assert "different languages" in rqa("ls").out


@pytest.mark.parametrize(
    ("predictions", "data", "flags", "f1", "em"),
    [
        ("numeric.pred.json", "numeric.jsonl", [], 100, 100),
        ("dot_gold.pred.json", "dot_gold.json", [], 0, 0),
        ("prediction_list.json", "dot_gold.json", [], 100, 100),
        ("zh.pred.json", "zh.json", ["--language", "zh"], 95.45, 50),
        ("zh.pred.json", "zh.json", [], 95.45, 50),
        ("zh.pred.json", "zh.json", ["--language", "none"], 0, 0),
        ("ko.pred.json", "ko.jsonl", ["--language", "ko"], 90, 50),
        ("ko.pred.json", "ko.jsonl", [], 90, 50),
        ("formatted.pred.json", "formatted.xlsx", [], 100, 100),
        ("accents.pred.json", "accents.jsonl", [], 100, 100),
    ],
)
def test_each_case_gets_its_score(rqa, predictions, data, flags, f1, em):
    scored = rqa("score", CASES / predictions, CASES / data, *flags, "--json")
    assert (round(scored.json["f1"], 2), scored.json["em"]) == (f1, em)
    assert ("--language zh" in scored.err) == ("none" in flags)


def test_converting_adds_no_gold_answer(rqa, workspace):
    rqa("data", "convert", CASES / "trailing_blank.json", "-o", "out.json")
    (qa,) = json.loads((workspace.root / "out.json").read_text())["data"][0]["paragraphs"][0]["qas"]
    assert qa["answers"] == [{"text": "$2.75", "answer_start": 11}]


def test_unlabelled_tasks_are_counted_with_examples_and_still_predicted(rqa, lab, models):
    found = rqa("data", "check", path := CASES / "label_studio_unlabelled.json", "--json").json
    assert (found["questions"], found["unlabelled"], found["unanswerable"]) == (1, 2, 0)
    assert "What is fired on Mondays?" in rqa("data", "check", path).out
    assert sorted(lab.predict(path, model=models["bert"])) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "questions", "unanswerable", "in_train"),
    [
        ("electronics", 255, 156, 39),
        ("grocery", 218, 117, 37),
        ("restaurants", 267, 138, 34),
        ("tripadvisor", 230, 87, 35),
    ],
)
def test_subjqa(rqa, real_data, name, questions, unanswerable, in_train):
    for side in ("dev", "train"):
        rqa("data", "convert", real_data / f"subjqa/{side}/{name}.csv", "-o", f"{side}.json", *SUBJQA.split())
    found = rqa("data", "check", "dev.json", "train.json", "--json").json
    dev, shared = found["files"][0], found["shared"][0]
    assert (dev["questions"], dev["unanswerable"], shared["questions"]) == (questions, unanswerable, in_train)
    assert all(file["unlocated"] < 0.02 * (file["questions"] - file["unanswerable"]) for file in found["files"])


def test_a_split_whose_shares_overflow_is_refused(rqa, small):
    refused = rqa("data", "split", small["train"], "-o", "parts", "--shares", "1e308+1e308")
    assert (refused.status, "shares cannot be" in refused.err) == (2, True)
