"""The largest input that is read. Each limit is well above what real data needs."""

import gzip
from pathlib import Path

from engine.errors import InputError

MAX_FILE_BYTES = 2_000_000_000
MAX_PASSAGE_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_WORKBOOK_CELLS = 2_000_000
MAX_JSON_OBJECTS = 20_000_000
MAX_LEADING_BLANKS = 1_000_000
# Text shrinks to about a fifth, and a table that repeats its passages to about a fiftieth.
MAX_GZIP_RATIO, _BYTES_AT_ANY_RATIO = 200, 100_000_000


def check_size(path: Path, size: int, how: str = "") -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB{how}. "
            "Split it into several files, and name their folder."
        )


def check_unzipped_size(path: Path) -> None:
    """Counted before anything is kept, since gzip's own record of the size wraps at 4 GB."""
    most = max(_BYTES_AT_ANY_RATIO, MAX_GZIP_RATIO * path.stat().st_size)
    with gzip.open(path) as file:
        while file.read(1 << 20):
            check_size(path, file.tell(), " once unzipped")
            if file.tell() > most:
                raise InputError(
                    f"{path} unzips to more than the limit of {MAX_GZIP_RATIO} times its size. Unzip it first."
                )


def check_is_not_blank(path: Path) -> None:
    if path.stat().st_size > MAX_LEADING_BLANKS:
        with path.open("rb") as file:
            if file.read(MAX_LEADING_BLANKS).isspace():
                raise InputError(f"{path} begins with more than the limit of {MAX_LEADING_BLANKS:,} blanks.")


def check_object_count(path: Path, text: str) -> None:
    """An empty object takes three bytes in a file, and over sixty in memory."""
    if len(text) > MAX_JSON_OBJECTS and text.count("{") + text.count("[") > MAX_JSON_OBJECTS:
        raise InputError(
            f"{path} has more than the limit of {MAX_JSON_OBJECTS:,} objects in one value. Use JSON Lines."
        )


def passage_problem(passage: str) -> str | None:
    if len(passage) <= MAX_PASSAGE_CHARACTERS:
        return None
    return f"has a passage longer than the limit of {MAX_PASSAGE_CHARACTERS:,} characters. Split it."
