"""A cache of large files' verified examples, by content. Checking every answer takes longer than loading the result."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from engine.data.examples import DataProblem, DataSet, Example, Span
from engine.data.io.formats import READER_VERSION, read_dataset
from engine.files import atomic_write, sha256_of
from engine.gc_pause import gc_paused

MIN_BYTES_TO_CACHE = 2_000_000


@gc_paused()
def read_cached(path: Path, name: str, cache: Path | None) -> DataSet:
    """Read a data file as the data set `name`. A large file's examples are kept in the folder `cache` for next time."""
    if cache is None or not path.is_file() or path.stat().st_size < MIN_BYTES_TO_CACHE:
        return read_dataset(path, name)
    digest = sha256_of(path)
    cache_file = cache / f"{digest}-{READER_VERSION}{path.suffix.lower()}.examples"
    with suppress(OSError, ValueError, TypeError, LookupError):  # The cache file is missing or damaged.
        return _load_dataset(cache_file, name)

    dataset = read_dataset(path, name)
    with suppress(OSError):  # A cache that cannot be written costs only time.
        if sha256_of(path) == digest:  # Otherwise the file changed while it was read.
            _save_dataset(cache_file, dataset)
    return dataset


def _save_dataset(cache_file: Path, dataset: DataSet) -> None:
    """Write a data set as JSON. Each passage is stored once, and an example has its passage's index.

    The rows are the data set's examples and then, from `first_left_out` on, the questions that it set aside as
    unlabelled. The other keys are its fields, saved as they are.
    """
    passage_indices: dict[str, int] = {}
    rows = []
    for example in dataset.examples + dataset.unlabelled_examples:
        passage_index = passage_indices.setdefault(example.passage, len(passage_indices))
        rows.append(
            [
                example.id,
                example.question,
                passage_index,
                example.answers,
                example.spans,
                example.columns,
                example.other_id,
                example.answers_are_parts,
            ]
        )
    content = {
        "passages": list(passage_indices),
        "rows": rows,
        "first_left_out": len(dataset.examples),
        "labelled": dataset.labelled,
        "own_cut": dataset.own_cut,  # Whether the file is part of rqa's own split of the benchmark.
        "problems": {kind: asdict(problem) for kind, problem in dataset.problems.items()},
        "advice": dataset.advice,
    }
    cache_file.parent.mkdir(exist_ok=True)
    with atomic_write(cache_file) as partial:
        partial.write_text(json.dumps(content), encoding="ascii")


def _load_dataset(cache_file: Path, name: str) -> DataSet:
    """Read a data set that `_save_dataset` wrote, and give it a name."""
    content = json.loads(cache_file.read_bytes())
    passages = content["passages"]
    examples = tuple(
        Example(
            example_id,
            question,
            passages[passage_index],
            tuple(answers),
            tuple(map(Span._make, spans)),
            tuple(map(tuple, columns)),
            other_id=other_id,
            answers_are_parts=are_parts,
        )
        for example_id, question, passage_index, answers, spans, columns, other_id, are_parts in content["rows"]
    )
    first_left_out = content["first_left_out"]  # The rows from here on are questions set aside as unlabelled.
    return DataSet(
        name,
        examples[:first_left_out],
        unlabelled_examples=examples[first_left_out:],
        labelled=content["labelled"],
        own_cut=content["own_cut"],  # Whether the file is part of rqa's own split of the benchmark.
        problems={kind: DataProblem(**problem) for kind, problem in content["problems"].items()},
        advice=content["advice"],
    )
