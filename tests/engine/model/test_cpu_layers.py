import pytest
import torch
from torch import nn

from engine.model import cpu_layers
from engine.model.attention import packed_attention
from engine.model.cpu_layers import Dropout, draw_dropout_mask, use_cpu_layers
from engine.model.device import Device
from engine.model.packing import Packing


def with_gradients(output, inputs):
    """The output, and the gradients of a fixed weighted sum of it with respect to the inputs."""
    weights = torch.linspace(-1, 1, output.numel()).view(output.shape)
    return output, torch.autograd.grad((output * weights).sum(), inputs)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_its_rate_its_mean_and_torchs_seed(rate):
    ones = torch.ones(501, 999, requires_grad=True)
    torch.manual_seed(1)
    dropped = Dropout(rate)(ones)
    following = Dropout(rate)(ones)
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.003)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)
    assert torch.equal(torch.autograd.grad(dropped.sum(), ones)[0], dropped)
    torch.manual_seed(1)
    assert torch.equal(Dropout(rate)(ones), dropped)
    assert not torch.equal(following, dropped)
    assert Dropout(rate).eval()(ones) is ones


@pytest.mark.parametrize("sliding_window", [None, 3])
def test_attention_with_dropout_equals_the_textbook_formula_under_the_same_mask(sliding_window):
    inputs = query, key, value = [torch.randn(1, 2, 7, 4, requires_grad=True) for _ in range(3)]
    torch.manual_seed(0)
    ours, _ = packed_attention(
        None, *inputs, None, packing=Packing([7], Device(), False), dropout=0.3, sliding_window=sliding_window
    )
    torch.manual_seed(0)
    too_far = (torch.arange(7)[:, None] - torch.arange(7)).abs() >= (sliding_window or 7)
    weights = (query @ key.mT / 2).masked_fill(too_far, -torch.inf).softmax(-1)
    mask, scale = draw_dropout_mask(weights, 0.3)
    expected = ((weights * mask * scale) @ value).transpose(1, 2)
    torch.testing.assert_close(with_gradients(ours, inputs), with_gradients(expected, inputs))


@pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN")
@pytest.mark.parametrize(("sizes", "bias"), [((256, 320), True), ((320, 256), False)])
def test_a_onednn_layer_equals_the_stock_one(monkeypatch, sizes, bias):
    monkeypatch.setattr(cpu_layers, "prefers_onednn", lambda: True)
    layer = nn.Linear(*sizes, bias=bias)
    rows = torch.randn(2, 9, sizes[0], requires_grad=True)
    expected = with_gradients(layer(rows), [rows, *layer.parameters()])
    use_cpu_layers(layer, Device())
    assert type(layer) is cpu_layers.OneDnnLinear
    torch.testing.assert_close(with_gradients(layer(rows), [rows, *layer.parameters()]), expected)
