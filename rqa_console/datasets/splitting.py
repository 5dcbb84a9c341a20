"""Cutting data by document into train/, val/ and test/."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from engine.data.documents import PASSAGE, check_group, default_group, document_names, unit_keys, unit_noun
from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions, column_called
from engine.data.io.sources import holds_data
from engine.data.io.writing import write_squad
from engine.data.overlap import squeezed
from engine.data.partition import assign_units, pool_small_strata
from engine.errors import InputError
from engine.spec import SPLITS
from rqa_console.datasets.converting import read_for_writing
from rqa_console.workspace.paths import Workspace

MAX_DATA_SETS = 200


class SplitFile(TypedDict):
    """One file that a split wrote."""

    split: str
    name: str
    questions: int
    passages: int
    documents: int | None
    """None where the data was split by passage."""
    file: str


def split(
    workspace: Workspace,
    data: Sequence[str],
    folder: Path,
    shares: str,
    by: str | None,
    group: str | None,
    without: Sequence[str],
    seed: int,
    warn: Callable[[str], None],
) -> list[SplitFile]:
    wanted = _shares(shares)
    for taken in (folder / name for name in SPLITS if (folder / name).exists()):
        raise InputError(f"{taken} exists already, and files of two splits must not mix. Name another folder.")
    datasets = read_for_writing(workspace, data, ReadOptions(), False, without, warn)
    by_name = _grouped(datasets, by) if by else {dataset.name: dataset.examples for dataset in datasets}
    everything = [example for dataset in datasets for example in dataset.examples]
    group = group or default_group(document_names(everything))
    check_group(group, (name for example in everything for name, _ in example.columns))
    unit_of = _units_by_passage(everything, group)

    keys = [[unit_of[example.passage] for example in examples] for examples in by_name.values()]
    assigned = assign_units(keys if group == PASSAGE else pool_small_strata(keys), wanted, salt=f"{seed} ")
    if group != PASSAGE and len(set(assigned.values())) < len(wanted):
        raise InputError(
            f"By {group}, the data falls into {len(assigned)} parts that share no passage, too few for these shares.",
            "Give --group another column, or --group passage.",
        )

    parts = []
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as staging:
        for name, examples in zip(_file_names(list(by_name)), by_name.values(), strict=True):
            # A data set that is a single document is meant to go to one side.
            is_one_document = group != PASSAGE and len(set(unit_keys(examples, group))) == 1
            for side in wanted:
                chosen = [example for example in examples if assigned[unit_of[example.passage]] == side]
                if not chosen:
                    if not is_one_document:
                        warn(f"{name} has too few {unit_noun(group)}s to give any to {side}.")
                    continue
                Path(staging, side).mkdir(exist_ok=True)
                write_squad(Path(staging, side, f"{name}.json"), chosen, datasets[0].labelled)
                parts.append(_described(chosen, side, name, folder, group))
        for made in Path(staging).iterdir():
            made.rename(folder / made.name)
    return sorted(parts, key=lambda part: SPLITS.index(part["split"]))


def _shares(typed: str) -> dict[str, float]:
    try:
        numbers = [float(part) for part in re.split(r"[+,/:]", typed.replace("%", ""))]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not all(number >= 0 for number in numbers) or not 0 < sum(numbers) < math.inf:
        raise InputError(f"shares cannot be {typed!r}. Give train, val and perhaps test, as in 80+10+10.")
    return {side: number / sum(numbers) for side, number in zip(SPLITS, numbers, strict=False) if number}


def _grouped(datasets: Sequence[DataSet], typed: str) -> Mapping[str, Sequence[Example]]:
    examples = [example for dataset in datasets for example in dataset.examples]
    known = dict.fromkeys(name for example in examples for name, _ in example.columns)
    if (column := column_called(typed, known)) is None:
        raise InputError(f"The data has no other column {typed!r}. It has: {', '.join(known) or 'none'}.")
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(dict(example.columns).get(column, "").strip() or "none", []).append(example)
    if len(groups) > MAX_DATA_SETS:
        raise InputError(
            f"{column} has {len(groups):,} values, and the limit is {MAX_DATA_SETS}. Choose another column."
        )
    return dict(sorted(groups.items()))


def _units_by_passage(examples: Sequence[Example], group: str) -> dict[str, str]:
    """From each passage to its unit's key. Documents that share a passage are one unit, so that it is on one side."""
    joined_to: dict[str, str] = {}

    def root(key: str) -> str:
        while key in joined_to:
            key = joined_to[key]
        return key

    first_unit: dict[str, str] = {}
    passages = [example.passage for example in examples]
    for passage, key in dict.fromkeys(zip(passages, unit_keys(examples, group), strict=True)):
        other = first_unit.setdefault(squeezed(passage), key)
        smaller, larger = sorted([root(key), root(other)])
        if smaller != larger:
            joined_to[larger] = smaller
    return {passage: root(first_unit[squeezed(passage)]) for passage in set(passages)}


def _described(examples: Sequence[Example], side: str, name: str, folder: Path, group: str) -> SplitFile:
    return SplitFile(
        split=side,
        name=name,
        questions=len(examples),
        passages=len({example.passage for example in examples}),
        documents=None if group == PASSAGE else len(set(unit_keys(examples, group))),
        file=str(folder.absolute() / side / f"{name}.json"),
    )


def _file_names(names: Sequence[str]) -> list[str]:
    """Distinct names that any disk takes, and that are read back whole as the data sets' names."""
    taken: dict[str, str] = {}
    for name in names:
        base = safe = re.sub(r"[\x00-\x20./\\:*?\"<>|~+,]+", "-", name)[:50].strip("-") or "data"
        number = 1
        while safe.lower() in taken or not holds_data(Path(safe)):
            safe = f"{base}-{(number := number + 1)}"
        taken[safe.lower()] = safe
    return list(taken.values())
