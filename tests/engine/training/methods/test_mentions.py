from collections import Counter

import numpy as np
import pytest
import torch

from engine import events
from engine.data.cutting import WindowCutter
from engine.data.examples import Example, Span
from engine.data.spans import find_mentions
from engine.model.device import Device
from engine.model.reader import Reader
from engine.spec import parse_spec
from engine.training.methods.mentions import MAX_WINDOWS
from engine.training.methods.supervised import Supervised
from tests.support.data import example
from tests.support.models import FAMILIES, save_model
from tests.support.training import backprop_of, setup_of

FILLER = "the " * 70


@pytest.fixture
def method(tmp_path):
    def method(*datasets, family="bert", loss="mentions", **fields):
        reader = Reader.load(save_model(tmp_path / family, family, dropout=0), Device(), 0, print)
        cutter = WindowCutter(reader.backend_tokenizer, 64, 8)
        windows = {f"set{number}": cutter.cut(examples) for number, examples in enumerate(datasets)}
        spec = parse_spec({"recipe": "baseline", "lr": 0, "loss": loss, **fields})
        return Supervised(spec, setup_of(reader, windows)), reader

    return method


def marked_texts(question, reader):
    """How often each text is marked as a mention in the question's windows."""
    places = [window.ids[first : last + 1] for window in question.windows for first, last in window.mentions]
    return Counter(reader.tokenizer.decode(ids).strip().lower() for ids in places)


@pytest.mark.parametrize(
    ("passage", "text", "expected"),
    [
        ("York, Yorkshire and york.", "York", ["York", "york"]),
        ("New\nYork or New  York", " New York", ["New\nYork", "New  York"]),
        ("$1.5 (a+b) 1x5 11.5", "1.5", ["1.5"]),
        ("(a+b)", "(a+b)", ["(a+b)"]),
        ("York", " ", []),
    ],
)
def test_a_mention_is_whole_words_in_any_case(passage, text, expected):
    assert [span.of(passage) for span in find_mentions(passage, text)] == expected


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_every_mention_of_every_answer_is_marked(method, family):
    passage = f"York is a cafe. {'x' * 3} Yorkshire, york"
    training, reader = method([Example("q", "?", passage, ("York", "cafe"), (Span(0, 4),))], family=family)
    assert marked_texts(training.batch(0)[0], reader) == {"york": 2, "cafe": 1}


def test_the_labelled_place_counts_even_inside_a_word(method):
    training, reader = method([example("a Yorkshire cafe", "York")])
    assert marked_texts(training.batch(0)[0], reader) == {"york": 1}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_is_the_probability_of_any_mention_under_one_softmax(method, family):
    examples = [example("York " + "a " * 70 + "York", "York"), example("a cafe", "cafe"), example(FILLER)]
    training, reader = method(examples, family=family)
    expected = []
    for question in training.batch(0):
        logits = torch.from_numpy(next(reader.logits([question.windows])))
        probabilities = logits.flatten(0, 1).softmax(0).view(logits.shape)
        places = [(row, *place) for row, window in enumerate(question.windows) for place in window.mentions]
        any_mention = sum(probabilities[row, first, 0] * probabilities[row, last, 1] for row, first, last in places)
        expected.append(-any_mention.log() / 2)
    assert sorted(len(question.windows) for question in training.batch(0)) == [1, 1, 2]
    for max_tokens in (1, 10_000):
        backprop_of(reader).micro_batcher.max_tokens = max_tokens
        torch.testing.assert_close(training.step(0).metrics["loss"], torch.stack(expected).mean())


def test_with_one_window_and_one_mention_it_is_the_usual_loss(method):
    examples = [example("the cafe in York", "York"), example("a cafe", "a cafe"), example("no answer")]
    gradients = []
    for loss in ("mentions", "window"):
        training, reader = method(examples, loss=loss)
        training.backward(training.batch(0), 0)
        gradients.append({name: weight.grad for name, weight in reader.weights().items()})
    torch.testing.assert_close(*gradients)


def test_mix_counts_questions_and_empty_share_thins_their_windows(method):
    long = [example(f"York {FILLER * 3}", "York", question=f"{n}?") for n in range(200)]
    training, _ = method(long, [example("a cafe", "cafe")], mix="set0:0.5+set1:7", empty_share=0.25, batch_size=1000)
    windows = Counter(bool(window.mentions) for question in training.batch(0) for window in question.windows)
    assert windows[True] == 107
    assert windows[False] == pytest.approx(100 * 4 * 0.25, abs=25)


def test_a_long_passage_is_cut_down_and_keeps_its_labelled_place(method):
    passage = f"York {FILLER}" * 30
    start = passage.rindex("York")
    training, _ = method([Example("q", "?", passage, ("York",), (Span(start, start + 4),))], epochs=5)
    drawn = [training.batch(step)[0].windows for step in range(5)]
    assert all(len(windows) == MAX_WINDOWS and windows[0].answer != (0, 0) for windows in drawn)
    assert len({window.ids.tobytes() for windows in drawn for window in windows}) > MAX_WINDOWS


def test_it_learns_and_resumes_exactly(train):
    fields = {"loss": "mentions", "frozen_share": 0.5, "empty_share": 0.5, "lr": 1e-2, "epochs": 12, "eval_every": 100}
    whole = train("whole", **fields)
    assert np.mean(whole.losses[-3:]) < np.mean(whole.losses[:3]) - 1
    train("broken", lambda event: isinstance(event, events.Stepped) and event.step == 5, **fields)
    assert train("broken", **fields).weights == whole.weights
