import pytest
import torch
from transformers import AutoModelForQuestionAnswering

from engine.model.cached_reader import Runtime
from engine.model.device import Device
from engine.model.reader import Reader
from engine.model.saved_model import SavedModel
from tests.support.models import FAMILIES, PACKED_FAMILIES, WITH_SEGMENTS, save_model
from tests.support.training import backprop_of, backward


def stock_output(model, window):
    inputs = {"input_ids": window.ids, "start_positions": window.answer[0], "end_positions": window.answer[1]}
    if model.config.model_type in WITH_SEGMENTS:
        inputs["token_type_ids"] = window.segments
    return model(**{name: torch.tensor(value).long()[None] for name, value in inputs.items()})


def gradients(model):
    return {name: weight.grad.clone() for name, weight in model.named_parameters()}


@pytest.mark.parametrize("pad_in_attention", [False, True], ids=["cpu path", "gpu path"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_loss_and_gradients_equal_the_stock_models_on_each_window_alone(
    load, tmp_path, family, pad_in_attention
):
    reader, batch = load(family)
    reader.pad_in_attention = pad_in_attention
    assert reader.packed == (family in PACKED_FAMILIES)
    stock = AutoModelForQuestionAnswering.from_pretrained(tmp_path / family)
    outputs = [stock_output(stock, window) for window in batch]
    for ours, theirs, window in zip(next(reader.logits([batch])), outputs, batch, strict=True):
        expected = torch.cat([theirs.start_logits, theirs.end_logits]).T.detach()
        torch.testing.assert_close(torch.from_numpy(ours[: len(window)]), expected, atol=1e-5, rtol=1e-4)
    stock_loss = torch.stack([output.loss for output in outputs]).mean()
    stock_loss.backward()
    torch.testing.assert_close(backward(reader, batch), stock_loss.detach())
    torch.testing.assert_close(gradients(reader.model), gradients(stock), atol=1e-5, rtol=1e-3)


def test_the_gradient_does_not_depend_on_how_the_batch_is_cut(load):
    reader, batch = load()
    whole = backward(reader, batch), gradients(reader.model)
    backprop_of(reader).micro_batcher.max_tokens = 40
    torch.testing.assert_close((backward(reader, batch), gradients(reader.model)), whole)


def test_the_next_batch_is_under_way_before_one_is_handed_over(load):
    reader, batch = load()
    calls = []
    reader.model.register_forward_hook(lambda *_: calls.append(None))
    assert [len(calls) for _ in reader.logits([batch] * 3)] == [2, 3, 3]


def test_master_weights_are_float32_whatever_was_saved(tmp_path):
    reader = Reader.load(save_model(tmp_path, "bert", dtype=torch.bfloat16), Device(), 0, print)
    assert {weight.dtype for weight in reader.weights().values()} == {torch.float32}


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_a_missing_head_gives_one_warning(tmp_path, family):
    warnings = []
    SavedModel(save_model(tmp_path, family, head=False), Runtime(Device()), 0, warnings.append)
    assert ["no QA head" in warning for warning in warnings] == [True]


def test_a_bare_encoder_gets_a_seeded_head_and_a_warning(tmp_path):
    folder = save_model(tmp_path, "bert", head=False)
    warnings = []
    models = [SavedModel(folder, Runtime(Device()), seed, warnings.append) for seed in (1, 1, 2)]
    heads = [model.reader.model.qa_outputs.weight for model in models]
    assert torch.equal(heads[0], heads[1])
    assert not torch.equal(heads[0], heads[2])
    assert len(warnings) == 3
    assert "no QA head" in warnings[0]
