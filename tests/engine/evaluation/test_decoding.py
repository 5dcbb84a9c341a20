import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.cutting import WindowCutter
from engine.data.windows import Window
from engine.evaluation.decoding import decode
from engine.evaluation.evaluator import Evaluator
from tests.support.data import example
from tests.support.models import tokenizer_for


def brute_force(decoder, logits, window, longest):
    """A window's best span by the named decoder, found by trying every start and end."""
    first, stop = window.passage_start, window.passage_start + window.passage_length
    starts, ends = logits[: len(window)].T.astype(np.float64)
    candidates = [(start, end) for start in range(first, stop) for end in range(start, stop)]
    if decoder == "probability":
        starts, ends = (np.exp(side) / np.exp(side).sum() for side in (starts, ends))
    if decoder == "course":
        best_starts, best_ends = (sorted(range(stop - 1), key=lambda i: -side[i])[:20] for side in (starts, ends))
        candidates = [(start, end) for start, end in candidates if start in best_starts and end in best_ends]
        candidates = [(start, end) for start, end in candidates if end > start]
        longest = 30
    candidates = [(start, end) for start, end in candidates if end - start < longest]
    best = max(candidates, key=lambda span: starts[span[0]] + ends[span[1]], default=None)
    if best is None:
        return None
    return best[0] - first, best[1] - first


@pytest.mark.parametrize("decoder", ["exact", "course", "probability"])
@given(
    st.lists(st.tuples(st.integers(2, 30), st.integers(0, 70)), min_size=1, max_size=4),
    st.integers(1, 40),
    st.integers(0, 2**32),
    st.booleans(),
)
def test_the_fast_decoder_equals_a_brute_force_one(decoder, shapes, longest, seed, with_ties):
    windows = [Window(*[np.zeros(first + length + 1)] * 2, first, length, (0, 0)) for first, length in shapes]
    logits = np.full((len(windows), max(map(len, windows)), 2), -np.inf, dtype=np.float32)
    for row, window in zip(logits, windows, strict=True):
        row[: len(window)] = np.random.default_rng(seed).normal(size=(len(window), 2))
    if with_ties and decoder != "probability":  # Whole numbers add up exactly.
        logits = logits.round()
    fast = decode(decoder, logits, windows, longest)
    spans = [(first, last) if score > -np.inf else None for score, first, last in zip(*fast[:3], strict=True)]
    assert spans == [brute_force(decoder, row, window, longest) for row, window in zip(logits, windows, strict=True)]


class Oracle:
    """A logit source that points at each window's labelled answer."""

    windows_per_call = 2

    def model_for_dataset(self, name):
        return self

    def logits(self, batches):
        return map(self._logits, batches)

    def _logits(self, windows):
        logits = np.full((len(windows), max(map(len, windows)), 2), -np.inf, dtype=np.float32)
        for row, window in zip(logits, windows, strict=True):
            row[: len(window)] = 0
            row[window.answer, (0, 1)] = 9
        return logits


def evaluate(**datasets):
    """Evaluate the oracle. Returns the evaluator, its predicted spans, and the stored predictions."""
    cutter = WindowCutter(tokenizer_for("bert").backend_tokenizer, 48, 8)
    evaluator = Evaluator("val", {name: cutter.cut(examples) for name, examples in datasets.items()}, "exact", 30)
    predicted = evaluator.predict(Oracle()).spans
    questions = [question for event in evaluator.answers(predicted) for question in event.questions]
    return evaluator, predicted, [question["predictions"] for question in questions]


def test_the_answer_comes_from_the_best_window_and_keeps_its_case_and_accent():
    _, _, answers = evaluate(
        a=[example("a " * 200 + "New York" + " a" * 99, "New York"), example("cafe\u0301 a", "cafe")]
    )
    assert [answer["exact"]["text"] for answer in answers] == ["New York", "cafe\u0301"]


@pytest.mark.parametrize("passage", ["", "\u200b"])
def test_a_passage_without_tokens_gives_the_empty_answer(passage):
    _, _, (answer,) = evaluate(a=[example(passage)])
    assert (answer["exact"]["text"], answer["course"]["text"]) == ("", "")


def test_the_course_decoder_loses_one_token_answers_and_scores_pool_by_question():
    one_token = example("they left Oslo in fair weather", "Oslo")
    two_tokens = example("they left New York in fair weather", "New York")
    evaluator, predicted, _ = evaluate(short=[one_token], long=[two_tokens] * 3)
    assert [score["em"] for score in evaluator.scores(predicted, "exact")] == [100, 100, 100]
    course = [(score["dataset"], score["em"], score["n"]) for score in evaluator.scores(predicted, "course")]
    assert course == [("all", 75, 4), ("short", 0, 1), ("long", 100, 3)]
