"""The backward pass, and the optimizer's step that follows it."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

from engine.model.memory import Item, MicroBatcher
from engine.model.reader import Reader


class Backprop:
    """Computes a reader's gradients piece by piece, and applies them. It owns the loss scaler that fp16 needs."""

    def __init__(self, reader: Reader) -> None:
        self._reader, device = reader, reader.device
        self.pieces = MicroBatcher(device, reader.pieces.full_tokens, reader.pieces.warn)
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.dtype == torch.float16)
        self._one = torch.ones((), device=device.kind)
        self._embedding_gradient: Tensor | None = None

    @property
    def loss_scale(self) -> Tensor:
        """It stays on the device, where the scaler's own `get_scale` would wait for it."""
        return self.scaler.scale(self._one)

    def backward(
        self, batch: Sequence[Item], loss_of: Callable[[Sequence[Item]], Tensor], other_weights: Collection[Tensor] = ()
    ) -> Tensor:
        """Set the gradients to those of the sum of `loss_of` over the batch's pieces, and return that sum."""
        return self.backward_and_measure(batch, lambda piece: {"loss": loss_of(piece)}, other_weights)["loss"]

    def backward_and_measure(
        self,
        batch: Sequence[Item],
        metrics_of: Callable[[Sequence[Item]], dict[str, Tensor]],
        other_weights: Collection[Tensor] = (),
    ) -> dict[str, Tensor]:
        """The same, where a piece gives other numbers beside its `loss`. Each is summed over the pieces."""

        def accumulate(pieces: Sequence[Sequence[Item]]) -> dict[str, Tensor]:
            self._reader.get_ready(training=True)
            self._clear_gradients()
            for weight in other_weights:
                weight.grad = None
            measured: dict[str, list[Tensor]] = {}
            for piece in pieces:
                metrics = metrics_of(piece)
                self.scaler.scale(metrics["loss"]).backward()
                if self._reader.half:
                    self._reader.half.hand_over_gradients()
                for name, value in metrics.items():
                    measured.setdefault(name, []).append(value.detach())
            # Unlike `torch.stack`, addition takes a plug-in's value on the host beside one on the GPU.
            return {name: sum(values[1:], start=values[0]) for name, values in measured.items()}

        return self.pieces.fit(batch, accumulate)

    def apply(self, optimizer: Optimizer, clip: float | None = None) -> Tensor:
        """Take the optimizer's step. Returns the gradient's norm before clipping."""
        weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]
        if clip is None:
            norms = torch._foreach_norm([weight.grad for weight in weights])
            norm: Tensor = torch.linalg.vector_norm(torch.stack(norms)) / self.loss_scale
        else:
            self.scaler.unscale_(optimizer)
            norm = torch.nn.utils.clip_grad_norm_(weights, clip)
        self.scaler.step(optimizer)
        self.scaler.update()
        optimizer.zero_grad()
        return norm

    def _clear_gradients(self) -> None:
        """On a CPU each piece adds only its own rows to one lasting gradient of the word embeddings."""
        self._reader.model.zero_grad()
        embeddings, on_cpu = self._reader.model.get_input_embeddings(), self._reader.device.kind == "cpu"
        if on_cpu and type(embeddings) is torch.nn.Embedding and embeddings.weight.requires_grad:
            if self._embedding_gradient is None:
                embeddings.sparse, self._embedding_gradient = True, torch.empty_like(embeddings.weight)
            embeddings.weight.grad = self._embedding_gradient.zero_()
