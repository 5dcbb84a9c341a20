import numpy as np
import pytest
import torch
from transformers import AutoConfig, BertForPreTraining

from engine.data.cutting import WindowCutter
from engine.errors import InputError
from engine.events import Stepped
from engine.model.device import Device
from engine.model.reader import Reader
from engine.spec import parse_spec
from engine.training.batches import WindowPool
from engine.training.methods.mlm import MaskedLanguageModel, mask_windows
from engine.training.methods.next_sentence import FOLLOWS, SentencePairSampler
from tests.support.data import example
from tests.support.models import save_language_model, save_model
from tests.support.training import setup_of

PASSAGES = [f"{letter} 1. {letter} 2 {letter}! {letter} 3 {letter} {letter}." for letter in "bcdefg"]


def windows_of(reader, passages=PASSAGES):
    return WindowCutter(reader.backend_tokenizer, 64, 8).cut([example(text, question="") for text in passages])


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_half_the_pairs_follow_each_other_and_half_are_from_other_passages(load, family):
    reader, _ = load(family)
    pairs = SentencePairSampler(WindowPool([windows_of(reader)]), reader).make_pairs(
        [0, 1, 2, 3, 4, 5] * 10, 0, np.random.default_rng(0)
    )
    assert sum(pair.label == FOLLOWS for pair in pairs) == 30
    for pair, passage in zip(pairs, PASSAGES * 10, strict=True):
        parts = np.split(pair.passage_places, np.flatnonzero(np.diff(pair.passage_places) > 1) + 1)
        first, second = (reader.tokenizer.decode(pair.ids[part]).replace(" ", "") for part in parts)
        assert passage.replace(" ", "").startswith(first)
        assert first[-1] in ".!"
        if pair.label == FOLLOWS:
            assert first + second == passage.replace(" ", "")
        else:
            assert passage[0] not in second
    masked = mask_windows(pairs, 1.0, 4, np.arange(5, 50), np.random.default_rng(0))
    assert set(np.concatenate([window.target_ids for window in masked])).isdisjoint(reader.tokenizer.all_special_ids)


def test_with_berts_own_head_the_loss_is_that_of_its_pre_training(tmp_path):
    stock = BertForPreTraining(AutoConfig.from_pretrained(save_model(tmp_path, "bert", dropout=0)))
    stock.save_pretrained(tmp_path)
    reader = Reader.load(tmp_path, Device(), 0, print)
    spec = parse_spec({"recipe": "mlm", "model": "m", "next_sentence": True})
    method = MaskedLanguageModel(spec, setup_of(reader, {"set": windows_of(reader)}, start=tmp_path, head=tmp_path))
    random = np.random.default_rng(0)
    for masked in mask_windows(method._pair_sampler.make_pairs([0, 1], 0, random), 0.5, 4, np.arange(5, 50), random):
        labels = np.full(len(masked), -100)
        labels[masked.target_positions] = masked.target_ids
        inputs = {"input_ids": masked.ids, "token_type_ids": masked.segments, "labels": labels}
        inputs["next_sentence_label"] = masked.unmasked.label
        expected = stock(**{name: torch.tensor(value).long()[None] for name, value in inputs.items()}).loss
        torch.testing.assert_close(method.metrics([masked], len(masked.target_positions), 1)["loss"], expected)


def test_a_new_head_is_trained_logged_and_resumed_exactly(train, tmp_path):
    head = str(save_language_model(tmp_path / "head", "distilbert"))
    fields = {"recipe": "mlm", "head_from": head, "next_sentence": True, "lr": 1e-2, "epochs": 9, "max_steps": 6}
    whole = train("whole", **fields)
    for metrics in (event.all_metrics for event in whole.all(Stepped)):
        assert 0 < metrics["next_sentence_loss"] < metrics["loss"]
        assert 0 <= metrics["next_sentence_accuracy"] <= 100.001
    train("broken", lambda event: isinstance(event, Stepped) and event.step == 3, **fields)
    assert train("broken", **fields).weights == whole.weights


def test_one_passage_is_refused(load):
    reader, _ = load()
    with pytest.raises(InputError, match="2 or more training passages"):
        SentencePairSampler(WindowPool([windows_of(reader, PASSAGES[:1] * 2)]), reader)
