import math

import pytest

from engine.training.methods.supervised import Supervised
from engine.training.overflows import MAX_OVERFLOWS_IN_A_ROW


@pytest.fixture
def overflow_in(monkeypatch):
    """Makes the loss of some calls infinite, and so its gradient too."""
    losses, calls = Supervised.losses, []

    def overflow_in(chosen):
        def loss(method, piece):
            calls.append(None)
            return losses(method, piece) * (math.inf if len(calls) in chosen else 1)

        monkeypatch.setattr(Supervised, "losses", loss)

    return overflow_in


def test_an_infinite_loss_in_fp16_is_skipped_and_counted(card, train, overflow_in):
    overflow_in([2, 6])
    done = train(precision="fp16", max_steps=6)
    assert done.error is None
    assert [loss is None for loss in done.losses] == [False, True, False, False, False, True]
    assert "of 6 steps overflowed" in done.notices[-1]
    assert 2 <= int(done.notices[-1].split()[0]) < 6


@pytest.mark.parametrize(("steps", "last"), [(100, MAX_OVERFLOWS_IN_A_ROW), (3, 3)])
def test_a_lasting_one_fails_the_run(card, train, overflow_in, steps, last):
    overflow_in(range(1000))
    failed = train(precision="fp16", max_steps=steps, epochs=100, batch_size=1, eval_every=1000)
    assert f"from step 1 to step {last}." in str(failed.error)


def test_in_bf16_nothing_skips_it_so_the_run_fails(card, train, overflow_in):
    overflow_in([2])
    assert "infinite at step 2" in str(train(precision="bf16").error)


@pytest.mark.parametrize(
    ("operator", "recipe"), [("upload", "finetune"), ("_fused_adamw_", "finetune"), ("_foreach_sub", "reptile")]
)
def test_out_of_memory_outside_a_batch_is_a_plain_message(pretend, train, operator, recipe):
    pretend.out_of_memory_in = operator
    assert str(train(recipe=recipe, batch_size=2).error).startswith("The pretend card ran out of memory")


@pytest.mark.parametrize("free_bytes", [80 << 30, 1 << 20], ids=["roomy", "nearly full"])
def test_the_best_weights_stay_on_a_card_that_has_room(pretend, train, small, free_bytes):
    pretend.free_bytes = free_bytes
    done = train(epochs=2, eval_every=2, lr=2e-2, keep="best", test=small["val"])
    assert any(wait.startswith("to at state.py") for wait in pretend.waits) == (free_bytes < 1 << 30)
    val, test = (next(s["f1"] for s in done.results.scores if s["split"] == split) for split in ("val", "test"))
    assert done.results.step < 6, "the best step must not be the last, or this shows nothing"
    assert val == test
