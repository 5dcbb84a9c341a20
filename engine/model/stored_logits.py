"""The cached logits of one set of weights, by window. This module loads no torch."""

import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from engine.evaluation.decoding import Logits
from engine.file_cache import FileCache

# New logits are written in groups, since a file for each window would be slow on a network disk.
_MAX_WINDOWS_PER_ENTRY = 2048
_MAX_SECONDS_UNWRITTEN = 10.0
_ENTRIES_IN_MEMORY = 8


class WindowResult(NamedTuple):
    """A window's logits, shaped (tokens, 2), and its share of the time that its batch took."""

    logits: Logits
    seconds: float


class StoredLogits:
    """Maps a window's hash to its logits, through the cache's entries under one key."""

    def __init__(self, cache: FileCache, key: str) -> None:
        self._cache = cache
        self._key = key
        self._entry_by_window: dict[bytes, Path] = {}
        self._indexed_entries: set[Path] = set()
        self._used_entries: set[Path] = set()
        self._read_entry = lru_cache(maxsize=_ENTRIES_IN_MEMORY)(self._parse_entry)
        self._unwritten: dict[bytes, WindowResult] = {}
        self._written_at = time.monotonic()

    def refresh(self) -> None:
        """Learn which windows are in the entries that this or any other process has added."""
        for entry in self._cache.entries(self._key):
            if entry not in self._indexed_entries:
                self._indexed_entries.add(entry)
                self._entry_by_window |= dict.fromkeys(self._read_entry(entry), entry)

    def get(self, window_hash: bytes) -> WindowResult | None:
        """A window's logits, or None if they were not in the cache at the last `refresh`, or have gone since."""
        entry = self._entry_by_window.get(window_hash)
        if entry is None:
            return None
        if entry not in self._used_entries:
            self._used_entries.add(entry)
            self._cache.mark_used(entry)
        return self._read_entry(entry).get(window_hash)

    def add(self, window_hash: bytes, result: WindowResult) -> None:
        """Store a window's logits. They reach the disk within seconds, or at `flush`."""
        self._unwritten[window_hash] = result
        is_overdue = time.monotonic() - self._written_at >= _MAX_SECONDS_UNWRITTEN
        if is_overdue or len(self._unwritten) >= _MAX_WINDOWS_PER_ENTRY:
            self.flush()

    def flush(self) -> None:
        """Write the windows that were added since the last flush, as one entry."""
        self._written_at = time.monotonic()
        if not self._unwritten:
            return
        all_logits, seconds = zip(*self._unwritten.values(), strict=True)
        arrays = {
            "windows": np.array([np.frombuffer(window_hash, np.uint8) for window_hash in self._unwritten]),
            "logits": np.concatenate(all_logits),  # (all the windows' tokens, 2)
            "ends": np.cumsum([len(logits) for logits in all_logits]),
            "seconds": np.array(seconds),
        }
        self._unwritten = {}
        self._cache.write(self._key, safetensors.numpy.save(arrays))

    def _parse_entry(self, entry: Path) -> dict[bytes, WindowResult]:
        """The logits in an entry, by their window's hash. There are none if the entry is gone or damaged."""
        content = self._cache.read(entry)
        if content is None:
            return {}
        arrays = safetensors.numpy.load(content)
        window_hashes = [row.tobytes() for row in arrays["windows"]]
        all_logits = np.split(arrays["logits"], arrays["ends"][:-1])
        return dict(zip(window_hashes, map(WindowResult, all_logits, arrays["seconds"].tolist()), strict=True))
