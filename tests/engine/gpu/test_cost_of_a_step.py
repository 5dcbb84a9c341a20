"""On a fast GPU a step takes as long as the host needs to launch its operators, so their number is its cost."""

import numpy as np
import pytest
import torch
from transformers import DistilBertConfig, DistilBertForQuestionAnswering

from engine.data.windows import Window
from engine.generating.generator import QuestionGenerator
from engine.model.device import choose_device
from engine.model.reader import Reader
from engine.training import meter
from engine.training.methods.reptile import adapting
from engine.training.optimizer import make_adamw
from tests.support.models import save_generator
from tests.support.training import backprop_of, backward

BATCH = [Window(np.arange(length), np.zeros(length), 3, length - 4, (4, 5)) for length in (21, 30, 11)]


def distilbert(precision):
    """A narrow DistilBERT with the real one's six layers and dropout, and an optimizer for it."""
    config = DistilBertConfig(vocab_size=64, dim=32, hidden_dim=64, n_heads=2)
    reader = Reader(DistilBertForQuestionAnswering(config), None, choose_device(precision), print)
    return reader, make_adamw(reader.weights().values(), 1e-3, 0)


@pytest.mark.parametrize(("precision", "max_operators"), [("bf16", 330), ("fp16", 350)])
def test_the_operators_in_a_distilbert_step(pretend, precision, max_operators):
    reader, adamw = distilbert(precision)
    for _ in range(2):
        pretend.operators.clear()
        backward(reader, BATCH)
        backprop_of(reader).apply(adamw, clip=None)
    assert pretend.operators["attention_backward"] == 6
    assert pretend.operators.total() <= max_operators, pretend.operators
    assert not pretend.operators["copy_of_the_mask"]


def test_reptiles_outer_update_takes_all_weights_at_once(pretend):
    reader, adamw = distilbert("bf16")
    for _ in range(2):
        pretend.operators.clear()
        with adapting(list(reader.weights().values()), "reptile"):
            pass
        adamw.step()
    assert 0 < pretend.operators.total() <= 8, pretend.operators


def test_more_steps_bring_no_more_waits(pretend, train, monkeypatch):
    monkeypatch.setattr(meter, "SECONDS_BETWEEN_FLUSHES", 1000)
    waits = []
    for steps in (2, 6):
        pretend.waits.clear()
        train(str(steps), precision="fp16", max_steps=steps, eval_every=100)
        waits.append(pretend.waits.copy())
    assert waits[0] == waits[1]


@pytest.mark.parametrize("family", ["distilbert", "ernie"])
def test_attention_is_kept_from_cudnn_which_plans_each_new_shape(pretend, load, family):
    reader, batch = load(family, choose_device())
    backward(reader, batch)
    assert pretend.operators["attention"] == 2
    assert not pretend.cudnn_attention
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_generating_is_kept_from_cudnn_too(pretend, tmp_path):
    QuestionGenerator(save_generator(tmp_path / "t5"), choose_device()).write_questions(["the ship left", "who"])
    assert pretend.operators["attention"]
    assert not pretend.cudnn_attention


def test_the_pretend_gpu_notices_what_a_real_one_would(pretend):
    on_gpu = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="mixes devices"):
        on_gpu + torch.ones(3)
    with pytest.raises(RuntimeError, match="mixes devices"):
        torch.stack([on_gpu.sum(), torch.ones(())])
    for waiting in (lambda: on_gpu.sum().item(), on_gpu.cpu, lambda: on_gpu[on_gpu > 0], on_gpu.tolist):
        with pytest.raises(AssertionError), pretend.forbidding_waits():
            waiting()
    with pytest.raises(AssertionError), pretend.forbidding_waits():
        torch.ones(3).to("cuda", non_blocking=True)
