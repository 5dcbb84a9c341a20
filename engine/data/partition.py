"""Dividing data into parts that share no document: splits, folds and the held-out part of the training data.

A hash of the content does the shuffling, so neither a run's seed nor the order in a file changes the parts.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import TypeVar

from engine.data.documents import MIN_DOCUMENTS, PASSAGE, unit_keys, unit_noun
from engine.data.examples import DataSet
from engine.errors import InputError

PartName = TypeVar("PartName")
Stratum = Sequence[str]
"""The unit key of each question in some data that is to be divided by the shares, such as one data set."""

SPLIT_SEED = 42


def assign_units(strata: Sequence[Stratum], shares: Mapping[PartName, float], salt: str) -> dict[str, PartName]:
    """Give each unit a part. Within each stratum, the part that is furthest below its share gets the next unit."""
    assigned: dict[str, PartName] = {}
    for keys in strata:
        questions = Counter(keys)
        sizes = dict.fromkeys(shares, 0)
        shuffled = sorted(questions, key=lambda key: hashlib.sha256(f"{salt}{key}".encode()).digest())
        for key in _oversized_units(questions, shares):
            assigned.setdefault(key, max(shares, key=shares.__getitem__))
        # Units that an earlier stratum has placed go first, so that the others can make up for them.
        shuffled.sort(key=lambda key: key not in assigned)
        for key in shuffled:
            if key not in assigned:
                assigned[key] = min(shares, key=lambda part: (sizes[part] / shares[part], -shares[part]))
            sizes[assigned[key]] += questions[key]
    return assigned


def _oversized_units(questions: Counter[str], shares: Mapping[PartName, float]) -> list[str]:
    """The unusually large units that alone would fill the smallest part twice over. They go to the largest part."""
    if len(set(shares.values())) == 1 or not questions:
        return []
    smallest_part = questions.total() * min(shares.values()) / sum(shares.values())
    limit = 2 * max(smallest_part, median(questions.values()))
    return [key for key, count in questions.items() if count > limit]


def pool_small_strata(strata: Sequence[Stratum]) -> list[Stratum]:
    """Join the strata that have too few units to be divided by themselves, such as files of one document each."""
    large = []
    pooled: list[str] = []
    for keys in strata:
        if len(set(keys)) >= MIN_DOCUMENTS:
            large.append(keys)
        else:
            pooled += keys
    if pooled:
        large.append(pooled)
    return large


def fold_of(datasets: Sequence[DataSet], fold: int, folds: int, group: str = PASSAGE) -> list[DataSet]:
    """Each data set's part of one fold, counted from 1."""
    keys = [unit_keys(dataset.examples, group) for dataset in datasets]
    if group == PASSAGE:
        strata: Sequence[Stratum] = keys
        unit_counts = {dataset.name: len(set(own)) for dataset, own in zip(datasets, keys, strict=True)}
    else:
        strata = pool_small_strata(keys)
        unit_counts = {"The data": len({key for own in keys for key in own})}
    for name, count in unit_counts.items():
        if count < folds:
            raise InputError(f"{name} has {count} {unit_noun(group)}s, too few for {folds} folds. Lower folds.")
    assigned = assign_units(strata, dict.fromkeys(range(1, folds + 1), 1.0), salt="")
    part = _part(datasets, keys, assigned, fold)
    if not part:
        raise InputError(f"Fold {fold} of {folds} would hold no {unit_noun(group)}. Lower folds.")
    return part


def held_out_part(datasets: Sequence[DataSet], share: float, group: str) -> list[DataSet]:
    """About `share` of each data set's questions, in whole units. It is divided as `rqa data split` divides."""
    keys = [unit_keys(dataset.examples, group) for dataset in datasets]
    assigned = assign_units(pool_small_strata(keys), {"train": 1 - share, "val": share}, salt=f"{SPLIT_SEED} ")
    if len(assigned) < 2:
        raise InputError(f"The data has a single {unit_noun(group)}, so no part of it can be held out.")
    return _part(datasets, keys, assigned, "val")


def _part(
    datasets: Sequence[DataSet], keys: Sequence[Stratum], assigned: Mapping[str, PartName], part: PartName
) -> list[DataSet]:
    """The examples whose units went to `part`. Data sets that have none are left out."""
    found = []
    for dataset, own_keys in zip(datasets, keys, strict=True):
        pairs = zip(dataset.examples, own_keys, strict=True)
        examples = tuple(example for example, key in pairs if assigned[key] == part)
        if examples:
            found.append(replace(dataset, examples=examples))
    return found
