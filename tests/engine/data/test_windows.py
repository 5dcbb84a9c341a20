from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data import cutting
from engine.data.cutting import WindowCutter
from engine.data.examples import Example, Span
from engine.data.io.formats import read_dataset
from engine.model.memory import split_into_micro_batches
from engine.training.batches import Shuffled
from tests.support.data import example
from tests.support.models import PACKED_FAMILIES, tokenizer_for

tokenizer_of = cache(tokenizer_for)
words = st.sampled_from(["the", "ship", "Oslo", "café", "cafe\u0301", "$3.50", "東京", "😀", "[SEP]", "naïve", "it's"])
gaps = st.sampled_from([" ", "  ", "\r\n", "\t", "\u00a0"])


@cache
def cutter(family="bert", max_length=64, overlap=16):
    return WindowCutter(tokenizer_of(family).backend_tokenizer, max_length, overlap)


def labelled_text(windows, index):
    """The text under the tokens that a window has labelled as its answer."""
    window = windows[index]
    first, last = (token - window.passage_start for token in window.answer)
    return windows.characters(index, first, last).of(windows.examples[0].passage)


@pytest.mark.parametrize("family", PACKED_FAMILIES)
@given(st.lists(st.tuples(gaps, words), min_size=1, max_size=80), st.data())
def test_gold_spans_survive_characters_to_tokens_to_characters(family, parts, data):
    index = data.draw(st.integers(0, len(parts) - 1))
    passage, answer = "".join(gap + word for gap, word in parts), parts[index][1]
    end = sum(len(gap + word) for gap, word in parts[: index + 1])
    windows = cutter(family).cut([Example("q", "Who?", passage, (answer,), (Span(end - len(answer), end),))])
    texts = [labelled_text(windows, index) for index, window in enumerate(windows) if window.answer != (0, 0)]
    assert set(texts) == {answer}


@pytest.mark.parametrize("family", PACKED_FAMILIES)
def test_a_window_is_what_the_stock_tokenizer_makes_of_the_pair(family):
    (window,) = cutter(family).cut([example("The ship left Oslo.", "Oslo")])
    stock = tokenizer_of(family)("Who?", "The ship left Oslo.", return_token_type_ids=True)
    assert (window.ids.tolist(), window.segments.tolist()) == (stock["input_ids"], stock["token_type_ids"])


@given(st.integers(0, 400), st.integers(0, 32), st.integers(1, 100))
def test_every_token_is_in_some_window(length, overlap, question_length):
    passage = " ".join("abcdefghij"[number % 10] for number in range(length))
    windows = cutter("bert", 64, overlap).cut([example(passage, question="why " * question_length)])
    covered = set()
    for index, window in enumerate(windows):
        assert len(window) <= 64
        if window.passage_length:
            covered.update(range(*windows.characters(index, 0, window.passage_length - 1), 2))
    assert covered == set(range(0, len(passage), 2))


def test_only_a_window_with_the_whole_answer_is_labelled():
    room = 64 - 3 - 2
    windows = cutter().cut([example("a " * (room - 1) + "New York" + " a" * 80, "New York")])
    assert windows.characters(0, room - 1, room - 1).of(windows.examples[0].passage) == "New"
    assert [window.answer != (0, 0) for window in windows] == [False, True, False]
    assert labelled_text(windows, 1) == "New York"


@pytest.mark.parametrize(
    ("question", "tokens"), [("a " * 600, 285), ("a " * 200, 200), (" " * 600 + "a", 1)], ids=["cut", "long", "spaces"]
)
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_questions_are_stripped_and_capped(family, question, tokens):
    (window,) = cutter(family, 384, 128).cut([example("Ada", "Ada", question)])
    assert window.passage_start == tokens + (3 if family == "roberta" else 2)


def test_a_long_question_does_not_multiply_the_windows():
    windows = cutter("bert", 384, 128).cut([example("a " * 1000, question="a " * 250)])
    assert len(windows) == 15


def test_an_unlocated_answer_is_not_trained_on_but_an_unanswerable_question_is():
    examples = [example("Ada built it", "Ada"), Example("b", "Who?", "Ada built it", ("Bo",)), example("Nobody did")]
    assert cutter().cut(examples).trainable().tolist() == [0, 2]


def test_the_cache_is_keyed_by_content_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "MIN_EXAMPLES_TO_CACHE", 1)
    cached = WindowCutter(tokenizer_of("bert").backend_tokenizer, 64, 16, tmp_path)
    tokenized = []

    def answer_of(answer):
        return labelled_text(cached.cut([example("the ship left", answer)], lambda *_: tokenized.append(answer)), 0)

    assert [answer_of("ship"), answer_of("left")] == ["ship", "left"]
    tokenized.clear()
    assert (answer_of("ship"), tokenized) == ("ship", [])
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert answer_of("ship") == "ship"


def test_any_stretch_of_the_shuffled_stream_can_be_read_directly():
    whole = Shuffled(10, [1]).take(0, 30)
    assert [sorted(whole[start : start + 10]) for start in (0, 10, 20)] == [list(range(10))] * 3
    assert whole[:10] != whole[10:20]
    assert Shuffled(10, [1]).take(17, 6) == whole[17:23]


def test_micro_batches_keep_every_window_in_order():
    batch = [np.zeros(length) for length in (30, 30, 50, 200, 10)]
    assert [[len(window) for window in micro_batch] for micro_batch in split_into_micro_batches(batch, 100)] == [
        [30, 30],
        [50],
        [200],
        [10],
    ]


def test_the_real_validation_data_gives_the_reference_windows(real_data):
    from transformers import AutoTokenizer

    real = WindowCutter(AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2").backend_tokenizer, 384, 128)
    files = (real_data / "datasets/oodomain_val").iterdir()
    lengths = [len(window) for file in files for window in real.cut(read_dataset(file).examples)]
    assert (len(lengths), sum(lengths)) == (721, 203_569)
