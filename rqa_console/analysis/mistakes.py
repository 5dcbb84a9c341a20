"""Counting wrong answers by kind, and splitting a difference in F1 by kind and by slice."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from engine.evaluation.metric_registry import F1
from engine.evaluation.mistakes import KINDS
from rqa_console.analysis.intervals import Floats
from rqa_console.analysis.samples import ScoreSample, contrast, contrast_of_seeds
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.analysis.slices import slicings
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

KIND = "kind of mistake"
_MAX_GROUPS = 50


class Reason(TypedDict):
    """The part of a difference in F1 that comes from one kind of mistake, or from one slice."""

    by: str
    group: str
    before: float
    after: float
    """For a kind, how many questions each side got wrong so. For a slice, how many it has."""
    delta_f1: float
    delta_f1_low: float
    delta_f1_high: float


def mistakes(answers: Sequence[Answer]) -> dict[str, int]:
    counts = Counter(answer.mistake for answer in answers)
    return {kind: counts[kind] for kind in KINDS if counts[kind]}


def too_long_to_match(run: Run, answers: Sequence[Answer]) -> int:
    """How many questions have only gold answers that are longer than the run may predict."""
    longest = run.spec.get("max_answer_length")
    return sum((answer.gold_tokens or 0) > longest for answer in answers) if longest else 0


def reasons(matrix: ScoreMatrix, row: int, columns: Sequence[str] = ()) -> list[Reason]:
    """Split a row's difference from the first.

    The parts of one `by` add up to the difference. Their intervals have the same kinds of noise as its own.
    """
    old, new = matrix.sample(0), matrix.sample(row)
    is_same_method = matrix.methods[0].first.method_key == matrix.methods[row].first.method_key

    def reason(by: str, group: str, counts: Sequence[float], old_values: Floats, new_values: Floats) -> Reason:
        samples = ScoreSample(new_values, new.weights, new.training), ScoreSample(old_values, old.weights, old.training)
        if is_same_method:
            means = [mean for sample in samples for mean in sample.seed_means]
            found = contrast_of_seeds(*samples, matrix.clusters, means)
        else:
            found = contrast(*samples, matrix.clusters)
        delta, low, high, _ = found.estimate.difference
        return Reason(
            by=by, group=group, before=counts[0], after=counts[1], delta_f1=delta, delta_f1_low=low, delta_f1_high=high
        )

    found = []
    for number, kind in enumerate(KINDS):
        (old_count, old_loss), (new_count, new_loss) = _of_kind(matrix, 0, number), _of_kind(matrix, row, number)
        if old_count or new_count:
            found.append(reason(KIND, kind, [old_count, new_count], -old_loss, -new_loss))

    questions = matrix.questions_with_columns if columns else matrix.questions
    for way, slicing in slicings(questions, columns, also_datasets=True).items():
        sizes = slicing.sizes
        if not columns and np.count_nonzero(sizes) == 1:
            continue
        largest = np.argsort(-sizes, kind="stable")[:_MAX_GROUPS]
        for place in sorted(largest[sizes[largest] > 0]):
            is_in = slicing.of_question == place
            counts = [float(sizes[place])] * 2
            found.append(reason(way, slicing.groups[place], counts, old.values * is_in, new.values * is_in))
    return found


def _of_kind(matrix: ScoreMatrix, row: int, kind: int) -> tuple[float, Floats]:
    """How many mistakes of a kind a row makes with one seed, and the F1 lost to them, shaped (seeds, questions)."""
    made = matrix.by_seed(row, lambda part: part.mistakes == kind)
    lost = matrix.by_seed(row, lambda part: (part.mistakes == kind) * (100 - part.metrics[F1.name][0]))
    return float(made.sum(axis=1).mean()), lost
