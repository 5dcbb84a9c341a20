"""A source of logits that looks in the cache first, and loads and runs its model only for the other windows."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import groupby, tee
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch

from engine.data.windows import Window
from engine.evaluation.decoding import Logits
from engine.evaluation.evaluator import WindowCounts
from engine.file_cache import FileCache, content_key
from engine.model.device import Device, cpu_capabilities
from engine.model.stored_logits import StoredLogits, WindowResult

if TYPE_CHECKING:
    from engine.model.reader import Reader

FORWARD_PASS_VERSION = 1
"""Raise this with any change to rqa that changes a model's logits, even in their last digit."""


@dataclass(frozen=True)
class Runtime:
    """What all the models of a run share: the device, the logit cache if there is one, and the count of windows."""

    device: Device
    cache: FileCache | None = None
    counts: WindowCounts = field(default_factory=WindowCounts)


class _Lookup(NamedTuple):
    """A batch, with each window's hash, and the logits of those that the cache has."""

    windows: Sequence[Window]
    hashes: list[bytes]
    found: dict[int, WindowResult]
    """By the window's row in the batch."""

    @property
    def missing_rows(self) -> list[int]:
        return [row for row in range(len(self.windows)) if row not in self.found]


class CachedReader:
    """Gives exactly the logits that a model would compute, taking from the cache what was computed before."""

    def __init__(self, load: Callable[[], "Reader"], weights_id: str | None, runtime: Runtime, is_packed: bool) -> None:
        """`load` returns the model, and is called only if a window is missing from the cache.

        `weights_id` must differ for any two models that compute differently. With None, nothing is cached.
        `is_packed` says whether the model takes a batch as one unpadded sequence.
        """
        self._load = load
        self._runtime = runtime
        device = runtime.device
        # A batch's shape chooses the kernels, and so the rounding, except for packed windows in a CPU's float32.
        self._rounds_by_batch = device.kind != "cpu" or device.is_half or not is_packed
        self._key = _cache_key(weights_id, device, self._rounds_by_batch)
        self._stored = StoredLogits(runtime.cache, self._key) if runtime.cache and weights_id else None

    @property
    def windows_per_call(self) -> int:
        return self._runtime.device.evaluation_batch_size

    def model_for_dataset(self, name: str) -> Self:
        """The model to use on the named data set. A single model answers every data set itself."""
        return self

    def logits(self, batches: Iterable[Sequence[Window]]) -> Iterator[Logits]:
        """Yield each batch's logits, as an array shaped (windows, width, 2)."""
        if self._stored:
            self._stored.refresh()
        lookups = map(self._look_up, batches)
        try:
            # Consecutive batches go to the model as one stream, so that a GPU computes one while another is decoded.
            for needs_model, group in groupby(lookups, key=lambda lookup: bool(lookup.missing_rows)):
                completed: Iterable[_Lookup] = group
                if needs_model:
                    completed = self._compute_missing(completed)
                for lookup in completed:
                    self._runtime.counts.seconds += sum(result.seconds for result in lookup.found.values())
                    yield _pad_batch(lookup)
        finally:
            if self._stored:
                self._stored.flush()

    def forget(self) -> None:
        """Delete these weights' logits from the cache."""
        if self._runtime.cache:
            self._runtime.cache.delete(self._key)

    def _look_up(self, windows: Sequence[Window]) -> _Lookup:
        """Find those of a batch's windows that are in the cache."""
        if not self._stored:
            return _Lookup(windows, hashes=[], found={})
        hashes = _hash_windows(windows, self._rounds_by_batch)
        found = {}
        for row, window_hash in enumerate(hashes):
            stored = self._stored.get(window_hash)
            if stored is not None:
                found[row] = stored
        if self._rounds_by_batch and len(found) < len(windows):  # Computed alone, the rest would round differently.
            found = {}
        self._runtime.counts.cached += len(found)
        return _Lookup(windows, hashes, found)

    def _compute_missing(self, lookups: Iterable[_Lookup]) -> Iterator[_Lookup]:
        """Run the model on the windows that each batch lacks, and add their logits to the batch and to the cache."""
        lookups, lookups_for_model = tee(lookups)
        batches = ([lookup.windows[row] for row in lookup.missing_rows] for lookup in lookups_for_model)
        reader = self._load()
        began = time.perf_counter()
        for lookup, batch_logits in zip(lookups, reader.logits(batches), strict=True):
            lengths = {row: len(lookup.windows[row]) for row in lookup.missing_rows}
            seconds_per_token = (time.perf_counter() - began) / sum(lengths.values())
            for (row, length), padded_logits in zip(lengths.items(), batch_logits, strict=True):
                lookup.found[row] = WindowResult(padded_logits[:length], length * seconds_per_token)
                # A batch that was split for lack of memory may be rounded differently from the whole one.
                if self._stored and not reader.is_short_of_memory:
                    self._stored.add(lookup.hashes[row], lookup.found[row])
            self._runtime.counts.computed += len(batch_logits)
            began = time.perf_counter()
            yield lookup


def _cache_key(weights_id: str | None, device: Device, rounds_by_batch: bool) -> str:
    """A hash of the weights, and of all else that decides how their logits are rounded."""
    processor = cpu_capabilities().get("cpu_name") if device.kind == "cpu" else None
    threads = torch.get_num_threads() if device.kind == "cpu" and rounds_by_batch else None
    software = [FORWARD_PASS_VERSION, str(torch.__version__), version("transformers")]
    return content_key(weights_id, device.name, device.precision, processor, threads, software)


def _hash_windows(windows: Sequence[Window], rounds_by_batch: bool) -> list[bytes]:
    """A hash of each window's tokens and, where that changes its logits, of its place in this very batch."""
    hashes = []
    for window in windows:
        model_inputs = np.stack([window.ids, window.segments]).astype(np.int64)
        hashes.append(hashlib.sha256(model_inputs.tobytes()).digest())
    if not rounds_by_batch:
        return hashes
    batch_hash = hashlib.sha256(b"".join(hashes)).digest()
    return [hashlib.sha256(batch_hash + row.to_bytes(4)).digest() for row in range(len(windows))]


def _pad_batch(lookup: _Lookup) -> Logits:
    """Join a batch's logits into one array shaped (windows, longest window, 2), with -inf past a window's end."""
    longest = max(map(len, lookup.windows))
    padded = np.full((len(lookup.windows), longest, 2), -np.inf, dtype=np.float32)
    for row, (logits, _) in lookup.found.items():
        padded[row, : len(logits)] = logits
    return padded
