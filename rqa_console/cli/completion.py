"""Shell completion for arguments. It only reads files, so pressing Tab never starts or changes anything."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import typer

from engine.errors import RqaError
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord

_MAX_RUNS_READ = 500


def complete_run(context: typer.Context, incomplete: str) -> list[str]:
    """Offer the ids and names of the newest runs."""
    candidates: list[str] = []
    with suppress(RqaError, OSError):
        workspace = _workspace(context)
        for run_id, folder in workspace.folder_names()[-_MAX_RUNS_READ:]:
            with suppress(RqaError):  # One damaged run does not hide the others.
                record = RunRecord.read(workspace.runs / folder)
                candidates += [str(run_id), record.name]
    return _matching(candidates, incomplete)


def complete_data(context: typer.Context, incomplete: str) -> list[str]:
    """Offer the names under the workspace's `datasets/`. If none matches, the shell offers files by itself."""
    pattern = "*/*" if os.sep in incomplete else "*"
    try:
        root = _workspace(context).datasets
        candidates = [str(path.relative_to(root)) for path in sorted(root.glob(pattern))]
    except (RqaError, OSError):
        return []
    return _matching(candidates, incomplete)


def complete_study(incomplete: str) -> list[str]:
    """Offer the bundled studies, and the study files in the current folder."""
    from rqa_console.studies.sources import bundled_names, study_files

    file_names = [path.name for path in study_files(Path())]
    return _matching([*bundled_names(), *file_names], incomplete)


def complete_benchmark_part(incomplete: str) -> list[str]:
    """Offer the folders and data sets of the benchmark that `rqa data fetch` downloads."""
    from engine.data.io.mrqa import FOLDERS, SOURCES

    source_names = [source.name for source in SOURCES]
    return _matching([*FOLDERS, *source_names], incomplete)


def choice_completer(choices: Sequence[str]) -> Callable[[str], list[str]]:
    """Make a completion function that offers a fixed list of choices."""

    def complete(incomplete: str) -> list[str]:
        return _matching(choices, incomplete)

    return complete


def _workspace(context: typer.Context) -> Workspace:
    return Workspace.at(context.find_root().params.get("workspace"))


def _matching(candidates: Iterable[str], prefix: str) -> list[str]:
    """The distinct candidates that start with `prefix`, except those that the shell would read as syntax.

    A run with such a name can still be completed by its id.
    """
    return [name for name in dict.fromkeys(candidates) if name.startswith(prefix) and shlex.quote(name) == name]
