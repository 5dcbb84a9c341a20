"""Which windows each step trains on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from engine.data.tokens import Ints
from engine.data.windows import Window, Windows

Item_co = TypeVar("Item_co", covariant=True)
Bools = NDArray[np.bool_]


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
        self.members = np.concatenate([stratum.members for stratum in strata if stratum.per_epoch] or [np.arange(0)])
        """All that some epoch draws."""

    def order(self, epoch: int) -> Ints:
        if epoch != self._epoch:
            drawn = [s.members[stream.take(epoch * s.per_epoch, s.per_epoch)] for s, stream in self._streams]
            shuffle = np.random.default_rng([self._seed, epoch]).permutation(self.size)
            self._epoch, self._order = epoch, np.sort(np.concatenate(drawn))[shuffle]
        return self._order


class Pool(ABC, Generic[Item_co]):
    """What batches are drawn from: the windows or the questions of several data sets, as one sequence."""

    def __init__(self, datasets: Sequence[Windows], examples: Sequence[Ints], has_answer: Sequence[Bools]) -> None:
        """For each data set, `examples` has each item's example in ascending order, and `has_answer` its kind."""
        self._datasets = datasets
        self._part = np.repeat(np.arange(len(datasets)), list(map(len, examples)))
        self._example = np.concatenate(examples)
        self._has_answer = np.concatenate(has_answer)

    def __len__(self) -> int:
        return len(self._example)

    @abstractmethod
    def __getitem__(self, index: int) -> Item_co: ...

    @abstractmethod
    def windows_of(self, index: int) -> tuple[Windows, range]:
        """An item's data set, and the indices of its windows there."""

    def strata(self, weights: Sequence[float], share_without_answer: float) -> list[Stratum]:
        """Each data set's items with an answer, and those without. Edited copies are drawn through `versions`."""
        found = []
        for part, (windows, weight) in enumerate(zip(self._datasets, weights, strict=True)):
            copies = [copy for own in windows.copies.values() for copy in own]
            members = np.flatnonzero((self._part == part) & ~np.isin(self._example, copies))
            has_answer = self._has_answer[members]
            found.append(Stratum(members[has_answer], weight))
            found.append(Stratum(members[~has_answer], weight * share_without_answer))
        return found

    def versions(self, index: int) -> list[int]:
        """The item, and then its counterpart in each edited copy of its example.

        Edits move the window boundaries. The counterpart of the nth window with the answer is the copy's nth window
        with the answer, or its last. The same goes for windows without the answer.
        """
        part, example = self._part[index], int(self._example[index])
        copies = self._datasets[part].copies.get(example)
        found = [index]
        if not copies:
            return found
        has_answer = self._has_answer[index]
        rank = self._items_of(part, example, has_answer).index(index)
        for copy in copies:
            candidates = self._items_of(part, copy, has_answer)
            if candidates:
                found.append(candidates[min(rank, len(candidates) - 1)])
        return found

    def _items_of(self, part: int, example: int, has_answer: bool) -> list[int]:
        first, stop = np.searchsorted(self._part, [part, part + 1])
        own = range(*(first + np.searchsorted(self._example[first:stop], [example, example + 1])))
        return [index for index in own if self._has_answer[index] == has_answer]


class WindowPool(Pool[Window]):
    """The trainable windows. An unlabelled one counts as having an answer, since it may."""

    def __init__(self, datasets: Sequence[Windows]) -> None:
        rows, examples, has_answer = [], [], []
        for windows in datasets:
            trainable = windows.trainable()
            rows.append(trainable)
            examples.append(windows.example_of[trainable])
            has_answer.append((windows.hold_answers() | windows.lack_labels())[trainable])
        super().__init__(datasets, examples, has_answer)
        self._row = np.concatenate(rows)

    def __getitem__(self, index: int) -> Window:
        windows, (place,) = self.windows_of(index)
        return windows[place]

    def windows_of(self, index: int) -> tuple[Windows, range]:
        place = int(self._row[index])
        return self._datasets[int(self._part[index])], range(place, place + 1)

    def passage_of(self, index: int) -> str:
        windows, (place,) = self.windows_of(index)
        return windows.passage_of(place)
