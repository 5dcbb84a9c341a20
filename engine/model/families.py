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


def check_encoder(folder: Path, name: str, config: Mapping[str, Any]) -> None:
    if reason := REFUSED_FAMILIES.get(family := str(config.get("model_type"))):
        raise InputError(f"The model {name} is of the family {family}, which rqa cannot run: {reason}.")
    if isinstance(embeddings := config.get("vocab_size"), int) and (tokens := _token_count(folder)) > embeddings:
        raise InputError(
            f"The tokenizer of {name} has {tokens:,} tokens, but the model has embeddings for {embeddings:,}.",
            "Use the model's own tokenizer, or call resize_token_embeddings() and save the model again.",
        )


def _token_count(folder: Path) -> int:
    """One more than the highest id. A file that is missing or damaged counts for nothing, and loading reports it."""
    counts = [0]
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads((folder / "tokenizer.json").read_bytes())
        vocabulary, added = stored["model"]["vocab"], (token["id"] + 1 for token in stored["added_tokens"])
        return max([len(vocabulary), *added])
    with suppress(OSError):
        counts.append(len((folder / "vocab.txt").read_bytes().rstrip().split(b"\n")))
    for file in ("vocab.json", "added_tokens.json"):
        with suppress(OSError, ValueError, TypeError, AttributeError):
            counts.append(max(json.loads((folder / file).read_bytes()).values()) + 1)
    for pieces in folder.glob("*.model"):
        from sentencepiece import SentencePieceProcessor

        with suppress(OSError, RuntimeError):
            counts.append(SentencePieceProcessor(model_file=str(pieces)).vocab_size())
    return max(counts)
