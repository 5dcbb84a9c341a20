"""A method's scores by seed and question, and the estimated difference between two such samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lcm
from typing import NamedTuple, Self

import numpy as np

from rqa_console.analysis.intervals import Estimate, Floats, Ints, VarianceComponent, cluster_jackknife_variance

MIN_SEEDS = 3
"""With fewer seeds, the variance from training cannot be estimated."""
MIN_PASSAGES = 20
MIN_CLUSTERS = 5

Training = frozenset[str]
"""The fingerprints of the training runs that a model comes from. It is empty if rqa did not train the model."""


class Clusters(NamedTuple):
    """A division of the questions into groups that are independent of each other: by document, or by passage."""

    labels: Ints
    """The number of each question's cluster, counting from 0."""
    noun: str
    """What a cluster is: `document` or `passage`."""
    passages: int
    """The number of distinct passages."""

    @classmethod
    def of(cls, keys: Sequence[str], noun: str = "passage", passages: int | None = None) -> "Clusters":
        """Cluster the questions by a key for each. `passages` defaults to the number of clusters."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        labels = np.array([numbers[key] for key in keys], dtype=np.intp)
        if passages is None:
            passages = len(numbers)
        return cls(labels, noun, passages)

    @property
    def size(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1

    @property
    def shortage(self) -> str | None:
        """Why there is too little data for a verdict, such as "under 20 passages". None if there is enough."""
        if self.passages < MIN_PASSAGES:
            return f"under {MIN_PASSAGES} passages"
        if self.size < MIN_CLUSTERS:  # A cluster is a document or a passage, and `noun` says which.
            return f"under {MIN_CLUSTERS} {self.noun}s"
        return None


@dataclass(frozen=True)
class ScoreSample:
    """One method's scores by one metric."""

    values: Floats
    """The score of each seed on each question, shaped (seeds, questions)."""
    weights: Floats
    """The weight of each score in its seed's mean, shaped (seeds, questions)."""
    training: Sequence[Training]
    """The training runs behind each seed."""

    @classmethod
    def of_one_model(cls, values: Sequence[float]) -> Self:
        """The sample of a single fixed model, with equal weights."""
        return cls(np.array([values], dtype=np.float64), np.ones((1, len(values))), [frozenset()])

    @classmethod
    def macro_average(cls, parts: Sequence["ScoreSample"]) -> Self:
        """Join samples on different questions, weighted so that each counts equally, however many questions it has."""
        # Where the parts have different numbers of seeds, each repeats its own until all have the same number.
        seed_count = lcm(*(part.seed_count for part in parts))
        values = []
        weights = []
        # For each seed, the training runs that its models come from, in all the parts.
        training: list[Training] = [frozenset()] * seed_count
        for part in parts:
            rows = [seed % part.seed_count for seed in range(seed_count)]
            values.append(part.values[rows])
            weights.append(part.normalized_weights[rows])
            for seed, row in enumerate(rows):
                training[seed] |= part.training[row]
        return cls(np.hstack(values), np.hstack(weights), training)

    def only(self, questions: np.ndarray) -> "ScoreSample":
        """The sample on some of its questions, given as a mask or as indices."""
        return ScoreSample(self.values[:, questions], self.weights[:, questions], self.training)

    @cached_property
    def normalized_weights(self) -> Floats:
        """The weights, scaled to add up to 1 for each seed. They are all 0 for a seed on which no question counts."""
        totals = self.weights.sum(axis=1, keepdims=True)
        return np.asarray(self.weights / np.where(totals > 0, totals, 1))

    @cached_property
    def seed_means(self) -> Floats:
        """Each seed's weighted mean over the questions, shaped (seeds,)."""
        totals = self.weights.sum(axis=1)
        return np.asarray((self.values * self.weights).sum(axis=1) / np.where(totals > 0, totals, 1))

    @property
    def seed_count(self) -> int:
        return len(self.training)

    @property
    def has_questions(self) -> bool:
        """Whether any question counts for the metric."""
        return bool(self.weights.any())

    @property
    def mean(self) -> float:
        return float(self.seed_means.mean())

    @property
    def sd(self) -> float | None:
        """The standard deviation of the seeds' means. None if there is only one seed."""
        if self.seed_count <= 1:
            return None
        return float(self.seed_means.std(ddof=1))

    @cached_property
    def question_residuals(self) -> Floats:
        """Each question's weighted distance from the mean, averaged over the seeds, shaped (questions,)."""
        deviations = self.values - self.seed_means[:, None]
        return np.asarray((self.normalized_weights * deviations).mean(axis=0))

    def seed_residuals(self) -> Floats:
        """Each seed's distance from the mean, times its weight of 1 / seeds, shaped (seeds,)."""
        return (self.seed_means - self.mean) / self.seed_count


class Contrast(NamedTuple):
    """One sample's mean minus another's."""

    estimate: Estimate
    """The difference. Its variance includes that from the seeds only if `has_enough_seeds`."""
    has_enough_seeds: bool
    clusters: Clusters


def estimate_of_mean(sample: ScoreSample, clusters: Clusters) -> Estimate:
    """A method's mean score, with the variance from its questions and from however many seeds it has."""
    question_weights = sample.normalized_weights.mean(axis=0)
    from_questions = cluster_jackknife_variance(sample.question_residuals, question_weights, clusters.labels)
    # Seeds that descend from the same training run count as one repeat, unless all the seeds descend from it.
    ancestors_of_all_seeds = frozenset.intersection(*sample.training)
    replicates = _replicate_labels(sample.training, ancestors_of_all_seeds)
    from_seeds = _seed_variance(sample.seed_residuals(), replicates)
    return Estimate(sample.mean, from_questions, [from_seeds])


def estimate_contrast(sample: ScoreSample, reference: ScoreSample, clusters: Clusters) -> Contrast:
    """Estimate the difference between two samples on the same questions. The comparison is paired by question.

    A sample's `training` has, for each seed, the set of training runs that its model comes from. Its replicates are
    a label for each seed, which is equal for seeds that are not independent. `clusters` groups related questions.
    """
    delta = sample.mean - reference.mean
    question_weights = (sample.normalized_weights.mean(axis=0) + reference.normalized_weights.mean(axis=0)) / 2
    question_residuals = sample.question_residuals - reference.question_residuals
    from_questions = cluster_jackknife_variance(question_residuals, question_weights, clusters.labels)

    # A run that every model on both sides descends from is held fixed. All other training adds variance.
    all_training = [*sample.training, *reference.training]
    fixed = frozenset.intersection(*all_training)
    sample_replicates = _replicate_labels(sample.training, fixed)
    reference_replicates = _replicate_labels(reference.training, fixed)
    if not _has_enough_seeds(sample, sample_replicates) or not _has_enough_seeds(reference, reference_replicates):
        return Contrast(Estimate(delta, from_questions), has_enough_seeds=False, clusters=clusters)

    # The seeds are paired if each shares an ancestor with a seed of the other sample. That ancestor's noise cancels.
    joint_replicates = _replicate_labels(all_training, fixed)
    on_sample_side, on_reference_side = np.split(joint_replicates, [sample.seed_count])
    is_paired = set(on_sample_side) == set(on_reference_side) and len(set(joint_replicates)) >= MIN_SEEDS
    if is_paired:
        seed_residuals = np.concatenate([sample.seed_residuals(), -reference.seed_residuals()])
        from_seeds = [_seed_variance(seed_residuals, joint_replicates)]
    else:
        from_seeds = [
            _seed_variance(sample.seed_residuals(), sample_replicates),
            _seed_variance(reference.seed_residuals(), reference_replicates),
        ]
    return Contrast(Estimate(delta, from_questions, from_seeds), has_enough_seeds=True, clusters=clusters)


def contrast_within_method(
    sample: ScoreSample, reference: ScoreSample, clusters: Clusters, all_seed_means: Sequence[float]
) -> Contrast:
    """Estimate the difference between two seeds of one method.

    The variance of a single seed is estimated from `all_seed_means`, the mean score of each seed of that method.
    """
    estimate = estimate_contrast(sample, reference, clusters).estimate
    variance_of_one_seed = float(np.var(all_seed_means, ddof=1))
    # The difference of two independent seeds has twice the variance of one.
    from_seeds = VarianceComponent(2 * variance_of_one_seed, len(all_seed_means) - 1)
    estimate = Estimate(estimate.delta, estimate.questions, [from_seeds])
    return Contrast(estimate, has_enough_seeds=True, clusters=clusters)


def count_independent_seeds(training: Sequence[Training], fixed: Training) -> int:
    """How many times the training was repeated. Models that share a training run outside `fixed` count once.

    `training` has, for each model, the set of training runs that it comes from. `fixed` has those that all share.
    """
    return len(set(_replicate_labels(training, fixed)))


def _has_enough_seeds(sample: ScoreSample, replicates: Ints) -> bool:
    """Whether the sample has enough independent seeds. A model that rqa did not train needs none.

    `replicates` has a label for each seed. Seeds with the same label share training, and count once.
    """
    is_trained = any(sample.training)  # For each seed, the rqa training runs behind its model.
    return not is_trained or len(set(replicates)) >= MIN_SEEDS


def _seed_variance(residuals: Floats, replicates: Ints) -> VarianceComponent:
    """The variance from the seeds, where seeds with the same label in `replicates` form one cluster."""
    equal_weights = np.full(len(residuals), 1 / len(residuals))
    return cluster_jackknife_variance(residuals, equal_weights, replicates)


def _replicate_labels(training: Sequence[Training], fixed: Training) -> Ints:
    """Label each model so that models with different labels are independent repeats of the training.

    Models get the same label if they share a training run outside `fixed`, directly or by way of other models.
    `training` has, for each model, the set of training runs that it comes from. `fixed` has those that all share.
    """
    labels = np.arange(len(training))
    first_model_with_run: dict[str | None, int] = {}
    for model, runs in enumerate(training):
        varying_runs: list[str | None] = list(runs - fixed)
        if runs and not varying_runs:
            # Trained models that have only fixed runs are all the same model. Sharing None gives them one label.
            varying_runs = [None]
        for run in varying_runs:
            earlier_model = first_model_with_run.setdefault(run, model)
            labels[labels == labels[model]] = labels[earlier_model]  # Merges the two models' groups.
    return labels
