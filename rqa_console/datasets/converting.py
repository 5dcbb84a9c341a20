"""Writing any data as one clean SQuAD file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.data.examples import Example
from engine.data.io.writing import write_squad
from engine.errors import InputError
from rqa_console.datasets.files import check_squad_output, read_data
from rqa_console.workspace.paths import Workspace


def convert(workspace: Workspace, data: Sequence[str], output: Path, warn: Callable[[str], None]) -> int:
    """Returns the number of questions written."""
    check_squad_output(workspace, data, output)
    datasets = read_data(workspace, data)
    unlabelled = [dataset.name for dataset in datasets if not dataset.labelled]
    if 0 < len(unlabelled) < len(datasets):
        raise InputError(
            f"{unlabelled[0]} has no answers, and beside data that has, its questions would count as unanswerable. "
            "Convert it on its own."
        )
    for problem in (problem for dataset in datasets for problem in dataset.problems()):
        warn(problem)
    examples = [example for dataset in datasets for example in dataset.examples]
    if repeats := len(examples) - len({example.id for example in examples}):
        warn(f"Repeated ids, made unique with -2, -3 and so on: {repeats:,}")
    own_cut = any(dataset.own_cut for dataset in datasets)
    write_squad(output, _with_unique_ids(examples), labelled=not unlabelled, own_cut=own_cut)
    return len(examples)


def _with_unique_ids(examples: Sequence[Example]) -> Iterator[Example]:
    taken, uses = {example.id for example in examples}, Counter[str]()
    for example in examples:
        uses[example.id] += 1
        if uses[example.id] == 1:
            yield example
            continue
        while (new := f"{example.id}-{uses[example.id]}") in taken:
            uses[example.id] += 1
        taken.add(new)
        yield replace(example, id=new)
