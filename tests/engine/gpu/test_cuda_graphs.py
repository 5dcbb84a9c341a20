"""Replaying graphs must give what running the encoder's Python gives."""

import numpy as np
import pytest
import torch

from engine.data.windows import Window
from engine.model.device import Device
from engine.model.reader import Reader
from engine.training.freezing import frozen
from engine.training.losses import window_loss
from engine.training.optimizer import make_adamw
from tests.support.models import PACKED_FAMILIES, save_model
from tests.support.training import backprop_of, backward

# The first two fill up to one shape, so the second replays the first's graphs with other windows.
LENGTHS = [(21, 60, 11), (64, 9), (64, 64, 64, 64), (50, 61, 62, 63, 64, 30, 31, 32, 33), (21, 60, 11)]


def batch_of(lengths):
    random = np.random.default_rng(lengths)
    return [Window(random.integers(5, 60, size=n), np.zeros(n), 3, n - 4, (4, 5)) for n in lengths]


@pytest.fixture
def reader_of(card, tmp_path):
    def reader_of(graphs, family="distilbert", dropout=0):
        folder = save_model(tmp_path / family, family, dropout=dropout)
        reader = Reader.load(folder, Device("cuda", torch.bfloat16), 0, lambda warning: None)
        if reader.attention != "varlen":
            pytest.skip("this GPU has no FlashAttention")
        if graphs:
            reader.use_cuda_graphs()
        return reader

    return reader_of


def assert_same_gradients(graphed, eager):
    for name, weight in graphed.weights().items():
        expected = eager.weights()[name].grad
        if expected is None:
            assert weight.grad is None, name
        else:
            assert (weight.grad - expected).norm() < 0.02 * expected.norm() + 1e-3, name


@pytest.mark.parametrize("family", PACKED_FAMILIES)
def test_losses_and_gradients_are_those_without_graphs(reader_of, family):
    graphed, eager = reader_of(True, family), reader_of(False, family)
    calls = []
    graphed.model.get_input_embeddings().register_forward_hook(lambda *_: calls.append(None))
    for lengths in LENGTHS:
        calls.clear()
        batch = batch_of(lengths)
        assert backward(graphed, batch).item() == pytest.approx(backward(eager, batch).item(), abs=0.01)
        assert_same_gradients(graphed, eager)
    assert not calls, "the last batch was not a replay"


def test_micro_batches_add_up(reader_of):
    graphed, eager = reader_of(True), reader_of(False)
    backprop_of(graphed).pieces.full_tokens = 300
    for _ in range(2):
        for reader in (graphed, eager):
            backward(reader, batch_of(LENGTHS[3]))
        assert_same_gradients(graphed, eager)


def test_two_forward_passes_can_share_a_backward_pass(reader_of):
    graphed, eager = reader_of(True), reader_of(False)
    for reader in (graphed, eager):

        def loss_of(batch, reader=reader):
            return window_loss(reader.read(batch)).sum() + window_loss(reader.read(batch[:1])).sum()

        backprop_of(reader).backward(batch_of(LENGTHS[0]), loss_of)
    assert_same_gradients(graphed, eager)


def test_freezing_between_steps_is_followed(reader_of):
    graphed, eager = reader_of(True), reader_of(False)
    batch = batch_of(LENGTHS[0])
    for part in ("embeddings", "nothing", "layer.0"):
        for reader in (graphed, eager):
            with frozen([weight for name, weight in reader.weights().items() if part in name]):
                backward(reader, batch)
        assert_same_gradients(graphed, eager)


def test_a_replay_reads_the_weights_as_they_are_now(reader_of):
    reader, batch = reader_of(True), batch_of(LENGTHS[0])
    adamw, losses = make_adamw(reader.weights().values(), 5e-3, 0), []
    for _ in range(25):
        losses.append(backward(reader, batch))
        backprop_of(reader).apply(adamw)
    assert losses[-1] < losses[0] / 2


def test_dropout_follows_the_seed_whether_or_not_a_step_records(reader_of):
    reader, batch = reader_of(True, dropout=0.3), batch_of(LENGTHS[0])
    losses = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        losses.append(backward(reader, batch).item())
    assert losses[0] == losses[2] != losses[1]


def test_after_running_out_of_memory_training_goes_on_without_graphs(reader_of):
    graphed, eager = reader_of(True), reader_of(False)
    backward(graphed, batch_of(LENGTHS[0]))
    calls = []

    def fail_once(*_):
        calls.append(None)
        if len(calls) == 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    graphed.model.base_model.transformer.layer[1].register_forward_hook(fail_once)
    for reader in (graphed, eager):
        backward(reader, batch_of(LENGTHS[3]))
    assert_same_gradients(graphed, eager)
    calls_before = len(calls)
    backward(graphed, batch_of(LENGTHS[0]))
    assert len(calls) > calls_before
