"""Next-sentence prediction (Devlin et al., 2019): does the second part of a window follow the first?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from engine.data.tokens import Ints, Template
from engine.data.windows import Window
from engine.errors import InputError
from engine.model.reader import Reader
from engine.training.batches import WindowPool

# The labels, as BERT's head has them.
FOLLOWS = 0
UNRELATED = 1
_SENTENCE_ENDS = ".!?\u3002\uff01\uff1f\u0964"
# For each weight of the head, how its name ends in a BERT checkpoint.
_BERT_SUFFIX_BY_HEAD_WEIGHT = {
    "0.weight": "pooler.dense.weight",
    "0.bias": "pooler.dense.bias",
    "2.weight": "seq_relationship.weight",
    "2.bias": "seq_relationship.bias",
}


@dataclass(frozen=True, slots=True)
class SentencePair(Window):
    """A window with two stretches of passage text, in the places of a question and its passage."""

    text_positions: Ints
    label: int

    @property
    def passage_places(self) -> Ints:
        """The positions of the tokens that may be masked, which are those of both stretches."""
        return self.text_positions


class SentencePairSampler:
    """Cuts windows in two at the end of a sentence, and gives every other one a second part from another passage."""

    def __init__(self, pool: WindowPool, reader: Reader) -> None:
        """Find the ids of the tokens that end a sentence. Raises if no second passage can supply unrelated text."""
        self._pool = pool
        self._template = Template.of(reader.backend_tokenizer)
        tokenized_ends = reader.tokenizer(list(_SENTENCE_ENDS), add_special_tokens=False)["input_ids"]
        end_ids = [ids[-1] for ids in tokenized_ends if ids]
        self._sentence_end_ids = np.setdiff1d(end_ids, reader.tokenizer.all_special_ids)
        if all(pool.passage_text(index) == pool.passage_text(0) for index in range(len(pool))):
            raise InputError("next_sentence needs 2 or more training passages, and has 1.")

    def make_pairs(self, indices: Sequence[int], steps_done: int, random: np.random.Generator) -> list[SentencePair]:
        """Make a next-sentence pair from each training window in `indices`. The labels alternate, also across steps."""
        pairs = []
        for position, index in enumerate(indices):
            label = FOLLOWS if (steps_done + position) % 2 == 0 else UNRELATED
            pairs.append(self._make_pair(index, label, random))
        return pairs

    def _make_pair(self, index: int, label: int, random: np.random.Generator) -> SentencePair:
        """The first part of the window at `index`, and then its own second part or, if UNRELATED, another passage's."""
        window = self._pool[index]
        first, second = self._split(window, random)
        if label == UNRELATED:
            _, unrelated = self._split(self._draw_from_another_passage(index, random), random)
            second = unrelated[: len(second)]

        # The template adds the special tokens before, between and after the two parts, such as [CLS] and [SEP].
        ids, segments = self._template.join(first, second)
        first_start = len(self._template.before)
        second_start = len(ids) - len(self._template.after) - len(second)
        positions = np.concatenate([first_start + np.arange(len(first)), second_start + np.arange(len(second))])
        return SentencePair(
            ids,
            segments,
            passage_start=first_start,
            passage_length=len(positions),
            answer=(0, 0),  # No answer.
            text_positions=positions,
            label=label,
            dataset=window.dataset,
        )

    def _draw_from_another_passage(self, index: int, random: np.random.Generator) -> Window:
        """A random window whose passage is not that of the window at `index`."""
        passage = self._pool.passage_text(index)
        while True:
            other_index = int(random.integers(len(self._pool)))
            if self._pool.passage_text(other_index) != passage:
                return self._pool[other_index]

    def _split(self, window: Window, random: np.random.Generator) -> tuple[Ints, Ints]:
        """Cut a window's passage tokens in two after a random sentence. As in BERT, a lone sentence is cut anywhere."""
        ids = window.ids[window.passage_places]
        sentence_starts = np.flatnonzero(np.isin(ids[:-1], self._sentence_end_ids)) + 1
        cut = random.choice(sentence_starts) if len(sentence_starts) else random.integers(1, max(2, len(ids)))
        return ids[:cut], ids[cut:]


def load_next_sentence_head(folder: Path, hidden_size: int, seed: int) -> nn.Module:
    """A head from the first token's state to two logits: the pooler and classifier in `folder`, or else new ones."""
    torch.manual_seed(seed)
    head = nn.Sequential(nn.Linear(hidden_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, 2))
    weights: dict[str, Tensor] = {}
    for file in folder.glob("model*.safetensors"):
        with safe_open(file, framework="pt") as checkpoint:
            stored_names = checkpoint.keys()
            for name, suffix in _BERT_SUFFIX_BY_HEAD_WEIGHT.items():
                for stored_name in stored_names:
                    if stored_name.endswith(suffix):
                        weights[name] = checkpoint.get_tensor(stored_name)
    if weights.keys() == _BERT_SUFFIX_BY_HEAD_WEIGHT.keys():
        head.load_state_dict(weights)
    return head
