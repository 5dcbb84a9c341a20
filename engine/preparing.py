"""From a run's examples to its windows, with a warning for whatever does not fit them. No torch."""

from dataclasses import replace
from typing import NamedTuple

from engine.augment.probes import probed
from engine.data.examples import DataSet
from engine.data.exposure import Exposure
from engine.data.overlap import FLATTERS
from engine.data.scripts import mostly_unspaced
from engine.data.selection import SelectedData
from engine.data.windows import WindowCutter, Windows
from engine.evaluation.languages import language_problem
from engine.monitor import Monitor
from engine.spec import ReaderSpec, SupervisedSpec


class Splits(NamedTuple):
    """A run's windows, by data set name."""

    train: dict[str, Windows]
    val: dict[str, Windows]
    test: dict[str, Windows]


def prepare(
    spec: ReaderSpec, selection: SelectedData, exposure: Exposure, cutter: WindowCutter, monitor: Monitor
) -> Splits:
    """Cut the selected examples into windows. `exposure` says which scored questions the weights have met."""
    splits = Splits({}, {}, {})
    for dataset in selection.train:
        splits.train[dataset.name] = _training_windows(spec, dataset, cutter, monitor)
    for split in ("val", "test"):
        for dataset in getattr(selection, split):
            marked = replace(dataset, examples=exposure.marked(dataset.examples))
            windows = _scored_windows(spec, split, marked, cutter, monitor)
            if windows is not None:
                getattr(splits, split)[dataset.name] = windows
    return splits


def _training_windows(spec: ReaderSpec, dataset: DataSet, cutter: WindowCutter, monitor: Monitor) -> Windows:
    name = dataset.name
    examples = dataset.examples
    problems = []
    copies = {}
    augmenter = spec.augmenter
    if augmenter:
        augmented = augmenter.augment(examples, monitor.task(f"augmenting train data: {name}"))
        examples = augmented.examples
        problems += augmented.problems
        if not augmented.copies and augmenter.probes and augmenter.n_aug:
            problems.append(f"{augmenter.operations} applies to no question, and adds nothing")
        if augmenter.is_for_english and mostly_unspaced(example.passage for example in examples):
            problems.append("sr, ri and edit_words are for English only, and leave this text as it is")
        if isinstance(spec, SupervisedSpec) and not spec.append_copies:
            copies = augmented.copies

    windows = cutter.cut(examples, monitor.task(f"tokenizing train data: {name}"), name)
    windows.copies = copies
    problems += windows.question_problems()
    unfitting = windows.answers_in_no_window()
    if unfitting:
        problems.append(
            f"questions whose answer fits no window, not trained on (raise max_length or overlap): {unfitting:,}"
        )
    _report("train", dataset, problems, monitor)
    return windows


def _scored_windows(
    spec: ReaderSpec, split: str, dataset: DataSet, cutter: WindowCutter, monitor: Monitor
) -> Windows | None:
    """None if the run's probe applies to none of the questions."""
    name = dataset.name
    examples = dataset.examples
    probe = getattr(spec, "probe", None)
    if probe:
        examples = tuple(probed(probe, examples, spec.seed))
        if not examples:
            monitor.warn(f"{split} data {name}: the probe {probe} applies to no question")
            return None

    windows = cutter.cut(examples, monitor.task(f"tokenizing {split} data: {name}"), name)
    problems = windows.question_problems()
    too_long = sum(length > spec.max_answer_length for length in windows.shortest_answer_lengths())
    if too_long:
        problems.append(
            f"answers too long to predict with max_answer_length={spec.max_answer_length}: "
            f"{too_long:,} of {len(examples):,}"
        )
    wrong_rule = language_problem((example.passage for example in examples), spec.language)
    if wrong_rule:
        problems.append(wrong_rule)
    _report(split, dataset, problems, monitor)

    trained_on = sum(example.trained_on for example in examples)
    if trained_on:
        monitor.warn(f"{split} data {name} {FLATTERS}. Questions on passages that were trained on: {trained_on:,}")
    return windows


def _report(split: str, dataset: DataSet, problems: list[str], monitor: Monitor) -> None:
    """Warn of what was wrong in the data set's file, and then of `problems`."""
    for problem in dataset.problems():
        monitor.warn(f"{split} data {problem}")
    for problem in problems:
        monitor.warn(f"{split} data {dataset.name}: {problem}")
