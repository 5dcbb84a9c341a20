"""Finding a language-model head for an encoder. A QA checkpoint has none of its own. No torch."""

from pathlib import Path

from engine.errors import InputError
from engine.model.source import find_model, read_config
from engine.spec import DEFAULT_ENCODER

_HEADS = ("cls.predictions.", "vocab_transform.", "lm_head.", "generator_predictions.", "decoder.bias")


def find_language_head(named: str | None, first_model: Path) -> Path:
    """The named model, else the one that the run's line began with, else the default encoder."""
    if not named and _has_head(first_model):
        return first_model
    shape = _shape(first_model)
    if named or shape[0] == "distilbert":
        folder = find_model(named or DEFAULT_ENCODER).folder
        if _has_head(folder) and _shape(folder) == shape:
            return folder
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
