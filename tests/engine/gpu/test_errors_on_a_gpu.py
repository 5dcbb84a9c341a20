import math

import pytest
import torch

from engine.events import Stepped
from engine.model.device import choose_device
from engine.training.method import StepResult
from engine.training.methods.supervised import Supervised
from engine.training.overflows import MAX_OVERFLOWS_IN_A_ROW
from tests.support.training import backward


@pytest.fixture
def overflow_in(monkeypatch):
    """A function that makes the loss, and so its gradient, infinite in the chosen calls, counted from 1."""
    losses = Supervised.losses
    calls = []

    def overflow_in(chosen):
        def loss(method, micro_batch):
            calls.append(None)
            return losses(method, micro_batch) * (math.inf if len(calls) in chosen else 1)

        monkeypatch.setattr(Supervised, "losses", loss)

    return overflow_in


def test_an_infinite_loss_in_fp16_is_skipped_and_counted(gpu, train, overflow_in):
    overflow_in([2, 6])
    done = train(precision="fp16", max_steps=6)
    assert done.error is None
    assert [loss is None for loss in done.losses] == [False, True, False, False, False, True]
    assert "of 6 steps overflowed" in done.notices[-1]
    assert 2 <= int(done.notices[-1].split()[0]) < 6


@pytest.mark.parametrize(("steps", "last"), [(100, MAX_OVERFLOWS_IN_A_ROW), (3, 3)])
def test_a_lasting_overflow_fails_the_run(gpu, train, overflow_in, steps, last):
    overflow_in(range(1000))
    failed = train(precision="fp16", max_steps=steps, epochs=100, batch_size=1, eval_every=1000)
    assert f"from step 1 to step {last}." in str(failed.error)


def test_in_bf16_an_infinite_loss_fails_the_run(gpu, train, overflow_in):
    overflow_in([2])
    assert "infinite at step 2" in str(train(precision="bf16").error)


@pytest.mark.parametrize(
    ("operator", "recipe"), [("upload", "finetune"), ("_fused_adamw_", "finetune"), ("_foreach_sub", "reptile")]
)
def test_out_of_memory_outside_a_batch_is_a_plain_message(pretend, train, operator, recipe):
    pretend.out_of_memory_in = operator
    assert str(train(recipe=recipe, batch_size=2).error).startswith("The pretend GPU ran out of memory")


@pytest.mark.parametrize("free_bytes", [80 << 30, 1 << 20], ids=["roomy", "nearly full"])
def test_the_best_weights_stay_on_a_gpu_that_has_room(pretend, train, small, free_bytes):
    pretend.free_bytes = free_bytes
    done = train(epochs=2, eval_every=2, lr=2e-2, keep="best", test=small["val"])
    assert any(wait.startswith("to at state.py") for wait in pretend.waits) == (free_bytes < 1 << 30)
    val, test = (next(s["f1"] for s in done.results.scores if s["split"] == split) for split in ("val", "test"))
    assert done.results.step < 6, "the best step must not be the last, or this shows nothing"
    assert val == test


def test_a_method_may_log_a_tensor_that_is_on_the_host(gpu, train, monkeypatch):
    step = Supervised.step

    def step_with_a_metric(method, steps_done):
        result = step(method, steps_done)
        return StepResult({**result.metrics, "share": torch.tensor(steps_done / 4)}, result.tokens)

    monkeypatch.setattr(Supervised, "step", step_with_a_metric)
    done = train(max_steps=3)
    assert [event.metrics["share"] for event in done.all(Stepped)] == [0, 0.25, 0.5]


@pytest.mark.parametrize(("kernel", "fraction"), [("6.6.87.2-microsoft-standard-WSL2", 0.45), ("6.8.0-generic", 1)])
def test_under_wsl2_torch_is_capped_below_the_free_memory(pretend, monkeypatch, kernel, fraction):
    monkeypatch.setattr("platform.release", lambda: kernel)
    pretend.free_bytes = 40 << 30
    choose_device()
    assert pretend.memory_fraction == pytest.approx(fraction)


@pytest.mark.gpu
def test_a_batch_that_really_does_not_fit_is_split(load, warned):
    reader, batch = load(device=choose_device(), warn=warned.append)
    batch = batch * 50
    ballast_bytes = 1 << 17

    def take_memory_for_each_token(module, inputs, output):
        torch.empty(output.shape[1] * ballast_bytes, dtype=torch.uint8, device="cuda")

    reader.model.get_input_embeddings().register_forward_hook(take_memory_for_each_token)
    backward(reader, batch[:1])
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 0.7 * ballast_bytes * sum(map(len, batch))
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        split_loss = backward(reader, batch).item()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert any("Out of memory" in warning for warning in warned)
    assert split_loss == pytest.approx(backward(reader, batch[:5]).item(), abs=0.02)
