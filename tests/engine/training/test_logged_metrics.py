import pytest
import torch

from engine.events import Evaluated, Stepped
from engine.training.optimizer import make_adamw
from tests.support.models import save_model
from tests.support.training import backprop_of, backward


def test_every_step_logs_its_rate_and_its_gradients_norm(train):
    steps = [event.all_metrics for event in train(max_steps=4, epochs=2, warmup=1).all(Stepped)]
    assert [step["lr"] for step in steps] == pytest.approx([0.00025, 0.0005, 0.00075, 0.001])
    assert all(step["grad_norm"] > 0 for step in steps)


@pytest.mark.parametrize("clip", [None, 0.01])
def test_the_norm_is_that_of_the_whole_gradient_before_clipping(load, clip):
    reader, batch = load()
    backward(reader, batch)
    expected = torch.cat([weight.grad.flatten() for weight in reader.weights().values()]).norm()
    torch.testing.assert_close(backprop_of(reader).apply(make_adamw(reader.weights().values(), 0, 0), clip), expected)


def test_the_validation_loss_is_the_training_loss_of_the_same_windows(train, small, tmp_path):
    model = str(save_model(tmp_path / "model", "distilbert", dropout=0))
    done = train(model=model, val=small["train"], batch_size=1000, max_steps=1, drop_overlap=False)
    assert done.all(Evaluated)[0].metrics["val_loss"] == pytest.approx(done.losses[0], rel=1e-5)


@pytest.mark.parametrize("family", ["distilbert", "ernie"])
def test_one_forward_pass_gives_logits_and_the_hidden_states_behind_them(load, family):
    reader, batch = load(family)
    output = reader.read(batch)
    for hidden, logits, window in zip(output.hidden, output.logits, batch, strict=True):
        torch.testing.assert_close(reader.model.qa_outputs(hidden[: len(window)]), logits[: len(window)])
        assert not hidden[len(window) :].any()
