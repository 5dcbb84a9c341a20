"""Counting wrong answers by kind, and splitting a difference in F1 by kind and by slice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from engine.evaluation.metric_registry import F1
from engine.evaluation.mistakes import KINDS
from rqa_console.analysis.intervals import Difference, Floats
from rqa_console.analysis.run_scores import SplitScores
from rqa_console.analysis.samples import contrast_within_method, estimate_contrast
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.analysis.slices import slicings
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

KIND = "kind of mistake"
_MAX_GROUPS_PER_SLICING = 50


class Reason(TypedDict):
    """What one kind of mistake, or one slice of the questions, contributes to a difference in F1."""

    by: str
    group: str
    before: float
    """For a kind of mistake, how many the reference made. For a slice, its number of questions."""
    after: float
    """For a kind of mistake, how many the other method made. For a slice, its number of questions."""
    delta_f1: float
    delta_f1_low: float
    delta_f1_high: float


def count_mistakes(answers: Sequence[Answer]) -> dict[str, int]:
    """The number of wrong answers of each kind that occurs, in the order of `KINDS`."""
    counts = Counter(answer.mistake for answer in answers)
    return {kind: counts[kind] for kind in KINDS if counts[kind]}


def too_long_to_match(run: Run, answers: Sequence[Answer]) -> int:
    """How many questions have only gold answers that are longer than the run may predict."""
    max_length = run.spec.get("max_answer_length")
    if not max_length:
        return 0
    return sum((answer.gold_tokens or 0) > max_length for answer in answers)


def split_difference(matrix: ScoreMatrix, row: int, columns: Sequence[str] = ()) -> list[Reason]:
    """Split a row's difference in F1 from the first row, by kind of mistake and by slice.

    A result's `by` names a way to split, such as "question word". The results of one way add up to the difference.
    A slice is a group of questions. They are grouped by the data's `columns`, if any are given.
    """
    return _contributions_by_mistake(matrix, row) + _contributions_by_slice(matrix, row, columns)


def _contributions_by_mistake(matrix: ScoreMatrix, row: int) -> list[Reason]:
    """What each kind of mistake contributes to a row's difference in F1 from the first row."""
    contributions = []
    for kind_index, kind in enumerate(KINDS):
        count_before, lost_before = _count_and_f1_lost(matrix, 0, kind_index)
        count_after, lost_after = _count_and_f1_lost(matrix, row, kind_index)
        if count_before or count_after:
            # The losses are negated, so that losing less F1 than the first row counts as a gain.
            difference = _partial_difference(matrix, row, -lost_before, -lost_after)
            contributions.append(_contribution(KIND, kind, count_before, count_after, difference))
    return contributions


def _contributions_by_slice(matrix: ScoreMatrix, row: int, columns: Sequence[str]) -> list[Reason]:
    """What each group of questions, such as those that ask "who", contributes to a row's F1 minus the first row's.

    The groups are by the data's `columns`, if any are given. Where there are very many, only the largest are returned.
    """
    f1_before = matrix.sample(0).values
    f1_after = matrix.sample(row).values
    questions = matrix.questions_with_columns if columns else matrix.questions
    contributions = []
    for sliced_by, slicing in slicings(questions, columns, also_datasets=True).items():
        sizes = slicing.sizes
        if not columns and np.count_nonzero(sizes) == 1:  # A single group explains nothing.
            continue
        largest_groups = np.argsort(-sizes, kind="stable")[:_MAX_GROUPS_PER_SLICING]
        for group in sorted(largest_groups):
            size = float(sizes[group])
            if size:
                in_group = slicing.labels == group
                difference = _partial_difference(matrix, row, f1_before * in_group, f1_after * in_group)
                group_name = slicing.groups[group]
                # Both methods have the same questions, so the group's size is the same before and after.
                contributions.append(_contribution(sliced_by, group_name, size, size, difference))
    return contributions


def _count_and_f1_lost(matrix: ScoreMatrix, row: int, kind_index: int) -> tuple[float, Floats]:
    """How many mistakes of a kind a row makes per seed, and the F1 lost to them, shaped (seeds, questions)."""

    def is_of_kind(scores: SplitScores) -> np.ndarray:
        return np.asarray(scores.mistakes == kind_index)

    def f1_lost(scores: SplitScores) -> np.ndarray:
        f1, _ = scores.metrics[F1.name]
        return np.asarray(is_of_kind(scores) * (100 - f1))

    counts_by_seed = matrix.by_seed(row, is_of_kind).sum(axis=1)
    return float(counts_by_seed.mean()), matrix.by_seed(row, f1_lost)


def _partial_difference(matrix: ScoreMatrix, row: int, values_before: Floats, values_after: Floats) -> Difference:
    """The difference between the method in `row` and the first method, in one component of their F1.

    A component is, say, the F1 earned on "who" questions. `values_before` has it for the first method, and
    `values_after` for the other, shaped (seeds, questions).
    The interval has the same sources of variance as that of the whole difference.
    """
    before = replace(matrix.sample(0), values=values_before)
    after = replace(matrix.sample(row), values=values_after)
    differ_only_in_seed = (
        matrix.methods[0].first_run_scores.method_key == matrix.methods[row].first_run_scores.method_key
    )
    if differ_only_in_seed:
        seed_means = [*after.seed_means, *before.seed_means]
        return contrast_within_method(after, before, matrix.clusters, seed_means).estimate.difference
    return estimate_contrast(after, before, matrix.clusters).estimate.difference


def _contribution(by: str, group: str, before: float, after: float, difference: Difference) -> Reason:
    delta, low, high, _ = difference
    return Reason(by=by, group=group, before=before, after=after, delta_f1=delta, delta_f1_low=low, delta_f1_high=high)
