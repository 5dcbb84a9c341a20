"""Finding and reading the data that a user names, and guarding the files that commands write."""

from collections.abc import Sequence
from pathlib import Path

from engine.checksums import verify
from engine.data.examples import DataSet
from engine.data.io.columns import ReadOptions
from engine.data.io.formats import read_dataset
from engine.data.io.sources import find_data, named_files
from engine.errors import InputError
from rqa_console.workspace.paths import Workspace


def data_paths(workspace: Workspace, entries: Sequence[str]) -> list[Path]:
    """The file or folder for each DATA argument in `entries`, after verifying any checksum that it has."""
    paths = [find_data(entry, [*workspace.data_roots, workspace.root]) for entry in entries]
    for path in paths:
        verify(path)  # A run's generated questions have a checksum.
    return paths


def find_data_files(workspace: Workspace, entries: Sequence[str]) -> dict[str, Path]:
    """Every file that the DATA arguments in `entries` name or contain, by data set name."""
    return named_files(data_paths(workspace, entries))


def read_data(workspace: Workspace, entries: Sequence[str], options: ReadOptions | None = None) -> list[DataSet]:
    """Read a data set from each file that the DATA arguments in `entries` name or contain."""
    return [read_dataset(path, name, options) for name, path in find_data_files(workspace, entries).items()]


def without_answers(path: Path, advice: str) -> InputError:
    """The error for a file without answers where some are needed. `advice` is the reader's guess at their column."""
    return InputError(
        f"{path} has questions but no answers, so it cannot be trained on or scored. `rqa predict` answers them, "
        "and --teacher trains on another model's answers.",
        advice
        or "If it does have answers, name their column `answer`, or use `rqa data convert --column answer=NAME`.",
    )


def read_labelled(path: Path, name: str) -> DataSet:
    """Read a file that must have answers."""
    dataset = read_dataset(path, name)
    if not dataset.labelled:
        raise without_answers(path, dataset.advice)
    return dataset


def read_labelled_data(workspace: Workspace, entries: Sequence[str]) -> list[DataSet]:
    """Read each file that the DATA arguments in `entries` name or contain. All must have answers."""
    return [read_labelled(path, name) for name, path in find_data_files(workspace, entries).items()]


def check_output(workspace: Workspace, entries: Sequence[str], output: Path) -> None:
    """Refuse an output path that cannot be written, or that is one of the input files in `entries`.

    Call this before the work, so that none is wasted.
    """
    exists_as_non_file = output.exists() and not output.is_file()
    if exists_as_non_file or not output.parent.is_dir():
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    if not output.exists():
        return
    input_files = find_data_files(workspace, entries).values()
    if any(output.samefile(file) for file in input_files):
        raise InputError(f"{output} is the data itself. Write to another file.")


def check_squad_output(workspace: Workspace, entries: Sequence[str], output: Path) -> None:
    """Refuse an output path for SQuAD JSON that has another format's suffix, cannot be written, or is an input."""
    if output.suffix.lower() in (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"):
        raise InputError(f"This command writes SQuAD JSON, so the name {output.name} would mislead. End it in .json.")
    check_output(workspace, entries, output)
