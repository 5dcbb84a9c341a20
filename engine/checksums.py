"""Checksums of what a run learned: one inside its checkpoint, and a list beside its kept weights.

Files from before they existed have none, and pass.
"""

import re
import zlib
from pathlib import Path

from engine.errors import InputError
from engine.files import replacing, sha256_of
from engine.run_files import CHECKSUMS, WEIGHTS

BLANK_CHECKSUM = {"crc32": "00000000"}
"""Metadata for a safetensors file that is then sealed. In the file itself, the checksum is replaced along with it."""
_IN_HEADER = re.compile(rb'"crc32":"([0-9a-f]{8})"')
_BYTES_PER_READ = 1 << 22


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


def seal_weights(run_folder: Path) -> None:
    """The list is in the form that `sha256sum --check` reads."""
    files = sorted(path for path in (run_folder / WEIGHTS).rglob("*") if path.is_file())
    with replacing(run_folder / CHECKSUMS) as partial:
        partial.write_text("".join(f"{sha256_of(path)}  {path.relative_to(run_folder)}\n" for path in files))


def verify_weights(run_folder: Path, except_suffix: str | None = None) -> None:
    listed = run_folder / CHECKSUMS
    if not listed.is_file() or not (run_folder / WEIGHTS).is_dir():
        return
    for line in listed.read_text(errors="replace").splitlines():
        digest, _, name = line.partition("  ")
        if not re.fullmatch(rf"{WEIGHTS}(/[^/\0]+)+", name) or ".." in Path(name).parts:
            raise InputError(f"{listed} is damaged.", "Restore it, or delete it to use the weights unchecked.")
        if (path := run_folder / name).suffix != except_suffix and not (path.is_file() and sha256_of(path) == digest):
            fault = "is damaged: its checksum is wrong" if path.exists() else "is missing"
            raise InputError(f"{path} {fault}.", "Restore it from a copy, or repeat the run.")
