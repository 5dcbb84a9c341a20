"""Which windows a step trains on, and how a batch is cut into pieces."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.data.tokens import Ints
from engine.data.windows import Window, Windows


class Shuffled:
    """An endless stream of 0..size-1, reshuffled on every pass.

    Any stretch of it can be read directly, so a resumed run needs no sampler state.
    """

    def __init__(self, size: int, seed: Sequence[int]) -> None:
        self.size, self._seed = size, seed
        self._pass, self._order = -1, np.arange(0)

    def take(self, first: int, count: int) -> list[int]:
        taken = []
        for place in range(first, first + count):
            current_pass, index = divmod(place, self.size)
            if current_pass != self._pass:
                self._pass = current_pass
                self._order = np.random.default_rng([*self._seed, current_pass]).permutation(self.size)
            taken.append(int(self._order[index]))
        return taken


class WindowPool:
    """Chosen windows of several data sets, as one sequence."""

    def __init__(self, parts: Sequence[tuple[Windows, Ints]]) -> None:
        self._windows = [windows for windows, _ in parts]
        self._part = np.repeat(np.arange(len(parts)), [len(chosen) for _, chosen in parts])
        self._index = np.concatenate([chosen for _, chosen in parts])

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Window:
        return self._windows[int(self._part[index])][int(self._index[index])]


def pieces(windows: Sequence[Window], max_tokens: int) -> Iterator[Sequence[Window]]:
    """Consecutive runs of at most `max_tokens` tokens; a longer window stands alone."""
    first = tokens = 0
    for index, window in enumerate(windows):
        if index > first and tokens + len(window) > max_tokens:
            yield windows[first:index]
            first, tokens = index, 0
        tokens += len(window)
    yield windows[first:]
