"""Which windows or questions each step trains on."""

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
    """An endless stream of the indices 0..size-1, reshuffled on every pass.

    Any stretch of it can be read directly, so a resumed run needs no sampler state.
    """

    def __init__(self, size: int, seed: Sequence[int]) -> None:
        """An endless stream of the indices 0..size-1, in a new random order on each pass through them."""
        self.size = size
        self._seed = seed
        # The number of the pass that was read last, and its order. None has been read yet.
        self._cached_pass = -1
        self._permutation = np.arange(0)

    def take(self, start: int, count: int) -> list[int]:
        """The `count` indices that begin at position `start` of the stream."""
        indices = []
        for position in range(start, start + count):
            pass_number, offset = divmod(position, self.size)
            if pass_number != self._cached_pass:
                self._cached_pass = pass_number
                self._permutation = np.random.default_rng([*self._seed, pass_number]).permutation(self.size)
            indices.append(int(self._permutation[offset]))
        return indices


class Stratum(NamedTuple):
    """A group of a pool's items that are all sampled at the same rate."""

    members: Ints
    """The items' indices in the pool."""
    passes: float
    """How often each member is drawn in an epoch, on average."""

    @property
    def draws_per_epoch(self) -> int:
        # Rounding first keeps a floating-point error from adding a draw.
        return math.ceil(round(self.passes * len(self.members), 6))


class EpochSampler:
    """Chooses each epoch's items: a fixed number from each stratum, with no repeat before the stratum is used up."""

    def __init__(self, strata: Sequence[Stratum], seed: int) -> None:
        """Sample each epoch from `strata`, which are groups of training items that each have their own rate."""
        self.epoch_size = sum(stratum.draws_per_epoch for stratum in strata)
        self._seed = seed
        self._strata = strata
        # Each has its own endless shuffled stream. The 1 sets its seed apart from an epoch's, which is [seed, epoch].
        self._streams = [Shuffled(len(stratum.members), [seed, index, 1]) for index, stratum in enumerate(strata)]
        # The epoch that was asked for last, and the order of its items. None has been asked for yet.
        self._cached_epoch = -1
        self._order = np.arange(0)

    def drawable_items(self) -> list[int]:
        """The indices of all the training items (windows or questions) that some epoch can draw."""
        indices = []
        for stratum in self._strata:
            if stratum.draws_per_epoch:
                indices += stratum.members.tolist()
        return indices

    def order(self, epoch: int) -> Ints:
        """The indices of an epoch's training items (windows or questions), in the order in which they are trained on.

        Each stratum, a group of items that are sampled at one rate, gives the next stretch of its shuffled stream.
        """
        if epoch != self._cached_epoch:
            drawn = []
            for stratum, stream in zip(self._strata, self._streams, strict=True):
                count = stratum.draws_per_epoch
                drawn.append(stratum.members[stream.take(epoch * count, count)])
            permutation = np.random.default_rng([self._seed, epoch]).permutation(self.epoch_size)
            self._order = np.sort(np.concatenate(drawn))[permutation]
            self._cached_epoch = epoch
        return self._order


class Pool(ABC, Generic[Item_co]):
    """The items that batches are drawn from: the windows or the questions of several data sets, as one sequence."""

    def __init__(self, datasets: Sequence[Windows], examples: Sequence[Ints], has_answer: Sequence[Bools]) -> None:
        """`examples` and `has_answer` have an array for each data set, with an entry for each of its items.

        `examples` gives the index of the item's example, in ascending order.
        """
        self._datasets = datasets
        item_counts = [len(example_indices) for example_indices in examples]
        # Three parallel arrays, with an entry for each item of the pool.
        self._dataset_index = np.repeat(np.arange(len(datasets)), item_counts)
        self._example_index = np.concatenate(examples)
        self._has_answer = np.concatenate(has_answer)

    def __len__(self) -> int:
        return len(self._example_index)

    @abstractmethod
    def __getitem__(self, index: int) -> Item_co: ...

    @abstractmethod
    def locate(self, index: int) -> tuple[Windows, range]:
        """The data set that an item comes from, and the indices there of the item's windows."""

    def strata(self, weights: Sequence[float], share_without_answer: float) -> list[Stratum]:
        """Two groups for each data set, each with its own sampling rate: its items with an answer, and those without.

        `weights` are the passes over each data set in an epoch. Augmented copies are in no stratum, since they are
        drawn in place of their originals (see `versions`).
        """
        strata = []
        for dataset_index, (windows, weight) in enumerate(zip(self._datasets, weights, strict=True)):
            copied_examples = [copy for copies in windows.copies.values() for copy in copies]
            is_original = ~np.isin(self._example_index, copied_examples)
            members = np.flatnonzero((self._dataset_index == dataset_index) & is_original)
            has_answer = self._has_answer[members]
            strata.append(Stratum(members[has_answer], weight))
            strata.append(Stratum(members[~has_answer], weight * share_without_answer))
        return strata

    def with_augmented_copies(self, index: int) -> list[int]:
        """The pool indices of an item, and then of its counterpart in each augmented copy of its example.

        Edits move the window boundaries. The counterpart of the nth window with the answer is the copy's nth window
        with the answer, or its last. The same goes for windows without the answer.
        """
        dataset_index = self._dataset_index[index]
        example_index = int(self._example_index[index])
        copies = self._datasets[dataset_index].copies.get(example_index)
        versions = [index]
        if not copies:
            return versions
        has_answer = self._has_answer[index]
        rank = self._find_items(dataset_index, example_index, has_answer).index(index)
        for copy in copies:
            candidates = self._find_items(dataset_index, copy, has_answer)
            if candidates:
                versions.append(candidates[min(rank, len(candidates) - 1)])
        return versions

    def _find_items(self, dataset_index: int, example_index: int, has_answer: bool) -> list[int]:
        """The pool indices of one example's items with the answer, or of those without."""
        dataset_start, dataset_end = np.searchsorted(self._dataset_index, [dataset_index, dataset_index + 1])
        dataset_examples = self._example_index[dataset_start:dataset_end]
        start, end = dataset_start + np.searchsorted(dataset_examples, [example_index, example_index + 1])
        return [index for index in range(start, end) if self._has_answer[index] == has_answer]


class WindowPool(Pool[Window]):
    """A pool whose items are the trainable windows. An unlabelled window counts as having an answer, since it may."""

    def __init__(self, datasets: Sequence[Windows]) -> None:
        """Pool the trainable windows of all the data sets. An unlabelled one counts as having an answer, as it may."""
        window_indices = []
        examples = []
        has_answer = []
        for windows in datasets:
            trainable = windows.trainable()
            may_hold_answer = windows.hold_answers() | windows.lack_labels()
            window_indices.append(trainable)
            examples.append(windows.example_of[trainable])
            has_answer.append(may_hold_answer[trainable])
        super().__init__(datasets, examples, has_answer)
        self._window_index = np.concatenate(window_indices)

    def __getitem__(self, index: int) -> Window:
        windows, (window_index,) = self.locate(index)
        return windows[window_index]

    def locate(self, index: int) -> tuple[Windows, range]:
        """The data set of the window at this pool index, and the window's index there, as a range of one."""
        windows = self._datasets[int(self._dataset_index[index])]
        window_index = int(self._window_index[index])
        return windows, range(window_index, window_index + 1)

    def passage_text(self, index: int) -> str:
        """The whole passage that the window at this pool index was cut from."""
        windows, (window_index,) = self.locate(index)
        return windows.passage_of(window_index)
