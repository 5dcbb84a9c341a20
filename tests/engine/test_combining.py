import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from engine.combining import combine
from engine.data.cutting import WindowCutter
from engine.errors import InputError
from engine.events import Answered, Progress
from engine.model.cached_reader import Runtime
from engine.model.device import Device
from engine.model.ensemble import open_model
from engine.model.source import find_model
from engine.spec import parse_spec
from tests.support.data import example


@pytest.fixture
def pair(models, tmp_path):
    """The folders of two models that differ only in their weights."""
    other = shutil.copytree(models["bert"], tmp_path / "other")
    weights = load_file(other / "model.safetensors")
    save_file({name: weight * 1.1 + 0.01 for name, weight in weights.items()}, other / "model.safetensors")
    return models["bert"], other


@pytest.fixture
def combined(tmp_path_factory):
    """A function that combines model folders, and returns the new folder."""

    def combined(*members, **fields):
        target = tmp_path_factory.mktemp("combined") / "best"
        combine(parse_spec({"recipe": "combine", **fields}, len(members)), {"member": members}, target, print)
        return target

    return combined


def logits(folder, data="any"):
    model = open_model(find_model(str(folder)).folder, Runtime(Device()), 0, print)
    windows = WindowCutter(model.tokenizer, 64, 8).cut([example("the ship left Oslo " * n) for n in (1, 5)])
    return next(model.source.model_for_dataset(data).logits([list(windows)]))


def test_an_ensemble_of_a_model_with_itself_is_that_model(combined, pair, tmp_path):
    copies = [shutil.copytree(pair[0], tmp_path / name) for name in "ab"]
    np.testing.assert_array_equal(logits(combined(pair[0], *copies)), logits(pair[0]))


def test_an_ensemble_gives_its_shares_of_the_logits(combined, pair):
    expected = 0.75 * logits(pair[0]) + 0.25 * logits(pair[1])
    np.testing.assert_allclose(logits(combined(*pair, shares="3+1")), expected, atol=1e-6)
    np.testing.assert_array_equal(logits(combined(*pair, shares=1)), logits(pair[1]))


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_an_average_at_0_and_at_1_is_each_parent(combined, pair, share):
    first, second, mean = (
        load_file(f / "model.safetensors") for f in (*pair, combined(*pair, method="average", shares=share))
    )
    expected = {name: first[name] * (1 - share) + second[name] * share for name in first}
    torch.testing.assert_close(mean, expected, atol=1e-6 if share == 0.25 else 0, rtol=0)


def test_experts_answer_their_own_data_and_the_default_answers_the_rest(combined, pair):
    ensemble = combined(*pair)
    experts = combined(
        pair[0], pair[1], ensemble, method="experts", experts="race+general+duorc", default_expert="general"
    )
    for data, member in [("RACE", pair[0]), ("val/race", pair[0]), ("duorc", ensemble), ("mine", pair[1])]:
        np.testing.assert_array_equal(logits(experts, data), logits(member))


def test_models_that_do_not_fit_together_are_refused(combined, models, pair):
    with pytest.raises(InputError, match="different tokens"):
        logits(combined(models["bert"], models["roberta"]))
    with pytest.raises(InputError, match="differ in shape"):
        combined(models["bert"], models["distilbert"], method="average")
    with pytest.raises(InputError, match="no single set of weights"):
        combined(combined(*pair), pair[0], method="average")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shares": "1+1+1"}, "for 3 members, but there are 2"),
        ({"shares": 1.5}, "from 0 to 1"),
        ({"method": "experts", "experts": "a+a"}, "2 different names"),
        ({"method": "experts", "experts": "a+b", "default_expert": "c"}, "Choose one of: a, b"),
    ],
)
def test_wrong_settings_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec({"recipe": "combine", **fields}, 2)


def test_a_stopped_run_that_does_not_train_resumes_with_its_questions(train, pair, small, monkeypatch):
    monkeypatch.setattr("engine.monitor.SECONDS_BETWEEN_REPORTS", 0)
    fields = dict.fromkeys(small) | {"recipe": "combine", "members": pair, "val": small["val"], "test": small["train"]}
    unbroken = train("unbroken", **fields)
    train(
        stop_after=lambda event: isinstance(event, Progress) and event.task == "scoring test data" and event.done,
        **fields,
    )
    resumed = train(**fields)
    assert (resumed.results, resumed.all(Answered)) == (unbroken.results, unbroken.all(Answered))
    assert len(resumed.all(Progress)) < len(unbroken.all(Progress)) - 3
