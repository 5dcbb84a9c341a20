"""Dividing data into parts that share no document: splits, folds and the held-out part of the training data.

What is divided are *units*: documents, or passages if the data names no documents. A hash of the content does the
shuffling, so neither a run's seed nor the order in a file changes the parts.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import TypeVar

from engine.data.documents import MIN_DOCUMENTS, PASSAGE, unit_keys, unit_noun
from engine.data.examples import DataSet
from engine.display import format_count
from engine.errors import InputError

PartName = TypeVar("PartName")
Stratum = Sequence[str]
"""Data that each part should get its share of, such as one data set, given as the unit key of each question."""

SPLIT_SEED = 42


def assign_units(strata: Sequence[Stratum], shares: Mapping[PartName, float], salt: str) -> dict[str, PartName]:
    """Assign each document or passage to a part, so that each part gets about its share of each stratum's questions.

    A unit is a document or a passage. A stratum, such as one data set, is a list with the key of each question's unit.
    The units are shuffled by a hash of `salt` and their key. The part that is furthest below its share gets the next
    one. Returns the part for each unit's key.
    """
    assignment: dict[str, PartName] = {}
    for keys in strata:
        questions_per_unit = Counter(keys)
        # A huge unit would swamp a small part, so it goes to the largest.
        for key in _oversized_units(questions_per_unit, shares):
            largest_part = max(shares, key=shares.__getitem__)
            assignment.setdefault(key, largest_part)

        shuffled = sorted(questions_per_unit, key=lambda key: hashlib.sha256(f"{salt}{key}".encode()).digest())
        # Units that already have a part go first, so that the others can make up for them.
        shuffled.sort(key=lambda key: key not in assignment)
        part_sizes = dict.fromkeys(shares, 0)
        for key in shuffled:
            if key not in assignment:
                assignment[key] = _emptiest_part(part_sizes, shares)
            part_sizes[assignment[key]] += questions_per_unit[key]
    return assignment


def _emptiest_part(sizes: Mapping[PartName, int], shares: Mapping[PartName, float]) -> PartName:
    """The part that is smallest relative to its share. In a tie, the one with the larger share."""
    return min(shares, key=lambda part: (sizes[part] / shares[part], -shares[part]))


def _oversized_units(questions_per_unit: Counter[str], shares: Mapping[PartName, float]) -> list[str]:
    """The keys of unusually large documents or passages, which alone would fill the smallest part twice over.

    The data is being divided into parts, such as train and val, and `shares` has their relative sizes.
    """
    parts_are_equal = len(set(shares.values())) == 1
    if parts_are_equal or not questions_per_unit:
        return []
    smallest_part_size = questions_per_unit.total() * min(shares.values()) / sum(shares.values())
    typical_unit_size = median(questions_per_unit.values())  # In tiny data, even a typical one may overfill a part.
    limit = 2 * max(smallest_part_size, typical_unit_size)
    return [key for key, count in questions_per_unit.items() if count > limit]


def pool_small_strata(strata: Sequence[Stratum]) -> list[Stratum]:
    """Join into one the strata that have too few documents to be split by themselves, such as one-document files.

    A stratum is data that is split in proportion, given as a list with the key of each question's document.
    """
    divisible = []
    pooled: list[str] = []
    for keys in strata:
        if len(set(keys)) >= MIN_DOCUMENTS:
            divisible.append(keys)
        else:
            pooled += keys
    if pooled:
        divisible.append(pooled)
    return divisible


def select_fold(datasets: Sequence[DataSet], fold: int, folds: int, group: str = PASSAGE) -> list[DataSet]:
    """Each data set's examples in one cross-validation fold, counted from 1.

    No document is divided between folds. `group` is the column that names documents, or `PASSAGE` to go by passage.
    """
    keys_by_dataset = [unit_keys(dataset.examples, group) for dataset in datasets]
    strata: Sequence[Stratum]  # Each fold gets an equal share of each stratum: a data set, or several small ones.
    if group == PASSAGE:
        strata = keys_by_dataset
        for dataset, keys in zip(datasets, keys_by_dataset, strict=True):
            _check_enough_units(dataset.name, len(set(keys)), folds, group)
    else:
        strata = pool_small_strata(keys_by_dataset)
        all_keys = {key for keys in keys_by_dataset for key in keys}
        _check_enough_units("The data", len(all_keys), folds, group)

    equal_shares = dict.fromkeys(range(1, folds + 1), 1.0)
    assignment = assign_units(strata, equal_shares, salt="")
    in_fold = _select_part(datasets, keys_by_dataset, assignment, fold)
    if not in_fold:
        raise InputError(f"Fold {fold} of {folds} would hold no {unit_noun(group)}. Use fewer folds.")
    return in_fold


def _check_enough_units(data_name: str, unit_count: int, folds: int, group: str) -> None:
    """Raise an InputError if there are fewer documents or passages than folds."""
    if unit_count < folds:
        units = format_count(unit_count, unit_noun(group))
        raise InputError(f"{data_name} has {units}, which is too few for {folds} folds. Use fewer folds.")


def held_out_part(datasets: Sequence[DataSet], share: float, group: str) -> list[DataSet]:
    """About `share` of each data set's questions, in whole documents or passages, as `rqa data split` would pick.

    `group` is the column that names documents, or `PASSAGE` to go by passage.
    """
    keys_by_dataset = [unit_keys(dataset.examples, group) for dataset in datasets]
    shares = {"train": 1 - share, "val": share}
    strata = pool_small_strata(keys_by_dataset)  # Each is divided by itself: a data set, or several small ones.
    assignment = assign_units(strata, shares, salt=f"{SPLIT_SEED} ")  # The salt seeds the shuffle.
    if len(assignment) < 2:  # It has an entry for each document or passage.
        raise InputError(
            f"The data has a single {unit_noun(group)}, so no part of it can be held out.",
            "Add more data, or give separate validation data with --val.",
        )
    return _select_part(datasets, keys_by_dataset, assignment, "val")


def _select_part(
    datasets: Sequence[DataSet], keys_by_dataset: Sequence[Stratum], assignment: Mapping[str, PartName], part: PartName
) -> list[DataSet]:
    """The data sets with only the examples that are in `part`. Those left empty are dropped.

    `keys_by_dataset` has the key of each example's document or passage, and `assignment` the part of each key.
    """
    selected = []
    for dataset, keys in zip(datasets, keys_by_dataset, strict=True):
        keyed_examples = zip(keys, dataset.examples, strict=True)
        examples = tuple(example for key, example in keyed_examples if assignment[key] == part)
        if examples:
            selected.append(replace(dataset, examples=examples))
    return selected
