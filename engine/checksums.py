"""Checksums of what a run learned: one inside its checkpoint, a list beside its weights, and a list in an export.

The lists are in the form that `sha256sum --check` reads. Files from before checksums existed have none, and pass.
"""

import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from engine.errors import InputError
from engine.files import atomic_write, modification_stamp, sha256_of
from engine.run_files import CHECKSUMS, WEIGHTS

EXPORT_CHECKSUMS = "rqa.sha256"
BLANK_CHECKSUM = {"crc32": "00000000"}
"""Metadata that reserves room for a checksum in a safetensors file's header, for `seal_checkpoint` to fill in.

Because it is inside the file, a checkpoint and its checksum are always replaced together.
"""
_CRC_IN_HEADER = re.compile(rb'"crc32":"([0-9a-f]{8})"')
_BYTES_PER_READ = 1 << 22
_CHECKSUM_LINE = re.compile(r"([0-9a-f]{64})  ([^/\0][^\0]*)\n")
_WEIGHT_FILES = ("model*.safetensors", "model.onnx")
_MODEL_FILES = (*_WEIGHT_FILES, "*.json", "*.txt", "*.model")
_MEMBER_PREFIX = "member-"


class _CheckpointCrc(NamedTuple):
    """The checksum in a checkpoint's header, its offset in the file, and the checksum of the rest of the file."""

    offset: int
    stored: bytes
    computed: bytes


def seal_checkpoint(path: Path) -> None:
    """Write a checkpoint's CRC-32 over the placeholder in its header. A file with no placeholder is left alone."""
    crc = _read_checkpoint_crc(path)
    if crc is None:
        return
    with path.open("r+b") as file:
        file.seek(crc.offset)
        file.write(crc.computed)


def verify_checkpoint(path: Path) -> None:
    """Raise if a checkpoint does not match the checksum in its header."""
    crc = _read_checkpoint_crc(path)
    if crc is not None and crc.stored != crc.computed:
        raise InputError(
            f"{path} is damaged: its checksum is wrong.", "Restore it, or delete it to start the run over."
        )


def _read_checkpoint_crc(path: Path) -> _CheckpointCrc | None:
    """Find a checkpoint's stored CRC-32, and compute the true one. None if its header has no checksum."""
    with path.open("rb") as file:
        chunk = file.read(_BYTES_PER_READ)
        match = _CRC_IN_HEADER.search(chunk)
        if not match:
            return None
        start, end = match.span(1)
        crc = zlib.crc32(chunk[:start] + chunk[end:])  # The checksum does not cover itself.
        while chunk := file.read(_BYTES_PER_READ):
            crc = zlib.crc32(chunk, crc)
    return _CheckpointCrc(start, stored=match[1], computed=f"{crc:08x}".encode())


@contextmanager
def updating_weights(run_folder: Path) -> Iterator[None]:
    """Remove a run's checksum list while the block may change the run's weights, and write the list again afterwards.

    A file that the block leaves alone keeps its old checksum, so that earlier damage is not recorded as right.
    """
    checksum_list = run_folder / CHECKSUMS
    old_digests: dict[Path, str] = {}
    with suppress(FileNotFoundError, InputError):
        old_digests = _read_checksum_list(checksum_list)
    old_versions = {file: modification_stamp(file) for file in old_digests}
    checksum_list.unlink(missing_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):  # Weights that have no checksums can still be used.
            digests = {}
            for file in filter(Path.is_file, (run_folder / WEIGHTS).rglob("*")):
                is_unchanged = old_versions.get(file) == modification_stamp(file)
                digests[file] = old_digests[file] if is_unchanged else sha256_of(file)
            if digests:
                _write_checksum_list(checksum_list, digests)


def seal_export(folder: Path) -> None:
    """List the checksums of an exported model's weights. Its model card and configuration are the user's to edit."""
    digests = {file: sha256_of(file) for file in _find_model_files(folder, _WEIGHT_FILES)}
    _write_checksum_list(folder / EXPORT_CHECKSUMS, digests)


def verify(path: Path, except_suffix: str | None = None) -> None:
    """Raise if a file, or any file in a folder, differs from its checksum in a run or an export.

    The checksum list is found from the path alone, through any links, so it does not matter how the files were named.
    Files that end in `except_suffix` are not read.
    """
    if not path.exists():
        return
    # The path counts both as given and as resolved, since `best/` may itself be a link.
    targets = [Path(os.path.abspath(path)), path.resolve()]  # noqa: PTH100
    if path.is_dir():
        targets += [entry.resolve() for entry in path.iterdir() if entry.is_symlink() and entry.exists()]
    for target in dict.fromkeys(targets):
        for checksum_list, required_files in _find_checksum_lists(target):
            _verify_against(checksum_list, target, required_files, except_suffix)


def _find_checksum_lists(target: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield each checksum list that covers a file or folder, with the patterns of the files that it must list."""
    for folder in (target, *target.parents):
        # A run keeps its list beside its folder of weights. An exported model has its list inside its folder.
        if folder.name == WEIGHTS and (folder.parent / CHECKSUMS).is_file():
            yield folder.parent / CHECKSUMS, _MODEL_FILES
        if (folder / EXPORT_CHECKSUMS).is_file():
            yield folder / EXPORT_CHECKSUMS, _WEIGHT_FILES
        # Go on to the parent only from a file, or from a `member-N` folder, which holds one model of an ensemble or
        # the like. A list covers no other subfolder.
        if folder.is_dir() and not folder.name.startswith(_MEMBER_PREFIX):
            return


def _verify_against(
    checksum_list: Path, target: Path, required_files: tuple[str, ...], except_suffix: str | None
) -> None:
    """Raise if a listed file at or under `target` is missing or changed, or if one of `required_files` is unlisted."""
    digests = _read_checksum_list(checksum_list)
    for file, digest in digests.items():
        if not file.is_relative_to(target) or file.suffix == except_suffix:
            continue
        if not file.is_file():
            raise InputError(f"{file} is missing.", "Restore it from a copy, or make it again.")
        if sha256_of(file) != digest:
            raise InputError(
                f"{file} is damaged: its checksum is wrong.",
                f"Restore it from a copy, or make it again. If you changed it on purpose, delete {checksum_list}.",
            )
    # A list that has lost its last lines would otherwise pass.
    for file in _find_model_files(target, required_files):
        if file not in digests:
            raise InputError(
                f"{checksum_list} has no checksum for {file}.",
                "Move that file away if you added it. Otherwise restore the list, or delete it to skip the check.",
            )


def _find_model_files(path: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The files that match a pattern: `path` itself, or those in that folder.

    The only subfolders searched are `member-N`, in which a model made of several, such as an ensemble, keeps each one.
    """
    if not path.is_dir():
        is_hidden = path.name.startswith(".")  # Hidden files belong to other programs.
        if is_hidden or not any(path.match(pattern) for pattern in patterns):
            return []
        return [path]
    files = []
    for entry in sorted(path.iterdir()):
        is_member = entry.name.startswith(_MEMBER_PREFIX) and not entry.is_symlink()
        if is_member or not entry.is_dir():
            files += _find_model_files(entry, patterns)
    return files


def _read_checksum_list(checksum_list: Path) -> dict[Path, str]:
    """The SHA-256 of each file that a checksum list names. Raises if the list is empty or malformed."""
    damaged = InputError(f"{checksum_list} is damaged.", "Restore it, or delete it to use the weights unchecked.")
    digests = {}
    for line in checksum_list.read_text(errors="replace").splitlines(keepends=True):
        match = _CHECKSUM_LINE.fullmatch(line)
        if not match:
            raise damaged
        digest, relative_path = match.groups()
        if ".." in Path(relative_path).parts:
            raise damaged
        digests[checksum_list.parent / relative_path] = digest
    if not digests:
        raise damaged
    return digests


def _write_checksum_list(checksum_list: Path, digests: Mapping[Path, str]) -> None:
    lines = [f"{digests[file]}  {file.relative_to(checksum_list.parent)}\n" for file in sorted(digests)]
    with atomic_write(checksum_list) as partial:
        partial.write_text("".join(lines))
