"""Tokenizing texts into flat arrays, and a model family's way of joining a question to a passage."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from engine.events import OnProgress

Ints = NDArray[np.integer]

_TEXTS_PER_CALL = 512


@dataclass(frozen=True)
class Template:
    """The ids of the special tokens before, between and after a question and its passage."""

    before: Ints
    between: Ints
    after: Ints
    segments: tuple[int, ...]
    """Segment ids: one for each special token, one for the question and one for the passage, in order."""

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        """Learn where a tokenizer puts its special tokens, by having it join a one-token question and passage."""
        if tokenizer.truncation or tokenizer.padding:
            tokenizer = Tokenizer.from_str(json.dumps(_config_without_length_limits(tokenizer)))
        question = tokenizer.encode("a", add_special_tokens=False)
        passage = tokenizer.encode("a", add_special_tokens=False)
        question.truncate(1)
        passage.truncate(1)
        pair = tokenizer.post_process(question, passage)

        is_special = pair.special_tokens_mask[: len(pair)]
        question_index, passage_index = (index for index, special in enumerate(is_special) if not special)
        ids = np.array(pair.ids, dtype=np.int32)
        return cls(
            before=ids[:question_index],
            between=ids[question_index + 1 : passage_index],
            after=ids[passage_index + 1 :],
            segments=tuple(pair.type_ids),
        )

    def __len__(self) -> int:
        """The number of special tokens."""
        return len(self.before) + len(self.between) + len(self.after)

    def join(self, question: Ints, passage: Ints) -> tuple[Ints, Ints]:
        """The token ids and the segment ids of a question and a passage, with the special tokens around them."""
        ids = np.concatenate([self.before, question, self.between, passage, self.after])
        # `segments` has one id for each special token, but a single id for the whole question and one for the passage.
        # Those two are repeated for each of their tokens.
        repeats = [1] * len(self.segments)
        question_position = len(self.before)
        passage_position = -len(self.after) - 1
        repeats[question_position] = len(question)
        repeats[passage_position] = len(passage)
        return ids, np.repeat(self.segments, repeats)


def copy_for_raw_text(tokenizer: Tokenizer) -> Tokenizer:
    """A copy of a tokenizer that never truncates, pads or moves offsets, and reads `[SEP]` in a user's text as text."""
    config = _config_without_length_limits(tokenizer)
    # A post-processor may move a token's start past its leading space. Where the tokenizer added that space itself,
    # this would cut off the word's first letter.
    config["post_processor"] = None
    if config["model"]["type"] == "Unigram":
        _disable_unigram_special_tokens(config)
    copy = Tokenizer.from_str(json.dumps(config))
    copy.encode_special_tokens = True  # Despite its name, this tokenizes `[SEP]` like any other text.
    return copy


def _config_without_length_limits(tokenizer: Tokenizer) -> dict[str, Any]:
    """The tokenizer's JSON definition, with truncation and padding switched off."""
    config: dict[str, Any] = json.loads(tokenizer.to_str())
    return config | {"truncation": None, "padding": None}


def _disable_unigram_special_tokens(config: dict[str, Any]) -> None:
    """Edit a Unigram tokenizer's definition so that no text gives a special token, while every id stays the same.

    Such a model has its special tokens in its ordinary vocabulary too. Each gets a leading space there, and then never
    matches, since the tokenizer replaces a text's spaces before it looks anything up.
    """
    special_texts = {token["content"] for token in config["added_tokens"] if token["special"]}
    vocabulary = config["model"]["vocab"]
    for index, (text, score) in enumerate(vocabulary):
        if text in special_texts:
            vocabulary[index] = [f" {text}", score]
    # Added tokens are matched before the vocabulary, so the special ones that it holds must leave this list too.
    config["added_tokens"] = [
        token for token in config["added_tokens"] if not token["special"] or token["id"] >= len(vocabulary)
    ]


def tokenize(tokenizer: Tokenizer, texts: Sequence[str], progress: OnProgress) -> tuple[Ints, Ints, Ints]:
    """Tokenize many texts, without special tokens, into three flat arrays.

    - ids (tokens,): all texts' token ids, end to end.
    - offsets (tokens, 2): each token's start and end character in its own text.
    - bounds (texts + 1,): text i has the tokens from bounds[i] up to bounds[i + 1].
    """
    ids = [np.empty(0, np.int32)]
    offsets = [np.empty(0, np.int32)]
    lengths = [0]
    for first in range(0, len(texts), _TEXTS_PER_CALL):
        progress(first, len(texts))
        encodings = tokenizer.encode_batch(texts[first : first + _TEXTS_PER_CALL], add_special_tokens=False)
        batch_ids = chain.from_iterable(encoding.ids for encoding in encodings)
        ids.append(np.fromiter(batch_ids, np.int32))
        offset_pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
        offsets.append(np.fromiter(chain.from_iterable(offset_pairs), np.int32))
        lengths += map(len, encodings)
    return np.concatenate(ids), np.concatenate(offsets).reshape(-1, 2), np.cumsum(lengths)
