"""The setting `mix`, which gives each training data set a weight: the number of passes over it in an epoch."""

import math
from collections.abc import Sequence

from engine.errors import InputError

MAX_WEIGHT = 1000


def parse_mix(mix: str) -> dict[str, float]:
    """Parse a text such as `newsqa:0.3+race:2` into a weight for each data set's name."""
    weights: dict[str, float] = {}
    for entry in mix.split("+"):
        name, _, weight_text = entry.rpartition(":")
        name = name.strip()
        try:
            weight = float(weight_text)
        except ValueError:
            weight = math.nan  # The range check below refuses it.
        if not name or name in weights or not 0 <= weight <= MAX_WEIGHT:
            raise ValueError(f"give each data set once, with a weight from 0 to {MAX_WEIGHT}, as in newsqa:0.3+race:2")
        weights[name] = weight
    return weights


def dataset_weights_of(mix: str | None, names: Sequence[str]) -> list[float]:
    """The weight that `mix` gives each of the named data sets, or 1 where it gives none.

    Where names have been lengthened to tell them apart, as in `train/race`, the short name `race` means them all.
    """
    given = parse_mix(mix) if mix else {}
    short_names = [name.rpartition("/")[2] for name in names]
    unknown = given.keys() - {*names, *short_names}
    if unknown:
        raise InputError(f"mix names {min(unknown)!r}, which is not among the training data sets: {', '.join(names)}.")
    weights = []
    for name, short_name in zip(names, short_names, strict=True):
        weights.append(given.get(name, given.get(short_name, 1.0)))
    if not any(weights):
        raise InputError("mix gives every training data set the weight 0, so there is nothing to train on.")
    return weights
