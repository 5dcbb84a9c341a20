import pytest

from engine.evaluation.metrics import contains_gold, gold_recall, grade
from tests.support.data import example, pooled_score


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
    score = pooled_score(["Ada", None], examples)
    assert score.items() >= {"f1": 50, "em": 50, "n": 2, "missing": 1, "no_answer_f1": 0, "abstained": 0}.items()


@pytest.mark.parametrize(
    ("prediction", "answers", "recall", "contains"),
    [
        ("It was built by Ada Lovelace, in 1843.", ["Ada Lovelace"], 100, True),
        ("Lovelace, Ada", ["Ada Lovelace"], 100, False),
        ("Ada", ["Ada Lovelace", "the Countess"], 50, False),
        ("a party", ["art"], 0, False),
        ("", ["Ada"], 0, False),
        ("", [], 100, True),
        ("Ada", [], 0, False),
    ],
)
def test_recall_and_contains_forgive_a_full_sentence(prediction, answers, recall, contains):
    assert (gold_recall(prediction, answers), contains_gold(prediction, answers)) == (recall, contains)


def test_length_and_quotations_are_of_the_answers_that_were_given():
    examples = [example("Ada built it", "Ada")] * 3
    metrics = pooled_score(["Ada built", "It was Ada herself", ""], examples)["metrics"]
    assert (metrics["answer_words"], metrics["quoted"]) == (3, 50)
