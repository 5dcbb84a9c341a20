"""Masked-language-model training of the encoder. The QA head takes no part, and so stays as it was."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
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
from engine.training.methods.next_sentence import Pair, Pairs, next_sentence_head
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
        self._own: dict[str, Tensor] = {
            name: weight for name, weight in self._head.named_parameters() if weight is not embeddings
        }
        pool, self._pairs = WindowPool(list(setup.train.values())), None
        if spec.next_sentence:
            self._pairs = Pairs(pool, reader)
            self._pair_head = next_sentence_head(head, reader.model.config.hidden_size, spec.seed).to(
                reader.device.kind
            )
            self._own |= prefixed("next_sentence", dict(self._pair_head.named_parameters()))
        super().__init__(spec, setup, pool)

    def trained_weights(self) -> Iterable[Tensor]:
        return [*self.reader.model.base_model.parameters(), *self._own.values()]

    def backward(self, batch: Sequence[Window], steps_done: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.spec.seed, steps_done])
        windows = self._pairs.of(self.drawn(steps_done).tolist(), steps_done, random) if self._pairs else batch
        masked = mask(windows, self._mask_share, self.reader.tokenizer.mask_token_id, self._ordinary, random)
        chosen = max(1, sum(len(window.places) for window in masked))
        return self.backprop.backward_and_measure(
            masked, lambda piece: self.metrics(piece, chosen, len(masked)), self._own.values()
        )

    def metrics(self, piece: Sequence[MaskedWindow], masked_tokens: int, windows: int) -> dict[str, Tensor]:
        """A piece's share of the means over a batch of that many masked tokens and windows."""
        device, firsts = self.reader.device, np.cumsum([0, *map(len, piece)])[:-1]
        places = np.concatenate([first + window.places for first, window in zip(firsts, piece, strict=True)])
        hidden = self.reader.encode(piece)  # (tokens, features)
        with device.computing():
            logits = self._head(inputs_embeds=hidden.index_select(0, device.put(places))[None]).logits[0].float()
        originals = device.put(np.concatenate([window.originals for window in piece]))
        loss = cross_entropy(logits, originals, reduction="sum") / masked_tokens  # logits: (masked tokens, vocabulary)
        if not self._pairs:
            return {"loss": loss}
        logits = self._pair_head(hidden.index_select(0, device.put(firsts)).float())  # (windows, 2)
        labels = device.put(np.array([cast(Pair, window.unmasked).label for window in piece]))
        pair_loss = cross_entropy(logits, labels, reduction="sum") / windows
        accuracy = (logits.argmax(1) == labels).sum() * (100 / windows)
        return {"loss": loss + pair_loss, "next_sentence_loss": pair_loss, "next_sentence_accuracy": accuracy}

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("adamw", super().state_dict()) | prefixed("head", self._own)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(under("adamw", state))
        with torch.no_grad():
            for name, weight in under("head", state).items():
                self._own[name].copy_(weight)
