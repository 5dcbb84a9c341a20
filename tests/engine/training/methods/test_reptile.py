import copy
import math
import re
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.optim import SGD, AdamW
from transformers import AutoModelForQuestionAnswering

from engine.data.cutting import WindowCutter
from engine.errors import InputError
from engine.events import Stepped
from engine.spec import parse_spec
from engine.training.methods.reptile import Reptile, adapting
from tests.support.data import example
from tests.support.training import setup_of


@contextmanager
def reptile_update(weights, outer, meta_gradient="reptile"):
    """Let the block adapt the weights, and then take the `outer` optimizer's step."""
    with adapting(weights, meta_gradient):
        yield
    outer.step()
    outer.zero_grad()


def descend(weights, loss, lr):
    """Take one step of plain SGD."""
    gradients = torch.autograd.grad(loss, weights)
    with torch.no_grad():
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= lr * gradient


def test_half_way_from_0_to_1():
    weight = nn.Parameter(torch.zeros(1))
    with reptile_update([weight], SGD([weight], 0.5)), torch.no_grad():
        weight += 1
    assert weight.item() == 0.5


@pytest.mark.parametrize(
    ("outer", "expected"),
    [
        (lambda weights: SGD(weights, 0.1), [1 + 0.1 * 0.72, 2 - 0.1 * 1.08]),
        (lambda weights: AdamW(weights, 0.01, weight_decay=0), [1.01, 1.99]),
    ],
)
def test_an_update_worked_by_hand(outer, expected):
    # On |w - (3, -1)|^2, SGD at 0.1 covers a fifth of the way: (1, 2) -> (1.4, 1.4) -> (1.72, 0.92).
    # AdamW's first step has the length of its rate in each coordinate.
    weight = nn.Parameter(torch.tensor([1.0, 2.0]))
    with reptile_update([weight], outer([weight])):
        for _ in range(2):
            descend([weight], (weight - torch.tensor([3.0, -1.0])).square().sum(), 0.1)
        assert weight.tolist() == pytest.approx([1.72, 0.92])
    assert weight.tolist() == pytest.approx(expected)


def test_first_order_maml_worked_by_hand():
    # The inner steps end at (1.72, 0.92), as above. There |w - (2, 0)|^2 has the gradient (-0.56, 1.84).
    weight = nn.Parameter(torch.tensor([1.0, 2.0]))
    with adapting([weight], "fomaml"):
        for _ in range(2):
            descend([weight], (weight - torch.tensor([3.0, -1.0])).square().sum(), 0.1)
        (weight - torch.tensor([2.0, 0.0])).square().sum().backward()
    assert (weight.tolist(), weight.grad.tolist()) == ([1, 2], pytest.approx([-0.56, 1.84]))


@pytest.mark.slow
@pytest.mark.parametrize("meta_gradient", ["reptile", "fomaml"])
def test_on_sine_waves_its_start_adapts_better_than_a_jointly_trained_one(meta_gradient):
    torch.manual_seed(0)
    everywhere = torch.linspace(-5, 5, 50)[:, None]

    def wave():
        amplitude, phase = 0.1 + 4.9 * torch.rand(()), 2 * math.pi * torch.rand(())
        return amplitude * torch.sin(everywhere + phase)

    def adapt(model, target, batches):
        for points in batches:
            descend(list(model.parameters()), (model(everywhere[points]) - target[points]).square().mean(), 0.02)

    meta = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
    joint = copy.deepcopy(meta)
    outer = SGD(meta.parameters(), 0.3) if meta_gradient == "reptile" else AdamW(meta.parameters(), 3e-3)
    for _ in range(1500):
        with reptile_update(list(meta.parameters()), outer, meta_gradient):
            target, (*batches, new) = wave(), torch.randperm(50).split(10)
            adapt(meta, target, [*batches, new] if meta_gradient == "reptile" else batches)
            (meta(everywhere[new]) - target[new]).square().mean().backward()
        for points in torch.randperm(50).split(10):
            adapt(joint, torch.stack([wave() for _ in range(2)]).mean(0), [points])

    def error_after_adapting(start, target, points):
        model = copy.deepcopy(start)
        adapt(model, target, [points] * 32)
        return (model(everywhere) - target).square().mean().item()

    trials = [(wave(), torch.randperm(50)[:10]) for _ in range(30)]
    meta_error, joint_error = (sum(error_after_adapting(start, *trial) for trial in trials) for start in (meta, joint))
    assert meta_error < 0.7 * joint_error


@pytest.fixture
def reptile(train, demo_data):
    fields = {"recipe": "reptile", "train": demo_data / "history_train", "limit": 60, "batch_size": 6, "keep": "last"}
    return lambda *arguments, **overrides: train(*arguments, **fields | overrides)


def meta_val_losses(trained):
    return {event.step: event.meta_val_loss for event in trained.all(Stepped) if event.meta_val_loss}


@pytest.mark.parametrize(("split", "steps"), [("even", [1, 6, 11, 16]), ("by-task", list(range(2, 17, 2)))])
def test_it_lowers_the_meta_validation_loss_which_it_logs_once_a_round(reptile, split, steps):
    inner = {"inner_optimizer": "adam", "inner_lr": 2e-3, "feeding": "different", "epochs": 9}
    trained = reptile(split=split, outer_update="interpolate", eps=1, max_steps=16, tasks_per_round=5, **inner)
    losses = meta_val_losses(trained)
    assert list(losses) == steps
    assert losses[16] < losses[steps[0]] - 0.1


def test_the_logged_loss_is_the_mean_over_the_latest_round_of_tasks(reptile):
    each, rounds = (reptile(str(tasks), tasks_per_round=tasks, max_steps=4) for tasks in (1, 3))
    single = meta_val_losses(each)
    assert meta_val_losses(rounds) == pytest.approx({1: single[1], 4: (single[2] + single[3] + single[4]) / 3})
    assert each.weights == rounds.weights


@pytest.mark.parametrize(
    "fields",
    [
        {"split": "by-task", "inner_optimizer": "adam", "outer_update": "interpolate", "decay": "linear"},
        {"split": "separated", "held_out": "voyages", "feeding": "different"},
        {"meta_gradient": "fomaml", "inner_optimizer": "adam"},
        {"meta_layers": "attention", "inner_optimizer": "adam", "clip": 1},
    ],
)
def test_a_stopped_run_ends_like_an_unbroken_one(reptile, fields):
    unbroken = reptile("unbroken", max_steps=6, **fields)
    first = reptile(stop_after=lambda event: isinstance(event, Stepped) and event.step == 3, max_steps=6, **fields)
    last = reptile(max_steps=6, **fields)
    assert (len(first.losses), first.losses + last.losses) == (3, unbroken.losses)
    assert meta_val_losses(first) | meta_val_losses(last) == meta_val_losses(unbroken)
    assert last.weights == unbroken.weights


def test_the_loss_under_w_is_logged_beside_it_and_owes_nothing_to_the_inner_steps(reptile):
    still, moved = (
        {e.step: e.all_metrics for e in reptile(str(rate), inner_lr=rate, tasks_per_round=2, max_steps=3).all(Stepped)}
        for rate in (0, 0.1)
    )
    assert [step for step in moved if "unadapted_meta_val_loss" in moved[step]] == [1, 3]
    assert moved[1]["unadapted_meta_val_loss"] == pytest.approx(still[1]["meta_val_loss"])
    assert moved[1]["meta_val_loss"] != pytest.approx(still[1]["meta_val_loss"])


def method_of(load, family="bert", **fields):
    reader, _ = load(family)
    examples = [example(f"the ship {number} left Oslo in 1802", "Oslo") for number in range(20)]
    spec = parse_spec({"recipe": "reptile", "batch_size": 3, "inner_steps": 2, **fields})
    windows = WindowCutter(reader.backend_tokenizer, 64, 8).cut(examples)
    return reader, Reptile(spec, setup_of(reader, {"set": windows}))


@pytest.mark.parametrize("meta_gradient", ["reptile", "fomaml"])
@pytest.mark.parametrize(("layers", "adapted"), [("all", ""), ("top", ".layer.1."), ("embeddings", "embeddings.")])
def test_the_outer_gradient_is_a_stock_models(load, tmp_path, meta_gradient, layers, adapted):
    reader, method = method_of(load, meta_gradient=meta_gradient, meta_layers=layers)
    stock = AutoModelForQuestionAnswering.from_pretrained(tmp_path / "bert")
    starts = {name: weight.detach().clone() for name, weight in stock.named_parameters()}

    def loss_on(batch):
        names = "input_ids", "token_type_ids", "start_positions", "end_positions"
        each = [[torch.tensor(value).long()[None] for value in (w.ids, w.segments, *w.answer)] for w in batch]
        return sum(stock(**dict(zip(names, inputs, strict=True))).loss for inputs in each) / len(batch)

    for batch in method._tasks.inner_batches(0):
        descend([weight for name, weight in stock.named_parameters() if adapted in name], loss_on(batch), 0.1)
    loss_on(method._tasks.outer_batch(0)).backward()
    expected = {
        name: starts[name] - weight.detach() if meta_gradient == "reptile" and adapted in name else weight.grad
        for name, weight in stock.named_parameters()
    }
    given = []
    method._outer_optimizer.register_step_pre_hook(
        lambda *_: given.append({name: (w.detach().clone(), w.grad.clone()) for name, w in reader.weights().items()})
    )
    method.step(0)
    torch.testing.assert_close(given, [{name: (starts[name], expected[name]) for name in starts}], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "layers", "pattern"),
    [
        *((family, "embeddings", r"\.embeddings\.") for family in ("distilbert", "modernbert")),
        *((family, "top", r"\.layers?\.1\.") for family in ("distilbert", "modernbert")),
        *((family, "attention", r"\.(attention|attn)\.") for family in ("bert", "distilbert", "modernbert")),
        ("bert", "head", r"^qa_outputs"),
        ("modernbert", "head", r"^(head|classifier)"),
    ],
)
def test_inner_steps_leave_the_other_layers_alone_and_the_outer_step_does_not(load, family, layers, pattern):
    reader, method = method_of(load, family, meta_layers=layers)
    starts = {name: weight.detach().clone() for name, weight in reader.weights().items()}
    moved = set()

    def changed():
        return {name for name, weight in reader.weights().items() if not torch.equal(weight, starts[name])}

    method._inner_optimizer.register_step_post_hook(lambda *_: moved.update(changed()))
    method.step(0)
    matrices = {name for name, weight in starts.items() if weight.ndim > 1}  # Some biases have no effect on a softmax.
    chosen = {name for name in starts if re.search(pattern, name)}
    assert set() < chosen & matrices <= moved <= chosen
    assert changed() >= matrices


@pytest.mark.parametrize("fields", [{"meta_gradient": "fomaml"}, {"meta_layers": "top"}])
def test_a_gradient_at_w_prime_cannot_be_interpolated(fields):
    with pytest.raises(InputError, match="needs the outer AdamW"):
        parse_spec({"recipe": "reptile", "outer_update": "interpolate", **fields})
