"""Choosing the examples that a run trains on and those that it is scored on, so that the two stay apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from engine.data.documents import TITLE, unit_keys
from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import read_dataset
from engine.data.io.passages import read_passages
from engine.data.overlap import HeldOutText, fold_case_and_spaces
from engine.data.partition import held_out_part, select_fold
from engine.display import format_count
from engine.errors import InputError
from engine.monitor import Monitor
from engine.run_files import GENERATED
from engine.spec import SPLITS, Spec

DataFiles = Mapping[str, Mapping[str, Path]]
"""For each split, its files by data set name."""

NOTHING_TO_TRAIN_ON = "Every training passage is also in the val or test data, so there is nothing to train on."
HOLD_OUT_HINT = "Give that data to --train alone, and rqa holds out part of it."

_ON_SCORED_PASSAGES = "on passages that are also in the val or test data"


@dataclass(frozen=True)
class SelectedData:
    """A run's data sets, with exactly the examples that it uses."""

    train: list[DataSet]
    val: list[DataSet]
    test: list[DataSet]
    excluded_from_training: int = 0
    """The number of training questions that were dropped because the val or test data has their passage."""
    collections: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    """For val and test, every example of the split's files. A limit or a fold must not make a search easier."""

    def examples(self, split: str) -> list[Example]:
        """The examples of all data sets in the split "train", "val" or "test"."""
        return [example for dataset in getattr(self, split) for example in dataset.examples]


def select_examples(
    spec: Spec,
    files: DataFiles,
    cache_folder: Path | None,
    monitor: Monitor,
    generated: Path | None = None,
    read_options: Mapping[Path, ReadOptions] | None = None,
) -> SelectedData:
    """Read a run's files, and choose the examples that it trains on and those that it is scored on.

    This takes the run's fold or held-out share of the val data, drops training data that overlaps the val or test data
    where the spec asks for that, and applies the limits on size.

    `generated` is a file of generated questions, which joins the training data. `read_options` is for files whose
    columns the user has named.
    """
    train, val, test = (
        _read_split(spec, split, files.get(split, {}), cache_folder, monitor, read_options or {}) for split in SPLITS
    )
    collections = {
        split: [example for dataset in datasets for example in dataset.with_unlabelled().examples]
        for split, datasets in (("val", val), ("test", test))
    }
    if spec.reads_passages_only:  # No labels are needed, so the unlabelled questions' passages count too.
        train = [dataset.with_unlabelled() for dataset in train]
    elif not spec.needs_answers("train"):  # A teacher model supplies the targets.
        train = [dataset.with_unlabelled_marked() for dataset in train]

    if val and spec.divides_val:  # The run validates on one fold, or on a held-out share.
        val = _select_val_part(spec, val)
        train = _drop_held_out_documents(train, val, spec.group, files, monitor)
    scored = [*val, *test]

    excluded = 0  # The number of training questions dropped because their passage is in the val or test data.
    if spec.excludes_scored_passages:
        train, excluded = _drop_scored_passages(train, scored, monitor)
    elif spec.divides_val:
        train, excluded = _drop_scored_passages(train, val, monitor)

    if spec.reads_passages_only:
        train = [_distinct_passages(dataset) for dataset in train]
        # Plain text is seldom cut into the same paragraphs as QA data, so passages that overlap in part must go too.
        if getattr(spec, "drop_overlap", False):
            train = _drop_overlapping_passages(train, scored, monitor)
    if generated:
        train.append(_read_generated_questions(generated, scored, monitor))
    # A run that is not scored, such as question generation, reads val and test data only to keep it out of training.
    if not spec.is_scored:
        train = [_without_shared_text(dataset, scored) for dataset in train]
        val = []
        test = []

    shots = spec.shots_of("train")  # In few-shot training, how many questions the seed draws from each data set.
    train = [dataset.limited(spec.limit_of("train")).limited(shots, spec.seed) for dataset in train]
    val = [dataset.limited(spec.limit_of("val")) for dataset in val]
    test = [dataset.limited(spec.limit_of("test")) for dataset in test]
    return SelectedData(train, val, test, excluded, collections)


def _read_split(
    spec: Spec,
    split: str,
    files: Mapping[str, Path],
    cache_folder: Path | None,
    monitor: Monitor,
    options: Mapping[Path, ReadOptions],
) -> list[DataSet]:
    """Read each of one split's files as a data set.

    `options` has the column names that the user gave for some files. The cache knows none, so those files bypass it.
    """
    datasets = []
    for name, path in files.items():
        monitor.task(f"reading {split} data: {name}")
        if path in options:
            datasets.append(read_dataset(path, name, options[path]))
        elif spec.reads_passages_of(split):  # The run needs no questions here, so plain text will do too.
            datasets.append(read_passages(path, name, cache_folder))
        else:
            datasets.append(read_cached(path, name, cache_folder))
    return datasets


def _select_val_part(spec: Spec, val: Sequence[DataSet]) -> list[DataSet]:
    """The part of the val data that the run validates on: its fold, or its held-out share.

    `spec.folds` is the number of cross-validation folds, and `spec.holdout` the share. One of them must be set.
    `spec.group` is the column that names documents, which are never divided.
    """
    if spec.folds:
        return select_fold(val, spec.fold, spec.folds, spec.group)
    assert spec.holdout
    return held_out_part(val, spec.holdout, spec.group)


def _drop_held_out_documents(
    train: Sequence[DataSet], val: Sequence[DataSet], group: str, files: DataFiles, monitor: Monitor
) -> list[DataSet]:
    """The training data without the documents of `val`. `group` is the column that names documents, or "passage"."""
    held_out_keys = {key for dataset in val for key in unit_keys(dataset.examples, group)}
    remaining = []
    for dataset in train:
        is_also_val = files["train"][dataset.name] in files["val"].values()
        # A title means the same document in every file. An id need not, so ids are compared only in the val files.
        keys_are_comparable = is_also_val or group == TITLE
        if not keys_are_comparable:
            remaining.append(dataset)
            continue
        keyed_examples = zip(unit_keys(dataset.examples, group), dataset.examples, strict=True)
        examples = tuple(example for key, example in keyed_examples if key not in held_out_keys)
        filtered = replace(dataset, examples=examples)
        if not is_also_val:  # A file that the user gave for both train and val is meant to lose its val part.
            _warn_of_dropped(dataset, filtered, "question", "on documents that are held out for validation", monitor)
        remaining.append(filtered)
    return remaining


def _drop_scored_passages(
    train: Sequence[DataSet], scored: Sequence[DataSet], monitor: Monitor
) -> tuple[list[DataSet], int]:
    """The training data without its questions on passages of `scored` (val or test data), and how many those were."""
    passage_key = cache(fold_case_and_spaces)
    scored_passages = {passage_key(example.passage) for dataset in scored for example in dataset.examples}
    remaining = []
    dropped_count = 0
    for dataset in train:
        filtered = _without_passages(dataset, lambda passage: passage_key(passage) in scored_passages)
        _warn_of_dropped(dataset, filtered, "question", _ON_SCORED_PASSAGES, monitor)
        dropped_count += len(dataset.examples) - len(filtered.examples)
        remaining.append(filtered)
    if remaining and not any(dataset.examples for dataset in remaining):
        raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)
    return remaining, dropped_count


def _drop_overlapping_passages(train: Sequence[DataSet], scored: Sequence[DataSet], monitor: Monitor) -> list[DataSet]:
    """The training passages that share no long stretch of text with a passage of `scored`, the val and test data."""
    remaining = []
    for dataset in train:
        filtered = _without_shared_text(dataset, scored)
        _warn_of_dropped(dataset, filtered, "passage", "whose text is also in the val or test data", monitor)
        remaining.append(filtered)
    if not any(dataset.examples for dataset in remaining):
        raise InputError(NOTHING_TO_TRAIN_ON, HOLD_OUT_HINT)
    return remaining


def _read_generated_questions(file: Path, scored: Sequence[DataSet], monitor: Monitor) -> DataSet:
    """Read questions that a model generated, without those on text of `scored`, the val and test data.

    The run that generated them may have had other val and test data than this run, so they are filtered again.
    """
    generated = read_cached(file, GENERATED, None)
    filtered = _without_shared_text(generated, scored)
    if not filtered.examples:
        raise InputError(
            "Every generated question is on a passage of the val or test data, so none can be trained on.",
            "Generate questions from other passages.",
        )
    _warn_of_dropped(generated, filtered, "question", _ON_SCORED_PASSAGES, monitor)
    return filtered


def _without_shared_text(dataset: DataSet, scored: Sequence[DataSet]) -> DataSet:
    """The data set without passages that equal, or share a long stretch of text with, a val or test passage.

    `scored` is the val and test data. The passages of its unlabelled questions count too.
    """
    scored_passages = []
    for scored_dataset in scored:
        scored_passages += [example.passage for example in scored_dataset.with_unlabelled().examples]
    held_out_text = HeldOutText(scored_passages)
    return _without_passages(dataset, cache(held_out_text.overlaps))


def _without_passages(dataset: DataSet, should_drop: Callable[[str], bool]) -> DataSet:
    """The data set without the examples whose passage `should_drop` is true for."""
    examples = tuple(example for example in dataset.examples if not should_drop(example.passage))
    return replace(dataset, examples=examples)


def _warn_of_dropped(original: DataSet, filtered: DataSet, noun: str, description: str, monitor: Monitor) -> None:
    """Warn if filtering took examples out of a training data set. `noun` and `description` say what those were."""
    dropped_count = len(original.examples) - len(filtered.examples)
    if dropped_count:
        dropped = format_count(dropped_count, noun)
        monitor.warn(f"train data {original.name}: Training leaves out {dropped} {description}.")


def _distinct_passages(dataset: DataSet) -> DataSet:
    """An unlabelled data set with one example, which has no question, for each passage that is not empty."""
    passages = dict.fromkeys(example.passage for example in dataset.examples if example.passage.strip())
    examples = tuple(Example(id=passage, question="", passage=passage) for passage in passages)
    return DataSet(dataset.name, examples, labelled=False)
