"""A cascade: a small model answers, and passes the questions that it is least confident of to a large one."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from rqa_console.analysis.intervals import Difference, Floats
from rqa_console.analysis.samples import ScoreSample, estimate_contrast
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.workspace.costs import Cost

FOLDS = 5
_SMALL, _LARGE = 0, 1  # The rows of the matrix.
_ROUNDING_ERROR = 1e-9


class CascadePoint(NamedTuple):
    """The cascade's F1 when a share of the questions, in percent, is passed on. The names are keys of `--json`."""

    share_sent: float
    f1: float


class HeldOutCheck(NamedTuple):
    """The cascade when each question's threshold was chosen on other passages or documents."""

    share_sent: float
    f1: float
    difference: Difference
    """The cascade's F1 minus the large model's."""


@dataclass(frozen=True)
class Cascade:
    """A cascade's F1 by the share of questions passed on, and the smallest share that matches the large model."""

    matrix: ScoreMatrix
    points: list[CascadePoint]
    """One for each percent, from the small model alone to the large one alone."""
    match: CascadePoint
    min_confidence: float | None
    """At `match`, questions with a lower confidence are passed on. None if all are."""
    held_out: HeldOutCheck | None
    """None if there are too few passages or documents to hold any out."""

    @property
    def model_costs(self) -> tuple[Cost, Cost]:
        """What a question costs with the small model alone, and with the large one."""
        small, large = (
            Cost.mean([part.cost for seed in method.seeds for part in seed.parts(seed.main_split)])
            for method in self.matrix.methods
        )
        return small, large

    def cost_at(self, share_sent: float) -> Cost:
        """The mean cost of a question, if the small model reads all, and this percentage is passed on."""
        parts: list[float | None] = []
        for small, large in zip(*self.model_costs, strict=True):
            if small is None or large is None:
                parts.append(None)
            else:
                parts.append(small + large * share_sent / 100)
        return Cost(*parts)

    @classmethod
    def of(cls, matrix: ScoreMatrix) -> "Cascade":
        """The cascade from a matrix's first row to its second. Each seed of the first uses its own confidences."""
        small = matrix.sample(_SMALL).values  # (seeds, questions)
        large = np.broadcast_to(matrix.sample(_LARGE).values.mean(axis=0), small.shape)
        confidence = _confidences(matrix)
        curve = _Curve.of(confidence, small, large)
        # Between two thresholds the confidences tie, so the F1 is that of passing on a random part of them.
        percents = np.arange(101.0)
        points = list(map(CascadePoint, percents.tolist(), np.interp(percents, curve.shares, curve.f1).tolist()))

        index = curve.first_match
        match = CascadePoint(float(curve.shares[index]), float(curve.f1[index]))
        threshold = float(curve.thresholds[index])
        held_out = None if matrix.clusters.shortage else _cross_validate(matrix, confidence, small, large)
        return cls(matrix, points, match, threshold if np.isfinite(threshold) else None, held_out)


class _Curve(NamedTuple):
    """For each distinct threshold, from the lowest up: the percentage of confidences below it, and the F1."""

    thresholds: Floats
    shares: Floats
    f1: Floats

    @classmethod
    def of(cls, confidence: Floats, small: Floats, large: Floats) -> "_Curve":
        """The arguments have an entry for each seed and question: the small model's confidence, and both F1 scores."""
        order = np.argsort(confidence, axis=None, kind="stable")
        distinct, counts_below = np.unique(confidence.ravel()[order], return_index=True)
        counts_below = np.append(counts_below, confidence.size)
        gains = np.concatenate([[0.0], np.cumsum((large - small).ravel()[order])])
        f1 = small.mean() + gains[counts_below] / confidence.size
        # The first passes nothing on, even of other questions, whose confidences may be lower than any of these.
        thresholds = np.concatenate([[min(distinct[0], 0.0)], distinct[1:], [np.inf]])
        return cls(thresholds, 100 * counts_below / confidence.size, f1)

    @property
    def first_match(self) -> int:
        """The index of the lowest threshold whose F1 is at least the large model's, which is the last F1."""
        return int(np.argmax(self.f1 >= self.f1[-1] - _ROUNDING_ERROR))


def _confidences(matrix: ScoreMatrix) -> Floats:
    """The small model's confidence, shaped (seeds, questions). An abstention or a gap that has none counts as 0."""
    confidence = matrix.by_seed(_SMALL, lambda scores: np.nan_to_num(scores.confidence))
    lacks_one = matrix.by_seed(_SMALL, lambda scores: np.isnan(scores.confidence) & scores.has_text)
    if lacks_one.any() or not confidence.any():
        run = matrix.methods[_SMALL].runs[0]
        raise InputError(
            f"{run.title} lacks confidences, so it cannot choose which questions to pass on.",
            "Name the small model first. A span reader has them, and `rqa score` takes --confidence-column.",
        )
    return confidence


def _cross_validate(matrix: ScoreMatrix, confidence: Floats, small: Floats, large: Floats) -> HeldOutCheck:
    """Apply to each fold of the passages or documents the threshold that the other folds choose."""
    cluster_keys, _ = matrix.cluster_keys
    shuffled_keys = sorted(set(cluster_keys), key=lambda key: hashlib.sha256(key.encode()).digest())
    fold_by_key = {key: index % FOLDS for index, key in enumerate(shuffled_keys)}
    folds = np.array([fold_by_key[key] for key in cluster_keys])

    is_sent = np.zeros(small.shape, dtype=bool)
    for fold in range(FOLDS):
        others = folds != fold
        curve = _Curve.of(confidence[:, others], small[:, others], large[:, others])
        is_sent[:, ~others] = confidence[:, ~others] < curve.thresholds[curve.first_match]

    sample = ScoreSample(np.where(is_sent, large, small), np.ones(small.shape), matrix.sample(_SMALL).training)
    contrast = estimate_contrast(sample, matrix.sample(_LARGE), matrix.clusters)
    return HeldOutCheck(100 * float(is_sent.mean()), sample.mean, contrast.estimate.difference)
