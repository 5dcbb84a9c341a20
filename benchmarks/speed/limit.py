"""How fast training would be if it were only its matrix products, each at the best rate that this machine gives."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForQuestionAnswering

from benchmarks.speed import workload
from benchmarks.speed.arena import BenchmarkConfig, Lap
from benchmarks.speed.workload import DEVICE, WARM_UP, clock
from engine.model.cpu_layers import onednn_linear, prefers_onednn
from engine.model.device import choose_device

_SECONDS_PER_KERNEL = 0.25


class MatrixProducts:
    """A contender that does only the matrix products of a training step."""

    def __init__(self, config: BenchmarkConfig) -> None:
        self._config = config
        self._device = choose_device(config.precision)
        self._model_config = AutoConfig.from_pretrained(config.model)
        with torch.device("meta"):
            encoder = AutoModelForQuestionAnswering.from_config(self._model_config).base_model
        self._shapes = Counter(layer.weight.shape for layer in encoder.modules() if isinstance(layer, torch.nn.Linear))

    def warm_up(self) -> None:
        self.lap(WARM_UP)

    def lap(self, number: int) -> Lap:
        lengths = [len(window) for batch in workload.grouped_batches(self._config, number) for window in batch]
        tokens = sum(lengths)
        return Lap(tokens, self.seconds_for(lengths, tokens // workload.TRAINING_STEPS, is_training=True))

    def seconds_for(self, lengths: Sequence[int], batch_tokens: int, is_training: bool) -> float:
        """Estimate the time for windows of these lengths, from each product's quickest kernel and micro-batch size."""
        tokens = sum(lengths)
        width = self._model_config.hidden_size
        heights = {batch_tokens, min(batch_tokens, self._device.micro_batch_tokens(width))}
        products = 3 if is_training else 1  # A backward pass has two products for each of the forward pass.
        operations = seconds = 0.0
        for (outputs, inputs), layers in self._shapes.items():
            timings = [self._seconds_per_token(height, inputs, outputs)[:products] for height in heights]
            seconds += sum(map(min, zip(*timings, strict=True))) * layers * tokens
            operations += 2 * products * inputs * outputs * layers * tokens
        # Attention has two products in the forward pass, of two operations for each term.
        attention_terms = sum(n * n for n in lengths) * width * self._model_config.num_hidden_layers
        return seconds * (1 + 4 * products * attention_terms / operations)

    def _seconds_per_token(self, height: int, inputs: int, outputs: int) -> list[float]:
        """Seconds per token of a linear layer's three products: for its output, and for its two gradients."""
        shapes = (height, inputs), (outputs, inputs), (height, outputs)
        rows, weight, gradient = (torch.randn(shape, dtype=self._device.dtype, device=DEVICE) for shape in shapes)
        return [
            min(map(_seconds, _kernels(left, right))) / height
            for left, right in [(rows, weight.T), (gradient, weight), (gradient.T, rows)]
        ]


def _kernels(left: Tensor, right: Tensor) -> list[Callable[[], object]]:
    """The ways in which this machine can compute `left @ right`."""
    kernels = [partial(torch.mm, left, right, out=left @ right)]
    if DEVICE == "cpu" and prefers_onednn():
        kernels += [partial(onednn_linear, left, right.T), partial(onednn_linear, right.T, left)]
    return kernels


def _seconds(kernel: Callable[[], object]) -> float:
    """A kernel's mean time over calls in a row, as contenders are timed, and not that of its luckiest call."""
    kernel()
    began = clock()
    calls = 0
    at_once = 100 if DEVICE == "cuda" else 1
    while (elapsed := clock() - began) < _SECONDS_PER_KERNEL:
        for _ in range(at_once):
            kernel()
        calls += at_once
    return elapsed / calls
