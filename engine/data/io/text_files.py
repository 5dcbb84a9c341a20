"""Opening users' text and JSON files, with errors that name the file and the line."""

import codecs
import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from engine.data.io.limits import check_leading_whitespace, check_object_count, check_size, check_unzipped_size
from engine.errors import InputError


def suffix_without_gz(path: Path) -> str:
    """The suffix of a file's content in lower case, such as `.csv` for `rows.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open a text file, which may be gzipped, within the size limits. Line ends are left as they are.

    Errors from reading or decoding it inside the block become messages for the user.
    """
    codec = _codec_for(encoding)
    try:
        check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".gz":
            check_unzipped_size(path)
            with gzip.open(path, "rt", encoding=codec, newline="") as file:
                yield file
        else:
            check_leading_whitespace(path)
            with path.open(encoding=codec, newline="") as file:
                yield file
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or end its name in .gz if it is gzipped. "
            "`rqa data convert --encoding cp1252` reads data in another encoding."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut off or is not gzip ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _codec_for(encoding: str) -> str:
    """The codec with which to read an encoding that the user named. For UTF-8, it skips a byte order mark."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}. Usual ones are cp1252, latin-1 and utf-16.") from None
    if codecs.lookup(encoding).name == "utf-8":
        return "utf-8-sig"
    return encoding


def json_values(file: TextIO, path: Path, parse_float: Callable[[str], Any] | None = None) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for the one value of a JSON file, or for each value of a JSON Lines file."""
    is_first_value = True
    for line_number, line in enumerate(file, 1):
        if line.isspace():
            continue
        try:
            value = _parse_json(line, path, line_number, parse_float)
        except InputError:
            if not is_first_value:
                raise
            # The first line is no value by itself, so the whole file must be one.
            value = _parse_json(line + file.read(), path, line_number, parse_float)
        is_first_value = False
        yield line_number, value


def _parse_json(text: str, path: Path, first_line: int, parse_float: Callable[[str], Any] | None) -> Any:
    """Parse one JSON value, which begins at line `first_line` of its file. Any failure is an InputError."""
    check_object_count(path, text)
    try:
        return json.loads(text.rstrip(), parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise _explain_syntax_error(error, path, first_line) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be QA data, from line {first_line}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def _explain_syntax_error(error: json.JSONDecodeError, path: Path, first_line: int) -> InputError:
    """An error that says where the JSON is invalid, and recognizes a truncated file and a saved web page."""
    location = f"line {first_line + error.lineno - 1}, column {error.colno}"
    if error.pos >= len(error.doc) or error.msg.startswith("Unterminated string"):
        return InputError(f"{path} is cut off at {location}. Copy or download it again.")
    cause = error.msg
    if error.doc[error.pos] == "<":
        cause = "it looks like a web page, saved in place of the data. Download the raw file"
    return InputError(f"{path} is not valid JSON at {location}: {cause}.")
