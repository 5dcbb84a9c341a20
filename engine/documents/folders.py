"""Reading files and folders as a set of documents."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from engine.data.spans import without_surrogates
from engine.display import Record, Shown, format_count
from engine.documents.document import Document, UnreadableDocument
from engine.documents.formats import DOCUMENT_SUFFIXES, UNKNOWN_KIND, read_document
from engine.errors import InputError
from engine.events import OnProgress
from engine.file_cache import FileCache
from engine.retrieval.collection import Collection as SearchableTexts

MAX_FILES = 20_000
MAX_TOTAL_CHARACTERS = 200_000_000
_FILES_NAMED_PER_PROBLEM = 20
_FILES_BEFORE_PROGRESS = 10  # A few are read before anyone would look at a bar.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


@dataclass(frozen=True, repr=False)
class Documents(Shown):
    """The documents that some files and folders hold, and the files that could not be read."""

    readable: Sequence[Document]
    skipped: Mapping[str, str] = field(default_factory=dict)
    """Why each of the other files gave no text, in words that follow its name."""
    cache: FileCache | None = None

    @cached_property
    def collection(self) -> SearchableTexts:
        """The readable documents' texts, to search in."""
        return SearchableTexts([document.text for document in self.readable], self.cache)

    def problems(self) -> list[str]:
        """Warnings that name the files that were skipped, or read only in part."""
        files_by_reason: dict[str, list[str]] = {}
        for file, reason in self.skipped.items():
            files_by_reason.setdefault(reason, []).append(file)
        warnings = []
        for reason, files in files_by_reason.items():
            names = ", ".join(files[:_FILES_NAMED_PER_PROBLEM])
            if len(files) > _FILES_NAMED_PER_PROBLEM:
                names += f" and {len(files) - _FILES_NAMED_PER_PROBLEM:,} more"
            warnings.append(f"Skipped {names}. {'It' if len(files) == 1 else 'Each'} {reason}")
        return warnings + [f"{document.file} {document.problem}" for document in self.readable if document.problem]

    def _summary(self) -> str:
        return f"{format_count(len(self.readable), 'document')}, {len(self.skipped):,} skipped"

    def _records(self) -> Sequence[Record]:
        records: list[Record] = []
        for document in self.readable:
            records.append({"file": document.file, "characters": len(document.text), "problem": document.problem})
        return records + [{"file": file, "characters": 0, "problem": reason} for file, reason in self.skipped.items()]


def read_documents(
    paths: Sequence[Path],
    cache: FileCache | None = None,
    leave_out: Collection[Path] = (),
    progress: OnProgress = lambda done, total: None,
) -> Documents:
    """Read files, and all the files in and under folders, except those in `leave_out`. Raises if none has text."""
    files, skipped = _find_files(paths, {path.resolve() for path in leave_out})
    readable = []
    characters = 0
    for done, file in enumerate(files):
        if done >= _FILES_BEFORE_PROGRESS:
            progress(done, len(files))
        try:
            document = read_document(file, cache)
        except UnreadableDocument as error:
            skipped[without_surrogates(str(file))] = str(error)
            continue
        readable.append(document)
        characters += len(document.text)
        if characters > MAX_TOTAL_CHARACTERS:
            raise InputError(f"The documents have more than the limit of {MAX_TOTAL_CHARACTERS:,} characters in all.")

    documents = Documents(readable, dict(sorted(skipped.items())), cache)
    if readable:
        return documents
    if len(skipped) == 1:
        ((name, reason),) = skipped.items()
        raise InputError(f"{name} {reason}")
    raise InputError(f"There is no document to read in {', '.join(map(str, paths))}.", " ".join(documents.problems()))


def _find_files(paths: Sequence[Path], leave_out: set[Path]) -> tuple[list[Path], dict[str, str]]:
    """The files to read, each once, and why any others in the folders are skipped."""
    files: dict[Path, Path] = {}  # By real path.
    skipped: dict[str, str] = {}
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on an overlong name
            raise InputError(f"There is no file or folder {path}.")
        if not path.is_dir():
            files.setdefault(path.resolve(), path)
            continue
        for file in _walk(path, skipped):
            real_path = Path(os.path.realpath(file))  # Path.resolve raises on a loop of links.
            if real_path in leave_out:
                continue
            if file.suffix.lower() not in DOCUMENT_SUFFIXES:
                skipped[without_surrogates(str(file))] = UNKNOWN_KIND
            elif not file.is_file():  # Reading a pipe would never end.
                skipped[without_surrogates(str(file))] = "is a broken link, or not a regular file."
            else:
                files.setdefault(real_path, file)
            if len(files) + len(skipped) > MAX_FILES:
                raise InputError(f"{path} has more than the limit of {MAX_FILES:,} files. Name a smaller folder.")
    return list(files.values()), skipped


def _walk(folder: Path, skipped: dict[str, str]) -> Iterator[Path]:
    """The visible files in and under a folder, in order. Subfolders that are not entered are added to `skipped`."""

    def skip_unreadable(error: OSError) -> None:
        skipped[without_surrogates(error.filename)] = f"cannot be read: {error.strerror}."

    for parent, subfolders, names in os.walk(folder, onerror=skip_unreadable):
        subfolders[:] = sorted(filter(_is_visible, subfolders))
        for subfolder in (Path(parent, name) for name in subfolders):
            if subfolder.is_symlink():
                skipped[without_surrogates(str(subfolder))] = "is a link to a folder. Name it too, to have it read."
        yield from (Path(parent, name) for name in sorted(filter(_is_visible, names)))


def _is_visible(name: str) -> bool:
    """Whether a name is neither hidden, nor one of the files that Office and operating systems leave in folders."""
    name = name.lower()
    return not name.startswith((".", "~$")) and name not in _SYSTEM_FILES and not name.endswith("zone.identifier")
