"""A method's scores by seed and question, and the difference between two such samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lcm
from typing import NamedTuple, Self

import numpy as np

from rqa_console.analysis.intervals import Estimate, Floats, Ints, Noise, cluster_noise

MIN_SEEDS = 3
"""With fewer, nothing can be said of what training again would give."""
MIN_PASSAGES = 20
MIN_CLUSTERS = 5

Training = frozenset[str]
"""The fingerprints of the training runs that a model comes from. It is empty if rqa did not train it."""


class Clusters(NamedTuple):
    """The groups of questions that are independent of each other."""

    of_question: Ints
    noun: str
    """`document` or `passage`."""
    passages: int

    @classmethod
    def of(cls, keys: Sequence[str], noun: str = "passage", passages: int | None = None) -> "Clusters":
        """From a key for each question, equal for those that belong together."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        of_question = np.array([numbers[key] for key in keys], dtype=np.intp)
        return cls(of_question, noun, len(numbers) if passages is None else passages)

    @property
    def size(self) -> int:
        return int(self.of_question.max()) + 1

    @property
    def shortage(self) -> str | None:
        """Why they are too few for a verdict, as in "under 20 passages". None if they are enough."""
        if self.passages < MIN_PASSAGES:
            return f"under {MIN_PASSAGES} passages"
        if self.size < MIN_CLUSTERS:
            return f"under {MIN_CLUSTERS} {self.noun}s"
        return None


@dataclass(frozen=True)
class ScoreSample:
    """One method's scores by one metric. Both arrays are shaped (seeds, questions)."""

    values: Floats
    weights: Floats
    training: Sequence[Training]
    """For each seed."""

    @classmethod
    def of_one_model(cls, values: Sequence[float]) -> Self:
        return cls(np.array([values], dtype=np.float64), np.ones((1, len(values))), [frozenset()])

    @classmethod
    def macro(cls, parts: Sequence["ScoreSample"]) -> Self:
        """Samples on different questions side by side, each of which counts alike however many questions it has."""
        # Where they have different numbers of seeds, each takes its own in turn.
        seeds = range(lcm(*(len(part.training) for part in parts)))
        turns = [[seed % len(part.training) for seed in seeds] for part in parts]
        values = np.hstack([part.values[own] for part, own in zip(parts, turns, strict=True)])
        weights = np.hstack([part.shares[own] for part, own in zip(parts, turns, strict=True)])
        training = [
            frozenset().union(*(part.training[own[seed]] for part, own in zip(parts, turns, strict=True)))
            for seed in seeds
        ]
        return cls(values, weights, training)

    def only(self, questions: np.ndarray) -> "ScoreSample":
        return ScoreSample(self.values[:, questions], self.weights[:, questions], self.training)

    @cached_property
    def shares(self) -> Floats:
        """The weights, scaled to add up to 1 for each seed. They are all 0 where no question counts."""
        totals = self.weights.sum(axis=1, keepdims=True)
        return np.asarray(self.weights / np.where(totals > 0, totals, 1))

    @cached_property
    def seed_means(self) -> Floats:
        totals = self.weights.sum(axis=1)
        return np.asarray((self.values * self.weights).sum(axis=1) / np.where(totals > 0, totals, 1))

    @property
    def has_questions(self) -> bool:
        return bool(self.weights.any())

    @property
    def mean(self) -> float:
        return float(self.seed_means.mean())

    @property
    def sd(self) -> float | None:
        """Between the seeds, if there are several."""
        return float(self.seed_means.std(ddof=1)) if len(self.training) > 1 else None

    @cached_property
    def question_residuals(self) -> Floats:
        return np.asarray((self.shares * (self.values - self.seed_means[:, None])).mean(axis=0))

    def seed_residuals(self) -> Floats:
        return (self.seed_means - self.mean) / len(self.training)


class Contrast(NamedTuple):
    """One sample's mean less another's."""

    estimate: Estimate
    """It has the noise of the seeds only if there are enough of them."""
    has_enough_seeds: bool
    clusters: Clusters


def estimate_of_mean(sample: ScoreSample, clusters: Clusters) -> Estimate:
    """A method's own mean, with the noise of whatever seeds it has."""
    questions = cluster_noise(sample.question_residuals, sample.shares.mean(axis=0), clusters.of_question)
    replicates = _replicates(sample.training, frozenset.intersection(*sample.training))
    return Estimate(sample.mean, questions, [_seed_noise(sample.seed_residuals(), replicates)])


def contrast(sample: ScoreSample, reference: ScoreSample, clusters: Clusters) -> Contrast:
    """Set two samples on the same questions against each other."""
    shares = (sample.shares.mean(axis=0) + reference.shares.mean(axis=0)) / 2
    residuals = sample.question_residuals - reference.question_residuals
    questions = cluster_noise(residuals, shares, clusters.of_question)
    delta = sample.mean - reference.mean

    # A run that every model on both sides descends from is a given. The luck of any other training is noise.
    both = [*sample.training, *reference.training]
    given = frozenset.intersection(*both)
    own, theirs = _replicates(sample.training, given), _replicates(reference.training, given)
    if not (_has_enough_seeds(sample, own) and _has_enough_seeds(reference, theirs)):
        return Contrast(Estimate(delta, questions), False, clusters)

    joint = _replicates(both, given)
    joint_own, joint_theirs = np.split(joint, [len(sample.training)])
    is_paired = set(joint_own) == set(joint_theirs) and len(set(joint)) >= MIN_SEEDS
    if is_paired:  # Seed by seed, both sides have one ancestor, whose luck cancels in their difference.
        seeds = [_seed_noise(np.concatenate([sample.seed_residuals(), -reference.seed_residuals()]), joint)]
    else:
        seeds = [_seed_noise(sample.seed_residuals(), own), _seed_noise(reference.seed_residuals(), theirs)]
    return Contrast(Estimate(delta, questions, seeds), True, clusters)


def contrast_of_seeds(
    sample: ScoreSample, reference: ScoreSample, clusters: Clusters, all_seeds: Sequence[float]
) -> Contrast:
    """For two seeds of one method. `all_seeds` has the mean of each of its seeds, whose spread is the luck of each."""
    estimate = contrast(sample, reference, clusters).estimate
    luck = Noise(2 * float(np.var(all_seeds, ddof=1)), len(all_seeds) - 1)
    return Contrast(Estimate(estimate.delta, estimate.questions, [luck]), True, clusters)


def independent_seeds(training: Sequence[Training], given: Training) -> int:
    """How many times the training was repeated. Models that share a run outside `given` count once."""
    return len(set(_replicates(training, given)))


def _has_enough_seeds(sample: ScoreSample, replicates: Ints) -> bool:
    is_trained = any(sample.training)
    return not is_trained or len(set(replicates)) >= MIN_SEEDS


def _seed_noise(residuals: Floats, replicates: Ints) -> Noise:
    return cluster_noise(residuals, np.full(len(residuals), 1 / len(residuals)), replicates)


def _replicates(training: Sequence[Training], given: Training) -> Ints:
    """A number for each model, equal for those that share a training run outside `given`, even by way of a third."""
    labels = np.arange(len(training))
    first_with: dict[str | None, int] = {}
    for index, own in enumerate(training):
        # Trained models with no run of their own are all one model.
        runs: Sequence[str | None] = list(own - given) or ([None] if own else [])
        for run in runs:
            earlier = first_with.setdefault(run, index)
            labels[labels == labels[index]] = labels[earlier]
    return labels
