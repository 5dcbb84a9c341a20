"""Reptile's tasks: which windows each trains on, and which are held back to validate it."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.errors import InputError
from engine.spec import ReptileSpec
from engine.training.batches import Shuffled

_PASSAGES_PER_PASSAGE_HELD_BACK = 10


class Tasks:
    """A task's windows follow from the seed and its number alone."""

    def __init__(self, spec: ReptileSpec, datasets: Mapping[str, Windows]) -> None:
        spec.check_training_sets(list(datasets))
        self._spec, self._datasets = spec, datasets
        self._batches_per_task = spec.inner_steps if spec.feeding == "different" else 1
        trained_on = [name for name in datasets if spec.split != "separated" or name != spec.held_out]
        validated_on = [spec.held_out] if spec.split == "separated" else trained_on
        # A group is the data sets that one batch mixes. Tasks take the groups in turn.
        self._groups = [[name] for name in trained_on] if spec.split == "by-task" else [trained_on]
        val_groups = self._groups if spec.split == "by-task" else [validated_on]
        self.per_round = len(self._groups) if spec.split == "by-task" else spec.tasks_per_round

        val_shares, train_shares = self._shares(val_groups), self._shares(self._groups)
        held = {name: _hold_back(datasets[name], share, spec.seed) for name, share in val_shares.items()}
        held_passages = {datasets[name].passage_of(index) for name, indices in held.items() for index in indices}
        self._pools = {name: _without_passages(datasets[name], held_passages) for name in trained_on}
        for name in datasets:
            to_validate, to_train = val_shares.get(name, 0), train_shares.get(name, 0)
            to_train *= self._batches_per_task + 1 if spec.takes_outer_batch else 1
            if len(held.get(name, ())) < to_validate or (to_train and len(self._pools[name]) < to_train):
                raise self._too_few(name, to_validate, to_train)
        self._orders = {
            name: Shuffled(len(pool), [spec.seed, number]) for number, (name, pool) in enumerate(self._pools.items())
        }
        self.meta_validation = [
            [datasets[name][index] for name in group for index in held[name]] for group in val_groups
        ]
        """The windows on which adapted weights are measured. Tasks take the sets in turn."""

    @property
    def per_epoch(self) -> int:
        """As many as it takes to draw through the smallest data set once."""
        drawn_from_each = self._spec.batch_size * self._batches_per_task / len(self._groups[0])
        return math.ceil(min(map(len, self._pools.values())) / drawn_from_each) * len(self._groups)

    def batches(self, task: int) -> list[list[Window]]:
        """The windows of each inner step."""
        batches = [[self._window(*drawn) for drawn in batch] for batch in self._drawn(task)]
        return batches * (self._spec.inner_steps // self._batches_per_task)

    def outer_batch(self, task: int) -> list[Window]:
        """As many windows from each data set as an inner step has, and none that the task's inner steps saw."""
        batches, random = self._drawn(task), np.random.default_rng([self._spec.seed, task, 1])
        seen, windows = {drawn for batch in batches for drawn in batch}, []
        for name, count in Counter(name for name, _ in batches[0]).items():
            size = len(self._pools[name])
            picks = random.choice(size, min(size, count + len(seen)), replace=False).tolist()
            windows += [self._window(name, pick) for pick in [p for p in picks if (name, p) not in seen][:count]]
        return windows

    def _drawn(self, task: int) -> list[list[tuple[str, int]]]:
        """Each distinct batch of the task, as data sets' names and places in their pools."""
        turn, group = divmod(task, len(self._groups))
        first = turn * self._batches_per_task
        return [self._batch(self._groups[group], first + offset) for offset in range(self._batches_per_task)]

    def _batch(self, names: list[str], number: int) -> list[tuple[str, int]]:
        """Dealt from the data sets in turn, so that they get equal shares even where a batch does not divide."""
        drawn = []
        for place in range(number * self._spec.batch_size, (number + 1) * self._spec.batch_size):
            name = names[place % len(names)]
            drawn.append((name, self._orders[name].take(place // len(names), 1)[0]))
        return drawn

    def _window(self, name: str, place: int) -> Window:
        return self._datasets[name][int(self._pools[name][place])]

    def _shares(self, groups: list[list[str]]) -> dict[str, int]:
        size = self._spec.batch_size
        return {
            name: max(1, len(range(first, size, len(names)))) for names in groups for first, name in enumerate(names)
        }

    def _too_few(self, name: str, to_validate: int, to_train: int) -> InputError:
        windows = self._datasets[name]
        usable = windows.trainable().tolist()
        return InputError(
            f"The split {self._spec.split} needs {to_validate + to_train} windows from {name}: {to_validate} for "
            f"meta-validation and {to_train} to train on, from other passages. It has {len(usable)}, from "
            f"{len(set(map(windows.passage_of, usable)))} passages. Add data, raise limit, or lower batch_size."
        )


def _hold_back(windows: Windows, count: int, seed: int) -> list[int]:
    """A passage that gives a window is lost to training, so a small data set gives more windows from each."""
    random = np.random.default_rng(seed)
    by_passage: dict[str, list[int]] = {}
    for index in windows.trainable().tolist():
        by_passage.setdefault(windows.passage_of(index), []).append(index)
    passages = list(by_passage.values())
    held: list[int] = []
    for left, chosen in zip(range(len(passages), 0, -1), random.permutation(len(passages)), strict=True):
        from_each = math.ceil(count * _PASSAGES_PER_PASSAGE_HELD_BACK / left)
        held += random.permutation(passages[chosen]).tolist()[:from_each]
        if len(held) >= count:
            break
    return held[:count]


def _without_passages(windows: Windows, passages: set[str]) -> Ints:
    trainable = windows.trainable()
    allowed = np.array([example.passage not in passages for example in windows.examples], dtype=bool)
    return trainable[allowed[windows.example_of[trainable]]]  # type: ignore[no-any-return]
