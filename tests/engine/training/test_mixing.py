from collections import Counter

import pytest

from engine.data.cutting import WindowCutter
from engine.errors import InputError
from engine.model.device import Device
from engine.model.reader import Reader
from engine.spec import parse_spec
from engine.training.batches import Shuffled
from engine.training.methods.supervised import Supervised
from tests.support.data import example
from tests.support.training import setup_of


@pytest.fixture
def epochs(models):
    """A function that gives the windows of each of several epochs.

    There are two data sets: 20 questions of one window, and 10 questions of five windows, of which one has the answer.
    """
    reader = Reader.load(models["bert"], Device(), 0, print)
    cutter = WindowCutter(reader.backend_tokenizer, 64, 0)
    datasets = {
        "short": cutter.cut([example(f"Oslo {n}", "Oslo") for n in range(20)]),
        "other/long": cutter.cut([example("Oslo " + "the " * 250, "Oslo", question=f"{n}?") for n in range(10)]),
    }
    names = {window.ids.tobytes(): name for name, windows in datasets.items() for window in windows}

    def epochs(count, **fields):
        method = Supervised(parse_spec({"recipe": "baseline", "epochs": count, **fields}), setup_of(reader, datasets))
        steps = method.total_steps // count
        windows_by_epoch = [[] for _ in range(count)]
        for step in range(count * steps):
            windows_by_epoch[step // steps] += method.batch(step)
        return windows_by_epoch

    epochs.windows = [window for windows in datasets.values() for window in windows]
    epochs.kinds = lambda epoch: Counter((names[w.ids.tobytes()], w.answer != (0, 0)) for w in epoch)
    return epochs


def test_every_epoch_follows_the_weights_and_the_share_without_an_answer(epochs):
    assert epochs.kinds(epochs(1)[0]) == {("short", True): 20, ("other/long", True): 10, ("other/long", False): 40}
    for epoch in epochs(3, mix="short:2.5+long:0.5", empty_share=0.25):
        assert epochs.kinds(epoch) == {("short", True): 50, ("other/long", True): 5, ("other/long", False): 5}


def test_a_fraction_goes_through_all_of_a_data_set_before_it_repeats(epochs):
    seen = [window.ids.tobytes() for epoch in epochs(4, mix="short:0.25+long:0") for window in epoch]
    assert len(seen) == len(set(seen)) == 20


def test_without_weights_the_order_is_one_plain_shuffle(epochs):
    expected = [epochs.windows[index].ids.tobytes() for index in Shuffled(70, [42]).take(0, 140)]
    assert [window.ids.tobytes() for epoch in epochs(2) for window in epoch] == expected


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ("shrot:2", "not among the training"),
        ("short", "as in newsqa"),
        ("short:nan", "as in"),
        ("short:0+long:0", "weight 0"),
    ],
)
def test_a_wrong_mix_is_refused(epochs, mix, message):
    with pytest.raises(InputError, match=message):
        epochs(1, mix=mix)
