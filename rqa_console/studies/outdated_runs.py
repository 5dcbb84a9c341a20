"""Finding finished runs that a study must not reuse, because an earlier release read or scored their data differently.

Nothing here knows what any release got wrong. What a run stored is compared with what the same files give now. A run
stores only the questions that it was scored on, so a file that it only trained on cannot be checked.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from engine.data.examples import Example, content_keys
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import READER_VERSION
from engine.errors import InputError
from engine.evaluation.set_metrics import grade_prediction
from engine.events import Answered, AnsweredQuestion
from engine.systems.base import Prediction
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace.folder_scan import FolderScan
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder

_FIELDS_THAT_SELECT_QUESTIONS = ("limit", "folds", "holdout", "probe")
"""A run that sets one of these may be scored on only some of a file's questions."""


class _GoldLabels(NamedTuple):
    """The questions of one data set with their gold answers, in a form that can be compared."""

    question_hashes: set[str]
    """For each question, a hash of its passage, its text and its gold answers."""
    spans: set[tuple[str, int, int]]
    """For each gold answer that is located in its passage, the question's hash and the answer's start and end."""

    def is_subset_of(self, other: "_GoldLabels") -> bool:
        return self.question_hashes <= other.question_hashes and self.spans <= other.spans


def find_outdated_fingerprints(workspace: Workspace, catalog: Catalog, on_task: Callable[[str], None]) -> set[str]:
    """Find the finished runs on the catalog's files whose gold answers or scores would differ in this release.

    Returns their fingerprints, which are the hashes by which a study would otherwise find and reuse them.
    """
    files_by_hash = {file.sha256: file for files in catalog.files.values() for file in files}

    @cache
    def current_labels(sha256: str) -> _GoldLabels:
        file = files_by_hash[sha256]
        try:
            dataset = read_cached(workspace.root / file.path, file.name, workspace.cache)
        except InputError:
            # This release refuses the file's questions, and the study can use only its passages. With no labels to
            # match, a run that was scored on it counts as outdated.
            return _labels_of_examples([])
        return _labels_of_examples(dataset.examples)

    scan = FolderScan(workspace)
    scan.refresh()
    outdated = set()
    for run in scan.having("done"):
        if run.record.reader_version == READER_VERSION:  # Its data files were parsed as they are today.
            continue
        hashes = {file.sha256 for files in run.record.data.values() for file in files}
        if not hashes <= files_by_hash.keys():  # The study has no run on this data.
            continue
        on_task("checking the runs of an earlier release")
        if _is_outdated(run, current_labels):
            outdated.add(run.record.fingerprint)
    return outdated


def _is_outdated(run: RunFolder, current_labels: Callable[[str], _GoldLabels]) -> bool:
    """Whether a run's stored scores or gold answers differ from today's. `current_labels` takes a file's hash."""
    spec = run.record.spec
    events_by_dataset = defaultdict(list)
    for event in run.final_answers():
        if not all(_has_current_scores(question, spec.get("language")) for question in event.questions):
            return True
        events_by_dataset[event.split, event.dataset].append(event)

    scored_every_question = not any(spec.get(field) for field in _FIELDS_THAT_SELECT_QUESTIONS)
    for split, files in run.record.data.items():
        for file in files:
            if (split, file.name) not in events_by_dataset:
                continue
            stored = _stored_labels(events_by_dataset[split, file.name])
            current = current_labels(file.sha256)
            agrees = stored == current if scored_every_question else stored.is_subset_of(current)
            if not agrees:
                return True
    return False


def _has_current_scores(question: AnsweredQuestion, language: str | None) -> bool:
    """Whether grading a question's stored predictions again gives their stored F1 and EM."""
    for prediction in question["predictions"].values():
        if prediction.get("missing"):
            continue
        f1, em = grade_prediction(Prediction.from_stored(prediction), question["answers"], language)
        if not math.isclose(f1, prediction["f1"]) or em != prediction["em"]:
            return False
    return True


def _stored_labels(events: Sequence[Answered]) -> _GoldLabels:
    """The gold labels that a run stored with its answers."""
    labels = _GoldLabels(set(), set())
    for event in events:
        for question in event.questions:
            # A robustness probe edits the question or its passage, so only the original's hash can be compared.
            if question.get("original"):
                _, question_hash = question["original"]
            else:
                _, question_hash = content_keys(event.passage, question["question"], question["answers"])
                labels.spans.update((question_hash, start, end) for start, end in question["spans"])
            labels.question_hashes.add(question_hash)
    return labels


def _labels_of_examples(examples: Sequence[Example]) -> _GoldLabels:
    """A hash of each example's passage, question and gold answers, and the positions of those answers."""
    labels = _GoldLabels(set(), set())
    for example in examples:
        _, question_hash = content_keys(example.passage, example.question, example.answers)
        labels.question_hashes.add(question_hash)
        labels.spans.update((question_hash, start, end) for start, end in example.spans)
    return labels
