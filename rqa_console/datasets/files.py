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
    paths = [find_data(entry, [*workspace.data_roots, workspace.root]) for entry in entries]
    for path in paths:
        verify(path)  # A run's generated questions have a checksum.
    return paths


def read_data(workspace: Workspace, entries: Sequence[str], options: ReadOptions | None = None) -> list[DataSet]:
    return [read_dataset(path, name, options) for name, path in named_files(data_paths(workspace, entries)).items()]


def without_answers(path: Path, advice: str) -> InputError:
    return InputError(
        f"{path} has questions but no answers, so it cannot be trained on or scored. `rqa predict` answers them, "
        "and --teacher trains on another model's answers.",
        advice
        or "If it does have answers, name their column `answer`, or use `rqa data convert --column answer=NAME`.",
    )


def read_labelled(path: Path, name: str) -> DataSet:
    if not (dataset := read_dataset(path, name)).labelled:
        raise without_answers(path, dataset.advice)
    return dataset


def read_labelled_data(workspace: Workspace, entries: Sequence[str]) -> list[DataSet]:
    return [read_labelled(path, name) for name, path in named_files(data_paths(workspace, entries)).items()]


def check_output(workspace: Workspace, entries: Sequence[str], output: Path) -> None:
    """Before the work, so that none is wasted."""
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    if output.exists() and any(map(output.samefile, named_files(data_paths(workspace, entries)).values())):
        raise InputError(f"{output} is the data itself. Write to another file.")


def check_squad_output(workspace: Workspace, entries: Sequence[str], output: Path) -> None:
    if output.suffix.lower() in (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"):
        raise InputError(f"This command writes SQuAD JSON, so {output.name} would mislead. End its name in .json.")
    check_output(workspace, entries, output)
