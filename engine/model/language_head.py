"""Finding a language-model head for an encoder. A QA checkpoint has none of its own."""

from pathlib import Path

from engine.errors import InputError
from engine.model.source import DEFAULT_ENCODER, find_model, read_config

_HEADS = ("cls.predictions.", "vocab_transform.", "lm_head.", "generator_predictions.", "decoder.bias")


def find_language_head(offered: Path, encoder: Path, named: str | None) -> Path:
    """`offered`, if its head fits `encoder`. Unless it was named, a DistilBERT falls back on the default encoder's."""
    shape = _shape(encoder)
    if not named and not _has_head(offered) and shape[0] == "distilbert":
        offered = find_model(DEFAULT_ENCODER).folder
    if _has_head(offered) and _shape(offered) == shape:
        return offered
    fault = (
        f"{named} has no language-model head that fits this encoder"
        if named
        else "This model has no language-model head"
    )
    raise InputError(f"{fault}. Give --head-from the pre-trained encoder that it came from.")


def _has_head(folder: Path) -> bool:
    from safetensors import safe_open

    names = (name for file in folder.glob("model*.safetensors") for name in safe_open(file, framework="np").keys())  # noqa: SIM118
    return any(name.startswith(_HEADS) for name in names)


def _shape(folder: Path) -> tuple[object, ...]:
    config = read_config(folder)
    return config.get("model_type"), config.get("vocab_size"), config.get("hidden_size", config.get("dim"))
