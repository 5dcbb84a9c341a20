import pytest

from tests.support.data import qa, squad, write_json


def test_a_missing_prediction_scores_0_and_other_ids_are_ignored(rqa, tmp_path):
    data = write_json(tmp_path / "data.json", squad(("Ada Lovelace", qa("Ada", 0, "a"), qa("Lovelace", 4, "b"))))
    predictions = write_json(tmp_path / "predictions.json", {"a": "ada", "other": "x"})
    assert rqa("score", predictions, data, "--json").json == {"f1": 50, "em": 50, "n": 2, "missing": 1}


def test_the_courses_submission(rqa, real_data):
    submission, data = real_data / "predictions/baseline_submission.csv", real_data / "datasets/oodomain_val"
    scored = rqa("score", submission, data, "--json").json
    assert (scored["f1"], scored["em"]) == pytest.approx((48.4318, 33.2461), abs=5e-5)
