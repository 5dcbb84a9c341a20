"""From a run's files to its windows, as its spec asks for them. No torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from engine.augment.probes import probed
from engine.data.examples import DataSet, Example
from engine.data.folds import fold_of
from engine.data.io.example_cache import read_cached
from engine.data.io.passages import read_passages
from engine.data.overlap import FLATTERS, Contents, HeldPassages, squeezed
from engine.data.scripts import mostly_unspaced
from engine.data.windows import WindowCutter, Windows
from engine.errors import InputError
from engine.evaluation.languages import language_problem
from engine.monitor import Monitor
from engine.run_files import GENERATED
from engine.spec import SPLITS, Spec


class Splits(NamedTuple):
    train: dict[str, Windows]
    val: dict[str, Windows]
    test: dict[str, Windows]


def prepare(
    spec: Spec,
    files: Mapping[str, Mapping[str, Path]],
    cutter: WindowCutter,
    monitor: Monitor,
    generated: Path | None = None,
) -> Splits:
    """`generated` is a file of generated questions, which joins the training data."""

    def read(split: str) -> Iterator[DataSet]:
        for name, path in files.get(split, {}).items():
            monitor.task(f"reading {split} data: {name}")
            yield (read_passages if spec.reads_passages_of(split) else read_cached)(path, name, cutter.cache)

    train, val, test = (list(read(split)) for split in SPLITS)
    if spec.folds:
        val = fold_of(val, spec.fold, spec.folds)
    if spec.reads_passages_only:
        train = list(map(_passages_alone, _without_passages_of([*val, *test], map(DataSet.with_left_out, train))))
    else:
        train = train if spec.needs_answers("train") else list(map(DataSet.with_unlabelled, train))
        train = _without_passages_of(val, train) if spec.folds else train
    if generated:
        train += _generated(generated, [*val, *test], monitor)
    if not spec.is_scored:
        train, val, test = [_apart_from([*val, *test], dataset) for dataset in train], [], []
    splits = Splits({}, {}, {})
    for split, datasets, cut in zip(SPLITS, (train, val, test), splits, strict=True):
        for dataset in datasets:
            used = dataset.limited(spec.limit).limited(spec.shots_of(split), spec.seed)
            if (windows := _cut(spec, split, used, cutter, monitor)) is not None:
                cut[dataset.name] = windows
    for problem in _overlaps(splits):
        monitor.warn(problem)
    return splits


def _without_passages_of(scored: Sequence[DataSet], train: Iterable[DataSet]) -> list[DataSet]:
    key = cache(squeezed)
    held = {key(example.passage) for dataset in scored for example in dataset.examples}
    left = [replace(d, examples=tuple(e for e in d.examples if key(e.passage) not in held)) for d in train]
    if left and not any(dataset.examples for dataset in left):
        raise InputError("Every training passage is also in the val or test data, so there is nothing to train on.")
    return left


def _generated(file: Path, scored: Sequence[DataSet], monitor: Monitor) -> list[DataSet]:
    """The run that wrote them may have been told of other val and test data than this one has."""
    whole = read_cached(file, GENERATED, None)
    if not (left := _apart_from(scored, whole)).examples:
        raise InputError("Every generated question is on a passage of the val or test data.")
    if dropped := len(whole.examples) - len(left.examples):
        monitor.warn(f"train data {GENERATED}: questions on passages of the val or test data, left out: {dropped:,}")
    return [left]


def _apart_from(scored: Sequence[DataSet], dataset: DataSet) -> DataSet:
    held = HeldPassages(example.passage for one in scored for example in one.with_left_out().examples)
    is_held = cache(held.overlaps)
    return replace(dataset, examples=tuple(example for example in dataset.examples if not is_held(example.passage)))


def _passages_alone(dataset: DataSet) -> DataSet:
    passages = dict.fromkeys(example.passage for example in dataset.examples if example.passage.strip())
    return DataSet(dataset.name, tuple(Example(text, "", text) for text in passages), labelled=False)


def _cut(spec: Spec, split: str, dataset: DataSet, cutter: WindowCutter, monitor: Monitor) -> Windows | None:
    name, examples, problems = dataset.name, dataset.examples, dataset.problems()
    if split == "train" and spec.augmenter:
        augmented = spec.augmenter.augment(examples, monitor.task(f"augmenting train data: {name}"))
        examples = augmented.examples
        problems += [f"{name}: {problem}" for problem in augmented.problems]
        if len(examples) == len(dataset.examples) and spec.augmenter.probes and spec.augmenter.n_aug:
            problems.append(f"{name}: {spec.augmenter.operations} applies to no question, and adds nothing")
    if (probe := getattr(spec, "probe", None)) and not (examples := tuple(probed(probe, examples, spec.seed))):
        monitor.warn(f"{split} data {name}: the probe {probe} applies to no question")
        return None
    windows = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"), name)
    # A probe may leave out every unanswerable question, and the model must still be as free to abstain as it was.
    windows.has_unanswerable |= bool(probe and dataset.unanswerable)
    if count := windows.cut_questions():
        problems.append(f"{name}: questions cut to {windows.question_cap} tokens: {count:,}")
    if split == "train" and (count := windows.answers_in_no_window()):
        problems.append(
            f"{name}: questions whose answer fits no window, not trained on (raise max_length or overlap): {count:,}"
        )
    if split != "train" and (count := int((windows.answer_lengths() > spec.max_answer_length).sum())):
        problems.append(
            f"{name}: answers too long to predict with max_answer_length={spec.max_answer_length}: "
            f"{count:,} of {len(examples):,}"
        )
    if split != "train" and (problem := language_problem((example.passage for example in examples), spec.language)):
        problems.append(f"{name}: {problem}")
    if (
        split == "train"
        and spec.augmenter
        and spec.augmenter.is_for_english
        and mostly_unspaced(e.passage for e in examples)
    ):
        problems.append(f"{name}: sr, ri and edit_words are for English only, and leave this text as it is")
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
                    f"{split} data {name} {FLATTERS}. "
                    f"Shared passages: {shared.passages:,}; shared questions: {shared.questions:,}"
                )
