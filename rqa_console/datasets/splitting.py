"""Splitting data by document into train/, val/ and test/."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from engine.data.documents import PASSAGE, check_group, default_group, document_names, unit_keys, unit_noun
from engine.data.examples import Example
from engine.data.io.columns import ReadOptions, find_column
from engine.data.io.sources import holds_data
from engine.data.io.writing import write_squad
from engine.data.overlap import fold_case_and_spaces
from engine.data.partition import Stratum, assign_units, pool_small_strata
from engine.display import format_count
from engine.errors import InputError
from engine.spec import SPLITS
from rqa_console.datasets.converting import read_for_writing
from rqa_console.workspace.paths import Workspace

MAX_DATA_SETS = 200
_UNSAFE_IN_FILE_NAME = re.compile(r"[\x00-\x20./\\:*?\"<>|~+,]+")
_MAX_FILE_NAME_LENGTH = 50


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
    """Divide the data into train/, val/ and test/ under `folder`, so that no two share a document or a passage.

    `shares` is a text such as "80+10+10". Each split gets a file for each data set or, with `by`, for each value of
    that column. `group` is the column that names documents. `without` names other data, whose passages are left out.
    """
    share_by_split = _parse_shares(shares)
    for split_name in SPLITS:
        if (folder / split_name).exists():
            raise InputError(
                f"{folder / split_name} exists already, and files of two splits must not mix. Name another folder."
            )

    datasets = read_for_writing(workspace, data, ReadOptions(), merge=False, without=without, warn=warn)
    all_examples = [example for dataset in datasets for example in dataset.examples]
    if by:
        examples_by_name = _group_by_column(all_examples, by)
    else:
        examples_by_name = {dataset.name: dataset.examples for dataset in datasets}
    group = group or default_group(document_names(all_examples))
    check_group(group, _column_names(all_examples))
    split_by_passage = _assign_passages(list(examples_by_name.values()), all_examples, group, share_by_split, seed)

    files = []
    folder.mkdir(parents=True, exist_ok=True)
    # The files are written in a hidden folder first, so that a failure leaves no partial split.
    with TemporaryDirectory(prefix=".", dir=folder) as staging:
        file_names = _safe_file_names(list(examples_by_name))
        for name, examples in zip(file_names, examples_by_name.values(), strict=True):
            # A data set that is a single document can only go to one split, so that needs no warning.
            is_one_document = group != PASSAGE and len(set(unit_keys(examples, group))) == 1
            for split_name in share_by_split:
                chosen = [example for example in examples if split_by_passage[example.passage] == split_name]
                if chosen:
                    Path(staging, split_name).mkdir(exist_ok=True)
                    write_squad(Path(staging, split_name, f"{name}.json"), chosen, datasets[0].labelled)
                    files.append(_describe_file(chosen, split_name, name, folder, group))
                elif not is_one_document:
                    warn(f"{name} has too few {unit_noun(group)}s to give any to {split_name}.")
        for split_folder in Path(staging).iterdir():
            split_folder.rename(folder / split_folder.name)
    return sorted(files, key=lambda file: SPLITS.index(file["split"]))


def _parse_shares(text: str) -> dict[str, float]:
    """Each split's fraction of the questions, from a text such as "80+10+10". A split with a share of 0 is left out."""
    try:
        numbers = [float(part) for part in re.split(r"[+,/:]", text.replace("%", ""))]
    except ValueError:
        numbers = []
    total = sum(numbers)
    is_valid = len(numbers) in (2, 3) and all(number >= 0 for number in numbers) and 0 < total < math.inf
    if not is_valid:
        raise InputError(f"shares cannot be {text!r}. Give train, val and perhaps test, as in 80+10+10.")
    return {split_name: number / total for split_name, number in zip(SPLITS, numbers, strict=False) if number}


def _column_names(examples: Sequence[Example]) -> list[str]:
    """The names of the examples' extra columns, once each."""
    return list(dict.fromkeys(name for example in examples for name, _ in example.columns))


def _group_by_column(examples: Sequence[Example], typed_column: str) -> Mapping[str, Sequence[Example]]:
    """The examples under each value of a column, sorted by value. Those with no value go under "none"."""
    names = _column_names(examples)
    column = find_column(typed_column, names)
    if column is None:
        raise InputError(
            f"The data has no extra column {typed_column!r}. Its extra columns are: {', '.join(names) or 'none'}."
        )
    groups: dict[str, list[Example]] = {}
    for example in examples:
        value = dict(example.columns).get(column, "").strip()
        groups.setdefault(value or "none", []).append(example)
    if len(groups) > MAX_DATA_SETS:
        raise InputError(
            f"The column {column} has {len(groups):,} values, and --by makes at most {MAX_DATA_SETS} data sets. "
            "Choose another column."
        )
    return dict(sorted(groups.items()))


def _assign_passages(
    subsets: Sequence[Sequence[Example]],
    all_examples: Sequence[Example],
    group: str,
    share_by_split: Mapping[str, float],
    seed: int,
) -> dict[str, str]:
    """The split of each passage. Documents stay whole, and each split gets about its share of each of `subsets`.

    `group` is the column that names documents, or `PASSAGE` to split by passage.
    """
    # A unit is what must stay together: a document, with any others that share a passage with it.
    unit_by_passage = _link_passages_into_units(all_examples, group)
    strata: list[Stratum] = []  # For each subset, the unit of each of its questions.
    for examples in subsets:
        strata.append([unit_by_passage[example.passage] for example in examples])
    if group != PASSAGE:
        strata = pool_small_strata(strata)

    split_by_unit = assign_units(strata, share_by_split, salt=f"{seed} ")
    some_split_is_empty = len(set(split_by_unit.values())) < len(share_by_split)
    if group != PASSAGE and some_split_is_empty:
        raise InputError(
            f"Grouped by {group}, the data has {format_count(len(split_by_unit), 'document')}, "
            "which is too few to give each split its share. Documents that share a passage count as one.",
            "Give --group another column, or --group passage.",
        )
    return {passage: split_by_unit[unit] for passage, unit in unit_by_passage.items()}


def _link_passages_into_units(examples: Sequence[Example], group: str) -> dict[str, str]:
    """For each passage, a key for all that must stay with it: its document, and any documents that share passages.

    This is union-find over the documents' keys. The smallest key among linked documents stands for them all.
    """
    parent: dict[str, str] = {}

    def find_root(key: str) -> str:
        while key in parent:
            key = parent[key]
        return key

    first_document_by_passage: dict[str, str] = {}
    passages = [example.passage for example in examples]
    distinct_pairs = dict.fromkeys(zip(passages, unit_keys(examples, group), strict=True))
    for passage, document in distinct_pairs:
        first_document = first_document_by_passage.setdefault(fold_case_and_spaces(passage), document)
        smaller, larger = sorted([find_root(document), find_root(first_document)])
        if smaller != larger:
            parent[larger] = smaller
    return {passage: find_root(first_document_by_passage[fold_case_and_spaces(passage)]) for passage in set(passages)}


def _describe_file(examples: Sequence[Example], split_name: str, name: str, folder: Path, group: str) -> SplitFile:
    """The counts and the final path of the file that holds one data set's `examples` in one split."""
    document_count = None
    if group != PASSAGE:
        document_count = len(set(unit_keys(examples, group)))
    return SplitFile(
        split=split_name,
        name=name,
        questions=len(examples),
        passages=len({example.passage for example in examples}),
        documents=document_count,
        file=str(folder.absolute() / split_name / f"{name}.json"),
    )


def _safe_file_names(names: Sequence[str]) -> list[str]:
    """A distinct file name for each data set, which any disk takes and which is read back whole as the set's name."""
    file_names = []
    taken = set()  # In lower case, since some disks ignore letter case.
    for name in names:
        shortened = _UNSAFE_IN_FILE_NAME.sub("-", name)[:_MAX_FILE_NAME_LENGTH]
        base = shortened.strip("-") or "data"
        file_name = base
        number = 1
        # A name such as "readme" gets a number too, or the file would be skipped when its folder is read.
        while file_name.lower() in taken or not holds_data(Path(file_name)):
            number += 1
            file_name = f"{base}-{number}"
        taken.add(file_name.lower())
        file_names.append(file_name)
    return file_names
