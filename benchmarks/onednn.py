"""What oneDNN gains over torch's own float32 products, in DistilBERT's linear layers: `python -m benchmarks.onednn`."""

import statistics
import time

import torch

from engine.model.cpu_layers import OneDnnLinear, prefers_onednn

ROUNDS = 15
TOKENS = 768
SHAPES = [*[(768, 768)] * 4, (768, 3072), (3072, 768)]


def time_layers(layers: list[torch.nn.Linear]) -> float:
    """The seconds that one forward and backward pass through each of the layers takes."""
    inputs = [torch.ones(TOKENS, layer.in_features, requires_grad=True) for layer in layers]
    began = time.perf_counter()
    for layer, rows in zip(layers, inputs, strict=True):
        layer(rows).backward(rows.new_ones(TOKENS, layer.out_features))
    return time.perf_counter() - began


if __name__ == "__main__":
    stock, ours = ([kind(*shape) for shape in SHAPES] for kind in (torch.nn.Linear, OneDnnLinear))
    gains = [time_layers(stock) / time_layers(ours) for _ in range(ROUNDS)][1:]
    print(f"oneDNN is {statistics.median(gains):.2f} times as quick ({min(gains):.2f} to {max(gains):.2f}).")
    print(f"rqa {'uses' if prefers_onednn() else 'does not use'} it on this processor.")
