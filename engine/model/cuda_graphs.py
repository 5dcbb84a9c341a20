"""Training an encoder by replaying CUDA graphs.

A fast GPU runs a small encoder's kernels sooner than Python can launch them. A CUDA graph records the kernels of a pass
once, and launches them all in one call. A graph has fixed shapes and fixed addresses, so each batch is filled up to
one of a few shapes and copied into buffers that all graphs share.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from engine.gc_pause import gc_paused
from engine.model.device import Device
from engine.model.memory import is_out_of_memory
from engine.model.packing import Packing, round_up

# Coarser steps mean fewer graphs to record, and more work on filler.
TOKEN_STEP = 256
WINDOW_STEP = 8
WIDTH_STEP = 512
# A larger batch keeps the GPU busy without a graph.
MAX_TOKENS = 16384


class _Shape(NamedTuple):
    """Everything that a graph fixes."""

    tokens: int
    windows: int
    width: int
    trainable: tuple[bool, ...]


@dataclass(frozen=True)
class _Graphs:
    """The two recorded passes for one shape."""

    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph
    packing: Packing
    """The graphs read the windows' offsets from it."""
    gradients: list[Tensor | None]
    """Where the backward pass writes each weight's gradient. None for a weight that gets none."""


class GraphedEncoder:
    """Replaces an encoder's `forward`. The first call in each `training_pass` is a replay, and others run as usual."""

    def __init__(self, encoder: Any, half_weights: Sequence[Tensor], device: Device) -> None:
        self._eager_forward = encoder.forward
        self._weights: list[Tensor] = [*encoder.parameters(), *half_weights]
        self._device = device
        self._hidden_size = encoder.config.hidden_size
        self._stream = torch.cuda.Stream()  # CUDA cannot record on the default stream.
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[_Shape, _Graphs] = {}
        self._buffers: dict[str, Tensor] = {}
        self._gradients: dict[Tensor, Tensor] = {}
        self._may_replay = False
        self._ran_out_of_memory = False
        encoder.forward = self._forward

    @contextmanager
    def training_pass(self) -> Iterator[None]:
        """The context for one forward pass and its backward pass.

        All of it runs on the recording stream. Autograd remembers the stream on which it met a weight, and a recording
        fails if it has to wait for another stream.
        """
        if self._ran_out_of_memory:
            yield
            return
        outer_stream = torch.cuda.current_stream()
        self._stream.wait_stream(outer_stream)
        self._may_replay = True
        try:
            with torch.cuda.stream(self._stream):
                yield
        except RuntimeError as error:
            if is_out_of_memory(error):  # Graphs hold on to their memory, which smaller batches will need.
                self._ran_out_of_memory = True
                self._graphs.clear()
                self._buffers.clear()
                self._gradients.clear()
            raise
        finally:
            self._may_replay = False
            outer_stream.wait_stream(self._stream)

    def _forward(self, input_ids: Tensor, *, packing: Packing, **arguments: Any) -> Any:
        trainable = tuple(weight.requires_grad for weight in self._weights)
        tokens = sum(packing.lengths)
        if not (self._may_replay and torch.is_grad_enabled() and any(trainable) and tokens <= MAX_TOKENS):
            return self._eager_forward(input_ids, packing=packing, **arguments)
        self._may_replay = False  # A second replay would overwrite the activations of the first.

        filled = _filled_up(packing)
        shape = _Shape(sum(filled.lengths), len(filled.lengths), filled.width, trainable)
        inputs = {}
        for name, ids in {"input_ids": input_ids, **arguments}.items():
            if isinstance(ids, Tensor):
                inputs[name] = self._write(name, ids, shape.tokens)

        offsets = filled.offsets  # Uploaded now, since a recording must not hold the upload.
        if shape in self._graphs:
            self._graphs[shape].packing.offsets.copy_(offsets)
        else:
            self._graphs[shape] = self._record(inputs, filled)
        hidden = _Replay.apply(self, self._graphs[shape], tokens, *self._weights)  # type: ignore[no-untyped-call]
        return BaseModelOutput(last_hidden_state=hidden)

    def replay_forward(self, graphs: _Graphs, tokens: int) -> Tensor:
        """The encoder's output for the real tokens, as (1, tokens, features)."""
        graphs.forward.replay()
        return self._buffers["hidden"][:, :tokens].clone()

    def replay_backward(self, graphs: _Graphs, hidden_gradient: Tensor) -> list[Tensor | None]:
        """Each weight's gradient, as an alias of its buffer, which autograd then adopts without a copy."""
        for weight, buffer in self._gradients.items():
            if weight.grad is not None and weight.grad.data_ptr() == buffer.data_ptr():
                weight.grad = buffer.clone()  # It holds an earlier micro-batch's gradient, which must survive.
        self._write("hidden_gradient", hidden_gradient, sum(graphs.packing.lengths))
        graphs.backward.replay()
        return [None if buffer is None else buffer.detach() for buffer in graphs.gradients]

    def _write(self, name: str, values: Tensor, filled_tokens: int) -> Tensor:
        """Copy (1, tokens, ...) into the named buffer, and return its first `filled_tokens`, which end in zeros."""
        if name not in self._buffers:
            self._buffers[name] = values.new_empty(1, MAX_TOKENS, *values.shape[2:])
        buffer = self._buffers[name][:, :filled_tokens]
        buffer[:, : values.shape[1]].copy_(values)
        buffer[:, values.shape[1] :].zero_()
        return buffer

    def _record(self, inputs: Mapping[str, Tensor], packing: Packing) -> _Graphs:
        tokens = sum(packing.lengths)
        trained = [weight for weight in self._weights if weight.requires_grad]
        if not any(shape.trainable == tuple(w.requires_grad for w in self._weights) for shape in self._graphs):
            self._warm_up(inputs, packing, trained)
        forward = torch.cuda.CUDAGraph()
        backward = torch.cuda.CUDAGraph()
        with _recording(forward, self._pool):
            hidden = self._eager_forward(**inputs, packing=packing)[0]
            self._buffers["hidden"][:, :tokens].copy_(hidden.detach())
        with _recording(backward, self._pool):
            hidden_gradient = self._buffers["hidden_gradient"][:, :tokens]
            found = _gradients(hidden, trained, hidden_gradient)
            for dtype in {weight.dtype for weight in found}:
                same = [weight for weight in found if weight.dtype == dtype]
                torch._foreach_copy_([self._gradients[weight] for weight in same], [found[weight] for weight in same])
        gradients = [self._gradients[weight] if weight in found else None for weight in self._weights]
        return _Graphs(forward, backward, packing, gradients)

    def _warm_up(self, inputs: Mapping[str, Tensor], packing: Packing, trained: Sequence[Tensor]) -> None:
        """Run both passes once, so that CUDA's libraries set themselves up, and make the buffers for the results."""
        random_state = torch.cuda.get_rng_state()
        hidden = self._eager_forward(**inputs, packing=packing)[0]
        for name in ("hidden", "hidden_gradient"):
            self._write(name, hidden.detach(), hidden.shape[1])
        for weight in _gradients(hidden, trained, torch.zeros_like(hidden)):
            if weight not in self._gradients:
                self._gradients[weight] = torch.empty_like(weight)
        # A step's dropout must not depend on whether it came first, or a resumed run would differ.
        torch.cuda.set_rng_state(random_state)
        del hidden
        torch.cuda.empty_cache()


class _Replay(torch.autograd.Function):
    """The recorded passes as one node of autograd's graph."""

    @staticmethod
    def forward(context: Any, encoder: GraphedEncoder, graphs: _Graphs, tokens: int, *weights: Tensor) -> Tensor:
        context.encoder = encoder
        context.graphs = graphs
        return encoder.replay_forward(graphs, tokens)

    @staticmethod
    def backward(context: Any, hidden_gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *context.encoder.replay_backward(context.graphs, hidden_gradient)


def _filled_up(packing: Packing) -> Packing:
    """The packing with a window of filler tokens and some empty windows, which bring it to a graph's shape.

    The filler has a window of its own, so no real token attends to it. It gets no gradient, so it changes no weight.
    """
    tokens = sum(packing.lengths)
    lengths = [*packing.lengths, round_up(tokens, TOKEN_STEP) - tokens]
    lengths += [0] * (round_up(len(lengths), WINDOW_STEP) - len(lengths))
    filled = Packing(lengths, packing.device, packing.attention)
    filled.width = round_up(filled.width, WIDTH_STEP)
    return filled


def _gradients(hidden: Tensor, weights: Sequence[Tensor], hidden_gradient: Tensor) -> dict[Tensor, Tensor]:
    """The gradient of each of the weights that `hidden` depends on."""
    with torch.autocast("cuda", enabled=False):
        gradients = torch.autograd.grad(hidden, weights, hidden_gradient, allow_unused=True)
    return {weight: gradient for weight, gradient in zip(weights, gradients, strict=True) if gradient is not None}


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph, pool: Any) -> Iterator[None]:
    """Like `torch.cuda.graph`, but without waiting for the GPU or emptying the allocator's cache."""
    with gc_paused():  # Collecting some other CUDA object in the middle would spoil the recording.
        graph.capture_begin(pool)
        try:
            yield
        finally:
            graph.capture_end()
