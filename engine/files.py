"""Hashing files, and writing them so that a crash leaves the old version or the new one."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.errors import InputError

_MIN_BYTES_TO_CACHE = 1 << 20
_digests: dict[tuple[int, ...], str] = {}
_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_FILE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "bin ckpt csv doc docx eps gguf gz h5 htm html ipynb jpeg jpg json jsonl md odt onnx parquet pdf pkl "  # noqa: SIM905
    "png pptx pt pth safetensors svg tar tex tflite tgz tsv txt xls xlsx zip".split()
)


def sha256_of(path: Path) -> str:
    """The SHA-256 of a file's content. For a large file it is cached until the file changes."""
    status = path.stat()
    # The path is left out, so that a model is not hashed again after its folder has been renamed.
    version = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    digest = _digests.get(version)
    if digest is None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if status.st_size >= _MIN_BYTES_TO_CACHE:
            _digests[version] = digest
    return digest


def modification_stamp(path: str | Path) -> str:
    """A string that changes whenever the file does, without reading it. It is empty if the file does not exist."""
    try:
        status = os.stat(path)  # noqa: PTH116 - five times faster
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def flush_with_permissions(path: Path) -> None:
    """Give a file, or a folder and its contents, the default permissions, and flush them to disk.

    The permissions need resetting because safetensors makes its files private.
    """
    umask = os.umask(0o077)  # The umask can only be read by setting it.
    os.umask(umask)
    entries = [path]
    if path.is_dir():
        entries += path.rglob("*")
    for entry in entries:
        mode = 0o666
        if entry.is_dir():
            inherited_setgid = entry.parent.stat().st_mode & stat.S_ISGID
            mode = 0o777 | inherited_setgid
        mode &= ~umask
        if stat.S_IMODE(entry.stat().st_mode) != mode:  # Any chmod would make `sha256_of` read the file again.
            with suppress(PermissionError):  # Some file systems have no permissions to change.
                entry.chmod(mode)
        flush_to_disk(entry)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes `path`'s place once it is fully written."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_small_file(path: Path, text: str) -> None:
    """Replace a file that is smaller than a disk block, even if the disk is full.

    A full disk has no room for a temporary copy, so the file is then overwritten in place, in one write. The text
    is padded with spaces to cover the old content, so its format must allow trailing spaces, as JSON does.
    """
    try:
        with atomic_write(path) as partial:
            partial.write_text(text)
    except OSError as error:
        if not disk_full_cause(error) or not path.exists():
            raise
        with path.open("r+b") as file:
            file.write(text.encode().ljust(path.stat().st_size))


def disk_full_cause(error: BaseException) -> str | None:
    """The operating system's message if the error means that a disk is full, and otherwise None.

    This goes by the error's text, because libraries wrap that message in exception types of their own.
    """
    return next((message for message in _DISK_FULL_MESSAGES if message in str(error)), None)


@contextmanager
def explaining_full_disk(path: Path, hint: str) -> Iterator[None]:
    """Turn a disk-full error, raised while writing under `path`, into an InputError with the given hint."""
    try:
        yield
    except Exception as error:
        cause = disk_full_cause(error)
        if not cause:
            raise
        raise InputError(f"The disk that holds {path} is full ({cause}).", hint) from None


def copy_folder(source: Path, target: Path, leave_out: str | None = None) -> None:
    """Copy a folder, except files named `leave_out`. Unlike `shutil.copytree`, this stops at the first error."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_dir():
            copy_folder(entry, target / entry.name, leave_out)
        elif entry.name != leave_out:
            shutil.copyfile(entry, target / entry.name)


def refuse_links(path: Path) -> None:
    """Raise an InputError if `path` is, or holds, anything but plain files and folders.

    Call this before copying a run's files: a link could lead to a private file or to itself, and a pipe never ends.
    """
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        for entry in sorted(path.iterdir()):
            refuse_links(entry)
    elif not stat.S_ISREG(mode):
        what_it_is = "a link" if stat.S_ISLNK(mode) else "not a plain file"
        raise InputError(f"{path} is {what_it_is}, and rqa copies only plain files.")


def prepare_output_file(path: Path) -> Path:
    """Check that `path` can be an output file, create its folder, and return it."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def check_folder_name(path: Path) -> None:
    """Refuse a new output folder named like a file, such as `model.onnx`, since the user must expect that file."""
    if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir():
        raise InputError(
            f"This command writes a folder, not a {path.suffix} file. Name a folder, such as {path.with_suffix('')}."
        )


def nearest_existing_path(path: Path) -> Path:
    """The path itself if it exists, or else its closest ancestor that does."""
    return next(folder for folder in (path, *path.parents) if folder.exists())


def delete_safely(path: Path) -> None:
    """Delete a file or a folder. A folder is renamed first, so that a crash cannot leave half of it in place."""
    if path.is_file() or path.is_symlink():
        path.unlink()
    elif path.exists():
        is_hidden = path.name.startswith(".")
        shutil.rmtree(path if is_hidden else rename_to_hidden(path))


def rename_to_hidden(folder: Path) -> Path:
    """Give a folder a hidden name, so that it can be deleted at leisure. Returns the new path."""
    hidden = hidden_path(folder)
    shutil.rmtree(hidden, ignore_errors=True)
    try:
        return folder.rename(hidden)
    except OSError as error:
        if not disk_full_cause(error):
            raise
        files = [path for path in folder.rglob("*") if path.is_file()]
        if not files:
            raise
    # On a full disk, even a new name may need a free block, so make room first.
    largest_file = max(files, key=lambda file: file.lstat().st_size)
    largest_file.unlink()
    return folder.rename(hidden)


def hidden_path(folder: Path) -> Path:
    """The hidden name that a folder has while it is being deleted."""
    return folder.with_name(f".{folder.name}.removed")
