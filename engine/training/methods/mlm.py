"""Masked-language-model training of the encoder. The QA head takes no part, and so stays as it was."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM
from transformers.modeling_outputs import BaseModelOutput

from engine.data.windows import Window
from engine.errors import InputError
from engine.model.language_head import find_language_head
from engine.run_files import START
from engine.spec import MlmSpec
from engine.training.batches import WindowPool
from engine.training.method import Setup, prefixed, under
from engine.training.methods.mlm_masking import MaskedWindow, mask
from engine.training.shuffled import ShuffledTraining


class _NoEncoder(torch.nn.Module):
    """Leaves any family's language model with its head alone, which is then run on the chosen tokens only."""

    def forward(self, *_: Any, inputs_embeds: Any, **__: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


class MaskedLanguageModel(ShuffledTraining[Window]):
    """Trains the encoder to predict masked tokens, through a language-model head that only the checkpoint keeps."""

    def __init__(self, spec: MlmSpec, setup: Setup) -> None:
        reader, tokenizer = setup.reader, setup.reader.tokenizer
        head = find_language_head(setup.inputs["head"][0], setup.inputs[START][0], spec.head_from)
        if tokenizer.mask_token_id is None:
            raise InputError("This model's tokenizer has no mask token, so mlm cannot train it.")
        self._mask_share, self._ordinary = (
            spec.mask_share,
            np.setdiff1d(range(len(tokenizer)), tokenizer.all_special_ids),
        )
        self._head: Any = AutoModelForMaskedLM.from_pretrained(
            head, dtype=torch.float32, use_safetensors=True, local_files_only=True, trust_remote_code=False
        )
        tied = self._head.get_output_embeddings().weight is self._head.get_input_embeddings().weight
        setattr(self._head, self._head.base_model_prefix, _NoEncoder())
        self._head.to(reader.device.kind)
        embeddings = reader.model.get_input_embeddings().weight
        if tied:
            self._head.get_output_embeddings().weight = embeddings
        self._own = {name: weight for name, weight in self._head.named_parameters() if weight is not embeddings}
        super().__init__(spec, setup, WindowPool(list(setup.train.values())))

    def trained_weights(self) -> Iterable[Tensor]:
        return [*self.reader.model.base_model.parameters(), *self._own.values()]

    def backward(self, batch: Sequence[Window], steps_done: int) -> Tensor:
        random = np.random.default_rng([self.spec.seed, steps_done])
        masked = mask(batch, self._mask_share, self.reader.tokenizer.mask_token_id, self._ordinary, random)
        chosen = max(1, sum(len(window.places) for window in masked))
        return self.backprop.backward(masked, lambda piece: self._summed_loss(piece) / chosen, self._own.values())

    def _summed_loss(self, windows: Sequence[MaskedWindow]) -> Tensor:
        device, firsts = self.reader.device, np.cumsum([0, *map(len, windows)])
        places = np.concatenate([first + window.places for first, window in zip(firsts, windows, strict=False)])
        hidden = self.reader.encode(windows).index_select(0, device.put(places))  # (masked tokens, features)
        with device.computing():
            logits = self._head(inputs_embeds=hidden[None]).logits[0].float()  # (masked tokens, vocabulary)
        originals = device.put(np.concatenate([window.originals for window in windows]))
        return torch.nn.functional.cross_entropy(logits, originals, reduction="sum")

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("adamw", super().state_dict()) | prefixed("head", self._own)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(under("adamw", state))
        with torch.no_grad():
            for name, weight in under("head", state).items():
                self._own[name].copy_(weight)
