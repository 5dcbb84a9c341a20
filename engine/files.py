"""Hashing files, and writing them so that a crash leaves the old version or the new one."""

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
    hidden = folder.with_name(f".{folder.name}.removed")
    shutil.rmtree(hidden, ignore_errors=True)
    return folder.rename(hidden)
