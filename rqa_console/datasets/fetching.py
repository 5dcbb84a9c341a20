"""Laying the benchmark out under `datasets/`, around whatever is there already."""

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
from rqa_console.datasets.downloads import Unreachable, download
from rqa_console.workspace.paths import Workspace


class Fetched(NamedTuple):
    data: str
    outcome: Literal["written", "kept", "skipped", "failed"]
    questions: int | None = None
    own_cut: bool = False
    reason: str | None = None


def fetch(
    workspace: Workspace, only: Sequence[str], mirror: str | None, on_download: Callable[[str], OnProgress]
) -> Iterator[Fetched]:
    """Goes on past a file that fails, unless the server gives nothing at all."""
    wanted, base = _chosen(only), _base_url(mirror or mrqa.HOME)
    unreachable = None
    with FileLock(workspace.internal / "fetch.lock"):
        for source, folders in wanted:
            present = {folder: file for folder in source.parts if (file := _present(workspace, folder, source))}
            yield from (Fetched(f"{folder}/{source.name}", "kept") for folder in folders if folder in present)
            missing = [folder for folder in folders if folder not in present]
            if theirs := [folder for folder, file in present.items() if not is_own_cut(file)]:
                reason = f"Your own {theirs[0]}/{source.name} is another cut, so the two would share questions."
                yield from (Fetched(f"{folder}/{source.name}", "skipped", reason=reason) for folder in missing)
            elif missing:
                try:
                    if unreachable:
                        raise unreachable
                    yield from _lay_out(workspace, source, missing, base, on_download(source.file))
                except InputError as error:
                    unreachable = error if isinstance(error, Unreachable) else None
                    yield from (Fetched(f"{folder}/{source.name}", "failed", reason=str(error)) for folder in missing)


def _chosen(only: Sequence[str]) -> list[tuple[MrqaFile, list[str]]]:
    def names_of(source: MrqaFile, folder: str) -> set[str]:
        return {folder, source.name, f"{folder}/{source.name}"}

    typed = {entry.lower().removeprefix("datasets/").strip("/") for entry in only}
    if unknown := typed.difference(*(names_of(source, folder) for source in mrqa.SOURCES for folder in source.parts)):
        names = dict.fromkeys(source.name for source in mrqa.SOURCES)
        raise InputError(
            f"The benchmark has no part {min(unknown)!r}. Choose from: {', '.join([*mrqa.FOLDERS, *names])}."
        )
    return [
        (source, [folder for folder in source.parts if not typed or typed & names_of(source, folder)])
        for source in mrqa.SOURCES
    ]


def _base_url(mirror: str) -> str:
    if (folder := Path(mirror).expanduser()).is_dir():
        return folder.resolve().as_uri()
    with suppress(ValueError):
        if (url := urlsplit(mirror)).scheme == "file" or (url.scheme in ("http", "https") and url.hostname):
            return mirror.rstrip("/")
    raise InputError(f"The mirror {mirror!r} is neither a folder nor an http(s) address. It must hold train/ and dev/.")


def _present(workspace: Workspace, folder: str, source: MrqaFile) -> Path | None:
    """Under any suffix, since a second file of the same data set would be trained on twice."""
    entries = (workspace.datasets / folder).iterdir() if (workspace.datasets / folder).is_dir() else ()
    return next((file for file in entries if file.name[0] != "." and dataset_name(file).lower() == source.name), None)


def _lay_out(
    workspace: Workspace, source: MrqaFile, folders: Sequence[str], base: str, progress: OnProgress
) -> Iterator[Fetched]:
    archive = workspace.internal / "downloads" / source.file
    download(f"{base}/{source.file}", archive, source.md5, progress)
    parts = mrqa.cut_by_passage(read_dataset(archive).examples, source.parts)
    for folder in folders:
        if _present(workspace, folder, source):  # It came while the download ran.
            yield Fetched(f"{folder}/{source.name}", "kept")
            continue
        (workspace.datasets / folder).mkdir(parents=True, exist_ok=True)
        write_squad(workspace.datasets / folder / source.name, parts[folder], own_cut=source.is_cut)
        yield Fetched(f"{folder}/{source.name}", "written", len(parts[folder]), source.is_cut)
    archive.unlink()
