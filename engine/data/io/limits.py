"""Limits on the size of input, so that a bad file cannot exhaust memory. Each is well above what real data needs."""

import gzip
from pathlib import Path

from engine.errors import InputError

MAX_FILE_BYTES = 2_000_000_000
MAX_PASSAGE_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_WORKBOOK_CELLS = 2_000_000
MAX_JSON_OBJECTS = 20_000_000
MAX_LEADING_WHITESPACE = 1_000_000
# Text shrinks to about a fifth, and a table that repeats its passages to about a fiftieth.
MAX_GZIP_RATIO = 200
_UNZIPPED_BYTES_ALLOWED_AT_ANY_RATIO = 100_000_000
_BYTES_PER_READ = 1 << 20


def check_size(path: Path, size: int, qualifier: str = "") -> None:
    """Refuse a file of `size` bytes if that is too many. `qualifier` goes in the message, as in " once unzipped"."""
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB{qualifier}. "
            "Split it into several files, and name their folder."
        )


def check_unzipped_size(path: Path) -> None:
    """Refuse a gzip file that unzips to too many bytes.

    The file is unzipped without keeping anything, since gzip's own record of the size wraps at 4 GB.
    """
    max_bytes = max(_UNZIPPED_BYTES_ALLOWED_AT_ANY_RATIO, MAX_GZIP_RATIO * path.stat().st_size)
    with gzip.open(path) as file:
        while file.read(_BYTES_PER_READ):
            check_size(path, file.tell(), " once unzipped")
            if file.tell() > max_bytes:
                raise InputError(
                    f"{path} unzips to more than the limit of {MAX_GZIP_RATIO} times its size. Unzip it first."
                )


def check_leading_whitespace(path: Path) -> None:
    """Refuse a file that begins with a huge amount of whitespace."""
    if path.stat().st_size <= MAX_LEADING_WHITESPACE:
        return
    with path.open("rb") as file:
        if file.read(MAX_LEADING_WHITESPACE).isspace():
            raise InputError(
                f"{path} begins with more than the limit of {MAX_LEADING_WHITESPACE:,} spaces and line breaks. "
                "Check that it is the right file."
            )


def check_object_count(path: Path, text: str) -> None:
    """Refuse JSON text with too many objects and lists. An empty one takes 3 bytes in a file, and over 60 in memory."""
    if len(text) > MAX_JSON_OBJECTS and text.count("{") + text.count("[") > MAX_JSON_OBJECTS:
        raise InputError(
            f"{path} has more than the limit of {MAX_JSON_OBJECTS:,} objects and lists in one JSON value. "
            "Use JSON Lines."
        )


def passage_problem(passage: str) -> str | None:
    """If a passage is too long: an error message, to follow the words that name its file or row. Otherwise None."""
    if len(passage) <= MAX_PASSAGE_CHARACTERS:
        return None
    return f"has a passage longer than the limit of {MAX_PASSAGE_CHARACTERS:,} characters. Split it."
