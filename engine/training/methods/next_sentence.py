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

FOLLOWS, UNRELATED = 0, 1
"""The labels, as BERT's head has them."""
_SENTENCE_ENDS = ".!?\u3002\uff01\uff1f\u0964"
_STORED_AS = {"0": "pooler.dense", "2": "seq_relationship"}


@dataclass(frozen=True, slots=True)
class Pair(Window):
    """Two stretches of passages, in the places of a question and its passage."""

    text_places: Ints
    label: int

    @property
    def passage_places(self) -> Ints:
        return self.text_places


class Pairs:
    """Cuts windows in two at the end of a sentence, and gives every other one its second part from another passage."""

    def __init__(self, pool: WindowPool, reader: Reader) -> None:
        self._pool, self._template = pool, Template.of(reader.backend_tokenizer)
        marks = reader.tokenizer(list(_SENTENCE_ENDS), add_special_tokens=False)["input_ids"]
        self._ends = np.setdiff1d([ids[-1] for ids in marks if ids], reader.tokenizer.all_special_ids)
        if all(pool.passage_of(index) == pool.passage_of(0) for index in range(len(pool))):
            raise InputError("next_sentence needs 2 or more training passages, and has 1.")

    def of(self, drawn: Sequence[int], steps_done: int, random: np.random.Generator) -> list[Pair]:
        return [self._pair(index, (steps_done + turn) % 2, random) for turn, index in enumerate(drawn)]

    def _pair(self, index: int, label: int, random: np.random.Generator) -> Pair:
        window = self._pool[index]
        first, second = self._parts(window, random)
        if label == UNRELATED:
            other = index
            while self._pool.passage_of(other) == self._pool.passage_of(index):
                other = int(random.integers(len(self._pool)))
            second = self._parts(self._pool[other], random)[1][: len(second)]
        ids, segments = self._template.join(first, second)
        starts = len(self._template.before), len(ids) - len(self._template.after) - len(second)
        places = np.concatenate([starts[0] + np.arange(len(first)), starts[1] + np.arange(len(second))])
        return Pair(ids, segments, starts[0], len(places), (0, 0), places, label, dataset=window.dataset)

    def _parts(self, window: Window, random: np.random.Generator) -> tuple[Ints, Ints]:
        """A lone sentence is cut anywhere, as BERT's own data is."""
        ids = window.ids[window.passage_places]
        cuts = np.flatnonzero(np.isin(ids[:-1], self._ends)) + 1
        cut = random.choice(cuts) if len(cuts) else random.integers(1, max(2, len(ids)))
        return ids[:cut], ids[cut:]


def next_sentence_head(checkpoint: Path, features: int, seed: int) -> nn.Module:
    """From the first token's state to two logits: the checkpoint's pooler and classifier, or else new ones."""
    torch.manual_seed(seed)
    head = nn.Sequential(nn.Linear(features, features), nn.Tanh(), nn.Linear(features, 2))
    wanted = {name: f"{_STORED_AS[name[0]]}{name[1:]}" for name in head.state_dict()}
    found: dict[str, Tensor] = {}
    for file in checkpoint.glob("model*.safetensors"):
        with safe_open(file, framework="pt") as stored:
            keys = stored.keys()
            found |= {name: stored.get_tensor(key) for name, end in wanted.items() for key in keys if key.endswith(end)}
    if found.keys() == wanted.keys():
        head.load_state_dict(found)
    return head
