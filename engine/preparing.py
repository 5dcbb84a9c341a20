"""Cutting a run's examples into windows, and warning about those that do not fit. This module loads no torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from engine.augment import Augmented, Augmenter
from engine.augment.probes import apply_probe
from engine.data.cutting import WindowCutter
from engine.data.examples import DataSet, Example
from engine.data.exposure import Exposure
from engine.data.overlap import OVERLAP_NOTICE
from engine.data.scripts import mostly_unspaced
from engine.data.selection import SelectedData
from engine.data.windows import Windows
from engine.display import format_count
from engine.evaluation.languages import language_problem
from engine.file_cache import document_cache
from engine.monitor import Monitor
from engine.retrieval.top_windows import PassageCollection, keep_top_windows, keep_training_windows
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
        collection = None
        if spec.collection:
            cache = document_cache(cutter.cache) if cutter.cache else None
            collection = PassageCollection(selection.collections[split], cache)
        for dataset in getattr(selection, split):
            marked = replace(dataset, examples=exposure.marked(dataset.examples))
            windows = _cut_scored_data(spec, split, marked, cutter, collection, monitor)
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
    if spec.answers == "all":
        windows = windows.with_all_answers()
    problems += windows.question_problems()
    unusable = windows.answers_in_no_window()
    if unusable:
        problems.append(
            f"Questions whose answer fits in no window are not trained on ({unusable:,} in all). "
            "Raise --max-length or --overlap."
        )
    _warn_about("train", dataset, problems, monitor)
    if spec.top_windows and not spec.reads_passages_only:
        return keep_training_windows(windows, spec.top_windows, monitor.task(f"ranking train windows: {name}"))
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
    spec: ReaderSpec,
    split: str,
    dataset: DataSet,
    cutter: WindowCutter,
    collection: PassageCollection | None,
    monitor: Monitor,
) -> Windows | None:
    """Cut a val or test data set into windows, and warn about any problems.

    If the run has a probe, a robustness test such as adding typos, that changes the examples first. Returns None if it
    applies to none of them. With a `collection`, the windows come from all of its documents.
    """
    name = dataset.name
    examples = dataset.examples
    probe = getattr(spec, "probe", None)
    if probe:
        examples = tuple(apply_probe(probe, examples, spec.seed))
        if not examples:
            monitor.warn(f"{split} data {name}: The probe {probe} applies to no question, so this data is not scored.")
            return None

    answers_are_parts = spec.answers == "all"
    if collection:
        monitor.task(f"searching the documents: {name}")
        windows = collection.top_windows(examples, cutter, spec.top_windows, answers_are_parts, name)
        problems = _collection_problems(examples)
    else:
        windows = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"), name)
        if spec.top_windows:
            progress = monitor.task(f"ranking {split} windows: {name}")
            windows = keep_top_windows(windows, spec.top_windows, answers_are_parts, progress)
        problems = []
    if answers_are_parts:
        windows = windows.with_all_answers()
    problems += windows.question_problems()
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


def _collection_problems(examples: Sequence[Example]) -> list[str]:
    """A warning about the questions that make sense only beside their own passage, or an empty list."""
    passages_by_question: dict[str, set[str]] = {}
    for example in examples:
        passages_by_question.setdefault(example.question, set()).add(example.passage)
    count = sum(len(passages_by_question[example.question]) > 1 for example in examples)
    if not count:
        return []
    return [
        f"The data asks {format_count(count, 'question')} of several documents. In a collection, nothing says which "
        "document such a question is about, so its score is too low."
    ]


def _warn_about(split: str, dataset: DataSet, problems: list[str], monitor: Monitor) -> None:
    """Warn about the problems found while reading the data set's file, and then about the given ones."""
    for problem in dataset.describe_problems():
        monitor.warn(f"{split} data {problem}")
    for problem in problems:
        monitor.warn(f"{split} data {dataset.name}: {problem}")
