"""A generative model on this machine, as a `ChatModel`."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engine.gc_pause import gc_paused
from engine.model.device import Device
from engine.model.memory import MicroBatcher, explaining_out_of_memory
from engine.model.source import find_model
from engine.prompting.prompts import Conversation
from engine.prompting.replies import Reply

if TYPE_CHECKING:
    from engine.generating.generator import Generated, TextGenerator

_CPU_BATCH_SIZE = 8
_GPU_BATCH_SIZE = 32
_MAX_BATCH_TOKENS = 16_384


class LocalModel:
    """Replies greedily, in batches of similar length. The model is loaded only if a reply is needed."""

    def __init__(self, folder: Path, device: Device, max_reply_tokens: int, warn: Callable[[str], None]) -> None:
        self.device = device
        self.identity = [find_model(str(folder)).revision, device.name, device.precision, max_reply_tokens]
        self._folder = folder
        self._max_reply_tokens = max_reply_tokens
        self._micro_batcher = MicroBatcher(device, _MAX_BATCH_TOKENS, warn)

    @cached_property
    def _generator(self) -> "TextGenerator":
        with gc_paused(), explaining_out_of_memory(self.device):
            from engine.generating.generator import TextGenerator

            return TextGenerator(self._folder, self.device, self._max_reply_tokens)

    def reply_to_all(
        self,
        conversations: Sequence[Conversation],
        on_reply: Callable[[int, Reply], None],
        check_stop: Callable[[], None],
    ) -> None:
        prompts = {}  # Each conversation's tokens, by its index.
        for index, conversation in enumerate(conversations):
            check_stop()
            tokens = self._generator.encode_conversation(conversation)
            if len(tokens) > self._generator.max_prompt_tokens:
                on_reply(index, Reply(ending="too_long"))
            else:
                prompts[index] = tokens

        shortest_first = sorted(prompts, key=lambda index: len(prompts[index]))
        batch_size = _CPU_BATCH_SIZE if self.device.kind == "cpu" else _GPU_BATCH_SIZE
        for start in range(0, len(shortest_first), batch_size):
            check_stop()
            indices = shortest_first[start : start + batch_size]
            began = time.perf_counter()
            outputs = self._micro_batcher.run([prompts[index] for index in indices], self._generate)
            seconds = (time.perf_counter() - began) / len(indices)
            for index, output in zip(indices, outputs, strict=True):
                reply = Reply(
                    output.text,
                    "cut_off" if output.is_cut_off else "complete",
                    input_tokens=len(prompts[index]),
                    output_tokens=output.tokens,
                    seconds=seconds,
                )
                on_reply(index, reply)

    def _generate(self, micro_batches: Sequence[Sequence[list[int]]]) -> "list[Generated]":
        return [output for prompts in micro_batches for output in self._generator.generate(prompts)]
