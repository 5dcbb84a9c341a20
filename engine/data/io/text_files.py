"""Opening users' files, with errors that name the file and the place."""

import codecs
import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from engine.data.io.limits import check_is_not_blank, check_object_count, check_size, check_unzipped_size
from engine.errors import InputError


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}. Usual ones are cp1252, latin-1 and utf-16.") from None
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    zipped = path.suffix.lower() == ".gz"
    try:
        check_size(path, path.stat().st_size)
        (check_unzipped_size if zipped else check_is_not_blank)(path)
        with (gzip.open if zipped else open)(path, "rt", encoding=codec, newline="") as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or end its name in .gz if gzipped. "
            "`rqa data convert --encoding cp1252` reads data in another encoding."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut off or is not gzip ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def json_values(file: TextIO, path: Path, parse_float: Callable[[str], Any] | None = None) -> Iterator[tuple[int, Any]]:
    """The one value of a JSON file, or each value of a JSON Lines file, with the line where it starts."""
    first = True
    for number, line in enumerate(file, 1):
        if line.isspace():
            continue
        try:
            value = _parse(line, path, number, parse_float)
        except InputError:
            if not first:
                raise
            value = _parse(line + file.read(), path, number, parse_float)
        first = False
        yield number, value


def _parse(text: str, path: Path, first_line: int, parse_float: Callable[[str], Any] | None) -> Any:
    check_object_count(path, text)
    try:
        return json.loads(text.rstrip(), parse_float=parse_float)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        if error.pos >= len(error.doc) or error.msg.startswith("Unterminated string"):
            raise InputError(f"{path} is cut off at {place}. Copy or download it again.") from None
        is_page = error.doc[error.pos] == "<"
        cause = "it looks like a web page, saved in place of the data. Download the raw file" if is_page else error.msg
        raise InputError(f"{path} is not valid JSON at {place}: {cause}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be QA data, from line {first_line}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
