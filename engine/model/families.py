"""Refusing an encoder that rqa would run wrongly, from its files alone."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.errors import InputError

_SPARSE = "its attention changes for good after a short text, so an answer would depend on what was read before"
REFUSED_FAMILIES = {
    "xlnet": "its tokenizer puts the token that stands for no answer last, and its segments follow other rules",
    "big_bird": _SPARSE,
    "bigbird_pegasus": _SPARSE,
}
"""For each `model_type` that rqa cannot run, the reason."""


def check_encoder(folder: Path, name: str, config: Mapping[str, Any]) -> None:
    """Raise if the model is of a refused family, or if its tokenizer has more tokens than it has embeddings."""
    family = str(config.get("model_type"))
    if family in REFUSED_FAMILIES:
        raise InputError(
            f"The model {name} is of the family {family}, which rqa cannot run: {REFUSED_FAMILIES[family]}.",
            "Choose another encoder.",
        )
    embedding_count = config.get("vocab_size")
    if not isinstance(embedding_count, int):
        return
    token_count = _count_tokens(folder)
    if token_count > embedding_count:
        raise InputError(
            f"The tokenizer of {name} has {token_count:,} tokens, "
            f"but the model has embeddings for {embedding_count:,}.",
            "Use the model's own tokenizer, or call resize_token_embeddings() and save the model again.",
        )


def _count_tokens(folder: Path) -> int:
    """The size of the tokenizer in `folder`, as its highest id plus one.

    A file that is missing or damaged is skipped here, and reported when the model is loaded.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        added_counts = [token["id"] + 1 for token in tokenizer["added_tokens"]]
        return max([len(tokenizer["model"]["vocab"]), *added_counts])

    # Without a tokenizer.json, the vocabulary is in the files of a WordPiece, BPE or SentencePiece tokenizer.
    counts = [0]
    with suppress(OSError):
        lines = (folder / "vocab.txt").read_bytes().rstrip().split(b"\n")
        counts.append(len(lines))
    for file_name in ("vocab.json", "added_tokens.json"):
        with suppress(OSError, ValueError, TypeError, AttributeError):
            token_ids = json.loads((folder / file_name).read_bytes()).values()
            counts.append(max(token_ids) + 1)
    for sentencepiece_file in folder.glob("*.model"):
        from sentencepiece import SentencePieceProcessor

        with suppress(OSError, RuntimeError):
            counts.append(SentencePieceProcessor(model_file=str(sentencepiece_file)).vocab_size())
    return max(counts)
