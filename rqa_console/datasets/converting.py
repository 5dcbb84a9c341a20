"""Writing any data as one clean SQuAD file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions
from engine.data.io.formats import read_dataset
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.overlap import squeezed
from engine.errors import InputError
from rqa_console.datasets.files import check_squad_output, data_paths, read_data
from rqa_console.workspace.paths import Workspace


def convert(
    workspace: Workspace,
    data: Sequence[str],
    output: Path,
    options: ReadOptions,
    merge: bool,
    without: Sequence[str],
    warn: Callable[[str], None],
) -> int:
    """Returns the number of questions written."""
    check_squad_output(workspace, [*data, *without], output)
    datasets = read_for_writing(workspace, data, options, merge, without, warn)
    examples = [example for dataset in datasets for example in dataset.examples]
    if merge:
        examples = _merged(examples)
    if repeats := len(examples) - len({example.id for example in examples}):
        warn(f"Repeated ids, made unique with -2, -3 and so on: {repeats:,}")
    own_cut = any(dataset.own_cut for dataset in datasets)
    write_squad(output, _with_unique_ids(examples), datasets[0].labelled, own_cut)
    return len(examples)


def read_for_writing(
    workspace: Workspace,
    data: Sequence[str],
    options: ReadOptions,
    merge: bool,
    without: Sequence[str],
    warn: Callable[[str], None],
) -> list[DataSet]:
    """The data, less the passages of `without`. All of it has labels, or none."""
    datasets = read_data(workspace, data, options)
    unlabelled = [dataset for dataset in datasets if not dataset.labelled]
    if 0 < len(unlabelled) < len(datasets):
        raise InputError(
            f"{unlabelled[0].name} has no answers, and beside data that has, its questions would count as "
            "unanswerable. Convert it on its own."
        )
    for dataset in datasets:
        flaws = {kind: flaw for kind, flaw in dataset.flaws.items() if not merge or kind != "repeated_ids"}
        for problem in replace(dataset, flaws=flaws).problems():
            warn(problem)
        if not dataset.labelled:
            warn(f"{dataset.name} has no answers, so it serves only `rqa predict`. {dataset.advice}".strip())
    if not without:
        return datasets
    held = _passages_in(workspace, without, data, options)
    left = [replace(d, examples=tuple(e for e in d.examples if squeezed(e.passage) not in held)) for d in datasets]
    before, after = (sum(len(dataset.examples) for dataset in some) for some in (datasets, left))
    if not after:
        raise InputError(f"Every passage is also in {', '.join(without)}, so there is nothing to write.")
    warn(
        f"{'Rows' if merge else 'Questions'} left out, as their passage is in {', '.join(without)}: {before - after:,}"
    )
    return left


def _passages_in(workspace: Workspace, entries: Sequence[str], data: Sequence[str], options: ReadOptions) -> set[str]:
    """A file of the data's own kind is read as the data is. Any other may be one that has been converted already."""
    kinds = {path.suffix.lower() for path in named_files(data_paths(workspace, data)).values()}
    plain, passages = ReadOptions(no_answer_texts=options.no_answer_texts), set()
    for path in named_files(data_paths(workspace, entries)).values():
        dataset = read_dataset(path, options=options if path.suffix.lower() in kinds else plain)
        passages |= {squeezed(example.passage) for example in dataset.with_left_out().examples}
    return passages


def _merged(examples: Sequence[Example]) -> list[Example]:
    """One example for each question and passage, with every answer that any of its rows has."""
    groups: dict[tuple[str, str], list[Example]] = {}
    for example in examples:
        groups.setdefault((example.question, example.passage), []).append(example)

    def joined(rows: list[Example]) -> Example:
        values: dict[str, dict[str, None]] = {}
        for name, value in (column for row in rows for column in row.columns):
            values.setdefault(name, {})[value] = None
        return replace(
            rows[0],
            answers=tuple(dict.fromkeys(answer for row in rows for answer in row.answers)),
            spans=tuple(dict.fromkeys(span for row in rows for span in row.spans)),
            columns=tuple((name, " | ".join(sorted(some))) for name, some in values.items()),
        )

    return list(map(joined, groups.values()))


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
