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
from engine.model.source import SAFE_LOADING, first_position_id, warn_of_missing_weights


@dataclass(frozen=True)
class ForwardOutput:
    """The result of one forward pass over some windows. The tensors are on the model's device."""

    windows: Sequence[Window]
    logits: Tensor
    """(windows, width, 2), for an answer's first and last token. They are float32, and -inf past a window's end."""
    _encoder_output: Tensor
    _packing: Packing

    @property
    def device(self) -> Device:
        return self._packing.device

    @cached_property
    def hidden(self) -> Tensor:
        """The encoder's output, shaped (windows, width, features), with zeros past a window's end."""
        return self._packing.pad(self._packing.as_packed(self._encoder_output))

    @cached_property
    def answers(self) -> Tensor:
        """The labelled answer's first and last token in each window, shaped (windows, 2)."""
        return self.device.put(np.array([window.answer for window in self.windows]))


class Reader:
    """A transformers QA model and its tokenizer, set up to run quickly on a device."""

    def __init__(self, model: Any, tokenizer: Any, device: Device, warn: Callable[[str], None]) -> None:
        """Move a QA model to the device, and set it up to run quickly there."""
        config = model.config
        self.model = model.to(device.kind)
        self.tokenizer = tokenizer
        self.device = device
        self.missing_weights: list[str] = []
        """The tensors that the model's files lacked, and that were therefore initialized at random."""
        hidden_size = getattr(config, "hidden_size", 768)
        self.micro_batcher = MicroBatcher(device, device.micro_batch_tokens(hidden_size), warn)

        self.packed = config.model_type in PACKABLE_MODELS and not getattr(config, "is_decoder", False)
        """Whether a batch goes through the model as one unpadded sequence."""
        self.pad_in_attention = device.kind != "cpu"
        """Whether attention pads that sequence back into a batch, as suits a GPU, or takes one window at a time."""
        if self.packed:
            model.set_attn_implementation(PACKED_ATTENTION)
        self.half_weights = None
        if device.is_half:
            self.half_weights = use_half_precision(model, device, self.packed)
        if device.kind == "cpu":
            use_cpu_layers(model, device)

        self._first_position_id = first_position_id(config.to_dict())
        accepts_token_types = "token_type_ids" in inspect.signature(model.forward).parameters
        self.takes_segments = accepts_token_types and getattr(config, "type_vocab_size", 0) > 1

    @classmethod
    def load(cls, folder: Path, device: Device, seed: int, warn: Callable[[str], None]) -> Self:
        """Load the model and the tokenizer in `folder`. Missing weights, such as a QA head, are drawn from `seed`."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.manual_seed(seed)
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, **SAFE_LOADING)
            model, loading_info = AutoModelForQuestionAnswering.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **SAFE_LOADING
            )
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{folder} cannot be loaded as an encoder for extractive QA: {cause}") from error
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The tokenizer in {folder} gives no character offsets. Use one with a tokenizer.json.")
        reader = cls(model, tokenizer, device, warn)
        reader.missing_weights = sorted(loading_info["missing_keys"])
        warn_of_missing_weights(reader.missing_weights, seed, warn)
        return reader

    @property
    def backend_tokenizer(self) -> Tokenizer:
        return self.tokenizer.backend_tokenizer  # type: ignore[no-any-return]

    @property
    def windows_per_call(self) -> int:
        """The batch size for evaluation."""
        return self.device.evaluation_batch_size

    @property
    def is_short_of_memory(self) -> bool:
        """Whether evaluation has run out of memory lately, and so splits its batches more finely."""
        return self.micro_batcher.token_limit < self.micro_batcher.max_tokens

    def weights(self) -> dict[str, torch.nn.Parameter]:
        """The model's parameters by name. They are the live tensors, not copies."""
        return dict(self.model.named_parameters())

    def get_ready(self, training: bool) -> None:
        """Switch dropout on or off, and refresh any half-precision copies. Call it whenever weights have changed."""
        if self.model.training != training:  # Switching walks every module.
            self.model.train(training)
        if self.half_weights:
            self.half_weights.refresh(training)

    def model_for_dataset(self, name: str) -> Self:
        """The model to use on the named data set. A single model answers every data set itself."""
        return self

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Yield each batch's logits, as an array shaped (windows, width, 2).

        A batch is yielded only once the next has been started, so that a GPU is at work while the caller decodes.
        """
        self.get_ready(training=False)
        previous_logits = None
        for windows in batches:
            micro_batch_logits = self.read_without_gradients(windows, lambda output: output.logits)
            if previous_logits is not None:
                yield previous_logits
            previous_logits = _gather_on_host(windows, micro_batch_logits)
            _require_finite_logits(previous_logits, windows, self.device)
        if previous_logits is not None:
            yield previous_logits

    def read(self, windows: Sequence[Window]) -> ForwardOutput:
        """Run one forward pass over the windows."""
        encoder_outputs: list[Tensor] = []

        def capture_encoder_output(module: Any, inputs: Any, output: Any) -> None:
            encoder_outputs.append(output[0])

        # Asking for `output_hidden_states` would keep every layer's output in memory.
        with self.model.base_model.register_forward_hook(capture_encoder_output):
            output, packing = self._run_module(self.model, windows)
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1).float()
        padded_logits = packing.pad(packing.as_packed(logits), -torch.inf)  # (windows, width, 2)
        return ForwardOutput(windows, padded_logits, encoder_outputs[0], packing)

    @torch.no_grad()
    def read_without_gradients(
        self, windows: Sequence[Window], extract: Callable[[ForwardOutput], Tensor]
    ) -> list[Tensor]:
        """Run the windows in micro-batches that fit in memory, and return what `extract` gives for each micro-batch."""

        def read_all(micro_batches: Sequence[Sequence[Window]]) -> list[Tensor]:
            return [extract(self.read(micro_batch)) for micro_batch in micro_batches]

        return self.micro_batcher.run(windows, read_all)

    def encode(self, windows: Sequence[Window]) -> Tensor:
        """Run the encoder without the QA head. Returns the windows' states end to end, shaped (tokens, features)."""
        output, packing = self._run_module(self.model.base_model, windows)
        return packing.as_packed(output.last_hidden_state)

    def _run_module(self, module: Any, windows: Sequence[Window]) -> tuple[Any, Packing]:
        """Call the model or its encoder on the windows. Returns its output, and the windows' layout in that output.

        The windows go in packed end to end as one sequence if the model allows that, and else as a padded batch.
        """
        lengths = [len(window) for window in windows]
        packing = Packing(lengths, self.device, self.packed and self.pad_in_attention)
        # Each input is shaped (tokens,).
        inputs = {"input_ids": self.device.put(np.concatenate([window.ids for window in windows]))}
        if self.takes_segments:
            inputs["token_type_ids"] = self.device.put(np.concatenate([window.segments for window in windows]))

        with self.device.computing():
            if self.packed:
                inputs["position_ids"] = self.device.put(packing.positions + self._first_position_id)
                batch_of_one = {name: ids[None] for name, ids in inputs.items()}
                output = module(**batch_of_one, packing=packing)
            else:
                pad_values = {"input_ids": self.tokenizer.pad_token_id or 0, "token_type_ids": 0}
                padded = {name: packing.pad(ids, pad_values[name]) for name, ids in inputs.items()}
                output = module(**padded, attention_mask=packing.mask)
        return output, packing


def _gather_on_host(windows: Sequence[Window], micro_batch_logits: Sequence[Tensor]) -> Logits:
    """Join a batch's logits into one array shaped (windows, longest window, 2). This waits for the device."""
    longest = max(map(len, windows))
    logits = np.full((len(windows), longest, 2), -np.inf, dtype=np.float32)
    first_row = 0
    for tensor in micro_batch_logits:
        array = tensor.cpu().numpy()[:, :longest]  # Padding for a GPU's attention can go beyond the longest window.
        rows, width, _ = array.shape
        logits[first_row : first_row + rows, :width] = array
        first_row += rows
    return logits


def _require_finite_logits(logits: Logits, windows: Sequence[Window], device: Device) -> None:
    """Raise unless every token of the windows has a finite start and end logit."""
    token_count = sum(map(len, windows))
    if np.isfinite(logits).sum() >= 2 * token_count:  # The padding is -inf, so it is not counted.
        return
    message = "The model's logits are NaN or infinite."
    if device.dtype == torch.float16:
        message += " fp16 may have overflowed: try --precision fp32."
    raise RunError(f"{message} If it was training, try a lower learning rate.")
