"""Cutting a run's examples into windows, and warning about those that do not fit. This module loads no torch."""

from dataclasses import replace
from typing import NamedTuple

from engine.augment import Augmented, Augmenter
from engine.augment.probes import apply_probe
from engine.data.examples import DataSet
from engine.data.exposure import Exposure
from engine.data.overlap import OVERLAP_NOTICE
from engine.data.scripts import mostly_unspaced
from engine.data.selection import SelectedData
from engine.data.windows import WindowCutter, Windows
from engine.evaluation.languages import language_problem
from engine.monitor import Monitor
from engine.spec import ReaderSpec, SupervisedSpec


class Splits(NamedTuple):
    """A run's windows for each split, by data set name."""

    train: dict[str, Windows]
    val: dict[str, Windows]
    test: dict[str, Windows]


def prepare(
    spec: ReaderSpec, selection: SelectedData, exposure: Exposure, cutter: WindowCutter, monitor: Monitor
) -> Splits:
    """Cut the selected examples of every split into windows, the pieces that the model sees at once.

    `exposure` records the data that the weights were trained or selected on. Val and test examples that are in it are
    flagged, since their scores are optimistic.
    """
    splits = Splits({}, {}, {})
    for dataset in selection.train:
        splits.train[dataset.name] = _cut_training_data(spec, dataset, cutter, monitor)
    for split in ("val", "test"):
        for dataset in getattr(selection, split):
            marked = replace(dataset, examples=exposure.marked(dataset.examples))
            windows = _cut_scored_data(spec, split, marked, cutter, monitor)
            if windows is not None:
                getattr(splits, split)[dataset.name] = windows
    return splits


def _cut_training_data(spec: ReaderSpec, dataset: DataSet, cutter: WindowCutter, monitor: Monitor) -> Windows:
    """Augment a training data set if the spec asks for it, cut it into windows, and warn about any problems."""
    name = dataset.name
    examples = dataset.examples
    problems = []
    copies = {}
    augmenter = spec.augmenter
    if augmenter:
        augmented = augmenter.augment(examples, monitor.task(f"augmenting train data: {name}"))
        examples = augmented.examples
        problems += _augmentation_problems(augmenter, augmented)
        if isinstance(spec, SupervisedSpec) and not spec.append_copies:
            copies = augmented.copies  # An epoch then draws one version of each example.

    windows = cutter.cut(examples, monitor.task(f"tokenizing train data: {name}"), name)
    windows.copies = copies
    problems += windows.question_problems()
    unusable = windows.answers_in_no_window()
    if unusable:
        problems.append(
            f"Questions whose answer fits in no window are not trained on ({unusable:,} in all). "
            "Raise --max-length or --overlap."
        )
    _warn_about("train", dataset, problems, monitor)
    return windows


def _augmentation_problems(augmenter: Augmenter, augmented: Augmented) -> list[str]:
    """Describe the ways in which augmenting a data set did less than the user would expect."""
    problems = augmented.problems
    # A probe is a robustness test's edit, such as changing names. It makes no copy of an example that it cannot change.
    copies_were_requested = augmenter.n_aug > 0
    if augmenter.probes and copies_were_requested and not augmented.copies:
        problems.append(f"The augmentation {augmenter.operations} applies to no question, so it adds nothing.")
    if augmenter.is_for_english and mostly_unspaced(example.passage for example in augmented.examples):
        problems.append(
            "Synonyms (sr, ri) and edit_words are for English only, and leave this text as it is. "
            "Use rs or rd, which swap or delete words at random."
        )
    return problems


def _cut_scored_data(
    spec: ReaderSpec, split: str, dataset: DataSet, cutter: WindowCutter, monitor: Monitor
) -> Windows | None:
    """Cut a val or test data set into windows, and warn about any problems.

    If the run has a probe, a robustness test such as adding typos, that changes the examples first. Returns None if it
    applies to none of them.
    """
    name = dataset.name
    examples = dataset.examples
    probe = getattr(spec, "probe", None)
    if probe:
        examples = tuple(apply_probe(probe, examples, spec.seed))
        if not examples:
            monitor.warn(f"{split} data {name}: The probe {probe} applies to no question, so this data is not scored.")
            return None

    windows = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"), name)
    problems = windows.question_problems()
    too_long = sum(length > spec.max_answer_length for length in windows.shortest_answer_lengths())
    if too_long:
        problems.append(
            f"{too_long:,} of {len(examples):,} answers are too long to predict with "
            f"max_answer_length={spec.max_answer_length}. Raise --max-answer-length."
        )
    wrong_language = language_problem((example.passage for example in examples), spec.language)
    if wrong_language:
        problems.append(f"{wrong_language}.")
    _warn_about(split, dataset, problems, monitor)

    trained_on = sum(example.trained_on for example in examples)
    if trained_on:  # Reports recognize this warning by `OVERLAP_NOTICE`: "overlaps the training data".
        monitor.warn(
            f"{split} data {name} {OVERLAP_NOTICE}. Questions on passages that were trained on: {trained_on:,}"
        )
    return windows


def _warn_about(split: str, dataset: DataSet, problems: list[str], monitor: Monitor) -> None:
    """Warn about the problems found while reading the data set's file, and then about the given ones."""
    for problem in dataset.describe_problems():
        monitor.warn(f"{split} data {problem}")
    for problem in problems:
        monitor.warn(f"{split} data {dataset.name}: {problem}")
