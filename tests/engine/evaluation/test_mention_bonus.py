import math

import pytest

from engine.data.cutting import WindowCutter
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.predicted import CONFIDENCES
from engine.evaluation.span_tracking import SPANS_WITH_A_BONUS, log_mentions
from tests.support.by_word import TOKENIZER, ByWord
from tests.support.data import example

# Oslo is in three windows, so that none shows how often it comes.
PASSAGE = ("they left Oslo " + "a " * 60) * 3 + "ship"


def predict(source, bonus, passage=PASSAGE, threshold=None, decoder="exact"):
    """Answer one question. Returns its candidates, and its row of the confidence table."""
    windows = {"d": WindowCutter(TOKENIZER, 48, 8).cut([example(passage)])}
    outcome = Evaluator("val", windows, decoder, 1, threshold, mention_bonus=bonus).predict(source, runners_up=2)
    ((start, end),) = outcome.spans[decoder]
    (candidates,) = outcome.candidates()
    assert candidates[0].text == passage[start:end]
    return candidates, outcome.spans[CONFIDENCES][0]


@pytest.mark.parametrize(("bonus", "answer"), [(0, "ship"), (0.9, "ship"), (0.92, "Oslo")])
def test_the_bonus_adds_the_log_of_the_count_over_all_windows(bonus, answer):
    """ln 3 is 1.099, so a gap of 1 closes at 0.91."""
    assert predict(ByWord(ship=1, oslo=0), bonus)[0][0].text == answer


def test_confidence_is_a_softmax_with_the_bonus_in_it():
    candidates, _ = predict(ByWord(ship=1, oslo=0), 1)
    assert [candidate.probability for candidate in candidates] == pytest.approx([3 / (9 + math.e)] * 3)


@pytest.mark.parametrize(("null", "answer"), [(0.95, "Oslo"), (1.05, "")])
def test_the_bonus_does_not_change_whether_the_model_answers(null, answer):
    source = ByWord(null, ship=1, oslo=0)
    (best, second, _), confidence_row = predict(source, 2, threshold=0)
    assert best.text == answer
    assert best.probability >= second.probability
    assert confidence_row[1] == predict(source, 0, threshold=0)[1][1] == pytest.approx(1 - null)


def test_a_span_that_the_model_ranks_low_gets_no_bonus():
    def answer(better):
        return predict(ByWord(ship=1, oslo=0), 9, "ship " * better + "Oslo " * 30)[0][0].text

    assert (answer(SPANS_WITH_A_BONUS - 1), answer(SPANS_WITH_A_BONUS)) == ("Oslo", "ship")


def test_the_other_decoders_add_no_bonus():
    assert predict(ByWord(ship=1, oslo=0), 9, "Oslo Oslo ship", decoder="probability")[0][0].text == "ship"


def test_a_passage_without_tokens_gives_the_empty_answer():
    assert predict(ByWord(), 1, "")[0] == [("", 0, 0, 1.0)]


@pytest.mark.parametrize(("text", "count"), [("Ada", 3), ("Ada King", 1), ("Ad", 1), ("the", 1), (".", 1), ("", 1)])
def test_whole_words_count_in_any_case_but_articles_and_punctuation_do_not(text, count):
    assert log_mentions("Ada King met the cat. ADA fed the cat. Adam saw Ada's dog.", text) == math.log(count)
