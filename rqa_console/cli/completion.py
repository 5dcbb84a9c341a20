"""What the shell offers for an argument. Only files are read, so a Tab never starts or changes anything."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import typer

from engine.errors import RqaError
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord

_NEWEST_RUNS = 500


def run_names(context: typer.Context, incomplete: str) -> list[str]:
    names: list[str] = []
    with suppress(RqaError, OSError):
        workspace = _workspace(context)
        for run_id, folder in workspace.folder_names()[-_NEWEST_RUNS:]:
            with suppress(RqaError):
                names += [str(run_id), RunRecord.read(workspace.runs / folder).name]
    return _matching(names, incomplete)


def data_names(context: typer.Context, incomplete: str) -> list[str]:
    """With no match under `datasets/`, the shell offers files by itself."""
    with suppress(RqaError, OSError):
        root = _workspace(context).datasets
        found = root.glob("*/*" if os.sep in incomplete else "*")
        return _matching([str(path.relative_to(root)) for path in sorted(found)], incomplete)
    return []


def study_names(incomplete: str) -> list[str]:
    from rqa_console.studies.sources import bundled_names, study_files

    return _matching([*bundled_names(), *(path.name for path in study_files(Path()))], incomplete)


def one_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return _matching(list(choices), incomplete)

    return complete


def benchmark_parts(incomplete: str) -> list[str]:
    from engine.data.io.mrqa import FOLDERS, SOURCES

    return _matching([*FOLDERS, *(source.name for source in SOURCES)], incomplete)


def _workspace(context: typer.Context) -> Workspace:
    return Workspace.at(context.find_root().params.get("workspace"))


def _matching(names: list[str], incomplete: str) -> list[str]:
    """A name that the shell would read as syntax is left out. A run can still be had by its id."""
    return [name for name in dict.fromkeys(names) if name.startswith(incomplete) and shlex.quote(name) == name]
