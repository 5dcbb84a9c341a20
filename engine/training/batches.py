"""Which windows each step trains on."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from engine.data.tokens import Ints
from engine.data.windows import Window, Windows

Item_co = TypeVar("Item_co", covariant=True)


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


class Stratum(NamedTuple):
    """A part of a pool that is drawn from at one rate."""

    members: Ints
    passes: float
    """Over its members, in an epoch."""

    @property
    def per_epoch(self) -> int:
        return math.ceil(round(self.passes * len(self.members), 6))


class Epochs:
    """Each epoch takes a fixed number from each stratum, and no member comes again before all others have come."""

    def __init__(self, strata: Sequence[Stratum], seed: int) -> None:
        self.size, self._seed = sum(stratum.per_epoch for stratum in strata), seed
        self._streams = [(stratum, Shuffled(len(stratum.members), [seed, i, 1])) for i, stratum in enumerate(strata)]
        self._epoch, self._order = -1, np.arange(0)
        self.members = sum(len(stratum.members) for stratum in strata if stratum.per_epoch)

    def order(self, epoch: int) -> Ints:
        if epoch != self._epoch:
            drawn = [s.members[stream.take(epoch * s.per_epoch, s.per_epoch)] for s, stream in self._streams]
            shuffle = np.random.default_rng([self._seed, epoch]).permutation(self.size)
            self._epoch, self._order = epoch, np.sort(np.concatenate(drawn))[shuffle]
        return self._order


class Pool(Protocol[Item_co]):
    """What batches are drawn from."""

    def strata(self, weights: Sequence[float], share_without_answer: float) -> list[Stratum]: ...

    def __getitem__(self, index: int) -> Item_co: ...


class WindowPool:
    """The trainable windows of several data sets, as one sequence."""

    def __init__(self, datasets: Sequence[Windows]) -> None:
        chosen = [windows.trainable() for windows in datasets]
        self._windows, self._index = datasets, np.concatenate(chosen)
        self._part = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))

    def __len__(self) -> int:
        return len(self._index)

    def strata(self, weights: Sequence[float], share_without_answer: float) -> list[Stratum]:
        """Each data set's windows with an answer, and those without. An unlabelled one may have an answer."""
        found = []
        for part, (windows, weight) in enumerate(zip(self._windows, weights, strict=True)):
            members = np.flatnonzero(self._part == part)
            answered = (windows.hold_answers() | windows.lack_labels())[self._index[members]]
            found += [Stratum(members[answered], weight), Stratum(members[~answered], weight * share_without_answer)]
        return found

    def __getitem__(self, index: int) -> Window:
        windows, (place,) = self.windows_of(index)
        return windows[place]

    def windows_of(self, index: int) -> tuple[Windows, range]:
        """A window's data set, and its index there. That is a range, because a question has several."""
        place = int(self._index[index])
        return self._windows[int(self._part[index])], range(place, place + 1)

    def passage_of(self, index: int) -> str:
        windows, (place,) = self.windows_of(index)
        return windows.passage_of(place)
