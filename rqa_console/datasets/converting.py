"""Writing any data as one clean SQuAD file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.data.examples import DataSet, Example
from engine.data.io.columns import ReadOptions
from engine.data.io.formats import read_dataset
from engine.data.io.writing import write_squad
from engine.data.overlap import fold_case_and_spaces
from engine.display import format_count
from engine.errors import InputError
from rqa_console.datasets.files import check_squad_output, find_data_files, read_data
from rqa_console.datasets.joining import join_passages
from rqa_console.workspace.paths import Workspace


def convert(
    workspace: Workspace,
    data: Sequence[str],
    output: Path,
    options: ReadOptions,
    merge: bool,
    without: Sequence[str],
    warn: Callable[[str], None],
    join: bool = False,
) -> int:
    """Write the data as one SQuAD file with verified offsets and unique ids, and return the number of questions.

    With `merge`, rows with the same question and passage become one example. `without` names other data, whose
    passages are left out. With `join`, each document's passages become one, and its questions are then merged too.
    """
    check_squad_output(workspace, [*data, *without], output)
    datasets = read_for_writing(workspace, data, options, merge, without, warn)
    examples = [example for dataset in datasets for example in dataset.examples]
    if join:
        examples = [example for dataset in datasets for example in join_passages(dataset, warn)]
    if merge or join:
        examples = _merge_repeated_questions(examples)
    repeated_id_count = len(examples) - len({example.id for example in examples})
    if repeated_id_count:
        repeated_ids = format_count(repeated_id_count, "repeated id")
        warn(f"rqa made {repeated_ids} unique by adding -2, -3 and so on.")
    # Data from rqa's own split of the benchmark stays marked, as its scores differ from those on the paper's split.
    own_cut = any(dataset.own_cut for dataset in datasets)
    write_squad(output, with_unique_ids(examples), datasets[0].labelled, own_cut)
    return len(examples)


def read_for_writing(
    workspace: Workspace,
    data: Sequence[str],
    options: ReadOptions,
    merge: bool,
    without: Sequence[str],
    warn: Callable[[str], None],
) -> list[DataSet]:
    """Read data that will be written out again, warn of its problems, and drop the passages of the data in `without`.

    All files must have labels, or none. `merge` says that the caller will merge rows, so repeated ids are no problem.
    """
    datasets = read_data(workspace, data, options)
    unlabelled = [dataset for dataset in datasets if not dataset.labelled]
    if 0 < len(unlabelled) < len(datasets):
        raise InputError(
            f"{unlabelled[0].name} has no answers. In one file with data that has answers, its questions would count "
            "as unanswerable. Convert it on its own."
        )
    for dataset in datasets:
        _warn_of_problems(dataset, merge, warn)
    if not without:
        return datasets

    excluded_passages = _read_passage_keys(workspace, without, data, options)
    remaining = []
    dropped_count = 0
    for dataset in datasets:
        examples = tuple(
            example for example in dataset.examples if fold_case_and_spaces(example.passage) not in excluded_passages
        )
        dropped_count += len(dataset.examples) - len(examples)
        remaining.append(replace(dataset, examples=examples))
    excluded_names = ", ".join(without)
    if not any(dataset.examples for dataset in remaining):
        raise InputError(f"Every passage is also in {excluded_names}, so there is nothing to write.")
    if dropped_count:
        dropped = format_count(dropped_count, "row" if merge else "question")
        warn(f"rqa left out {dropped} on passages that are also in {excluded_names}.")
    return remaining


def _warn_of_problems(dataset: DataSet, will_merge: bool, warn: Callable[[str], None]) -> None:
    """Warn of what was wrong in a data set's file. Repeated ids are expected where rows will be merged."""
    if will_merge:
        dataset = dataset.without_problem("repeated_ids")
    for problem in dataset.describe_problems():
        warn(problem)
    if not dataset.labelled:  # Any `advice` is a guess at which column holds the answers.
        warn(f"{dataset.name} has no answers, so only `rqa predict` can use it. {dataset.advice}".strip())


def _read_passage_keys(
    workspace: Workspace, entries: Sequence[str], data: Sequence[str], options: ReadOptions
) -> set[str]:
    """The passages of the files in `entries`, in lower case and without whitespace.

    `data` names the files being converted, and `options` has their columns and encoding. A file in `entries` with the
    same suffix as one of those is read in the same way. Any other may be converted already, and gets the defaults.
    """
    data_suffixes = {path.suffix.lower() for path in find_data_files(workspace, data).values()}
    default_options = ReadOptions(no_answer_texts=options.no_answer_texts)
    passage_keys = set()
    for path in find_data_files(workspace, entries).values():
        file_options = options if path.suffix.lower() in data_suffixes else default_options
        dataset = read_dataset(path, options=file_options)
        passage_keys |= {fold_case_and_spaces(example.passage) for example in dataset.with_unlabelled().examples}
    return passage_keys


def _merge_repeated_questions(examples: Sequence[Example]) -> list[Example]:
    """One example for each question and passage, with every answer that any of its rows has."""
    groups: dict[tuple[str, str], list[Example]] = {}
    for example in examples:
        groups.setdefault((example.question, example.passage), []).append(example)
    return [_merge_examples(group) for group in groups.values()]


def _merge_examples(examples: Sequence[Example]) -> Example:
    """The first example, with the answers and spans of all. A column's different values are joined with ` | `."""
    values_by_column: dict[str, set[str]] = {}
    for example in examples:
        for name, value in example.columns:
            values_by_column.setdefault(name, set()).add(value)
    return replace(
        examples[0],
        answers=tuple(dict.fromkeys(answer for example in examples for answer in example.answers)),
        spans=tuple(dict.fromkeys(span for example in examples for span in example.spans)),
        columns=tuple((name, " | ".join(sorted(values))) for name, values in values_by_column.items()),
    )


def with_unique_ids(examples: Sequence[Example]) -> Iterator[Example]:
    """The examples, with -2, -3 and so on added to each repeat of an id, skipping ids that are already taken."""
    taken_ids = {example.id for example in examples}
    last_number: Counter[str] = Counter()  # For each id, the suffix of its latest use. The first use counts as 1.
    for example in examples:
        last_number[example.id] += 1
        if last_number[example.id] == 1:
            yield example
            continue
        while (new_id := f"{example.id}-{last_number[example.id]}") in taken_ids:
            last_number[example.id] += 1
        taken_ids.add(new_id)
        yield replace(example, id=new_id)
