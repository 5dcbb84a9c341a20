"""An encoder with start and end vectors: its logits, its loss and its gradient."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from engine.data.windows import Window
from engine.errors import InputError, RunError
from engine.evaluation.decoding import Logits
from engine.model.attention import PACKABLE_MODELS, PACKED_ATTENTION
from engine.model.cpu_layers import use_cpu_layers
from engine.model.device import Device
from engine.model.half_precision import use_half_precision
from engine.model.memory import PieceSize
from engine.model.packing import Packing
from engine.model.source import first_position
from engine.training.batches import Item

_HEADS = ("qa_outputs.", "classifier.", "head.")


class Reader:
    """A QA model on its device. It takes batches of windows, and cuts them into pieces that fit."""

    def __init__(self, model: Any, tokenizer: Any, device: Device, warn: Callable[[str], None]) -> None:
        self.model, self.tokenizer, self.device = model.to(device.kind), tokenizer, device
        tokens = device.piece_tokens(getattr(model.config, "hidden_size", 768))
        self.training_pieces, self.reading_pieces = PieceSize(device, tokens, warn), PieceSize(device, tokens, warn)
        self.pad_in_attention = device.kind != "cpu"
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.dtype == torch.float16)
        self.packed = model.config.model_type in PACKABLE_MODELS and not getattr(model.config, "is_decoder", False)
        if self.packed:
            model.set_attn_implementation(PACKED_ATTENTION)
        self._half = use_half_precision(model, device, self.packed) if device.is_half else None
        if device.kind == "cpu":
            use_cpu_layers(model, device)
        self._embedding_gradient: Tensor | None = None
        self._first_position = first_position(model.config.to_dict())
        self._takes_segments = (
            "token_type_ids" in inspect.signature(model.forward).parameters
            and getattr(model.config, "type_vocab_size", 0) > 1
        )

    @classmethod
    def load(cls, folder: Path, device: Device, seed: int, warn: Callable[[str], None]) -> Self:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.manual_seed(seed)  # For a new QA head.
        safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, **safely)
            model, loading = AutoModelForQuestionAnswering.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **safely
            )
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{folder} cannot be loaded as an encoder for extractive QA: {cause}") from error
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The tokenizer in {folder} gives no character offsets. Use one with a tokenizer.json.")
        missing = sorted(loading["missing_keys"])
        if any(key.startswith(_HEADS) for key in missing):
            warn(f"This encoder has no QA head, so it gets a new one from seed {seed}. Untrained, it only guesses.")
        if others := [key for key in missing if not key.startswith(_HEADS)]:
            warn(f"{len(others)} tensors are not in the model's files and start at random, such as {others[0]}.")
        return cls(model, tokenizer, device, warn)

    @property
    def backend_tokenizer(self) -> Tokenizer:
        return self.tokenizer.backend_tokenizer  # type: ignore[no-any-return]

    @property
    def windows_per_call(self) -> int:
        return 16 if self.device.kind == "cpu" else 256

    def weights(self) -> dict[str, torch.nn.Parameter]:
        """The live tensors, not copies."""
        return dict(self.model.named_parameters())

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Each batch's. A GPU is already at work on the next batch while the caller decodes one."""
        self._get_ready(training=False)
        ready = None
        for windows in batches:
            pieces = self._without_training(windows, self.forward)
            if ready is not None:
                yield ready
            ready = _on_host(windows, pieces, self.device)
        if ready is not None:
            yield ready

    def loss(self, windows: Sequence[Window]) -> Tensor:
        """The mean loss with no dropout and no gradient."""
        self._get_ready(training=False)
        return torch.stack(self._without_training(windows, self._summed_loss)).sum() / len(windows)

    def for_data(self, name: str) -> Self:
        return self

    def backward(self, windows: Sequence[Window]) -> Tensor:
        """Set the gradients to those of the batch's mean loss, and return it, still on the device."""
        return self.backward_of(windows, lambda piece: self._summed_loss(piece) / len(windows))

    def backward_of(
        self, batch: Sequence[Item], loss_of: Callable[[Sequence[Item]], Tensor], other_weights: Collection[Tensor] = ()
    ) -> Tensor:
        """The same for any loss that is a sum over the batch's pieces."""

        def accumulate(pieces: Sequence[Sequence[Item]]) -> Tensor:
            self._get_ready(training=True)
            self._clear_gradients()
            for weight in other_weights:
                weight.grad = None
            losses = []
            for piece in pieces:
                loss = loss_of(piece)
                self.scaler.scale(loss).backward()
                if self._half:
                    self._half.hand_over_gradients()
                losses.append(loss.detach())
            return torch.stack(losses).sum()

        return self.training_pieces.fit(batch, accumulate)

    def forward(self, windows: Sequence[Window]) -> Tensor:
        """Float32 logits shaped (windows, width, 2), with -inf past each window's end."""
        output, packing = self._call(self.model, windows)
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1).float()
        return packing.pad(logits.squeeze(0) if self.packed else packing.unpad(logits), -torch.inf)

    def encode(self, windows: Sequence[Window]) -> Tensor:
        """The encoder's output for all the windows' tokens, end to end."""
        output, packing = self._call(self.model.base_model, windows)
        hidden: Tensor = output.last_hidden_state
        return hidden.squeeze(0) if self.packed else packing.unpad(hidden)

    def _call(self, module: Any, windows: Sequence[Window]) -> tuple[Any, Packing]:
        packing = Packing([len(window) for window in windows], self.device, self.packed and self.pad_in_attention)
        inputs = {"input_ids": self.device.put(np.concatenate([window.ids for window in windows]))}
        if self._takes_segments:
            inputs["token_type_ids"] = self.device.put(np.concatenate([window.segments for window in windows]))
        with self.device.computing():
            if self.packed:
                inputs["position_ids"] = self.device.put(packing.positions + self._first_position)
                return module(**{name: ids[None] for name, ids in inputs.items()}, packing=packing), packing
            fills = {"input_ids": self.tokenizer.pad_token_id or 0, "token_type_ids": 0}
            padded = {name: packing.pad(ids, fills[name]) for name, ids in inputs.items()}
            return module(**padded, attention_mask=packing.mask), packing

    def _clear_gradients(self) -> None:
        """On a CPU each piece adds only its own rows to one lasting gradient of the word embeddings."""
        self.model.zero_grad()
        embeddings = self.model.get_input_embeddings()
        if self.device.kind == "cpu" and type(embeddings) is torch.nn.Embedding and embeddings.weight.requires_grad:
            if self._embedding_gradient is None:
                embeddings.sparse, self._embedding_gradient = True, torch.empty_like(embeddings.weight)
            embeddings.weight.grad = self._embedding_gradient.zero_()

    def _summed_loss(self, windows: Sequence[Window]) -> Tensor:
        answers = self.device.put(np.array([window.answer for window in windows]))
        return torch.nn.functional.cross_entropy(self.forward(windows), answers, reduction="sum") / 2

    @torch.no_grad()
    def _without_training(
        self, windows: Sequence[Window], compute: Callable[[Sequence[Window]], Tensor]
    ) -> list[Tensor]:
        return self.reading_pieces.fit(windows, lambda pieces: list(map(compute, pieces)))

    def _get_ready(self, training: bool) -> None:
        """For a batch or a run of batches, during which the weights do not change."""
        if self.model.training != training:  # Switching walks every module.
            self.model.train(training)
        if self._half:
            self._half.refresh(training)


def _on_host(windows: Sequence[Window], pieces: Sequence[Tensor], device: Device) -> Logits:
    """This waits for the device."""
    longest, done = max(map(len, windows)), 0
    logits = np.full((len(windows), longest, 2), -np.inf, dtype=np.float32)
    for piece in pieces:
        logits[done : done + len(piece), : piece.shape[1]] = piece.cpu().numpy()[:, :longest]
        done += len(piece)
    if np.isfinite(logits).sum() < 2 * sum(map(len, windows)):
        in_fp16 = " fp16 may have overflowed: try --precision fp32." * (device.dtype == torch.float16)
        raise RunError(
            f"The model's logits are NaN or infinite.{in_fp16} If it was training, try a lower learning rate."
        )
    return logits
