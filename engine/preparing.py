"""From a run's files to its windows, as its spec asks for them. No torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from engine.data.examples import DataSet, Example
from engine.data.folds import fold_of
from engine.data.io.example_cache import read_cached
from engine.data.overlap import Contents, squeezed
from engine.data.windows import WindowCutter, Windows
from engine.errors import InputError
from engine.monitor import Monitor
from engine.spec import SPLITS, Spec


class Splits(NamedTuple):
    train: dict[str, Windows]
    val: dict[str, Windows]
    test: dict[str, Windows]


def prepare(spec: Spec, files: Mapping[str, Mapping[str, Path]], cutter: WindowCutter, monitor: Monitor) -> Splits:
    def read(split: str) -> Iterator[DataSet]:
        for name, path in files.get(split, {}).items():
            monitor.task(f"reading {split} data: {name}")
            yield read_cached(path, name, cutter.cache)

    train, val, test = (list(read(split)) for split in SPLITS)
    if spec.folds:
        val = fold_of(val, spec.fold, spec.folds)
    if spec.reads_passages_only:
        train = list(map(_passages_alone, _without_passages_of([*val, *test], train)))
    elif spec.folds:
        train = _without_passages_of(val, train)
    splits = Splits(
        *(
            {dataset.name: _cut(spec, split, dataset.limited(spec.limit), cutter, monitor) for dataset in datasets}
            for split, datasets in zip(SPLITS, (train, val, test), strict=True)
        )
    )
    for problem in _overlaps(splits):
        monitor.warn(problem)
    return splits


def _without_passages_of(scored: Sequence[DataSet], train: Sequence[DataSet]) -> list[DataSet]:
    key = cache(squeezed)
    held = {key(example.passage) for dataset in scored for example in dataset.examples}
    left = [replace(d, examples=tuple(e for e in d.examples if key(e.passage) not in held)) for d in train]
    if left and not any(dataset.examples for dataset in left):
        raise InputError("Every training passage is also in the val or test data, so there is nothing to train on.")
    return left


def _passages_alone(dataset: DataSet) -> DataSet:
    passages = dict.fromkeys(example.passage for example in dataset.examples if example.passage.strip())
    return DataSet(dataset.name, tuple(Example(text, "", text) for text in passages), labelled=False)


def _cut(spec: Spec, split: str, dataset: DataSet, cutter: WindowCutter, monitor: Monitor) -> Windows:
    name, examples, problems = dataset.name, dataset.examples, dataset.problems()
    if split == "train" and spec.augmenter:
        augmented = spec.augmenter.augment(examples, monitor.task(f"augmenting train data: {name}"))
        examples = augmented.examples
        if augmented.dropped:
            problems.append(f"{name}: copies dropped, as cleaning left no answer: {augmented.dropped:,}")
    windows = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"), name)
    if count := windows.cut_questions():
        problems.append(f"{name}: questions cut to {windows.question_cap} tokens: {count:,}")
    for problem in problems:
        monitor.warn(f"{split} data {problem}")
    return windows


def _overlaps(splits: Splits) -> Iterator[str]:
    if not splits.train or not (splits.val or splits.test):
        return
    trained_on = Contents(example for windows in splits.train.values() for example in windows.examples)
    for split, datasets in (("val", splits.val), ("test", splits.test)):
        for name, windows in datasets.items():
            if any(shared := Contents(windows.examples).shared_with(trained_on)):
                yield (
                    f"{split} data {name} overlaps the training data, which flatters its scores. "
                    f"Shared passages: {shared.passages:,}; shared questions: {shared.questions:,}"
                )
