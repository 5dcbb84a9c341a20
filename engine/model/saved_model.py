"""A single model in a folder, which is loaded only if it has to compute something.

The logit cache keeps what loading a folder revealed, under a hash of the folder's files. A run that finds all its
logits in the cache therefore needs neither the model nor transformers, whose import takes seconds.
"""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from engine.errors import RunError
from engine.file_cache import FileCache, content_key
from engine.files import modification_stamp, sha256_of
from engine.gc_pause import gc_paused
from engine.model.cached_reader import CachedReader, Runtime
from engine.model.hub import FILES_TO_LOAD
from engine.model.inference_config import CONFIG_KEY
from engine.model.memory import explaining_out_of_memory
from engine.model.source import read_config, read_shard_names, warn_of_missing_weights

if TYPE_CHECKING:
    from engine.model.reader import Reader


@dataclass(frozen=True)
class _Description:
    """What a run must know of a model, even if it computes nothing with it."""

    stored_weights_id: str
    """A name for the weights in the files, which a copy of the model shares."""
    tokenizer: str
    """The JSON of the tokenizer as transformers builds it, which may differ from the folder's tokenizer.json."""
    missing_weights: Sequence[str]
    """The tensors that the files lack. They are initialized from the seed."""
    is_packed: bool
    """Whether the model takes a batch as one unpadded sequence."""


class SavedModel:
    """The model in a folder: its tokenizer, its logits, and on demand the model itself."""

    def __init__(self, folder: Path, runtime: Runtime, seed: int, warn: Callable[[str], None]) -> None:
        """Describe the model from the cache, or else load it now. `seed` initializes any weights that it lacks."""
        self.runtime = runtime
        self._folder = folder
        self._seed = seed
        self._warn = lru_cache(warn)  # Loading repeats the warnings that the description gives. Each is said once.
        self._file_stamps = _stamp_files(folder)
        self._description = self._describe()
        warn_of_missing_weights(self._description.missing_weights, seed, self._warn)

        self.tokenizer = Tokenizer.from_str(self._description.tokenizer)
        self.weights_id = self._description.stored_weights_id
        """The name under which the model's logits are cached."""
        if self._description.missing_weights:
            self.weights_id = content_key(self.weights_id, seed)
        self.logit_source = self.logit_source_for(self.weights_id)

    def logit_source_for(self, weights_id: str | None) -> CachedReader:
        """The model's logits, cached as those of `weights_id`. With None, they are not cached."""
        return CachedReader(lambda: self.reader, weights_id, self.runtime, self._description.is_packed)

    def _describe(self) -> _Description:
        """Read the model's description from the cache. If it is not there, load the model, and add it."""
        cache = self.runtime.cache
        if cache is None:
            return self._describe_by_loading(files_hash="")
        files_hash = _hash_files(self._folder)
        description = _read_description(cache, files_hash)
        if description is None:
            description = self._describe_by_loading(files_hash)
            _write_description(cache, files_hash, description)
        return description

    def _describe_by_loading(self, files_hash: str) -> _Description:
        reader = self.reader
        return _Description(files_hash, reader.backend_tokenizer.to_str(), reader.missing_weights, reader.packed)

    @cached_property
    def reader(self) -> "Reader":
        """The model on its device. The first use loads it."""
        with gc_paused():  # transformers makes many objects that live for good.
            from engine.model.reader import Reader

            with explaining_out_of_memory(self.runtime.device):
                reader = Reader.load(self._folder, self.runtime.device, self._seed, self._warn)
        self._require_unchanged()
        return reader

    def save_copy(self, target: Path) -> None:
        """Write the unchanged model into the folder `target`."""
        # Only the loaded model has the missing weights, and shards may have names that a run's folder does not allow.
        if self._description.missing_weights or read_shard_names(self._folder):
            self.reader.model.save_pretrained(target)
            self.reader.tokenizer.save_pretrained(target)
            return
        target.mkdir(exist_ok=True)
        for file in _model_files(self._folder):
            shutil.copyfile(file, target / file.name)
        self._require_unchanged()
        (target / "tokenizer.json").write_text(self._description.tokenizer, encoding="utf-8")

    def link_logits(self, folder: Path, weights_id: str) -> None:
        """Tell the cache that `folder` holds this model with the weights whose logits are cached as `weights_id`."""
        cache = self.runtime.cache
        if not cache:
            return
        files_hash = _hash_files(folder)
        cache.delete(files_hash)  # An equal run may have linked the same files to logits that have since been deleted.
        description = replace(self._description, stored_weights_id=weights_id, missing_weights=[])
        _write_description(cache, files_hash, description)

    def _require_unchanged(self) -> None:
        """Raise if the model's files are no longer those that were described, and perhaps scored from the cache."""
        if _stamp_files(self._folder) != self._file_stamps:
            raise RunError(f"The model in {self._folder} changed while it was in use. Try again.")


def _model_files(folder: Path) -> list[Path]:
    """The files in a folder that loading its model reads."""
    files = {file for pattern in FILES_TO_LOAD for file in folder.glob(pattern) if file.is_file()}
    files.update(folder / shard for shard in read_shard_names(folder))
    return sorted(files)


def _stamp_files(folder: Path) -> dict[Path, str]:
    return {file: modification_stamp(file) for file in _model_files(folder)}


def _hash_files(folder: Path) -> str:
    """A hash of a model's files and of the libraries that read them. It ignores the settings for decoding."""
    config = read_config(folder)
    config.pop(CONFIG_KEY, None)
    digests = {file.name: sha256_of(file) for file in _model_files(folder) if file.name != "config.json"}
    libraries = [version("transformers"), version("tokenizers")]
    return content_key(json.dumps(config, sort_keys=True), digests, libraries)


def _read_description(cache: FileCache, files_hash: str) -> _Description | None:
    for entry in cache.entries(files_hash):
        content = cache.read(entry)
        if content is not None:
            cache.mark_used(entry)
            return _Description(**json.loads(content))
    return None


def _write_description(cache: FileCache, files_hash: str, description: _Description) -> None:
    cache.write(files_hash, json.dumps(asdict(description)).encode())
