import numpy as np
import pytest
import torch

from engine.data.windows import WindowCutter
from engine.model.device import Device, choose_device
from engine.model.freezing import freeze_lowest
from engine.spec import parse_spec
from engine.training.optimizer import apply_gradients, make_adamw
from engine.training.supervised import AnyMention
from rqa_console.jobs.gpus import Inventory
from rqa_console.jobs.launch import current_setting
from rqa_console.workspace.paths import Workspace
from tests.support.data import example
from tests.support.models import FAMILIES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_gradients_equal_the_cpus(load, family):
    (cpu, batch), (gpu, _) = load(family), load(family, Device("cuda"))
    np.testing.assert_allclose(gpu.logits(batch), cpu.logits(batch), atol=1e-3)
    torch.testing.assert_close(gpu.backward(batch).cpu(), cpu.backward(batch), atol=1e-3, rtol=1e-3)
    for name, weight in gpu.weights().items():
        torch.testing.assert_close(weight.grad.cpu(), cpu.weights()[name].grad, atol=1e-3, rtol=1e-2)


def test_training_on_mentions_with_frozen_layers_follows_the_cpu(load):
    examples = [example("Oslo " + "the ship " * count + "left Oslo", "Oslo") for count in (1, 40)]

    def losses(device):
        reader, _ = load(device=device)
        freeze_lowest(reader.model, 0.5)
        windows = {"ships": WindowCutter(reader.backend_tokenizer, 64, 8).cut(examples)}
        training = AnyMention(parse_spec({"recipe": "baseline", "lr": 1e-3}), reader, windows)
        return [float(training.step(step).loss) for step in range(3)]

    assert losses(Device("cuda")) == pytest.approx(losses(Device()), abs=1e-2)


@pytest.mark.parametrize("half", ["chosen", "float16"])
def test_mixed_precision_learns_without_waiting_for_the_device(load, half):
    reader, batch = load(device=choose_device() if half == "chosen" else Device("cuda", torch.float16))
    adamw = make_adamw(reader.weights().values(), 3e-3, 0)

    def step():
        loss = reader.backward(batch)
        apply_gradients(adamw, reader.scaler, clip=1.0)
        return loss

    first = step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [step() for _ in range(60)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < first / 2


def test_the_inventory_lists_the_cards_that_torch_sees(tmp_path):
    cards = Inventory().seen_by(current_setting(Workspace(tmp_path)))
    seen = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    assert [card.uuid[4:] for card in cards] == seen
