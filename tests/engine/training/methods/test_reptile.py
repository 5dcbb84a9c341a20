import copy
import math

import pytest
import torch
from torch import nn
from torch.optim import SGD, AdamW

from engine.events import Stepped
from engine.training.methods.reptile import reptile_update


def descend(weights, loss, lr):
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


@pytest.mark.slow
def test_on_sine_waves_its_start_adapts_better_than_a_jointly_trained_one():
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
    outer = SGD(meta.parameters(), 0.3)
    for _ in range(1500):
        with reptile_update(list(meta.parameters()), outer):
            adapt(meta, wave(), torch.randperm(50).split(10))
        for points in torch.randperm(50).split(10):
            adapt(joint, torch.stack([wave() for _ in range(2)]).mean(0), [points])

    def error_after_adapting(start, target, points):
        adapt(model := copy.deepcopy(start), target, [points] * 32)
        return (model(everywhere) - target).square().mean().item()

    trials = [(wave(), torch.randperm(50)[:10]) for _ in range(30)]
    meta_error, joint_error = (sum(error_after_adapting(start, *trial) for trial in trials) for start in (meta, joint))
    assert meta_error < 0.7 * joint_error


@pytest.fixture
def reptile(train, demo_data):
    fields = {"recipe": "reptile", "train": demo_data / "history_train", "limit": 60, "batch_size": 6, "keep": "last"}
    return lambda *arguments, **more: train(*arguments, **fields | more)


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
    ],
)
def test_a_stopped_run_ends_like_an_unbroken_one(reptile, fields):
    unbroken = reptile("unbroken", max_steps=6, **fields)
    first = reptile(stop_after=lambda event: isinstance(event, Stepped) and event.step == 3, max_steps=6, **fields)
    last = reptile(max_steps=6, **fields)
    assert (len(first.losses), first.losses + last.losses) == (3, unbroken.losses)
    assert meta_val_losses(first) | meta_val_losses(last) == meta_val_losses(unbroken)
    assert last.weights == unbroken.weights
