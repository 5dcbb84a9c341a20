"""Confidence intervals and p-values: Student's t over the variance from the questions and that from the seeds.

Each variance is a cluster jackknife estimate, in closed form. The Welch-Satterthwaite equation combines their degrees
of freedom.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

LEVEL = 0.05
"""The family-wise significance level: the probability of any false verdict in a table, or in a study's claims."""
POWER = 0.8
"""The statistical power at which the minimum detectable effect is given."""
_INTEGRATION_STEPS = 5_000
_MAX_DEGREES_OF_FREEDOM = 1_000  # Beyond this, Student's t is as good as normal.
_ROUNDING_ERROR = 1e-9


class Difference(NamedTuple):
    """A difference of means, with its 95% confidence interval and two-sided p-value."""

    delta: float
    low: float
    high: float
    p: float


class VarianceComponent(NamedTuple):
    """The variance of a mean that comes from one source, such as the sample of questions or of seeds."""

    variance: float
    degrees_of_freedom: float

    def scaled(self, factor: float) -> "VarianceComponent":
        """The component to expect from a sample that is `factor` times as large."""
        return VarianceComponent(self.variance / factor, (self.degrees_of_freedom + 1) * factor - 1)


_NO_VARIANCE = VarianceComponent(0.0, 1.0)


class Estimate(NamedTuple):
    """A mean or a difference of means, with the components of its variance."""

    delta: float
    questions: VarianceComponent
    seeds: Sequence[VarianceComponent] = ()
    """One component for each side of a difference, or one for both if their seeds are paired."""

    def scaled(self, questions: float = 1, seeds: float = 1) -> "Estimate":
        """The estimate with the variance to expect if the numbers of questions and seeds grew by these factors."""
        seed_components = [component.scaled(seeds) for component in self.seeds]
        return Estimate(self.delta, self.questions.scaled(questions), seed_components)

    @property
    def total_variance(self) -> VarianceComponent:
        """The sum of the components, with degrees of freedom from the Welch-Satterthwaite equation."""
        parts = [part for part in (self.questions, *self.seeds) if part.variance > _ROUNDING_ERROR**2]
        variance = sum(part.variance for part in parts)
        if not variance:
            return _NO_VARIANCE
        degrees_of_freedom = variance**2 / sum(part.variance**2 / part.degrees_of_freedom for part in parts)
        return VarianceComponent(variance, degrees_of_freedom)

    def half_width(self, tail: float = LEVEL / 2) -> float:
        """Half the width of the confidence interval that leaves the probability `tail` beyond each of its ends."""
        variance, degrees_of_freedom = self.total_variance
        return math.sqrt(variance) * t_critical_value(tail, degrees_of_freedom)

    def minimum_detectable_effect(self, tail: float = LEVEL / 2) -> float:
        """The smallest true difference that a test with this `tail` probability would detect 80% of the time."""
        return self.half_width(tail) + self.half_width(1 - POWER)

    @property
    def difference(self) -> Difference:
        """The estimate with its 95% confidence interval, and the p-value of a two-sided t-test against 0."""
        delta = self.delta if abs(self.delta) > _ROUNDING_ERROR else 0.0
        variance, degrees_of_freedom = self.total_variance
        if not delta:
            p = 1.0
        elif not variance:
            p = 0.0
        else:
            t = abs(delta) / math.sqrt(variance)
            p = min(1.0, 2 * t_tail_probability(t, degrees_of_freedom))
        half_width = self.half_width()
        return Difference(delta, delta - half_width, delta + half_width, p)


def cluster_jackknife_variance(residuals: Floats, weights: Floats, clusters: Ints) -> VarianceComponent:
    """The leave-one-cluster-out variance of a weighted mean, whose items come in independent clusters.

    Each array has an entry for each item. `weights` add up to 1, a residual is the item's weight times its distance
    from the mean, and `clusters` has the number of its cluster.
    """
    cluster_weights = np.bincount(clusters, weights)
    has_weight = cluster_weights > 0
    cluster_residuals = np.bincount(clusters, residuals)[has_weight]
    cluster_weights = cluster_weights[has_weight]
    cluster_count = len(cluster_weights)
    if cluster_count < 2:
        return _NO_VARIANCE
    # How far the mean moves when a cluster is left out. Without the divisor, large clusters would count too little.
    shifts = cluster_residuals / (1 - cluster_weights)
    variance = (cluster_count - 1) / cluster_count * float(np.sum(shifts**2))
    # If a few clusters have most of the weight, the rest say little about the variance. So use Kish's effective size.
    effective_count = 1 / float(np.sum(cluster_weights**2))
    return VarianceComponent(variance, max(1.0, effective_count - 1))


def holm_adjust(p_values: Sequence[float]) -> list[float]:
    """The p-values, in the same order, corrected for multiple comparisons by the Holm-Bonferroni method."""
    adjusted = [0.0] * len(p_values)
    running_max = 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        remaining_tests = len(p_values) - rank
        running_max = max(running_max, min(1.0, remaining_tests * p_values[index]))
        adjusted[index] = running_max
    return adjusted


def t_tail_probability(t: float, degrees_of_freedom: float) -> float:
    """The probability that Student's t exceeds `t`, which must not be negative. This is SciPy's `t.sf`."""
    degrees_of_freedom, angles, tails = _t_distribution_table(degrees_of_freedom)
    angle = math.atan(t / math.sqrt(degrees_of_freedom))
    return float(np.interp(angle, angles, tails))


def t_critical_value(tail: float, degrees_of_freedom: float) -> float:
    """The value that Student's t exceeds with probability `tail`, which is 0.5 at most. This is SciPy's `t.isf`."""
    degrees_of_freedom, angles, tails = _t_distribution_table(degrees_of_freedom)
    angle = np.interp(tail, tails[::-1], angles[::-1])
    return math.sqrt(degrees_of_freedom) * math.tan(angle)


@lru_cache(maxsize=64)
def _t_distribution_table(degrees_of_freedom: float) -> tuple[float, Floats, Floats]:
    """Tabulate Student's t. Returns the capped degrees of freedom, a grid of angles, and the tail probability at each.

    With t = sqrt(df) * tan(angle), the angle's density is proportional to cos(angle) ** (df - 1), which can be
    integrated over a finite range. SciPy is not used because, once it is installed, every run would load it.
    """
    degrees_of_freedom = min(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)
    angles = np.linspace(0, math.pi / 2, _INTEGRATION_STEPS + 1)
    midpoints = (angles[:-1] + angles[1:]) / 2
    density = np.cos(midpoints) ** (degrees_of_freedom - 1)
    mass_beyond = np.append(np.cumsum(density[::-1])[::-1], 0.0)
    # The positive half of the distribution has a probability of 1/2.
    return degrees_of_freedom, angles, mass_beyond / mass_beyond[0] / 2
