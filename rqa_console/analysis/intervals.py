"""The one interval method: Student's t over the noise of the questions and the noise of the seeds.

Each kind of noise is a cluster jackknife variance, in closed form. Welch's rule joins their degrees of freedom.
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
"""The chance of a false verdict that a table or a study's claims may have, all together."""
POWER = 0.8
_ANGLES = 5_000
_NEARLY_NORMAL_FREEDOM = 1_000
_ROUNDING_ERROR = 1e-9


class Difference(NamedTuple):
    """A difference of means, with its 95% interval and two-sided p-value."""

    delta: float
    low: float
    high: float
    p: float


class Noise(NamedTuple):
    """The variance that a mean owes to one kind of sample, and the degrees of freedom of that estimate."""

    variance: float
    freedom: float

    def scaled(self, factor: float) -> "Noise":
        """What to expect of a sample that many times as large."""
        return Noise(self.variance / factor, (self.freedom + 1) * factor - 1)


NO_NOISE = Noise(0.0, 1.0)


class Estimate(NamedTuple):
    """A mean or a difference of means, with its noise."""

    delta: float
    questions: Noise
    seeds: Sequence[Noise] = ()
    """One for each side, or one for both if their seeds are paired."""

    def scaled(self, questions: float = 1, seeds: float = 1) -> "Estimate":
        return Estimate(self.delta, self.questions.scaled(questions), [noise.scaled(seeds) for noise in self.seeds])

    @property
    def total_noise(self) -> Noise:
        parts = [noise for noise in (self.questions, *self.seeds) if noise.variance > _ROUNDING_ERROR**2]
        variance = sum(noise.variance for noise in parts)
        if not variance:
            return NO_NOISE
        return Noise(variance, variance**2 / sum(noise.variance**2 / noise.freedom for noise in parts))

    def half_width(self, tail: float = LEVEL / 2) -> float:
        """Of the interval that leaves this probability outside each of its ends."""
        variance, freedom = self.total_noise
        return math.sqrt(variance) * student_quantile(tail, freedom)

    def detectable(self, tail: float = LEVEL / 2) -> float:
        """The smallest true difference that would be found four times in five."""
        return self.half_width(tail) + self.half_width(1 - POWER)

    @property
    def difference(self) -> Difference:
        delta = self.delta if abs(self.delta) > _ROUNDING_ERROR else 0.0
        variance, freedom = self.total_noise
        if not delta:
            p = 1.0
        elif not variance:
            p = 0.0
        else:
            p = min(1.0, 2 * student_tail(abs(delta) / math.sqrt(variance), freedom))
        half_width = self.half_width()
        return Difference(delta, delta - half_width, delta + half_width, p)


def cluster_noise(residuals: Floats, shares: Floats, clusters: Ints) -> Noise:
    """The noise of a weighted mean whose items come in clusters that are independent of each other.

    `shares` are the items' weights, and add up to 1. A residual is an item's share times its distance from the mean.
    """
    cluster_shares = np.bincount(clusters, shares)
    counts = cluster_shares > 0
    cluster_residuals = np.bincount(clusters, residuals)[counts]
    cluster_shares = cluster_shares[counts]
    size = len(cluster_shares)
    if size < 2:
        return NO_NOISE
    # How far the mean moves when a cluster is left out. The plain sandwich estimate is too low for large clusters.
    moves = cluster_residuals / (1 - cluster_shares)
    variance = (size - 1) / size * float(np.sum(moves**2))
    # A few large clusters tell as little of the variance as a few clusters do, so Kish's effective size is used.
    effective_size = 1 / float(np.sum(cluster_shares**2))
    return Noise(variance, max(1.0, effective_size - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected for their number by Holm's step-down method."""
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def student_tail(t: float, freedom: float) -> float:
    """The probability that Student's t exceeds this value, which must not be negative."""
    freedom, angles, tails = _student_table(freedom)
    return float(np.interp(math.atan(t / math.sqrt(freedom)), angles, tails))


def student_quantile(tail: float, freedom: float) -> float:
    """The t that is exceeded with probability `tail`, which must not be above a half."""
    freedom, angles, tails = _student_table(freedom)
    return math.sqrt(freedom) * math.tan(np.interp(tail, tails[::-1], angles[::-1]))


@lru_cache(maxsize=64)
def _student_table(freedom: float) -> tuple[float, Floats, Floats]:
    """Tail probabilities by angle, where t = sqrt(freedom) tan(angle). With SciPy installed, every run would load it.

    The angle's density is cos(angle) ** (freedom - 1), up to a factor, and can be summed over a finite range.
    """
    freedom = min(freedom, _NEARLY_NORMAL_FREEDOM)
    angles = np.linspace(0, math.pi / 2, _ANGLES + 1)
    density = np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1)
    beyond = np.append(np.cumsum(density[::-1])[::-1], 0.0)
    return freedom, angles, beyond / beyond[0] / 2
