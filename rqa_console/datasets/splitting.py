"""Cutting data by passage into train/, val/ and test/."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions, column_called
from engine.data.io.sources import holds_data
from engine.data.io.writing import write_squad
from engine.data.overlap import squeezed
from engine.errors import InputError
from engine.spec import SPLITS
from rqa_console.datasets.converting import read_for_writing
from rqa_console.workspace.paths import Workspace

MAX_DATA_SETS = 200


class Part(TypedDict):
    """One file that a split wrote."""

    split: str
    name: str
    questions: int
    passages: int
    file: str


def split(
    workspace: Workspace,
    data: Sequence[str],
    folder: Path,
    shares: str,
    by: str | None,
    without: Sequence[str],
    seed: int,
    warn: Callable[[str], None],
) -> list[Part]:
    wanted = _shares(shares)
    for taken in (folder / name for name in SPLITS if (folder / name).exists()):
        raise InputError(f"{taken} exists already, and files of two splits must not mix. Name another folder.")
    datasets = read_for_writing(workspace, data, ReadOptions(), False, without, warn)
    groups = _grouped(datasets, by) if by else {dataset.name: dataset.examples for dataset in datasets}
    assigned, parts = _assign(groups, wanted, seed), []
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as staging:
        for name, examples in zip(_file_names(list(groups)), groups.values(), strict=True):
            for side in wanted:
                if not (chosen := [example for example in examples if assigned[squeezed(example.passage)] == side]):
                    warn(f"{name} has too few passages to give any to {side}.")
                    continue
                Path(staging, side).mkdir(exist_ok=True)
                write_squad(Path(staging, side, f"{name}.json"), chosen, datasets[0].labelled)
                passages, file = len({example.passage for example in chosen}), folder.absolute() / side / f"{name}.json"
                parts.append(Part(split=side, name=name, questions=len(chosen), passages=passages, file=str(file)))
        for made in Path(staging).iterdir():
            made.rename(folder / made.name)
    return sorted(parts, key=lambda part: SPLITS.index(part["split"]))


def _shares(typed: str) -> dict[str, float]:
    try:
        numbers = [float(part) for part in re.split(r"[+,/:]", typed.replace("%", ""))]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not all(0 <= number < math.inf for number in numbers) or not any(numbers):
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


def _assign(groups: Mapping[str, Sequence[Example]], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Each passage's side, which is the same in every group. The side furthest below its share gets the next."""
    assigned: dict[str, str] = {}
    for examples in groups.values():
        questions, sizes = Counter(squeezed(example.passage) for example in examples), dict.fromkeys(shares, 0)
        for passage in sorted(
            questions, key=lambda p: (p not in assigned, hashlib.sha256(f"{seed} {p}".encode()).digest())
        ):
            neediest = min(shares, key=lambda side: (sizes[side] / shares[side], -shares[side]))
            sizes[assigned.setdefault(passage, neediest)] += questions[passage]
    return assigned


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
