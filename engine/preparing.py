"""From a split's files to its windows, as a spec asks for them. No torch."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from engine.data.example_cache import read_cached
from engine.data.overlap import Contents
from engine.data.windows import WindowCutter, Windows
from engine.events import Notice
from engine.monitor import Monitor
from engine.spec import Spec


def prepare_split(
    spec: Spec, split: str, files: Mapping[str, Path], cutter: WindowCutter, monitor: Monitor
) -> dict[str, Windows]:
    prepared = {}
    for name, path in files.items():
        monitor.task(f"reading {split} data: {name}")
        dataset = read_cached(path, name, cutter.cache).limited(spec.limit)
        problems = dataset.problems()
        examples = dataset.examples
        if split == "train" and spec.augmenter:
            augmented = spec.augmenter.augment(examples, monitor.task(f"augmenting train data: {name}"))
            examples = augmented.examples
            if augmented.dropped:
                problems.append(f"{name}: copies dropped, as cleaning left no answer: {augmented.dropped:,}")
        windows = prepared[name] = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"))
        if count := windows.cut_questions():
            problems.append(f"{name}: questions cut to {windows.question_cap} tokens: {count:,}")
        for problem in problems:
            monitor.emit(Notice(f"{split} data {problem}"))
    return prepared


def overlap_problems(train: Mapping[str, Windows], scored: Mapping[str, Mapping[str, Windows]]) -> Iterator[str]:
    if not train:
        return
    trained_on = Contents(example for windows in train.values() for example in windows.examples)
    for split, datasets in scored.items():
        for name, windows in datasets.items():
            if any(shared := Contents(windows.examples).shared_with(trained_on)):
                yield (
                    f"{split} data {name} overlaps the training data, which flatters its scores. "
                    f"Shared passages: {shared.passages:,}; shared questions: {shared.questions:,}"
                )
