import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM

from engine import events
from engine.data.cutting import WindowCutter
from engine.data.windows import Window
from engine.errors import InputError
from engine.model.device import Device
from engine.model.reader import Reader
from engine.spec import parse_spec
from engine.training.methods.mlm import MaskedLanguageModel, mask_windows
from tests.support.data import example
from tests.support.models import FAMILIES, WITH_SEGMENTS, save_language_model
from tests.support.training import setup_of


def test_masking_follows_its_shares_and_touches_only_the_passage():
    window = Window(np.full(404, 7), np.zeros(404), passage_start=3, passage_length=400, answer=(0, 0))
    masked = mask_windows([window] * 500, 0.15, 4, np.arange(100, 200), np.random.default_rng(0))
    chosen = np.concatenate([w.ids[w.target_positions] for w in masked])
    assert len(chosen) / 200_000 == pytest.approx(0.15, abs=0.003)
    assert [np.mean(chosen == 4), np.mean(chosen >= 100), np.mean(chosen == 7)] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.008
    )
    for masked_window in masked:
        positions = masked_window.target_positions
        assert 3 <= min(positions) <= max(positions) < 403
        assert set(np.delete(masked_window.ids, positions)) == {7}
    assert set(window.ids) == set(masked[0].target_ids) == {7}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_and_the_embeddings_gradient_are_the_stock_models(tmp_path, family):
    folder = save_language_model(tmp_path, family)
    reader = Reader.load(folder, Device(), 0, print)
    stock = AutoModelForMaskedLM.from_pretrained(folder)
    windows = WindowCutter(reader.backend_tokenizer, 64, 8).cut(
        [example("the ship left in the night " * 2, question="")]
    )
    method = MaskedLanguageModel(
        parse_spec({"recipe": "mlm", "model": "m"}), setup_of(reader, {"set": windows}, start=folder, head=folder)
    )
    (masked,) = mask_windows(list(windows), 0.5, 4, np.arange(5, 50), np.random.default_rng(0))
    target_count = len(masked.target_positions)
    loss = method.backprop.backward([masked], lambda micro_batch: method.metrics(micro_batch, target_count, 1))["loss"]
    labels = np.full(len(masked), -100)
    labels[masked.target_positions] = masked.target_ids
    inputs = {"input_ids": masked.ids, "labels": labels}
    if family in WITH_SEGMENTS:
        inputs["token_type_ids"] = masked.segments
    expected = stock(**{name: torch.tensor(value).long()[None] for name, value in inputs.items()}).loss
    expected.backward()
    torch.testing.assert_close(loss, expected.detach())
    torch.testing.assert_close(
        *(model.get_input_embeddings().weight.grad for model in (reader.model, stock)), atol=1e-5, rtol=1e-3
    )


def test_it_learns_keeps_the_qa_head_and_resumes_exactly(train, small, tmp_path):
    fields = {
        "recipe": "mlm",
        "head_from": str(save_language_model(tmp_path / "head", "distilbert")),
        "lr": 1e-2,
        "epochs": 20,
    }
    whole = train("whole", **fields)
    assert whole.losses[-1] < whole.losses[0] - 1
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (small["model"], whole.folder / "best"))
    assert {name for name in before if torch.equal(before[name], after[name])} >= {
        "qa_outputs.weight",
        "qa_outputs.bias",
    }
    train("broken", lambda event: isinstance(event, events.Stepped) and event.step == 5, **fields)
    assert train("broken", **fields).weights == whole.weights


def test_it_never_trains_on_a_passage_that_it_is_scored_on(train, small, tmp_path):
    model = str(save_language_model(tmp_path / "head", "bert"))
    with pytest.raises(InputError, match="Every training passage is also in the val or test data"):
        train(recipe="mlm", model=model, test=small["train"], limit=1)


def test_a_qa_checkpoint_asks_for_its_encoder(train, models):
    with pytest.raises(InputError, match="--head-from"):
        train(recipe="mlm", model=str(models["bert"]))
