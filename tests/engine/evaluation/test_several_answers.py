"""Decoding, scoring and training with `answers=all`."""

from types import SimpleNamespace

import pytest
import torch

from engine.data.cutting import WindowCutter
from engine.data.examples import Example, Span
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.grader import Grader
from engine.evaluation.mistakes import kind_of_mistake
from engine.systems.base import AnswerPart, Prediction
from engine.training.losses import window_loss
from tests.support.by_word import TOKENIZER, ByWord

CUTTER = WindowCutter(TOKENIZER, 48, 8)
PASSAGE = f"Anna left Oslo {'a ' * 120}ship"


def labelled(passage, *answers):
    spans = tuple(Span(passage.index(answer), passage.index(answer) + len(answer)) for answer in answers)
    return Example("q", "Who?", passage, answers, spans)


def parts(*texts):
    return Prediction.of_parts([AnswerPart(text) for text in texts])


def test_span_f1_and_overlap_f1_sum_their_counts_over_the_questions():
    examples = [Example("", "", "", gold) for gold in (("Anna King", "Oslo", "the ship"), ("Bob",), (), ())]
    predictions = [parts("anna king", "Anna King!", "Oslo fjord"), parts("Bob"), parts(), parts("sea")]
    grader = Grader("val", {"data": examples}, None, answers_are_parts=True)
    score = grader.scores(predictions, "none")[0]
    assert score["metrics"]["span_f1"] == pytest.approx(200 * 2 / (4 + 4))
    assert score["metrics"]["overlap_f1"] == pytest.approx(200 * 4 / (6 + 5))
    assert (score["f1"], score["em"]) == ((75 + 100 + 100 + 0) / 4, 50)


@pytest.mark.parametrize(
    ("texts", "f1", "kind"),
    [
        (["ship", "Anna", "Oslo"], 100, None),
        (["Anna"], 50, "missed spans"),
        (["Anna", "Oslo", "ship", "left"], 600 / 7, "extra spans"),
        (["Anna left"], 40, "overlapping"),
        ([], 0, "abstained"),
    ],
)
def test_finding_every_part_scores_highest(texts, f1, kind):
    gold = labelled(PASSAGE, "Anna", "Oslo", "ship")
    (event,) = Grader("val", {"data": [gold]}, None, answers_are_parts=True).answers({"none": [parts(*texts)]})
    stored = event.questions[0]["predictions"]["none"]
    assert (stored["f1"], kind_of_mistake(stored, gold.answers, None)) == (pytest.approx(f1), kind)


def decode(source, may_abstain=True, threshold=0.15):
    windows = CUTTER.cut([labelled(PASSAGE)])
    evaluator = Evaluator("val", {"d": windows}, "exact", 5, 0.0 if may_abstain else None, span_threshold=threshold)
    (candidates,) = evaluator.predict(source).candidates()
    assert all(PASSAGE[found.start : found.end] == found.text for found in candidates)
    return [found.text for found in candidates]


def test_each_likely_span_is_given_once_and_not_the_stretch_between_two():
    assert decode(ByWord(null=0, anna=12, oslo=11, ship=6, left=-8)) == ["Anna", "Oslo", "ship"]
    assert decode(ByWord(null=0, anna=12, oslo=11, ship=6), threshold=0.98) == ["Anna", "Oslo"]


def test_with_no_likely_span_only_a_model_that_may_abstain_gives_none():
    assert decode(ByWord(null=9, oslo=1)) == [""]
    assert decode(ByWord(null=9, oslo=1), may_abstain=False) == ["Oslo"]


def test_a_model_that_cannot_abstain_does_not_give_a_span_from_every_window():
    assert decode(ByWord(null=-30, oslo=12, ship=0), may_abstain=False) == ["Oslo"]


def test_a_window_with_any_gold_span_is_no_window_without_an_answer():
    windows = CUTTER.cut([labelled(PASSAGE, "Anna", "Oslo", "ship")])
    assert windows.hold_answers().tolist() == [True, False, False, False]
    marked = windows.with_all_answers()
    assert marked.hold_answers().tolist() == [True, False, False, True]
    assert [len(window.parts) for window in marked] == [2, 0, 0, 1]
    last = marked[3]
    assert TOKENIZER.id_to_token(int(last.ids[last.answer[0]])) == "ship"


def test_the_loss_puts_no_answer_between_the_gold_tokens_and_the_others():
    windows = [SimpleNamespace(parts=[(2, 3), (5, 5)]), SimpleNamespace(parts=[])]
    weights = torch.zeros(2, 8, 2, requires_grad=True)
    padding = torch.tensor([0.0] * 7 + [-torch.inf])[:, None]
    optimizer = torch.optim.SGD([weights], lr=1)
    for _ in range(50):
        output = SimpleNamespace(windows=windows, logits=weights + padding, device=SimpleNamespace(put=torch.tensor))
        optimizer.zero_grad()
        window_loss(output).sum().backward()
        optimizer.step()
    beats_no_answer = (weights[:, :7] > weights[:, :1]).nonzero().tolist()
    assert beats_no_answer == [[0, 2, 0], [0, 3, 1], [0, 5, 0], [0, 5, 1]]
