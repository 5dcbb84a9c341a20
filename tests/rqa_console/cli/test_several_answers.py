"""Answers that are sets of spans, from the data's format to a threshold."""

import json
import random
from pathlib import Path

import pytest

from tests.support.data import demo_words, squad, write_json

NAMES = ["anna", "oslo", "ship"]


@pytest.fixture
def tagged(workspace):
    """Token lists in which every one of `NAMES` is a part of the answer."""
    draw = random.Random(0)
    others = [word for word in demo_words() if word not in NAMES and len(word) > 3][:20]
    rows = []
    for number in range(200):
        tokens = draw.sample(others, 8) + draw.sample(NAMES, draw.choice([2, 3]))
        draw.shuffle(tokens)
        labels = ["B" if token in NAMES else "O" for token in tokens]
        rows.append({"id": str(number), "question": ["who"], "context": tokens, "label": labels})
    return write_json(Path("tagged.json"), {"data": rows})


def test_tagged_data_trains_scores_predicts_and_calibrates_sets_without_a_flag(rqa, lab, models, tagged):
    assert "--answers all" in rqa("data", "check", tagged).out
    rqa("data", "split", tagged, "--shares", "70+30", "-o", "split")
    fields = {"model": models["bert"], "train": "split/train", "val": "split/val", "lr": 3e-3, "epochs": 8}
    one, sets = lab.wait(lab.submit("finetune", **fields, answers="one"), lab.submit("finetune", **fields))
    assert sets.spec["answers"] == "all"
    span_f1 = sets.results[0]["span_f1"]
    assert span_f1 > 95

    # The single span is nearly always one of the gold answers, but is now scored against all of them.
    rows = rqa("compare", one.id, sets.id, "--metric", "span_f1", "--json").json["rows"]
    assert (rows[0]["value"] < 70, rows[0]["f1"] < 70 < one.f1, rows[1]["value"]) == (
        True,
        True,
        pytest.approx(span_f1),
    )

    assert len(rqa("diff", one.id, sets.id, "--json").json["won"]) > 40
    assert "--answers one" in rqa("run", "finetune", "--from", one.id, "--train", tagged, "--loss", "mentions").err

    for name in ("p.json", "p.jsonl", "p.csv"):
        rqa("predict", "split/val", "--from", sets.id, "-o", name)
        assert rqa("score", name, "split/val", "--json").json["span_f1"] == pytest.approx(span_f1)
    asked = rqa("ask", "who", "--from", sets.id, "--text", lab.answers(sets)[0].passage, "--json").json
    assert asked["answer"] == [part.text for part in lab.answers(sets)[0].parts]

    for target in ("precision", "recall"):
        calibration = rqa("calibrate", sets.id, f"--{target}", 80, "--json").json
        assert calibration[target] >= 80
    (again,) = lab.wait(lab.submit("eval", parents=[sets], span_threshold=calibration["span_threshold"]))
    assert again.results[0]["span_f1"] == pytest.approx(calibration["f1"])
    assert "--set span_threshold=" in rqa("calibrate", sets.id).out
    assert "--answers all" in rqa("calibrate", one.id, "--recall", 80).err


def clauses(*answers):
    passage = "Pay rent. Keep quiet. Leave keys."
    listed = [{"text": answer, "answer_start": passage.index(answer)} for answer in answers]
    return write_json(Path("lease.json"), squad((passage, {"id": "q", "question": "Duties?", "answers": listed})))


def test_separate_answers_in_squads_layout_are_pointed_out_but_stay_alternatives(rqa, lab):
    data = clauses("Pay rent", "Leave keys")
    assert "give --answers all" in " ".join(rqa("data", "check", data).out.split())
    assert lab.score({"q": "Pay rent"}, data)["f1"] == 100
    assert lab.score({"q": "Pay rent"}, data, answers="all")["span_f1"] == pytest.approx(200 / 3)
    assert lab.score({"q": ["Leave keys", "Pay rent"]}, data, answers="all", name="both")["span_f1"] == 100
    assert lab.answers("both")[0].spans == [(22, 32), (0, 8)]
    assert "--answers all" in rqa("score", write_json(Path("p.json"), {"q": ["a b", "c"]}), data).err
    assert "--answers all" not in rqa("data", "check", clauses("Pay rent", "rent")).out


def test_alternatives_do_not_become_parts_because_another_file_has_parts(lab, tagged, warned):
    score = lab.score({"q": "rent"}, clauses("Pay rent", "rent"), tagged)
    assert (score["em"], "span_f1" in score) == (pytest.approx(100 / 201), False)
    assert any("--answers all" in warning for warning in warned)


def test_a_threshold_trades_precision_for_recall(lab):
    paragraphs = []
    predictions = {}
    for number in range(100):
        answers = [{"text": "Ada", "answer_start": 0}, {"text": "Bob", "answer_start": 4}]
        paragraphs.append((f"Ada Bob Cy {number}", {"id": str(number), "question": "Who?", "answers": answers}))
        rated = {"Ada": 0.9, "Cy": 0.5, "Bob": 0.2}
        predictions[str(number)] = [{"text": text, "confidence": confidence} for text, confidence in rated.items()]
    lab.score(predictions, write_json(Path("data.json"), squad(*paragraphs)), answers="all", name="rated")
    precise = lab.calibrate("rated", precision=90)
    assert (precise["span_threshold"], precise["held_out"]["precision"], precise["recall"]) == (0.51, 100, 50)
    complete = lab.calibrate("rated", recall=90)
    assert (complete["span_threshold"], complete["held_out"]["recall"]) == (0.2, 100)
    assert lab.calibrate("rated", recall=100)["span_threshold"] is None


def test_finding_every_clause_of_the_contracts_scores_100(lab, real_data):
    path = real_data / "cuad" / "ten_contracts.json"
    questions = [
        asked for contract in json.loads(path.read_text())["data"] for asked in contract["paragraphs"][0]["qas"]
    ]
    clauses = {asked["id"]: [answer["text"] for answer in asked["answers"]] for asked in questions}
    score = lab.score(clauses, path)
    assert [score[name] for name in ("f1", "em", "span_f1", "overlap_f1")] == [100] * 4
    assert lab.score({key: texts[:1] for key, texts in clauses.items()}, path)["span_f1"] < 80
