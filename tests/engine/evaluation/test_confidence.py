import numpy as np
import pytest

from engine.data.cutting import WindowCutter
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.predicted import CONFIDENCES
from tests.support.by_word import TOKENIZER, ByWord
from tests.support.data import example, pooled_score


def test_has_answer_and_no_answer_f1_follow_squad_2():
    """By hand: the answerable ones score 100, 50 and 0, and the unanswerable ones 100, 0, 100 and, for "the", 100."""
    golds = ["Ada", "Ada built it", "Ada", None, None, None, None]
    examples = [example("Ada built it", gold, id=str(n)) for n, gold in enumerate(golds)]
    score = pooled_score(["Ada", "Ada", "", "", "it", "", "the"], examples)
    metrics = [score[name] for name in ("f1", "has_answer_f1", "no_answer_f1", "abstained", "never_f1")]
    assert metrics == pytest.approx([450 / 7, 50, 75, 300 / 7, 400 / 7])
    assert pooled_score(["Ada"], examples[:1])["no_answer_f1"] is None


def brute_force_logits(reader, windows, max_answer_length):
    """For each example, the best logit of every span over all its windows, and the lowest logit of "no answer"."""
    span_logits = [{} for _ in windows.examples]
    no_answer_logits = [np.inf] * len(windows.examples)
    for index, (window, number) in enumerate(zip(windows, windows.example_of, strict=True)):
        (logits,) = next(reader.logits([[window]]))
        no_answer_logits[number] = min(no_answer_logits[number], logits[0].sum())
        passage_logits = logits[window.passage_start :]
        for first in range(window.passage_length):
            for last in range(first, min(first + max_answer_length, window.passage_length)):
                span = windows.characters(index, first, last)
                logit = passage_logits[first, 0] + passage_logits[last, 1]
                span_logits[number][span] = max(span_logits[number].get(span, -np.inf), logit)
    return span_logits, no_answer_logits


@pytest.mark.parametrize("threshold", [None, 0.5, -50.0])
@pytest.mark.parametrize("overlap", [8, 28])
def test_confidence_is_one_softmax_over_distinct_spans(load, threshold, overlap):
    reader, _ = load()
    examples = [example("the ship left Oslo " * count, "Oslo") for count in (1, 40, 3)]
    windows = WindowCutter(reader.backend_tokenizer, 64, overlap).cut(examples)
    span_logits, no_answer_logits = brute_force_logits(reader, windows, max_answer_length=5)
    result = Evaluator("val", {"d": windows}, "exact", 5, threshold).predict(reader, runners_up=2)

    for number, candidates in enumerate(result.candidates()):
        confidence, margin, _start, _end = result.spans[CONFIDENCES][number]
        logits = span_logits[number]
        assert margin == pytest.approx(max(logits.values()) - no_answer_logits[number], abs=1e-4)
        competing = sorted(logits.values())
        if len(windows.indices_of(number)) > 1:
            competing = competing[-20:]
        if threshold is not None:
            logits[0, 0] = no_answer_logits[number] - threshold
            competing.append(logits[0, 0])
        log_total = np.logaddexp.reduce(competing)
        best_probability = np.exp(max(logits.values()) - log_total)
        assert confidence == candidates[0].probability == pytest.approx(best_probability, rel=1e-3)
        expected = [np.exp(logits[candidate.start, candidate.end] - log_total) for candidate in candidates]
        assert [candidate.probability for candidate in candidates] == pytest.approx(expected, rel=1e-3)
        assert 2 <= len(candidates) <= 3
    assert len(result.candidates()) == len(result.spans[CONFIDENCES]) == len(examples)


def test_confidence_does_not_fall_with_the_length_of_a_document():
    def confidence(filler_words):
        windows = WindowCutter(TOKENIZER, 48, 8).cut([example("Oslo " + "a " * filler_words)])
        (answers,) = Evaluator("val", {"d": windows}, "exact", 1).predict(ByWord(oslo=3, a=0)).candidates()
        return answers[0].probability

    assert confidence(100) == confidence(10_000) == pytest.approx(np.exp(3) / (np.exp(3) + 19))
