"""A sequence-to-sequence model that turns prompts into questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from engine.errors import InputError
from engine.model.device import Device

_LONGEST_PROMPT, _LONGEST_QUESTION = 512, 32
_TOKEN_SETTINGS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id", "forced_bos_token_id")


class QuestionGenerator:
    """It decodes greedily, so that a prompt always gives the same question."""

    def __init__(self, folder: Path, device: Device) -> None:
        safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        dtype = torch.bfloat16 if device.dtype == torch.bfloat16 else torch.float32  # T5 overflows in fp16.
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, **safely)
            model: Any = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype, use_safetensors=True, **safely)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} cannot be loaded as a generator: {str(error).splitlines()[0]}") from error
        # A checkpoint's own settings may sample, or ask for a summary's length.
        tokens = {name: getattr(model.generation_config, name, None) for name in _TOKEN_SETTINGS}
        model.generation_config = GenerationConfig(max_new_tokens=_LONGEST_QUESTION, **tokens)
        self._model, self._device = model.to(device.kind).eval(), device

    @torch.no_grad()
    def ask(self, prompts: Sequence[str]) -> list[str]:
        inputs = self._tokenizer(
            list(prompts), padding=True, truncation=True, max_length=_LONGEST_PROMPT, return_tensors="pt"
        )
        on_device = {name: inputs[name].to(self._device.kind) for name in ("input_ids", "attention_mask")}
        with self._device.attention_kernels():
            written = self._model.generate(**on_device)
        return [
            " ".join(text.split()) for text in self._tokenizer.batch_decode(written.tolist(), skip_special_tokens=True)
        ]
