"""The files of the MRQA 2019 shared task (Fisch et al.), and how the benchmark is cut from them."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine.data.examples import Example

HOME = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2/"
_SEED = 42
_LAST_QUESTIONS_TO_FIT = 200


class MrqaFile(NamedTuple):
    file: str
    md5: str
    name: str
    parts: Mapping[str, int | None]
    """The folders that it fills, each with its number of questions. None takes all that are left."""

    @property
    def is_cut(self) -> bool:
        return any(self.parts.values())


def _out_of_domain(val: int) -> dict[str, int | None]:
    return {"oodomain_train": 127, "oodomain_val": val, "oodomain_test": None}


SOURCES = (
    MrqaFile("dev/DuoRC.ParaphraseRC.jsonl.gz", "b325c0ad2fa10e699136561ee70c5ddd", "duorc", _out_of_domain(126)),
    MrqaFile("dev/RACE.jsonl.gz", "ba8063647955bbb3ba63e9b17d82e815", "race", _out_of_domain(128)),
    MrqaFile(
        "dev/RelationExtraction.jsonl.gz",
        "266be75954fcb31b9dbfa9be7a61f088",
        "relation_extraction",
        _out_of_domain(128),
    ),
    MrqaFile("dev/SQuAD.jsonl.gz", "05f3f16c5c31ba8e46ff5fa80647ac46", "squad", {"indomain_val": None}),
    MrqaFile("dev/NewsQA.jsonl.gz", "5c188c92a84ddffe2ab590ac7598bde2", "newsqa", {"indomain_val": None}),
    MrqaFile(
        "dev/NaturalQuestionsShort.jsonl.gz",
        "c0347eebbca02d10d1b07b9a64efe61d",
        "nat_questions",
        {"indomain_val": None},
    ),
    MrqaFile("train/SQuAD.jsonl.gz", "efd6a551d2697c20a694e933210489f8", "squad", {"indomain_train": 50_000}),
    MrqaFile("train/NewsQA.jsonl.gz", "182f4e977b849cb1dbfb796030b91444", "newsqa", {"indomain_train": 50_000}),
    MrqaFile(
        "train/NaturalQuestionsShort.jsonl.gz",
        "e27d27bf7c49eb5ead43cef3f41de6be",
        "nat_questions",
        {"indomain_train": 50_000},
    ),
    MrqaFile("dev/DROP.jsonl.gz", "070eb2ac92d2b2fc1b99abeda97ac37a", "drop", {"oodomain_extra": None}),
    MrqaFile("dev/TextbookQA.jsonl.gz", "8b52d21381d841f8985839ec41a6c7f7", "textbookqa", {"oodomain_extra": None}),
)
FOLDERS = tuple(dict.fromkeys(folder for source in SOURCES for folder in source.parts))


def cut_by_passage(examples: Sequence[Example], sizes: Mapping[str, int | None]) -> dict[str, list[Example]]:
    """No passage is in two parts. A hash does the shuffling, so no library's version changes the cut."""
    by_passage: dict[str, list[Example]] = {}
    for example in examples:
        by_passage.setdefault(example.passage, []).append(example)
    left = sorted(by_passage, key=lambda passage: hashlib.sha256(f"{_SEED} {passage}".encode()).digest())
    parts = {}
    for name, size in sizes.items():
        counts = [len(by_passage[passage]) for passage in left]
        chosen = set(left) if size is None else {left[index] for index in _adding_up_to(size, counts)}
        parts[name] = [example for example in examples if example.passage in chosen]
        left = [passage for passage in left if passage not in chosen]
    return parts


def _adding_up_to(size: int, counts: Sequence[int]) -> list[int]:
    """Indices of early counts whose sum is `size` or, if no choice gives that, the nearest below it."""
    taken = 0
    while taken < len(counts) and size - counts[taken] > _LAST_QUESTIONS_TO_FIT:
        size, taken = size - counts[taken], taken + 1
    ways: dict[int, list[int]] = {0: []}
    for index in range(taken, len(counts)):
        if size in ways:
            break
        ways = {
            total + counts[index]: [*way, index] for total, way in ways.items() if total + counts[index] <= size
        } | ways
    return [*range(taken), *ways[max(ways)]]
