import numpy as np
import pytest

from engine.data.windows import WindowCutter
from engine.evaluation.evaluator import RATINGS, Evaluator
from tests.support.data import example, pooled_score


def test_the_halves_are_squad_2s():
    """By hand: the answerable ones score 100, 50 and 0, and the unanswerable ones 100, 0, 100 and, for "the", 100."""
    golds = ["Ada", "Ada built it", "Ada", None, None, None, None]
    examples = [example("Ada built it", gold, id=str(n)) for n, gold in enumerate(golds)]
    found = pooled_score(["Ada", "Ada", "", "", "it", "", "the"], examples)
    figures = [found[name] for name in ("f1", "has_answer_f1", "no_answer_f1", "abstained", "never_f1")]
    assert figures == pytest.approx([450 / 7, 50, 75, 300 / 7, 400 / 7])
    assert pooled_score(["Ada"], examples[:1])["no_answer_f1"] is None


@pytest.mark.parametrize("threshold", [None, 0.5, -50.0])
@pytest.mark.parametrize("overlap", [8, 28])
def test_confidence_is_one_softmax_over_distinct_spans(load, threshold, overlap):
    reader, _ = load()
    examples = [example("the ship left Oslo " * count, "Oslo") for count in (1, 40, 3)]
    windows = WindowCutter(reader.backend_tokenizer, 64, overlap).cut(examples)
    spans, nulls = [{} for _ in examples], [np.inf] * len(examples)
    for index, (window, number) in enumerate(zip(windows, windows.example_of, strict=True)):
        (logits,) = next(reader.logits([[window]]))
        nulls[number], own = min(nulls[number], logits[0].sum()), logits[window.passage_start :]
        for first in range(window.passage_length):
            for last in range(first, min(first + 5, window.passage_length)):
                span = windows.characters(index, first, last)
                spans[number][span] = max(spans[number].get(span, -np.inf), own[first, 0] + own[last, 1])
    outcome = Evaluator("val", {"d": windows}, "exact", 5, threshold).predict(reader, runners_up=2)
    for own, null, rating, found in zip(spans, nulls, outcome.spans[RATINGS], outcome.candidates(), strict=True):
        assert rating[1] == pytest.approx(max(own.values()) - null, abs=1e-4)
        allowed = own | ({} if threshold is None else {(0, 0): null - threshold})
        total = np.logaddexp.reduce(list(allowed.values()))
        assert rating[0] == found[0].probability == pytest.approx(np.exp(max(allowed.values()) - total), rel=1e-3)
        assert [one.probability for one in found] == pytest.approx(
            [np.exp(allowed[one[1:3]] - total) for one in found], rel=1e-3
        )
        assert 2 <= len(found) <= 3
