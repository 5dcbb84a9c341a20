"""Downloading the benchmark into `datasets/`, without touching the files that are there already."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock

from engine.data.io import mrqa
from engine.data.io.formats import dataset_name, read_dataset
from engine.data.io.mrqa import MrqaFile
from engine.data.io.writing import is_own_cut, write_squad
from engine.errors import InputError
from engine.events import OnProgress
from rqa_console.datasets.downloads import ServerUnreachable, download
from rqa_console.workspace.paths import Workspace


class Fetched(NamedTuple):
    """What became of one file of the benchmark. The field names are the keys of `--json`."""

    data: str
    """The file's folder and name, such as `oodomain_val/race`."""
    outcome: Literal["written", "kept", "skipped", "failed"]
    questions: int | None = None
    own_cut: bool = False
    """Whether rqa chose the file's questions, so that they are not those of the paper."""
    reason: str | None = None
    """Why the file was skipped or failed."""


def fetch(
    workspace: Workspace, only: Sequence[str], mirror: str | None, on_download: Callable[[str], OnProgress]
) -> Iterator[Fetched]:
    """Download the benchmark's missing files, or `only` some folders or data sets, and yield what became of each.

    `on_download` is given each download's name, and returns its progress callback. A file that fails does not stop the
    others, unless the server gives no response at all.
    """
    selection = _select_sources(only)
    base_url = _base_url(mirror or mrqa.HOME)
    unreachable_reason = None
    with FileLock(workspace.internal / "fetch.lock"):
        for source, folders in selection:
            missing_folders = []
            for folder in folders:
                if _find_existing_file(workspace, folder, source):
                    yield Fetched(f"{folder}/{source.name}", "kept")
                else:
                    missing_folders.append(folder)
            if not missing_folders:
                continue

            conflict = _conflict_with_users_files(workspace, source)
            if conflict:
                yield from _not_fetched(source, missing_folders, "skipped", conflict)
            elif unreachable_reason:
                yield from _not_fetched(source, missing_folders, "failed", unreachable_reason)
            else:
                try:
                    progress = on_download(source.file)
                    yield from _download_and_split(workspace, source, missing_folders, base_url, progress)
                except InputError as error:
                    if isinstance(error, ServerUnreachable):
                        unreachable_reason = str(error)
                    yield from _not_fetched(source, missing_folders, "failed", str(error))


def _not_fetched(
    source: MrqaFile, folders: Sequence[str], outcome: Literal["skipped", "failed"], reason: str
) -> list[Fetched]:
    """For each of `folders`, a report of why the benchmark file `source` was not written there."""
    return [Fetched(f"{folder}/{source.name}", outcome, reason=reason) for folder in folders]


def _conflict_with_users_files(workspace: Workspace, source: MrqaFile) -> str | None:
    """Why a benchmark file must not be fetched, or None if it may be.

    It must not if the user already has a part of it, such as its val set, that does not come from rqa's own split.
    """
    for folder in source.parts:
        file = _find_existing_file(workspace, folder, source)
        if file and not is_own_cut(file):
            return (
                f"Your own {folder}/{source.name} comes from another split of this data, "
                "so a fetched part could share questions with it."
            )
    return None


def _select_sources(only: Sequence[str]) -> list[tuple[MrqaFile, list[str]]]:
    """Each MRQA file, with those of its folders that `only` asks for. An empty `only` asks for all.

    An entry of `only` is a folder, a data set's name, or `folder/name`.
    """
    requested = {entry.lower().removeprefix("datasets/").strip("/") for entry in only}
    unknown = set(requested)
    selection = []
    for source in mrqa.SOURCES:
        folders = []
        for folder in source.parts:
            part_names = {folder, source.name, f"{folder}/{source.name}"}
            unknown -= part_names
            if not requested or requested & part_names:
                folders.append(folder)
        selection.append((source, folders))

    if unknown:
        dataset_names = dict.fromkeys(source.name for source in mrqa.SOURCES)
        choices = ", ".join([*mrqa.FOLDERS, *dataset_names])
        raise InputError(f"The benchmark has no part {min(unknown)!r}. Choose from: {choices}.")
    return selection


def _base_url(mirror: str) -> str:
    """The URL, without a final slash, of a mirror that is given as a folder or an address."""
    folder = Path(mirror).expanduser()
    if folder.is_dir():
        return folder.resolve().as_uri()
    with suppress(ValueError):
        url = urlsplit(mirror)
        if url.scheme == "file" or (url.scheme in ("http", "https") and url.hostname):
            return mirror.rstrip("/")
    raise InputError(f"The mirror {mirror!r} is neither a folder nor an http(s) address. It must hold train/ and dev/.")


def _find_existing_file(workspace: Workspace, folder: str, source: MrqaFile) -> Path | None:
    """The file of the data set `source` in one of the benchmark's folders, such as `oodomain_val`, if it is there.

    Any suffix counts, since a second file of the same data set would be trained on twice.
    """
    folder_path = workspace.datasets / folder
    if not folder_path.is_dir():
        return None
    for file in folder_path.iterdir():
        if not file.name.startswith(".") and dataset_name(file).lower() == source.name:
            return file
    return None


def _download_and_split(
    workspace: Workspace, source: MrqaFile, folders: Sequence[str], base_url: str, progress: OnProgress
) -> Iterator[Fetched]:
    """Download one MRQA file, write its part into each of `folders`, and delete the download."""
    archive = workspace.internal / "downloads" / source.file
    download(f"{base_url}/{source.file}", archive, source.md5, progress)
    # `source.parts` has the number of questions for each folder.
    parts = mrqa.cut_by_passage(read_dataset(archive).examples, source.parts)
    for folder in folders:
        if _find_existing_file(workspace, folder, source):  # Someone put it there during the download.
            yield Fetched(f"{folder}/{source.name}", "kept")
            continue
        (workspace.datasets / folder).mkdir(parents=True, exist_ok=True)
        # If rqa divided or sampled the file, the part is marked, since its questions are not those of the paper.
        write_squad(workspace.datasets / folder / source.name, parts[folder], own_cut=source.is_cut)
        yield Fetched(f"{folder}/{source.name}", "written", questions=len(parts[folder]), own_cut=source.is_cut)
    archive.unlink()
