"""Reptile's tasks: which windows each trains on, and which are held back for meta-validation."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from engine.data.tokens import Ints
from engine.data.windows import Window, Windows
from engine.errors import InputError
from engine.spec import ReptileSpec
from engine.training.batches import Shuffled

# Meta-validation aims to take at most one passage in this many away from training.
_PASSAGES_PER_PASSAGE_HELD_BACK = 10

_Draw = tuple[str, int]
"""A training window, as its data set's name and its position among that data set's training windows."""


class TaskSampler:
    """Gives the batches of each task. They follow from the seed and the task's number alone.

    A *group* is the data sets that one batch mixes. Tasks take the groups in turn.
    """

    def __init__(self, spec: ReptileSpec, datasets: Mapping[str, Windows]) -> None:
        """Hold back some windows for meta-validation, and shuffle each data set's other passages for the tasks.

        A task is the few batches that one Reptile step adapts to. A group is the data sets that one batch mixes.
        """
        spec.check_training_sets(list(datasets))
        self._spec = spec
        self._datasets = datasets
        self._distinct_batches = spec.distinct_inner_batches
        self._groups = spec.task_groups(list(datasets))
        # With `separated`, one data set is used only for meta-validation. With `by-task`, each is a group by itself.
        val_groups = [[spec.held_out]] if spec.split == "separated" else self._groups
        self.per_round = len(self._groups) if spec.split == "by-task" else spec.tasks_per_round
        """The number of tasks over which the meta-validation loss is averaged."""

        val_counts = self._windows_per_batch(val_groups)
        held_back = {name: _hold_back(datasets[name], count, spec.seed) for name, count in val_counts.items()}
        held_passages: set[str] = set()
        for name, indices in held_back.items():
            held_passages.update(datasets[name].passage_of(index) for index in indices)

        self._train_indices: dict[str, Ints] = {}
        self._shuffled_positions: dict[str, Shuffled] = {}
        train_names = [name for group in self._groups for name in group]
        for dataset_index, name in enumerate(train_names):
            self._train_indices[name] = _trainable_outside(datasets[name], held_passages)
            self._shuffled_positions[name] = Shuffled(len(self._train_indices[name]), [spec.seed, dataset_index])
        self._require_enough_windows(val_counts, held_back)

        self.meta_validation: list[list[Window]] = []
        """The sets of windows on which adapted weights are measured. Tasks take the sets in turn."""
        for group in val_groups:
            self.meta_validation.append([datasets[name][index] for name in group for index in held_back[name]])

    @property
    def per_epoch(self) -> int:
        """The number of tasks that it takes to draw through the smallest data set once."""
        fewest_windows = min(len(indices) for indices in self._train_indices.values())
        return self._spec.count_epoch_steps(self._groups, fewest_windows)

    def inner_batches(self, task: int) -> list[list[Window]]:
        """The windows of each of a task's inner steps: the same batch each time, or different ones."""
        batches = []
        for draws in self._draw_task(task):
            batches.append([self._get_window(name, position) for name, position in draws])
        repeats = self._spec.inner_steps // len(batches)  # There is one batch for all the steps, or one for each.
        return batches * repeats

    def outer_batch(self, task: int) -> list[Window]:
        """New windows on which to take a gradient, once the inner steps have adapted the weights to a task.

        Each data set gives as many windows as it does to an inner batch, and none that the inner steps saw.
        """
        inner_draws = self._draw_task(task)
        seen = {draw for draws in inner_draws for draw in draws}
        counts = Counter(name for name, _ in inner_draws[0])
        # The 1 sets this apart from the seed of the step's dropout, which is [seed, task].
        random = np.random.default_rng([self._spec.seed, task, 1])
        windows = []
        for name, count in counts.items():
            size = len(self._train_indices[name])
            # Enough are drawn that `count` remain, even if all those that were seen are among them.
            candidates = random.choice(size, min(size, count + len(seen)), replace=False).tolist()
            unseen = [position for position in candidates if (name, position) not in seen]
            windows += [self._get_window(name, position) for position in unseen[:count]]
        return windows

    def _draw_task(self, task: int) -> list[list[_Draw]]:
        """Draw each distinct batch of the inner steps of task number `task`, as (data set, window position) pairs."""
        # Tasks take the groups of data sets in turn, and each group counts its own batches.
        earlier_turns, group_index = divmod(task, len(self._groups))
        first_batch = earlier_turns * self._distinct_batches
        batch_numbers = range(first_batch, first_batch + self._distinct_batches)
        return [self._draw_batch(self._groups[group_index], batch_number) for batch_number in batch_numbers]

    def _draw_batch(self, group: Sequence[str], batch_number: int) -> list[_Draw]:
        """Draw a batch of windows, as (data set, position among its training windows) pairs.

        The data sets named in `group` give one window each in turn, so they get equal shares whatever the batch size.
        """
        batch_size = self._spec.batch_size
        draws = []
        for draw_number in range(batch_number * batch_size, (batch_number + 1) * batch_size):
            earlier_draws, dataset_index = divmod(draw_number, len(group))
            name = group[dataset_index]
            (position,) = self._shuffled_positions[name].take(start=earlier_draws, count=1)
            draws.append((name, position))
        return draws

    def _get_window(self, name: str, position: int) -> Window:
        """The window at `position` among the named data set's training windows."""
        window_index = int(self._train_indices[name][position])
        return self._datasets[name][window_index]

    def _windows_per_batch(self, groups: Sequence[Sequence[str]]) -> dict[str, int]:
        """How many windows each data set gives to one batch, which is at least 1.

        Each of `groups` names the data sets that share a batch. They fill its places in turn, from the first one on.
        """
        counts = {}
        for group in groups:
            for first_place, name in enumerate(group):
                places = range(first_place, self._spec.batch_size, len(group))
                counts[name] = max(1, len(places))
        return counts

    def _require_enough_windows(self, val_counts: Mapping[str, int], held_back: Mapping[str, Sequence[int]]) -> None:
        """Raise if a data set is too small to give both its held-back validation windows and its part of a task.

        By data set, `val_counts` is how many windows should be held back, and `held_back` has those that were.
        """
        train_counts = self._windows_per_batch(self._groups)
        for name, windows in self._datasets.items():
            val_needed = val_counts.get(name, 0)
            train_needed = train_counts.get(name, 0)
            if self._spec.takes_outer_batch:  # A task needs its inner steps' batches, and one of unseen windows.
                train_needed *= self._distinct_batches + 1
            if len(held_back.get(name, ())) >= val_needed and len(self._train_indices.get(name, ())) >= train_needed:
                continue
            trainable = windows.trainable().tolist()
            passages = {windows.passage_of(index) for index in trainable}
            raise InputError(
                f"Reptile with --split {self._spec.split} needs {val_needed + train_needed} windows from {name}: "
                f"{val_needed} for meta-validation and {train_needed} to train on, from other passages. "
                f"It has {len(trainable)}, from {len(passages)} passages. Add data, raise limit, or lower batch_size."
            )


def _hold_back(windows: Windows, count: int, seed: int) -> list[int]:
    """Choose the indices of `count` windows for meta-validation, or of fewer if the data set is too small.

    A passage that gives a window is lost to training, so a small data set gives more windows from each passage.
    """
    windows_by_passage: dict[str, list[int]] = {}
    for index in windows.trainable().tolist():
        windows_by_passage.setdefault(windows.passage_of(index), []).append(index)
    passages = list(windows_by_passage.values())

    random = np.random.default_rng(seed)
    held_back: list[int] = []
    for passages_used, passage_index in enumerate(random.permutation(len(passages))):
        passages_left = len(passages) - passages_used
        # Take enough from each passage that `count` windows cost only about a tenth of the passages left.
        windows_per_passage = math.ceil(count * _PASSAGES_PER_PASSAGE_HELD_BACK / passages_left)
        held_back += random.permutation(passages[passage_index]).tolist()[:windows_per_passage]
        if len(held_back) >= count:
            break
    return held_back[:count]


def _trainable_outside(windows: Windows, passages: set[str]) -> Ints:
    """The indices of the trainable windows that are not from any of these passages."""
    trainable = windows.trainable()
    example_is_allowed = np.array([example.passage not in passages for example in windows.examples], dtype=bool)
    window_is_allowed = example_is_allowed[windows.example_of[trainable]]
    return trainable[window_is_allowed]  # type: ignore[no-any-return]
