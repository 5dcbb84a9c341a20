"""Listing the data files and folders in a workspace, for the console to offer as choices."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from engine.data.io.sources import holds_data
from engine.display import format_count
from rqa_console.reports.render.text import format_bytes
from rqa_console.workspace.paths import Workspace

_MAX_CHOICES = 2000
_MAX_BYTES_SUMMARIZED = 3_000_000
_MAX_DEPTH_IN_DATA_FOLDERS = 3
_MAX_DEPTH_IN_WORKSPACE = 2
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".json.gz", ".jsonl.gz", ".csv.gz", ".labels")


def list_data(workspace: Workspace) -> list[str]:
    """The relative paths of the workspace's folders of data, each followed by its files. The user's own come first."""
    user_data = (path.relative_to(workspace.root) for path in _walk_user_folder(workspace, workspace.root, depth=0))
    paths = chain(user_data, _walk_data_roots(workspace))
    return [str(path) for path in islice(paths, _MAX_CHOICES)]


def describe_data_choices(workspace: Workspace) -> dict[str, str]:
    """Each of `list_data`'s paths, with a file's size and the day it was changed, or a folder's number of files."""
    paths = list_data(workspace)
    counts_by_folder = Counter(str(Path(path).parent) for path in paths if not _locate(workspace, path).is_dir())
    descriptions = dict.fromkeys(paths, "")
    for path in paths:
        with suppress(OSError):  # It may be gone already.
            if path in counts_by_folder:
                descriptions[path] = f"folder of {format_count(counts_by_folder[path], 'file')}"
            else:
                status = _locate(workspace, path).stat()
                day = time.strftime("%Y-%m-%d", time.localtime(status.st_mtime))
                descriptions[path] = f"{format_bytes(status.st_size)}, changed {day}"
    return descriptions


def summarize_data(workspace: Workspace, path: str) -> str:
    """Say how many questions one of `list_data`'s files has and what the first is. Raises if it cannot be read.

    Returns "" for a folder, and for a file that would take long to read.
    """
    from engine.data.io.formats import read_dataset

    file = _locate(workspace, path)
    if not file.is_file() or file.stat().st_size > _MAX_BYTES_SUMMARIZED:
        return ""
    dataset = read_dataset(file)
    summary = format_count(len(dataset.examples), "question")
    if not dataset.labelled:
        summary += " without answers"
    if dataset.examples:
        summary += f", such as “{dataset.examples[0].question}”"
    return summary


def _locate(workspace: Workspace, path: str) -> Path:
    """Where one of `list_data`'s relative paths is."""
    candidates = [root / path for root in (workspace.root, *workspace.data_roots)]
    return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


def _walk_data_roots(workspace: Workspace) -> Iterator[Path]:
    """Yield the data in the folders that rqa keeps for data, relative to the folder that holds it."""
    for root in workspace.data_roots:
        if root.is_dir():
            for path in _walk_data_folder(root, depth=0):
                yield path.relative_to(root)


def _walk_data_folder(folder: Path, depth: int) -> Iterator[Path]:
    """Yield a folder that has data files, then those files, and then the same for its subfolders."""
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.is_file() and holds_data(entry)]
    if files and depth > 0:
        yield folder
    yield from files
    if depth < _MAX_DEPTH_IN_DATA_FOLDERS:
        for entry in entries:
            if entry.is_dir():
                yield from _walk_data_folder(entry, depth + 1)


def _walk_user_folder(workspace: Workspace, folder: Path, depth: int) -> Iterator[Path]:
    """Yield the data folders and files that the user keeps in the workspace, outside rqa's own folders.

    A workspace is often a large project or home folder, so this looks only at known suffixes, and not deep down.
    """
    with suppress(OSError):
        entries = sorted(entry for entry in islice(folder.iterdir(), _MAX_CHOICES) if not entry.name.startswith("."))
        files = [entry for entry in entries if entry.name.lower().endswith(_DATA_SUFFIXES) and holds_data(entry)]
        is_a_model = any(file.name == "config.json" for file in files)
        if files and not is_a_model:
            if depth > 0:
                yield folder
            yield from files
        if depth < _MAX_DEPTH_IN_WORKSPACE:
            for entry in entries:
                if entry.is_dir() and entry not in (workspace.runs, workspace.datasets):
                    yield from _walk_user_folder(workspace, entry, depth + 1)
