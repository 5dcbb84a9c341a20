"""The weights of training data sets, as `mix` gives them."""

import math
from collections.abc import Sequence

from engine.errors import InputError

MAX_WEIGHT = 1000


def parse_mix(typed: str) -> dict[str, float]:
    """`newsqa:0.3+race:2`"""
    weights: dict[str, float] = {}
    for entry in typed.split("+"):
        name, _, number = (part.strip() for part in entry.rpartition(":"))
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not name or name in weights or not 0 <= weight <= MAX_WEIGHT:
            raise ValueError(f"give each data set once, with a weight from 0 to {MAX_WEIGHT}, as in newsqa:0.3+race:2")
        weights[name] = weight
    return weights


def weights_of(typed: str | None, names: Sequence[str]) -> list[float]:
    """Each data set's. Where names have been lengthened to tell them apart, the short one means them all."""
    weights = parse_mix(typed) if typed else {}
    if unknown := weights.keys() - {*names, *(name.rpartition("/")[2] for name in names)}:
        raise InputError(f"mix names {min(unknown)!r}, which is not among the training data sets: {', '.join(names)}.")
    found = [weights.get(name, weights.get(name.rpartition("/")[2], 1.0)) for name in names]
    if not any(found):
        raise InputError("mix gives every training data set the weight 0, so there is nothing to train on.")
    return found
