"""Checksums of what a run learned: one inside its checkpoint, a list beside its kept weights, and a list in an export.

The lists are in the form that `sha256sum --check` reads. Files from before checksums existed have none, and pass.
"""

import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.errors import InputError
from engine.files import replacing, sha256_of, version_of
from engine.run_files import CHECKSUMS, WEIGHTS

EXPORT_CHECKSUMS = "rqa.sha256"
BLANK_CHECKSUM = {"crc32": "00000000"}
"""Metadata for a safetensors file that is then sealed. In the file itself, the checksum is replaced along with it."""
_IN_HEADER = re.compile(rb'"crc32":"([0-9a-f]{8})"')
_BYTES_PER_READ = 1 << 22
_LINE_OF_A_LIST = re.compile(r"([0-9a-f]{64})  ([^/\0][^\0]*)\n")
_WEIGHT_FILES = ("model*.safetensors", "model.onnx")
_MODEL_FILES = (*_WEIGHT_FILES, "*.json", "*.txt", "*.model")


def seal_checkpoint(path: Path) -> None:
    place, _, computed = _crc32(path)
    with path.open("r+b") as file:
        file.seek(place)
        file.write(computed)


def verify_checkpoint(path: Path) -> None:
    _, stored, computed = _crc32(path)
    if stored != computed:
        raise InputError(
            f"{path} is damaged: its checksum is wrong.", "Restore it, or delete it to start the run over."
        )


def _crc32(path: Path) -> tuple[int, bytes, bytes]:
    """Where the stored checksum is, what it is, and what it should be."""
    with path.open("rb") as file:
        if not (match := _IN_HEADER.search(chunk := file.read(_BYTES_PER_READ))):
            return 0, b"", b""
        crc = zlib.crc32(chunk[: match.start(1)] + chunk[match.end(1) :])
        while chunk := file.read(_BYTES_PER_READ):
            crc = zlib.crc32(chunk, crc)
    return match.start(1), match[1], f"{crc:08x}".encode()


@contextmanager
def updating_weights(run_folder: Path) -> Iterator[None]:
    """For a block that may write a run's `best/`. The checksums are removed meanwhile, and written again after it.

    A file that the block leaves alone keeps its old checksum, so that earlier damage is not recorded as right.
    """
    checksum_list = run_folder / CHECKSUMS
    earlier: dict[Path, str] = {}
    with suppress(FileNotFoundError, InputError):
        earlier = _read_list(checksum_list)
    versions = {file: version_of(file) for file in earlier}
    checksum_list.unlink(missing_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):  # Weights that have no checksums can still be used.
            digests = {}
            for file in filter(Path.is_file, (run_folder / WEIGHTS).rglob("*")):
                is_unchanged = versions.get(file) == version_of(file)
                digests[file] = earlier[file] if is_unchanged else sha256_of(file)
            if digests:
                _write_list(checksum_list, digests)


def seal_export(folder: Path) -> None:
    """List the checksums of an exported model's weights. Its card and configuration are the user's to edit."""
    digests = {file: sha256_of(file) for file in _files_matching(folder, _WEIGHT_FILES)}
    _write_list(folder / EXPORT_CHECKSUMS, digests)


def verify(path: Path, except_suffix: str | None = None) -> None:
    """Raise if a file, or any file in a folder, differs from its checksum in a run or an export.

    The list is found from the path alone, through any links, so it does not matter how the files were named.
    """
    if not path.exists():
        return
    targets = [Path(os.path.abspath(path)), path.resolve()]  # noqa: PTH100 - `best/` may itself be a link
    if path.is_dir():
        targets += [entry.resolve() for entry in path.iterdir() if entry.is_symlink() and entry.exists()]
    for target in dict.fromkeys(targets):
        for folder in (target, *target.parents):
            if folder.name == WEIGHTS and (folder.parent / CHECKSUMS).is_file():
                _verify_against(folder.parent / CHECKSUMS, target, _MODEL_FILES, except_suffix)
            if (folder / EXPORT_CHECKSUMS).is_file():
                _verify_against(folder / EXPORT_CHECKSUMS, target, _WEIGHT_FILES, except_suffix)
            # A model that a user saved somewhere under these folders is not covered by their lists.
            if folder.is_dir() and not folder.name.startswith("member-"):
                break


def _verify_against(checksum_list: Path, target: Path, must_be_listed: tuple[str, ...], skipped: str | None) -> None:
    digests = _read_list(checksum_list)
    for file, digest in digests.items():
        if not file.is_relative_to(target) or file.suffix == skipped:
            continue
        if not file.is_file():
            raise InputError(f"{file} is missing.", "Restore it from a copy, or make it again.")
        if sha256_of(file) != digest:
            raise InputError(
                f"{file} is damaged: its checksum is wrong.",
                f"Restore it from a copy, or make it again. If you changed it on purpose, delete {checksum_list}.",
            )
    # A list that has lost its last lines would otherwise pass.
    for file in _files_matching(target, must_be_listed):
        if file not in digests:
            raise InputError(
                f"{checksum_list} has no checksum for {file}.",
                "Move that file away if you added it. Otherwise restore the list, or delete it to skip the check.",
            )


def _files_matching(path: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The model's own files: those of the folder and of its members. Hidden files belong to other programs."""
    if not path.is_dir():
        return [path] if any(map(path.match, patterns)) and not path.name.startswith(".") else []
    entries = (entry for entry in sorted(path.iterdir()) if not entry.is_dir() or _is_member(entry))
    return [file for entry in entries for file in _files_matching(entry, patterns)]


def _is_member(folder: Path) -> bool:
    return folder.name.startswith("member-") and not folder.is_symlink()


def _read_list(checksum_list: Path) -> dict[Path, str]:
    """Each listed file's SHA-256."""
    damaged = InputError(f"{checksum_list} is damaged.", "Restore it, or delete it to use the weights unchecked.")
    digests = {}
    for line in checksum_list.read_text(errors="replace").splitlines(keepends=True):
        match = _LINE_OF_A_LIST.fullmatch(line)
        if not match or ".." in Path(match[2]).parts:
            raise damaged
        digests[checksum_list.parent / match[2]] = match[1]
    if not digests:
        raise damaged
    return digests


def _write_list(checksum_list: Path, digests: Mapping[Path, str]) -> None:
    lines = [f"{digests[file]}  {file.relative_to(checksum_list.parent)}\n" for file in sorted(digests)]
    with replacing(checksum_list) as partial:
        partial.write_text("".join(lines))
