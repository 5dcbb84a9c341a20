"""Choosing the examples that a run trains on and those that it is scored on, so that the two stay apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.data.documents import TITLE, unit_keys
from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import read_dataset
from engine.data.io.passages import read_passages
from engine.data.overlap import HeldPassages, squeezed
from engine.data.partition import fold_of, held_out_part
from engine.errors import InputError
from engine.monitor import Monitor
from engine.run_files import GENERATED
from engine.spec import SPLITS, Spec

DataFiles = Mapping[str, Mapping[str, Path]]
"""For each split, its files by data set name."""

NOTHING_TO_TRAIN_ON = "Every training passage is also in the val or test data, so there is nothing to train on."
HOLD_OUT_HINT = "Give that data to --train alone, and rqa holds out part of it."


@dataclass(frozen=True)
class SelectedData:
    """A run's data sets, with exactly the examples that it uses."""

    train: list[DataSet]
    val: list[DataSet]
    test: list[DataSet]
    excluded_from_training: int = 0
    """Training questions that were dropped because the val or test data has their passage."""

    def examples(self, split: str) -> list[Example]:
        return [example for dataset in getattr(self, split) for example in dataset.examples]


def select_examples(
    spec: Spec,
    files: DataFiles,
    cache_folder: Path | None,
    monitor: Monitor,
    generated: Path | None = None,
    read_options: Mapping[Path, ReadOptions] | None = None,
) -> SelectedData:
    """Read a run's files and apply its fold or hold-out, its rule on overlap, and its limits.

    `generated` is a file of generated questions, which joins the training data. `read_options` is for files that
    do not explain themselves.
    """
    train, val, test = (
        _read(spec, split, files.get(split, {}), cache_folder, monitor, read_options or {}) for split in SPLITS
    )
    if spec.reads_passages_only:
        train = [dataset.with_left_out() for dataset in train]
    elif not spec.needs_answers("train"):
        train = [dataset.with_unlabelled() for dataset in train]

    if val and spec.divides_val:
        val = _val_part(spec, val)
        train = _without_units_of(val, train, spec.group, files, monitor)

    excluded = 0
    if spec.excludes_scored_passages:
        train, excluded = _without_passages_of([*val, *test], train, monitor)
    elif spec.divides_val:
        train, excluded = _without_passages_of(val, train, monitor)

    if spec.reads_passages_only:
        train = [_passages_alone(dataset) for dataset in train]
        if getattr(spec, "drop_overlap", False):  # Plain text is seldom cut into the same paragraphs as QA data.
            train = _without_text_of([*val, *test], train, monitor)
    if generated:
        train.append(_generated_questions(generated, [*val, *test], monitor))
    if not spec.is_scored:
        train = [_sharing_no_text_with([*val, *test], dataset) for dataset in train]
        val, test = [], []

    train = [dataset.limited(spec.limit).limited(spec.shots_of("train"), spec.seed) for dataset in train]
    val = [dataset.limited(spec.limit) for dataset in val]
    test = [dataset.limited(spec.limit) for dataset in test]
    return SelectedData(train, val, test, excluded)


def _read(
    spec: Spec,
    split: str,
    files: Mapping[str, Path],
    cache_folder: Path | None,
    monitor: Monitor,
    options: Mapping[Path, ReadOptions],
) -> list[DataSet]:
    read = read_passages if spec.reads_passages_of(split) else read_cached
    datasets = []
    for name, path in files.items():
        monitor.task(f"reading {split} data: {name}")
        if path in options:
            datasets.append(read_dataset(path, name, options[path]))
        else:
            datasets.append(read(path, name, cache_folder))
    return datasets


def _val_part(spec: Spec, val: Sequence[DataSet]) -> list[DataSet]:
    if spec.folds:
        return fold_of(val, spec.fold, spec.folds, spec.group)
    assert spec.holdout
    return held_out_part(val, spec.holdout, spec.group)


def _without_units_of(
    val: Sequence[DataSet], train: Sequence[DataSet], group: str, files: DataFiles, monitor: Monitor
) -> list[DataSet]:
    """Take the documents of `val` out of the training data."""
    held_out = {key for dataset in val for key in unit_keys(dataset.examples, group)}
    remaining = []
    for dataset in train:
        is_also_val = files["train"][dataset.name] in files["val"].values()
        # A title names one document in every file, but another file may use the same ids for other documents.
        if is_also_val or group == TITLE:
            pairs = zip(dataset.examples, unit_keys(dataset.examples, group), strict=True)
            kept = tuple(example for example, key in pairs if key not in held_out)
            if not is_also_val and len(kept) < len(dataset.examples):
                dropped = len(dataset.examples) - len(kept)
                monitor.warn(f"train data {dataset.name}: questions on held-out documents, left out: {dropped:,}")
            dataset = replace(dataset, examples=kept)
        remaining.append(dataset)
    return remaining


def _without_passages_of(
    scored: Sequence[DataSet], train: Sequence[DataSet], monitor: Monitor
) -> tuple[list[DataSet], int]:
    """The training data less its questions on scored passages, and how many those were."""
    passage_key = cache(squeezed)
    scored_passages = {passage_key(example.passage) for dataset in scored for example in dataset.examples}
    remaining = []
    excluded = 0
    for dataset in train:
        kept = _without(dataset, lambda passage: passage_key(passage) in scored_passages)
        excluded += _report_dropped(dataset, kept, monitor)
        remaining.append(kept)
    if remaining and not any(dataset.examples for dataset in remaining):
        raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)
    return remaining, excluded


def _without_text_of(scored: Sequence[DataSet], train: Sequence[DataSet], monitor: Monitor) -> list[DataSet]:
    """The training passages that share no long stretch of text with a scored one."""
    remaining = []
    for dataset in train:
        kept = _sharing_no_text_with(scored, dataset)
        dropped = len(dataset.examples) - len(kept.examples)
        if dropped:
            monitor.warn(
                f"train data {dataset.name}: passages with text of the val or test data, left out: {dropped:,}"
            )
        remaining.append(kept)
    if not any(dataset.examples for dataset in remaining):
        raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)
    return remaining


def _generated_questions(file: Path, scored: Sequence[DataSet], monitor: Monitor) -> DataSet:
    """The run that wrote them may have been told of other val and test data than this one has."""
    whole = read_cached(file, GENERATED, None)
    kept = _sharing_no_text_with(scored, whole)
    if not kept.examples:
        raise InputError("Every generated question is on a passage of the val or test data.")
    _report_dropped(whole, kept, monitor)
    return kept


def _sharing_no_text_with(scored: Sequence[DataSet], dataset: DataSet) -> DataSet:
    held = HeldPassages(example.passage for one in scored for example in one.with_left_out().examples)
    return _without(dataset, cache(held.overlaps))


def _without(dataset: DataSet, is_dropped: Callable[[str], bool]) -> DataSet:
    return replace(dataset, examples=tuple(example for example in dataset.examples if not is_dropped(example.passage)))


def _report_dropped(whole: DataSet, kept: DataSet, monitor: Monitor) -> int:
    dropped = len(whole.examples) - len(kept.examples)
    if dropped:
        monitor.warn(f"train data {whole.name}: questions on passages of the val or test data, left out: {dropped:,}")
    return dropped


def _passages_alone(dataset: DataSet) -> DataSet:
    passages = dict.fromkeys(example.passage for example in dataset.examples if example.passage.strip())
    return DataSet(dataset.name, tuple(Example(text, "", text) for text in passages), labelled=False)
