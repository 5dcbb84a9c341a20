import pytest

from engine.evaluation.metrics import grade, score_predictions
from tests.support.data import example


@pytest.mark.parametrize(
    ("prediction", "answers", "f1", "em"),
    [
        ("The  U.S. Navy!", ["us navy"], 100, 100),
        ("new new york", ["New York City"], 200 / 3, 0),
        ("York", ["Boston", "New York", "york"], 100, 100),
        ("«Oslo»", ["Oslo"], 0, 0),
        ("", [], 100, 100),
        ("Oslo", [], 0, 0),
        ("the", ["?"], 100, 100),
    ],
)
def test_squad_2_rules(prediction, answers, f1, em):
    assert grade(prediction, answers) == pytest.approx((f1, em))


def test_a_missing_prediction_scores_0_even_where_the_empty_one_is_right():
    examples = [example("Ada", "Ada", id="a"), example("Nobody", id="b")]
    found = score_predictions({"a": "Ada", "other": "x"}, examples)
    assert found.items() >= {"f1": 50, "em": 50, "n": 2, "missing": 1, "no_answer_f1": 0, "abstained": 0}.items()
