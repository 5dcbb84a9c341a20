"""Telling a gain from noise: a seeded paired bootstrap over passages and seeds, and corrections for many tests."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 10_000
_ANGLES = 5_000
_WEIGHTS_AT_ONCE = 4_000_000


class Difference(NamedTuple):
    """A side's mean score less the baseline's, with its 95% interval and two-sided p-value."""

    delta: float
    low: float
    high: float
    p: float


class Noise(NamedTuple):
    """The variance that a difference owes to one kind of sample, and the size of that sample."""

    variance: float
    size: int


class Estimate(NamedTuple):
    """A difference, with the noise of the passages apart from that of each side's seeds."""

    delta: float
    passages: Noise
    seeds: Sequence[Noise]

    def scaled(self, passages: float = 1, seeds: float = 1) -> "Estimate":
        """What to expect of that many times the passages and the seeds."""

        def times(noise: Noise, factor: float) -> Noise:
            return Noise(noise.variance / factor, round(noise.size * factor))

        return Estimate(self.delta, times(self.passages, passages), [times(noise, seeds) for noise in self.seeds])

    def reach(self, tail: float) -> float:
        """Half the width of the interval that leaves this probability outside each end.

        It is Student's t with Welch's degrees of freedom. Percentiles would be too narrow far out in the tails: no
        resample of three seeds lies beyond the best or the worst of them.
        """
        parts = [noise for noise in (self.passages, *self.seeds) if noise.variance > 0 and noise.size > 1]
        if not (variance := sum(noise.variance for noise in parts)):
            return 0.0
        freedom = variance**2 / sum(noise.variance**2 / (noise.size - 1) for noise in parts)
        return math.sqrt(variance) * student_quantile(tail, freedom)


def paired_bootstrap(
    sides: Sequence[Floats],
    passages: Sequence[str],
    datasets: Sequence[str],
    resamples: int = RESAMPLES,
    macro: bool = False,
) -> list[Difference]:
    """Each later side against the first. A side holds a score for each seed and question, in that shape.

    With `macro`, every data set counts alike, however many questions it has.
    """
    resampled, as_observed = _resample_passages(sides, passages, datasets, resamples, macro)
    seed_draws = np.random.default_rng(1)
    bounds = np.cumsum([len(side) for side in sides])[:-1]
    means = [
        (runs * _weights(seed_draws, runs.shape[1], resamples)).mean(axis=1)
        for runs in np.split(resampled, bounds, axis=1)
    ]
    observed = [float(side.mean()) for side in np.split(as_observed, bounds)]
    return [_summarize(mean - observed[0], draws - means[0]) for mean, draws in zip(observed, means, strict=True)][1:]


def estimate(
    ahead: Floats, behind: Floats, passages: Sequence[str], datasets: Sequence[str], paired_seeds: bool = False
) -> Estimate:
    """The first side's mean less the second's. Each holds a score for each seed and question, in that shape."""
    resampled, _ = _resample_passages([behind, ahead], passages, datasets, RESAMPLES, macro=False)
    gaps = resampled[:, len(behind) :].mean(1) - resampled[:, : len(behind)].mean(1)
    by_seed = [ahead.mean(1) - behind.mean(1)] if paired_seeds else [ahead.mean(1), behind.mean(1)]
    # Resampling n - 1 of n seeds gives exactly this variance, so no draws are needed.
    of_seeds = [Noise(float(means.var(ddof=1)) / len(means), len(means)) for means in by_seed if len(means) > 1]
    return Estimate(float(ahead.mean() - behind.mean()), Noise(float(gaps.var()), len(set(passages))), of_seeds)


def student_quantile(tail: float, freedom: float) -> float:
    """The t that is exceeded with probability `tail`. With SciPy installed, every run would spend time loading it.

    If t = sqrt(freedom) tan(angle), the angle's density is cos(angle) ** (freedom - 1), up to a factor.
    """
    edges = np.linspace(0, math.pi / 2, _ANGLES + 1)
    within = np.cumsum([0, *np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)])
    return math.sqrt(freedom) * math.tan(np.interp(1 - 2 * tail, within / within[-1], edges))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def _resample_passages(
    sides: Sequence[Floats], passages: Sequence[str], datasets: Sequence[str], resamples: int, macro: bool
) -> tuple[Floats, Floats]:
    """Every run's mean score less the first run's: in each resample, (resamples, runs), and as observed."""
    clusters, cluster_of = np.unique(np.array([datasets, passages]).T, axis=0, return_inverse=True)
    strata = np.unique(clusters[:, 0], return_counts=True)[1].tolist()
    # Taking one run from all first makes a twin's difference exactly 0, however the sums round.
    gaps = np.concatenate(sides) - sides[0][0]
    totals = np.array([np.bincount(cluster_of.ravel(), row) for row in gaps])
    sizes = np.bincount(cluster_of.ravel())
    parts = [slice(*ends) for ends in pairwise(accumulate(strata, initial=0))] if macro else [slice(None)]

    def mean_under(weights: Floats) -> Floats:
        """(resamples, passages) to (resamples, runs)."""
        each = [weights[:, part] @ totals[:, part].T / (weights[:, part] @ sizes[part])[:, None] for part in parts]
        return np.asarray(np.mean(each, axis=0))

    resampled = np.concatenate(list(map(mean_under, _passage_weights(strata, resamples))))
    return resampled, mean_under(np.ones((1, len(sizes))))[0] if macro else gaps


def _passage_weights(strata: Sequence[int], resamples: int) -> Iterator[Floats]:
    draws = np.random.default_rng(0)
    at_once = max(1, _WEIGHTS_AT_ONCE // sum(strata))
    for done in range(0, resamples, at_once):
        yield np.hstack([_weights(draws, size, min(at_once, resamples - done)) for size in strata])


def _weights(draws: np.random.Generator, size: int, resamples: int) -> Floats:
    """Draws n - 1 of n and scales up. Drawing n understates the variance: by half, for two seeds."""
    if size == 1:
        return np.ones((resamples, 1))
    picks = draws.integers(size, size=(resamples, size - 1)) + size * np.arange(resamples)[:, None]
    counts = np.bincount(picks.ravel(), minlength=resamples * size).reshape(resamples, size)
    return counts.astype(np.float64) * (size / (size - 1))


def _summarize(delta: float, draws: Floats) -> Difference:
    low, high = np.percentile(draws, [2.5, 97.5]).tolist()
    crossings = int(min((draws <= 0).sum(), (draws >= 0).sum()))
    p = min(1.0, 2 * (crossings + 1) / (len(draws) + 1))
    if not crossings and (spread := float(draws.std())):
        # Counting has a floor, which Holm's factor would lift past 0.05 in a table of hundreds of rows.
        p = min(p, 2 * NormalDist().cdf(-abs(delta) / spread))
    return Difference(delta, low, high, p)
