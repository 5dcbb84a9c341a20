"""The files of the MRQA 2019 shared task (Fisch et al.), and how the benchmark's splits are made from them."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine.data.examples import Example

HOME = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2/"
_SEED = 42
_QUESTIONS_TO_FIT_EXACTLY = 200


class MrqaFile(NamedTuple):
    """One file to download, and the parts of the benchmark that are made from it."""

    file: str
    """The file's path under `HOME`."""
    md5: str
    name: str
    """The name of its data set in each folder."""
    parts: Mapping[str, int | None]
    """The folders that it fills, each with its number of questions. None takes all that are left."""

    @property
    def is_cut(self) -> bool:
        """Whether rqa divides or samples the file, and does not use it whole."""
        return any(self.parts.values())  # Each value is a number of questions to take, or None for all the rest.


def _out_of_domain(val_size: int) -> dict[str, int | None]:
    """The `parts` of an out-of-domain file: small train and val parts, and all other questions for testing."""
    return {"oodomain_train": 127, "oodomain_val": val_size, "oodomain_test": None}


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
    """Divide examples into named parts that share no passage. `sizes` has each part's questions, or None for the rest.

    A hash does the shuffling, so no library's version changes the result.
    """
    questions_per_passage = Counter(example.passage for example in examples)
    unused = sorted(questions_per_passage, key=lambda passage: hashlib.sha256(f"{_SEED} {passage}".encode()).digest())
    parts = {}
    for name, size in sizes.items():
        if size is None:
            chosen = set(unused)
        else:
            counts = [questions_per_passage[passage] for passage in unused]
            chosen = {unused[index] for index in _choose_subset_with_sum(counts, size)}
        parts[name] = [example for example in examples if example.passage in chosen]
        unused = [passage for passage in unused if passage not in chosen]
    return parts


def _choose_subset_with_sum(counts: Sequence[int], target: int) -> list[int]:
    """The indices of some `counts`, early ones for preference, whose sum is `target` or else the nearest below it."""
    # Take counts in order until little is missing, which keeps the exact search small.
    prefix_length = 0
    missing = target
    while prefix_length < len(counts) and missing - counts[prefix_length] > _QUESTIONS_TO_FIT_EXACTLY:
        missing -= counts[prefix_length]
        prefix_length += 1

    # Solve subset sum for the rest. Each sum keeps the first subset that reached it.
    subset_by_sum: dict[int, list[int]] = {0: []}
    for index in range(prefix_length, len(counts)):
        if missing in subset_by_sum:
            break
        for total, subset in list(subset_by_sum.items()):
            new_total = total + counts[index]
            if new_total <= missing and new_total not in subset_by_sum:
                subset_by_sum[new_total] = [*subset, index]
    return [*range(prefix_length), *subset_by_sum[max(subset_by_sum)]]
