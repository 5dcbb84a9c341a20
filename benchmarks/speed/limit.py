"""How fast training would be if it were only its matrix products, each at the best rate that this machine gives."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForQuestionAnswering

from benchmarks.speed import workload
from benchmarks.speed.arena import Lap, Setting
from benchmarks.speed.workload import DEVICE, WARM_UP, clock
from engine.model.cpu_layers import onednn_product, prefers_onednn
from engine.model.device import choose_device

_SECONDS_PER_KERNEL = 0.25


class MatrixProducts:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._device = setting, choose_device(setting.precision)
        self._config = AutoConfig.from_pretrained(setting.model)
        with torch.device("meta"):
            encoder = AutoModelForQuestionAnswering.from_config(self._config).base_model
        self._shapes = Counter(layer.weight.shape for layer in encoder.modules() if isinstance(layer, torch.nn.Linear))

    def warm_up(self) -> None:
        self.lap(WARM_UP)

    def lap(self, number: int) -> Lap:
        lengths = [len(window) for batch in workload.grouped_batches(self._setting, number) for window in batch]
        tokens, width = sum(lengths), self._config.hidden_size
        batch_tokens = tokens // workload.TRAINING_STEPS
        heights = {batch_tokens, min(batch_tokens, self._device.micro_batch_tokens(width))}
        operations = seconds = 0.0
        for (outputs, inputs), layers in self._shapes.items():
            timings = [self._seconds_per_token(height, inputs, outputs) for height in heights]
            seconds += sum(map(min, zip(*timings, strict=True))) * layers * tokens
            operations += 6 * inputs * outputs * layers * tokens
        # Attention has two products forward and four backward, of two operations for each term.
        attention_operations = 12 * sum(n * n for n in lengths) * width * self._config.num_hidden_layers
        return Lap(tokens, seconds * (1 + attention_operations / operations))

    def _seconds_per_token(self, height: int, inputs: int, outputs: int) -> list[float]:
        """For a layer's output, its input's gradient and its weight's gradient."""
        shapes = (height, inputs), (outputs, inputs), (height, outputs)
        rows, weight, gradient = (torch.randn(shape, dtype=self._device.dtype, device=DEVICE) for shape in shapes)
        return [
            min(map(_seconds, _kernels(left, right))) / height
            for left, right in [(rows, weight.T), (gradient, weight), (gradient.T, rows)]
        ]


def _kernels(left: Tensor, right: Tensor) -> list[Callable[[], object]]:
    kernels = [partial(torch.mm, left, right, out=left @ right)]
    if DEVICE == "cpu" and prefers_onednn():
        kernels += [partial(onednn_product, left, right.T), partial(onednn_product, right.T, left)]
    return kernels


def _seconds(kernel: Callable[[], object]) -> float:
    """The mean of calls in a row, as contenders are timed, and not the luckiest call."""
    kernel()
    began, calls, at_once = clock(), 0, 100 if DEVICE == "cuda" else 1
    while (elapsed := clock() - began) < _SECONDS_PER_KERNEL:
        for _ in range(at_once):
            kernel()
        calls += at_once
    return elapsed / calls
