"""The largest input that is read. Each limit is well above what real data needs."""

import gzip
from pathlib import Path

from engine.errors import InputError

MAX_FILE_BYTES = 2_000_000_000
MAX_PASSAGE_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_WORKBOOK_CELLS = 2_000_000
_BEST_GZIP_RATIO = 1032


def check_size(path: Path, size: int, how: str = "") -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB{how}. "
            "Split it into several files, and name their folder."
        )


def check_unzipped_size(path: Path) -> None:
    """Counted before anything is kept, since gzip's own record of the size wraps at 4 GB."""
    if path.stat().st_size * _BEST_GZIP_RATIO > MAX_FILE_BYTES:
        with gzip.open(path) as file:
            while file.read(1 << 20):
                check_size(path, file.tell(), " once unzipped")


def passage_problem(passage: str) -> str | None:
    if len(passage) <= MAX_PASSAGE_CHARACTERS:
        return None
    return f"has a passage longer than the limit of {MAX_PASSAGE_CHARACTERS:,} characters. Split it."
