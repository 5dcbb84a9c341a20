"""Hashing files, and writing them so that a crash leaves the old version or the new one."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from engine.errors import InputError

_MIN_BYTES_TO_REMEMBER = 1 << 20
_DISK_FULL = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_FILE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "bin ckpt csv doc docx eps gguf gz h5 htm html ipynb jpeg jpg json jsonl md odt onnx parquet pdf pkl "  # noqa: SIM905
    "png pptx pt pth safetensors svg tar tex tflite tgz tsv txt xls xlsx zip".split()
)


def sha256_of(path: Path) -> str:
    """A process hashes a large file once, unless the file changes."""
    found = path.stat()
    remembered = found.st_size >= _MIN_BYTES_TO_REMEMBER
    return (_sha256 if remembered else _sha256.__wrapped__)(
        path.absolute(), found.st_ino, found.st_size, found.st_ctime_ns
    )


@lru_cache(maxsize=1024)
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def version_of(path: str | Path) -> str:
    """A text that changes whenever the file does. It is empty for one that is not there."""
    try:
        found = os.stat(path)  # noqa: PTH116 - five times faster
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def settle_on_disk(path: Path) -> None:
    """Flush a file or a folder, and give it the umask's permissions. safetensors makes its files private."""
    os.umask(umask := os.umask(0o077))
    for entry in (path, *(path.rglob("*") if path.is_dir() else ())):
        mode = 0o777 | (entry.parent.stat().st_mode & stat.S_ISGID) if entry.is_dir() else 0o666
        with suppress(PermissionError):  # Some disks have no permissions to change.
            entry.chmod(mode & ~umask)
        flush_to_disk(entry)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes `path`'s place once it is fully written."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_small_file(path: Path, text: str) -> None:
    """Replace a file of less than a disk block. A full disk has no room for a second copy, so it is then overwritten.

    The text must allow trailing spaces, as JSON does: they cover the old text's end, so that one write does it all.
    """
    try:
        with replacing(path) as partial:
            partial.write_text(text)
    except OSError as error:
        if not disk_full_cause(error) or not path.exists():
            raise
        with path.open("r+b") as file:
            file.write(text.encode().ljust(path.stat().st_size))


def disk_full_cause(error: BaseException) -> str | None:
    """The system's words, if the error means that a disk is full. Libraries raise their own types with those words."""
    return next((words for words in _DISK_FULL if words in str(error)), None)


@contextmanager
def explaining_full_disk(path: Path, hint: str) -> Iterator[None]:
    """Turn a full disk, met while writing under `path`, into a message for the user."""
    try:
        yield
    except Exception as error:
        cause = disk_full_cause(error)
        if not cause:
            raise
        raise InputError(f"The disk that holds {path} is full ({cause}).", hint) from None


def copy_folder(source: Path, target: Path, leave_out: str | None = None) -> None:
    """Copy a folder of plain files, except those named `leave_out`. `shutil.copytree` would go on past an error."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_dir():
            copy_folder(entry, target / entry.name, leave_out)
        elif entry.name != leave_out:
            shutil.copyfile(entry, target / entry.name)


def refuse_links(path: Path) -> None:
    """Before copying a run's files. A link could lead to a private file or to itself, and a pipe never ends."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        for entry in sorted(path.iterdir()):
            refuse_links(entry)
    elif not stat.S_ISREG(mode):
        raise InputError(
            f"{path} is {'a link' if stat.S_ISLNK(mode) else 'not a plain file'}, and rqa copies only plain files."
        )


def ready_for_writing(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def check_folder_name(path: Path) -> None:
    """Someone who names a new folder `model.onnx` or `report.pdf` expects that file."""
    if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir():
        raise InputError(
            f"This writes a folder, and no {path.suffix} file. Name a folder, such as {path.with_suffix('')}."
        )


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def discard(path: Path) -> None:
    """Delete a file or a folder. A folder is renamed first, so that a crash cannot leave half of it in place."""
    if path.is_file() or path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path if path.name.startswith(".") else hide(path))


def hide(folder: Path) -> Path:
    """Rename a folder out of sight, ready to be deleted."""
    hidden = hidden_path(folder)
    shutil.rmtree(hidden, ignore_errors=True)
    try:
        return folder.rename(hidden)
    except OSError as error:
        files = [path for path in folder.rglob("*") if path.is_file()] if disk_full_cause(error) else []
        if not files:
            raise
    # On a full disk, even a new name may need a block that is not there.
    max(files, key=lambda file: file.lstat().st_size).unlink()
    return folder.rename(hidden)


def hidden_path(folder: Path) -> Path:
    """Where `hide` puts a folder."""
    return folder.with_name(f".{folder.name}.removed")
