"""Finding a language-model head for an encoder. A QA checkpoint has none of its own."""

from pathlib import Path
from typing import NamedTuple

from engine.errors import InputError
from engine.model.source import DEFAULT_ENCODER, find_model, read_config

_HEAD_PREFIXES = ("cls.predictions.", "vocab_transform.", "lm_head.", "generator_predictions.", "decoder.bias")


class _Architecture(NamedTuple):
    """What two models must have in common for the head of one to fit the encoder of the other."""

    model_type: object
    vocab_size: object
    hidden_size: object


def find_language_head(candidate: Path, encoder: Path, head_from: str | None) -> Path:
    """The folder of a model whose language-model head fits `encoder`, which is `candidate` if it has such a head.

    `head_from` is the user's name for `candidate`, if they chose it. If they did not, a DistilBERT falls back on the
    default encoder's head.
    """
    architecture = _read_architecture(encoder)
    if not head_from and not _has_language_head(candidate) and architecture.model_type == "distilbert":
        candidate = find_model(DEFAULT_ENCODER).folder
    if _has_language_head(candidate) and _read_architecture(candidate) == architecture:
        return candidate
    if head_from:
        problem = f"{head_from} has no language-model head that fits this encoder."
    else:
        problem = "This model has no language-model head."
    raise InputError(f"{problem} Give --head-from the pre-trained encoder that it came from.")


def _has_language_head(folder: Path) -> bool:
    """Whether the weights in `folder` include the head that predicts masked tokens."""
    from safetensors import safe_open

    for file in folder.glob("model*.safetensors"):
        weight_names = safe_open(file, framework="np").keys()
        if any(name.startswith(_HEAD_PREFIXES) for name in weight_names):
            return True
    return False


def _read_architecture(folder: Path) -> _Architecture:
    config = read_config(folder)
    hidden_size = config.get("hidden_size", config.get("dim"))  # DistilBERT calls it `dim`.
    return _Architecture(config.get("model_type"), config.get("vocab_size"), hidden_size)
