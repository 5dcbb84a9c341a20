"""Telling a gain from noise: a seeded paired bootstrap over passages and seeds, and Holm's correction."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 10_000
_WEIGHTS_AT_ONCE = 4_000_000


class Difference(NamedTuple):
    """A side's mean score less the baseline's, with its 95% interval and two-sided p-value."""

    delta: float
    low: float
    high: float
    p: float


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
    seed_draws = np.random.default_rng(1)
    bounds = np.cumsum([len(side) for side in sides])[:-1]
    means = [
        (runs * _weights(seed_draws, runs.shape[1], resamples)).mean(axis=1)
        for runs in np.split(resampled, bounds, axis=1)
    ]
    observed = [
        float(side.mean()) for side in np.split(mean_under(np.ones((1, len(sizes))))[0] if macro else gaps, bounds)
    ]
    return [_summarize(mean - observed[0], draws - means[0]) for mean, draws in zip(observed, means, strict=True)][1:]


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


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
