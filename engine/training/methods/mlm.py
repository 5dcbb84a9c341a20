"""Masked-language-model training of the encoder. The QA head takes no part, and so stays as it was."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForMaskedLM
from transformers.modeling_outputs import BaseModelOutput

from engine.data.tokens import Ints
from engine.data.windows import Window
from engine.errors import InputError
from engine.model.language_head import find_language_head
from engine.model.reader import Reader
from engine.model.source import SAFE_LOADING
from engine.run_files import STARTING_MODEL_ROLE
from engine.spec import MlmSpec
from engine.training.batches import WindowPool
from engine.training.method import Setup, add_prefix, select_prefix
from engine.training.methods.next_sentence import SentencePair, SentencePairSampler, load_next_sentence_head
from engine.training.shuffled import ShuffledTraining

_MASK_TOKEN_SHARE = 0.8
_RANDOM_TOKEN_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class MaskedWindow(Window):
    """A window in which some passage tokens are hidden, for the model to predict."""

    target_positions: Ints
    target_ids: Ints
    """The original tokens at those positions."""
    unmasked: Window


def mask_windows(
    windows: Sequence[Window], share: float, mask_id: int, ordinary_ids: Ints, random: np.random.Generator
) -> list[MaskedWindow]:
    """Choose a random `share` of each window's passage tokens to predict, as BERT does (Devlin et al., 2019).

    Of the chosen tokens, 80% become the mask token, 10% a random one of `ordinary_ids`, and 10% stay as they are.
    """
    masked_windows = []
    for window in windows:
        positions = window.passage_places[random.random(window.passage_length) < share]
        draws = random.random(len(positions))
        random_ids = random.choice(ordinary_ids, len(positions))
        target_ids = window.ids[positions]
        random_or_original = np.where(draws < _MASK_TOKEN_SHARE + _RANDOM_TOKEN_SHARE, random_ids, target_ids)
        ids = window.ids.copy()
        ids[positions] = np.where(draws < _MASK_TOKEN_SHARE, mask_id, random_or_original)
        masked_windows.append(
            MaskedWindow(
                ids,
                window.segments,
                window.passage_start,
                window.passage_length,
                window.answer,
                target_positions=positions,
                target_ids=target_ids,
                unmasked=window,
                dataset=window.dataset,
            )
        )
    return masked_windows


class MaskedLanguageModel(ShuffledTraining[Window]):
    """Trains the encoder to predict masked tokens and, if asked, whether one sentence follows another.

    The heads for these tasks are saved in the checkpoint only, and are not part of the finished model.
    """

    def __init__(self, spec: MlmSpec, setup: Setup) -> None:
        """Give the reader's encoder a head that predicts masked tokens and, if asked for, a next-sentence head."""
        reader = setup.reader
        tokenizer = reader.tokenizer
        model_with_head = setup.inputs["head"][0]
        starting_model = setup.inputs[STARTING_MODEL_ROLE][0]
        head_folder = find_language_head(model_with_head, starting_model, spec.head_from)
        if tokenizer.mask_token_id is None:
            raise InputError("This model's tokenizer has no mask token, so mlm cannot train it.")
        self._mask_share = spec.mask_share
        self._ordinary_ids = np.setdiff1d(range(len(tokenizer)), tokenizer.all_special_ids)

        self._language_head = _load_language_head(head_folder, reader)
        embeddings = reader.model.get_input_embeddings().weight
        # A head may share its output matrix with the encoder's embeddings, which are trained as part of the encoder.
        self._head_weights: dict[str, Tensor] = {
            name: weight for name, weight in self._language_head.named_parameters() if weight is not embeddings
        }

        pool = WindowPool(list(setup.train.values()))
        self._pair_sampler = None
        if spec.next_sentence:
            self._pair_sampler = SentencePairSampler(pool, reader)
            head = load_next_sentence_head(head_folder, reader.model.config.hidden_size, spec.seed)
            self._next_sentence_head = head.to(reader.device.kind)
            self._head_weights |= add_prefix("next_sentence", dict(self._next_sentence_head.named_parameters()))
        super().__init__(spec, setup, pool)

    def trained_weights(self) -> Iterable[Tensor]:
        """The weights that AdamW updates: the encoder's and those of this method's heads, but not the QA head's."""
        return [*self.reader.model.base_model.parameters(), *self._head_weights.values()]

    def backward(self, batch: Sequence[Window], steps_done: int) -> dict[str, Tensor]:
        """Mask the batch, and set the gradients to those of its loss. Returns the loss and the other metrics."""
        random = np.random.default_rng([self.spec.seed, steps_done])
        if self._pair_sampler:
            batch = self._pair_sampler.make_pairs(self.batch_indices(steps_done), steps_done, random)
        mask_id = self.reader.tokenizer.mask_token_id
        masked = mask_windows(batch, self._mask_share, mask_id, self._ordinary_ids, random)
        target_count = max(1, sum(len(window.target_positions) for window in masked))

        def forward(micro_batch: Sequence[MaskedWindow]) -> dict[str, Tensor]:
            return self.metrics(micro_batch, target_count, len(masked))

        return self.backprop.backward(masked, forward, self._head_weights.values())

    def metrics(self, micro_batch: Sequence[MaskedWindow], batch_targets: int, batch_size: int) -> dict[str, Tensor]:
        """A micro-batch's contribution to the mean loss and other metrics of its batch.

        The whole batch has `batch_targets` tokens to predict, in `batch_size` windows.
        """
        device = self.reader.device
        window_starts = np.cumsum([0, *map(len, micro_batch)])[:-1]  # The encoder gives the windows end to end.
        target_positions = np.concatenate(
            [start + window.target_positions for start, window in zip(window_starts, micro_batch, strict=True)]
        )
        hidden = self.reader.encode(micro_batch)  # (tokens, features)
        with device.computing():
            target_states = hidden.index_select(0, device.put(target_positions))  # (targets, features)
            logits = self._language_head(inputs_embeds=target_states[None]).logits[0].float()  # (targets, vocabulary)
        target_ids = device.put(np.concatenate([window.target_ids for window in micro_batch]))
        mlm_loss = cross_entropy(logits, target_ids, reduction="sum") / batch_targets
        if not self._pair_sampler:  # There is one only with next-sentence prediction.
            return {"loss": mlm_loss}

        first_states = hidden.index_select(0, device.put(window_starts)).float()  # (windows, features)
        pair_logits = self._next_sentence_head(first_states)  # (windows, 2)
        labels = device.put(np.array([cast(SentencePair, window.unmasked).label for window in micro_batch]))
        pair_loss = cross_entropy(pair_logits, labels, reduction="sum") / batch_size
        accuracy = (pair_logits.argmax(1) == labels).sum() * (100 / batch_size)
        return {"loss": mlm_loss + pair_loss, "next_sentence_loss": pair_loss, "next_sentence_accuracy": accuracy}

    def state_dict(self) -> dict[str, Tensor]:
        return add_prefix("adamw", super().state_dict()) | add_prefix("head", self._head_weights)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(select_prefix("adamw", state))
        with torch.no_grad():
            for name, weight in select_prefix("head", state).items():
                self._head_weights[name].copy_(weight)


class _IdentityEncoder(torch.nn.Module):
    """Stands in for a language model's encoder, and passes `inputs_embeds` straight on to its head."""

    def forward(self, *_: Any, inputs_embeds: Any, **__: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


def _load_language_head(folder: Path, reader: Reader) -> Any:
    """Load the masked language model in `folder` without its encoder, to run on the reader's hidden states.

    This works for any family of models, and lets the head run on the masked tokens alone.
    """
    model: Any = AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32, use_safetensors=True, **SAFE_LOADING)
    has_tied_embeddings = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    setattr(model, model.base_model_prefix, _IdentityEncoder())
    model.to(reader.device.kind)
    if has_tied_embeddings:
        model.get_output_embeddings().weight = reader.model.get_input_embeddings().weight
    return model
