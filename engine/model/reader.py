"""The reader: an encoder with a QA head, which turns windows into logits and hidden states."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from engine.model.memory import MicroBatcher
from engine.model.packing import Packing
from engine.model.source import first_position

_HEADS = ("qa_outputs.", "classifier.", "head.")


@dataclass(frozen=True)
class ForwardOutput:
    """What one forward pass makes of some windows. Its tensors are on the model's device."""

    windows: Sequence[Window]
    logits: Tensor
    """(windows, width, 2), for an answer's first and last token. They are float32, and -inf past a window's end."""
    _encoded: Tensor
    _packing: Packing

    @cached_property
    def hidden(self) -> Tensor:
        """(windows, width, features): the encoder's output, with zeros past a window's end."""
        return self._packing.pad(self._packing.tokens_of(self._encoded))

    @cached_property
    def answers(self) -> Tensor:
        """(windows, 2): the labelled first and last token."""
        return self._packing.device.put(np.array([window.answer for window in self.windows]))


class Reader:
    """A QA model on its device. It takes batches of windows, and cuts them into pieces that fit."""

    def __init__(self, model: Any, tokenizer: Any, device: Device, warn: Callable[[str], None]) -> None:
        self.model, self.tokenizer, self.device = model.to(device.kind), tokenizer, device
        self.pieces = MicroBatcher(device, device.micro_batch_tokens(getattr(model.config, "hidden_size", 768)), warn)
        self.pad_in_attention = device.kind != "cpu"
        self.packed = model.config.model_type in PACKABLE_MODELS and not getattr(model.config, "is_decoder", False)
        if self.packed:
            model.set_attn_implementation(PACKED_ATTENTION)
        self.half = use_half_precision(model, device, self.packed) if device.is_half else None
        if device.kind == "cpu":
            use_cpu_layers(model, device)
        self._first_position = first_position(model.config.to_dict())
        self.takes_segments = (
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
        self.get_ready(training=False)
        ready = None
        for windows in batches:
            pieces = self.without_gradients(windows, lambda reading: reading.logits)
            if ready is not None:
                yield ready
            ready = _on_host(windows, pieces, self.device)
        if ready is not None:
            yield ready

    def for_data(self, name: str) -> Self:
        return self

    def read(self, windows: Sequence[Window]) -> ForwardOutput:
        """One forward pass."""
        encoded: list[Tensor] = []
        # Asking for `output_hidden_states` would keep every layer's output in memory.
        with self.model.base_model.register_forward_hook(lambda _, __, output: encoded.append(output[0])):
            output, packing = self._call(self.model, windows)
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1).float()
        return ForwardOutput(windows, packing.pad(packing.tokens_of(logits), -torch.inf), encoded[0], packing)

    def encode(self, windows: Sequence[Window]) -> Tensor:
        """(tokens, features): the encoder's output for the windows end to end, without running the QA head."""
        output, packing = self._call(self.model.base_model, windows)
        return packing.tokens_of(output.last_hidden_state)

    @torch.no_grad()
    def without_gradients(self, windows: Sequence[Window], take: Callable[[ForwardOutput], Tensor]) -> list[Tensor]:
        """Read the windows in pieces that fit, and `take` a tensor from each."""
        return self.pieces.fit(windows, lambda pieces: [take(self.read(piece)) for piece in pieces])

    def get_ready(self, training: bool) -> None:
        """Switch dropout on or off, and take up the weights as they are now. Call it whenever they have changed."""
        if self.model.training != training:  # Switching walks every module.
            self.model.train(training)
        if self.half:
            self.half.refresh(training)

    def _call(self, module: Any, windows: Sequence[Window]) -> tuple[Any, Packing]:
        packing = Packing([len(window) for window in windows], self.device, self.packed and self.pad_in_attention)
        inputs = {"input_ids": self.device.put(np.concatenate([window.ids for window in windows]))}
        if self.takes_segments:
            inputs["token_type_ids"] = self.device.put(np.concatenate([window.segments for window in windows]))
        with self.device.computing():
            if self.packed:
                inputs["position_ids"] = self.device.put(packing.positions + self._first_position)
                return module(**{name: ids[None] for name, ids in inputs.items()}, packing=packing), packing
            fills = {"input_ids": self.tokenizer.pad_token_id or 0, "token_type_ids": 0}
            padded = {name: packing.pad(ids, fills[name]) for name, ids in inputs.items()}
            return module(**padded, attention_mask=packing.mask), packing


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
