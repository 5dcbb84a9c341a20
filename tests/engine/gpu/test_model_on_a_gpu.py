import numpy as np
import pytest
import torch

from engine.data.cutting import WindowCutter
from engine.model.device import Device
from engine.spec import parse_spec
from engine.training.freezing import freeze_lowest
from engine.training.methods.supervised import Supervised
from engine.training.optimizer import make_adamw
from rqa_console.jobs.gpu_inventory import GpuInventory
from rqa_console.machine.environment import current_environment
from rqa_console.workspace.paths import Workspace
from tests.support.data import example
from tests.support.models import FAMILIES
from tests.support.runs import until
from tests.support.training import backprop_of, backward, setup_of


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 2e-3), (torch.bfloat16, 0.05)], ids=["fp32", "bf16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_gradients_equal_the_cpus(gpu, load, family, dtype, error):
    if dtype == torch.bfloat16 and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
    on_cpu, batch = load(family)
    on_gpu, _ = load(family, Device("cuda", dtype))
    np.testing.assert_allclose(next(on_gpu.logits([batch])), next(on_cpu.logits([batch])), atol=error)
    assert backward(on_gpu, batch).item() == pytest.approx(backward(on_cpu, batch).item(), abs=error)
    for name, weight in on_gpu.weights().items():
        expected = on_cpu.weights()[name].grad
        assert (weight.grad.cpu() - expected).norm() < error * expected.norm() + 1e-3, name


def test_training_on_mentions_with_frozen_layers_follows_the_cpu(gpu, load):
    examples = [example("Oslo " + "the ship " * count + "left Oslo", "Oslo") for count in (1, 40)]

    def losses(device):
        reader, _ = load(device=device)
        freeze_lowest(reader.model, 0.5)
        windows = {"ships": WindowCutter(reader.backend_tokenizer, 64, 8).cut(examples)}
        training = Supervised(
            parse_spec({"recipe": "baseline", "lr": 1e-3, "loss": "mentions"}), setup_of(reader, windows)
        )
        return [float(training.step(step).metrics["loss"]) for step in range(3)]

    assert losses(Device("cuda")) == pytest.approx(losses(Device()), abs=1e-2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
def test_half_precision_learns(gpu, load, dtype):
    reader, batch = load(device=Device("cuda", dtype))
    adamw = make_adamw(reader.weights().values(), 5e-3, 0)
    losses = []
    for _ in range(25):
        losses.append(backward(reader, batch))
        backprop_of(reader).apply(adamw, clip=1.0)
    assert losses[-1] < losses[0] / 2


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["distilbert", "ernie"])
def test_attention_does_not_go_to_cudnn(load, family):
    reader, batch = load(family, Device("cuda", torch.float16))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        backward(reader, batch)
    attention = {event.name for event in profile.events() if "attention" in event.name.lower()}
    assert any("efficient" in name for name in attention), attention
    assert not any("cudnn" in name.lower() for name in attention), attention


@pytest.mark.gpu
def test_the_inventory_lists_the_gpus_that_torch_sees(tmp_path):
    inventory = GpuInventory()
    launch_env = current_environment(Workspace(tmp_path))
    until(lambda: isinstance(inventory.seen_by(launch_env), list))
    seen = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    assert [gpu.uuid[4:] for gpu in inventory.seen_by(launch_env)] == seen
