"""Finding a model's files, on disk or on the Hugging Face Hub, and checking them without loading torch."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.checksums import verify
from engine.errors import InputError
from engine.files import sha256_of
from engine.model.combination import COMBINATION, read_combination, single_models
from engine.model.families import check_encoder
from engine.model.hub import MODEL_FILES, cached_snapshot, download_snapshot, safetensors_conversion

DEFAULT_ENCODER = "distilbert/distilbert-base-uncased"
ONNX = "model.onnx"
_SHARD_INDEX = "model.safetensors.index.json"
_VOCABULARIES = ["tokenizer.json", "vocab.txt", "vocab.json", "*.model"]
_POSITIONS_AFTER_PADDING_ID = {"roberta", "xlm-roberta", "camembert", "mpnet", "longformer"}


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    revision: str
    """The Hub's commit, or a hash of a folder's files."""


def is_folder(name: str) -> bool:
    return os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112 - these never raise on odd names


def is_onnx(name: str | Path) -> bool:
    """Whether it is a folder whose only model is an ONNX one."""
    folder = os.path.expanduser(name)  # noqa: PTH111
    return os.path.isfile(f"{folder}/{ONNX}") and not any(Path(folder).glob("model*.safetensors"))  # noqa: PTH113


def find_model(name: str, revision: str | None = None) -> ModelFiles:
    """A folder, else the cached copy of a Hub model, else a fresh download."""
    if is_folder(name):
        folder = Path(name).expanduser()
        verify(folder)
        for model in single_models(folder):
            _require_complete(model, name if model == folder else str(model))
        return ModelFiles(folder, _folder_revision(folder))
    if name.startswith(("/", ".", "~")):
        raise InputError(f"There is no model folder {name}.")
    repository, _, named_revision = name.partition("@")
    revision = revision or named_revision or None
    folder = cached_model(repository, revision) or download_snapshot(repository, revision)
    if not any(folder.glob("model*.safetensors")) and (conversion := safetensors_conversion(repository)):
        raise InputError(
            f"The model {name} has only pickled weights, which are never loaded.",
            f"The Hub has converted them to safetensors: use --model {repository}@{conversion}",
        )
    _require_complete(folder, name)
    return ModelFiles(folder, folder.name)


def first_position(config: dict[str, Any]) -> int:
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type") in _POSITIONS_AFTER_PADDING_ID else 0


def longest_window(folder: Path) -> int | None:
    """In tokens. None for a model that states no limit."""
    configs = map(read_config, single_models(folder))
    limits = (config.get("max_position_embeddings", 0) - first_position(config) for config in configs)
    return min((limit for limit in limits if limit > 0), default=None)


def check_window_fits(folder: Path, max_length: int) -> None:
    if (longest := longest_window(folder)) and longest < max_length:
        raise InputError(f"This model reads at most {longest} tokens, but max_length is {max_length}. Lower it.")


def cached_model(repository: str, revision: str | None = None) -> Path | None:
    """The model's folder in the Hub's cache, if all that loading needs is there."""
    folder = cached_snapshot(repository, revision)
    if folder is None or _lack(folder):
        return None
    return folder


def _lack(folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        return "has no config.json. Name a folder that transformers saved, such as a run's best/."
    if is_onnx(folder):
        return "is in ONNX, which `predict` and `ask` take, and `score` then scores. A run needs the weights."
    if not any(folder.glob("model*.safetensors")):
        return "has no model.safetensors, and pickled weights are never loaded. Save it again with save_pretrained()."
    for shard in _shards(folder):
        if not (folder / shard).is_file():
            return f"lacks {shard}, which holds some of its weights. Copy or download it again."
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        return "has no tokenizer. Save one into it with tokenizer.save_pretrained()."
    return None


def _shards(folder: Path) -> list[str]:
    """The files that a sharded model's index names. Empty for a model in one file."""
    index = folder / _SHARD_INDEX
    if not index.exists():
        return []
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if all(shard.endswith(".safetensors") for shard in shards):
            return shards
    raise InputError(f"{index} does not list only safetensors files, and pickled weights are never loaded.")


def _require_complete(folder: Path, name: str) -> None:
    from safetensors import SafetensorError, safe_open

    if lack := _lack(folder):
        raise InputError(f"The model {name} {lack}")
    _refuse_code_and_pickles(folder, name)
    check_encoder(folder, name, read_config(folder))
    for weights in folder.glob("model*.safetensors"):
        try:
            weights.open("rb").close()
            safe_open(weights, framework="np")
        except PermissionError:
            raise InputError(f"{weights} may not be read by you. Ask its owner to run chmod g+r on it.") from None
        except (SafetensorError, OSError) as error:
            raise InputError(f"{weights} is cut off or damaged ({error}). Copy or download it again.") from None


def _refuse_code_and_pickles(folder: Path, name: str) -> None:
    """Beside a harmless safetensors file, a configuration can point transformers at either."""
    config = read_config(folder)
    for key, value in config.items():
        names_a_kernel = key.endswith(("_implementation", "_implementation_internal")) and "/" in str(value)
        if key in ("transformers_weights", "quantization_config") or names_a_kernel:
            raise InputError(f"The model {name} has {key} in its config.json, which can load code or a pickle.")
    if (folder / "adapter_config.json").exists():
        raise InputError(
            f"The model {name} holds an adapter, which may be a pickle. Merge it, and save the model again."
        )


def config_path(folder: Path) -> Path:
    return folder / COMBINATION if (folder / COMBINATION).exists() else folder / "config.json"


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(config_path(folder).read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{config_path(folder)} is not a model's configuration: {error}.") from None


def _folder_revision(folder: Path) -> str:
    files = sorted({file for pattern in MODEL_FILES for file in folder.glob(pattern) if file.is_file()})
    parts = [f"{file.name} {sha256_of(file)}" for file in files]
    if combination := read_combination(folder):
        parts += map(_folder_revision, combination.folders(folder))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()
