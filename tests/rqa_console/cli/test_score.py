import pytest

from tests.support.data import qa, squad, write_json


def test_a_missing_prediction_scores_0_and_other_ids_are_ignored(rqa, tmp_path):
    data = write_json(tmp_path / "data.json", squad(("Ada Lovelace", qa("Ada", 0, "a"), qa("Lovelace", 4, "b"))))
    predictions = write_json(tmp_path / "predictions.json", {"a": "ada", "other": "x"})
    answerability = {"has_answer_f1": 50, "no_answer_f1": None, "abstained": 0, "never_f1": 0}
    expected = {"f1": 50, "em": 50, "n": 2, "missing": 1} | answerability
    assert rqa("score", predictions, data, "--json").json.items() >= expected.items()
    assert "Copying each passage's first 5 words would score 66.67." in rqa("score", predictions, data).out


def test_the_courses_submission(rqa, real_data):
    submission, data = real_data / "predictions/baseline_submission.csv", real_data / "datasets/oodomain_val"
    scored = rqa("score", submission, data, "--json").json
    assert (scored["f1"], scored["em"]) == pytest.approx((48.4318, 33.2461), abs=5e-5)


def test_score_never_writes_over_what_it_reads(rqa, lab, workspace):
    files = {"data.csv": "id,question,context,answer\n7,Who?,Ada did.,Ada\n", "answers.json": '{"7": "Ada"}'}
    for name, text in files.items():
        (workspace.root / name).write_text(text)
    for name, text in files.items():
        assert rqa("score", "answers.json", "data.csv", "-o", name).status == 2
        assert (workspace.root / name).read_text() == text
    assert lab.score({"7": "Ada"}, "data.csv")["f1"] == 100


def test_a_field_that_the_recipe_ignores_is_named_as_such(rqa, tmp_path, paused):
    data = write_json(tmp_path / "data.json", squad(("Ada Lovelace", qa("Ada", 0, "a"))))
    predictions = write_json(tmp_path / "predictions.json", {"a": "Ada"})
    queued = rqa("run", "score", "--predictions", predictions, "--val", data, "--set", "seed=1", "--detach")
    assert "seed has no effect in the recipe score." in queued.err
    assert "--from" not in rqa("run", "score", "--help").out
