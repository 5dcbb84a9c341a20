"""Tokenizing texts into flat arrays, and a model family's way of joining a question to a passage."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from engine.events import OnProgress

Ints = NDArray[np.integer]

_TEXTS_PER_CALL = 512
_UNCUT = {"truncation": None, "padding": None}


@dataclass(frozen=True)
class Template:
    """The special tokens before, between and after a question and its passage."""

    before: Ints
    between: Ints
    after: Ints
    segments: tuple[int, ...]
    """Segment ids: one for each special token, one for the question and one for the passage, in order."""

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        tokenizer = Tokenizer.from_str(json.dumps(json.loads(tokenizer.to_str()) | _UNCUT))
        question, passage = (tokenizer.encode(text, add_special_tokens=False) for text in ("a", "a"))
        question.truncate(1)
        passage.truncate(1)
        pair = tokenizer.post_process(question, passage)
        first, second = (index for index, special in enumerate(pair.special_tokens_mask[: len(pair)]) if not special)
        ids = np.array(pair.ids, dtype=np.int32)
        return cls(ids[:first], ids[first + 1 : second], ids[second + 1 :], tuple(pair.type_ids))

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def join(self, question: Ints, passage: Ints) -> tuple[Ints, Ints]:
        """Token ids and segment ids of the pair."""
        repeats = [1] * len(self.segments)
        repeats[len(self.before)], repeats[-len(self.after) - 1] = len(question), len(passage)
        ids = np.concatenate([self.before, question, self.between, passage, self.after])
        return ids, np.repeat(self.segments, repeats)


def plain_copy(tokenizer: Tokenizer) -> Tokenizer:
    """A copy that never cuts, pads or moves offsets, and reads a `[SEP]` in a user's text as text."""
    # A post-processor trims a blank off each offset, even where the blank is one that the tokenizer made up.
    parts = json.loads(tokenizer.to_str()) | _UNCUT | {"post_processor": None}
    if parts["model"]["type"] == "Unigram":  # Its special tokens are pieces too. A piece with a blank never matches.
        special = {token["content"] for token in parts["added_tokens"] if token["special"]}
        parts["model"]["vocab"] = [
            [f" {piece}" if piece in special else piece, score] for piece, score in parts["model"]["vocab"]
        ]
        parts["added_tokens"] = [
            t for t in parts["added_tokens"] if not t["special"] or t["id"] >= len(parts["model"]["vocab"])
        ]
    copy = Tokenizer.from_str(json.dumps(parts))
    copy.encode_special_tokens = True
    return copy


def tokenize(tokenizer: Tokenizer, texts: Sequence[str], progress: OnProgress) -> tuple[Ints, Ints, Ints]:
    """All texts' token ids end to end, each token's character range, and where each text begins."""
    ids, offsets, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int32)], [0]
    for first in range(0, len(texts), _TEXTS_PER_CALL):
        progress(first, len(texts))
        encodings = tokenizer.encode_batch(texts[first : first + _TEXTS_PER_CALL], add_special_tokens=False)
        ids.append(np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32))
        ranges = chain.from_iterable(encoding.offsets for encoding in encodings)
        offsets.append(np.fromiter(chain.from_iterable(ranges), np.int32))
        lengths += map(len, encodings)
    return np.concatenate(ids), np.concatenate(offsets).reshape(-1, 2), np.cumsum(lengths)
