"""A generative model that decodes greedily, so that a prompt always gives the same text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from engine.errors import InputError
from engine.model.device import Device
from engine.model.source import SAFE_LOADING, read_config
from engine.prompting.prompts import Conversation

_MAX_PROMPT_TOKENS = 512
_MAX_QUESTION_TOKENS = 32
_TOKEN_SETTINGS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id", "forced_bos_token_id")
_NO_STATED_LIMIT = 10**9
"""A tokenizer that states no `model_max_length` has a larger one than this."""


class Generated(NamedTuple):
    """A text that a model wrote."""

    text: str
    tokens: int
    is_cut_off: bool


class TextGenerator:
    """An encoder-decoder such as T5, or a decoder such as a chat model, with its tokenizer."""

    def __init__(self, folder: Path, device: Device, max_new_tokens: int) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._is_encoder_decoder = bool(read_config(folder).get("is_encoder_decoder"))
        model_class = AutoModelForSeq2SeqLM if self._is_encoder_decoder else AutoModelForCausalLM
        overflows = self._is_encoder_decoder and device.dtype == torch.float16  # T5 does.
        dtype = torch.float32 if overflows else device.dtype
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, **SAFE_LOADING)
            model: Any = model_class.from_pretrained(folder, dtype=dtype, use_safetensors=True, **SAFE_LOADING)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{folder} cannot be loaded as a generator: {cause}") from error

        # A checkpoint's own settings may sample, or ask for a summary's length, so only its special tokens are used.
        special_tokens = {name: getattr(model.generation_config, name, None) for name in _TOKEN_SETTINGS}
        end_tokens = special_tokens["eos_token_id"]
        self._end_tokens = set(end_tokens) if isinstance(end_tokens, list) else {end_tokens}
        self._pad_token = self.tokenizer.pad_token_id or 0
        special_tokens["pad_token_id"] = self._pad_token
        model.generation_config = GenerationConfig(max_new_tokens=max_new_tokens, **special_tokens)
        self._model = model.to(device.kind).eval()
        self._device = device

        context = getattr(model.config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        self.max_prompt_tokens = min(context, _NO_STATED_LIMIT)
        if not self._is_encoder_decoder:  # The reply shares the context.
            self.max_prompt_tokens -= max_new_tokens

    def encode_conversation(self, conversation: Conversation) -> list[int]:
        """A conversation's tokens, by the model's chat template or else as plain text."""
        if self.tokenizer.chat_template:
            text = self.tokenizer.apply_chat_template(conversation, tokenize=False, add_generation_prompt=True)
            return list(self.tokenizer.encode(text, add_special_tokens=False))
        text = ""
        for message in conversation:
            text += message["content"] if message["role"] == "user" else f" {message['content']}\n\n"
        return list(self.tokenizer.encode(text, split_special_tokens=True))  # A `</s>` in a passage stays text.

    @torch.no_grad()
    def generate(self, prompts: Sequence[list[int]]) -> list[Generated]:
        """Write a text for each prompt, which is given as its tokens."""
        width = max(map(len, prompts))
        input_ids = torch.full((len(prompts), width), self._pad_token)
        attention_mask = torch.zeros_like(input_ids)
        for row, prompt in enumerate(prompts):
            # A decoder goes on from its prompt's end, so its padding comes first.
            start = 0 if self._is_encoder_decoder else width - len(prompt)
            input_ids[row, start : start + len(prompt)] = torch.tensor(prompt)
            attention_mask[row, start : start + len(prompt)] = 1
        with self._device.attention_kernels():
            output_ids = self._model.generate(
                input_ids=input_ids.to(self._device.kind), attention_mask=attention_mask.to(self._device.kind)
            )
        # An encoder-decoder's output begins with a start token, and a decoder's with the prompt.
        first_new_token = 1 if self._is_encoder_decoder else width
        return [self._decode(tokens) for tokens in output_ids[:, first_new_token:].tolist()]

    def _decode(self, tokens: list[int]) -> Generated:
        end = next((index for index, token in enumerate(tokens) if token in self._end_tokens), None)
        text = self.tokenizer.decode(tokens[:end], skip_special_tokens=True)
        return Generated(text, len(tokens) if end is None else end + 1, is_cut_off=end is None)


class QuestionGenerator:
    """A sequence-to-sequence model that writes questions."""

    def __init__(self, folder: Path, device: Device) -> None:
        self._generator = TextGenerator(folder, device, _MAX_QUESTION_TOKENS)

    def write_questions(self, prompts: Sequence[str]) -> list[str]:
        """Generate one question for each prompt, each as a single line."""
        encoded = self._generator.tokenizer(list(prompts), truncation=True, max_length=_MAX_PROMPT_TOKENS)
        return [" ".join(output.text.split()) for output in self._generator.generate(encoded["input_ids"])]
