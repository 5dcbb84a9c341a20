"""A sequence-to-sequence model that turns prompts into questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from engine.errors import InputError
from engine.model.device import Device
from engine.model.source import SAFE_LOADING

_MAX_PROMPT_TOKENS = 512
_MAX_QUESTION_TOKENS = 32
_TOKEN_SETTINGS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id", "forced_bos_token_id")


class QuestionGenerator:
    """A sequence-to-sequence model that writes questions. It decodes greedily, so a prompt always gives the same."""

    def __init__(self, folder: Path, device: Device) -> None:
        dtype = torch.bfloat16 if device.dtype == torch.bfloat16 else torch.float32  # T5 overflows in fp16.
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, **SAFE_LOADING)
            model: Any = AutoModelForSeq2SeqLM.from_pretrained(
                folder, dtype=dtype, use_safetensors=True, **SAFE_LOADING
            )
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{folder} cannot be loaded as a generator: {cause}") from error
        # A checkpoint's own settings may sample, or ask for a summary's length, so only its special tokens are used.
        special_tokens = {name: getattr(model.generation_config, name, None) for name in _TOKEN_SETTINGS}
        model.generation_config = GenerationConfig(max_new_tokens=_MAX_QUESTION_TOKENS, **special_tokens)
        self._model = model.to(device.kind).eval()
        self._device = device

    @torch.no_grad()
    def write_questions(self, prompts: Sequence[str]) -> list[str]:
        """Generate one question for each prompt, each as a single line."""
        encoded = self._tokenizer(
            list(prompts), padding=True, truncation=True, max_length=_MAX_PROMPT_TOKENS, return_tensors="pt"
        )
        inputs = {name: encoded[name].to(self._device.kind) for name in ("input_ids", "attention_mask")}
        with self._device.attention_kernels():
            output_ids = self._model.generate(**inputs)
        questions = self._tokenizer.batch_decode(output_ids.tolist(), skip_special_tokens=True)
        return [" ".join(question.split()) for question in questions]
