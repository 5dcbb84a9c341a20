import copy

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer

from engine.data.windows import Window
from engine.model.device import Device
from engine.model.reader import Reader
from engine.training.freezing import freeze_lowest
from tests.support.models import FAMILIES
from tests.support.training import backprop_of, backward

BF16 = Device(dtype=torch.bfloat16)


def logits(reader, batch):
    """The logits of the batch's tokens, without those of its padding."""
    padded = next(reader.logits([batch]))
    return padded[np.isfinite(padded)]


@pytest.mark.parametrize("path", ["short windows", "long windows", "gpu"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_every_gradient_are_close_to_float32s(load, monkeypatch, family, path):
    if path == "long windows":
        monkeypatch.setattr("engine.model.attention.MIN_HALF_PRECISION_TOKENS", 0)
    full, batch = load(family)
    half, _ = load(family, BF16)
    half.pad_in_attention = path == "gpu"
    backprop_of(half).micro_batcher.max_tokens = 100
    assert 0 < np.abs(logits(half, batch) - logits(full, batch)).max() < 0.05
    torch.testing.assert_close(backward(half, batch), backward(full, batch), atol=0.01, rtol=0)
    for name, weight in half.weights().items():
        expected = full.weights()[name].grad
        assert weight.dtype == weight.grad.dtype == torch.float32
        assert (weight.grad - expected).norm() < 0.05 * expected.norm() + 1e-3, name


@pytest.mark.parametrize("family", FAMILIES)
def test_the_head_is_float32_so_logits_fall_on_no_grid(load, family):
    values = torch.from_numpy(logits(*load(family, BF16)))
    assert (values.bfloat16().float() == values).float().mean() < 0.01


@pytest.mark.parametrize("min_onednn_weights", [0, 10**9], ids=["large layers", "small layers"])
def test_the_half_precision_copies_follow_the_weights(load, monkeypatch, min_onednn_weights):
    monkeypatch.setattr("engine.model.cpu_layers.MIN_ONEDNN_WEIGHTS", min_onednn_weights)
    full, batch = load()
    half, _ = load(device=BF16)
    before = logits(half, batch)
    with torch.no_grad():
        for weight in [*full.weights().values(), *half.weights().values()]:
            weight.mul_(1.3)
    assert np.abs(logits(half, batch) - logits(full, batch)).max() < 0.1 < np.abs(logits(half, batch) - before).max()
    backward(half, batch)
    assert all(weight.grad is not None for weight in half.weights().values())


def test_frozen_layers_get_no_gradient(load):
    reader, batch = load(device=BF16)
    freeze_lowest(reader.model, 0.5)
    backward(reader, batch)
    assert all((weight.grad is not None) == weight.requires_grad for weight in reader.weights().values())


def test_dropout_is_on_in_training_and_off_in_evaluation(models):
    reader = Reader.load(models["distilbert"], BF16, 0, print)
    for name, module in reader.model.named_modules():
        if isinstance(module, torch.nn.Dropout) and "attention" not in name:
            module.p = 0
    batch = [Window(np.arange(40), np.zeros(40), 3, 30, (5, 6))]
    assert backward(reader, batch) != backward(reader, batch)
    assert (logits(reader, batch) == logits(reader, batch)).all()


@pytest.mark.parametrize("family", ["albert", "deberta-v2", "mpnet", "gpt2"])
def test_other_families_follow_float32_too(models, family):
    """These families share layers, use a layer twice, have their own attention, or have no `nn.Linear` at all."""
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32, "intermediate_size": 64}
    torch.manual_seed(0)
    model = AutoModelForQuestionAnswering.from_config(AutoConfig.for_model(family, vocab_size=64, **sizes))
    tokenizer = AutoTokenizer.from_pretrained(models["bert"])
    full, half = (Reader(copy.deepcopy(model), tokenizer, device, print) for device in (Device(), BF16))
    batch = [Window(np.arange(5, length), np.zeros(length - 5), 3, 10, (5, 6)) for length in (30, 50)]
    assert 0 < np.abs(logits(half, batch) - logits(full, batch)).max() < 0.05
    for reader in (full, half):
        backward(reader, batch)
    assert [w.grad is None for w in half.weights().values()] == [w.grad is None for w in full.weights().values()]


class Tripled(torch.nn.Module):
    def __init__(self, inner=None):
        super().__init__()
        self.inner = inner or torch.nn.Identity()

    def forward(self, input):
        return 3 * self.inner(input)


def wrap(attention, name):
    setattr(attention, name, Tripled(getattr(attention, name)))


def hook(attention, name):
    getattr(attention, name).register_forward_hook(lambda module, inputs, output: 3 * output)


def parametrize(attention, name):
    torch.nn.utils.parametrize.register_parametrization(getattr(attention, name), "weight", Tripled())


def replace_weight(attention, name):
    layer = getattr(attention, name)
    layer.weight = torch.nn.Parameter(3 * layer.weight.detach())


def freeze(attention, name):
    getattr(attention, name).requires_grad_(False)


@pytest.mark.parametrize("change", [wrap, hook, parametrize, replace_weight, freeze])
@pytest.mark.parametrize(
    ("family", "module", "layer"),
    [
        ("distilbert", "transformer.layer.0.attention", "q_lin"),
        ("distilbert", "transformer.layer.0.attention", "out_lin"),
        ("bert", "encoder.layer.1.attention.self", "value"),
    ],
)
def test_a_plugins_change_to_a_layer_acts_as_in_float32(load, family, module, layer, change):
    full, batch = load(family)
    half, _ = load(family, BF16)
    for reader in (full, half):
        change(reader.model.base_model.get_submodule(module), layer)
        backward(reader, batch)
    for name, weight in half.weights().items():
        expected = full.weights()[name].grad
        if expected is None:
            assert weight.grad is None, name
        else:
            assert (weight.grad - expected).norm() < 0.05 * expected.norm() + 1e-3, name
