"""Rows of text under a header, from a CSV file, a TSV file or a sheet, and the lists that programs print into cells."""

import ast
import csv
import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings

from engine.data.io.limits import MAX_FILE_BYTES
from engine.errors import InputError

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab"})
PROSE_SUFFIXES = frozenset({".txt", ".md", ".text"})
_SEPARATORS = ",;\t|"
_MAX_LINES_BEFORE_HEADER = 1000
_MAX_HEADER_COLUMNS = 1000
_MAX_LITERAL_CHARACTERS = 100_000
# Group 1 is the end of a value: a quoted text, a number or a closing bracket.
# Group 2 is the whitespace after it, if another value follows with no comma.
_VALUE_AND_GAP = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\d.]++|[\]})])(\s++(?=['"\d\[{(-]|array))?""")

HeaderTest = Callable[[list[str]], bool]
"""Says whether a line, given as its cells in lower case, is the header that the caller is looking for."""


class RawTable(NamedTuple):
    """A table's cells as text."""

    header: list[str]
    """The column names, in lower case."""
    rows: list[tuple[int, list[str]]]
    """The line where each row starts, and its cells. No row is empty, and each is as long as the header."""

    def named_rows(self, limit: int | None = None) -> list[dict[str, str]]:
        """The first `limit` rows, or all of them, each as its cells by column name."""
        return [dict(zip(self.header, cells, strict=True)) for _, cells in self.rows[:limit]]


def find_table_in_text(text: str, path: Path, is_header: HeaderTest, skip_spaces: bool = False) -> RawTable | None:
    """Parse CSV or TSV text from the first line that `is_header` accepts under some separator. None if no line does.

    Spaces after a separator are ignored if the header has them too, or with `skip_spaces`.
    """
    lines = io.StringIO(text, newline="")
    for line_number, line in enumerate(islice(lines, _MAX_LINES_BEFORE_HEADER), 1):
        for separator in _SEPARATORS:
            if is_header(_as_column_names(line.split(separator, _MAX_HEADER_COLUMNS))):
                skip_spaces = skip_spaces or f"{separator} " in line
                return _parse_csv(line + lines.read(), path, line_number, separator, skip_spaces)
    return None


def find_table_in_sheet(sheet: list[list[str]], is_header: HeaderTest) -> RawTable | None:
    """The table under a sheet's first row that `is_header` accepts, without empty rows and repeats of the header."""
    for header_number, cells in enumerate(sheet[:_MAX_LINES_BEFORE_HEADER], 1):
        header = _as_column_names(cells)
        if not is_header(header):
            continue
        rows = []
        for row_number, row in enumerate(sheet[header_number:], header_number + 1):
            if _has_text(row) and _as_column_names(row) != header:
                rows.append((row_number, row))
        return RawTable(header, rows)
    return None


def _as_column_names(cells: list[str]) -> list[str]:
    """The cells in lower case, without the whitespace and quotes around them."""
    return [cell.strip().strip('"').strip().lower() for cell in cells]


def _has_text(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _parse_csv(
    text: str, path: Path, first_line: int, separator: str, skip_spaces: bool, has_quoting: bool = True
) -> RawTable:
    """Parse text that begins with its header, which is line `first_line` of the file. Short rows are padded.

    With `skip_spaces`, spaces after a separator are ignored. Without `has_quoting`, quotes are ordinary characters.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=skip_spaces,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
        strict=True,
    )
    header: list[str] = []
    rows = []
    line = first_line
    try:
        for cells in reader:
            if not header:
                header = _as_column_names(cells)
            if _has_text(cells[len(header) :]):
                raise InputError(
                    f"{path} has more cells at line {line} than in its header.",
                    f"Put quotes around cells that contain {separator!r}, or save the table without row names.",
                )
            if _has_text(cells) and not _equals_header(cells, header):
                rows.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        if "unexpected end of data" in str(error):
            raise InputError(f"{path} is cut off, or a quote is never closed, in the row at line {line}.") from None
        if separator == "\t" and "expected after" in str(error):  # Many programs write TSV with no quoting at all.
            return _parse_csv(text, path, first_line, separator, skip_spaces, has_quoting=False)
        raise InputError(f"{path} is not valid CSV at line {line}: {error}.") from None

    ends_mid_line = not text.endswith(("\n", "\r"))
    # A short last row suggests a truncated file. But spaces after separators suggest a file typed by hand, where rows
    # may be short on purpose.
    if rows and ends_mid_line and not skip_spaces:
        last_line, last_cells = rows[-1]
        if any(header[len(last_cells) :]):  # The last row stops before a named column.
            raise InputError(f"{path} is cut off in the row at line {last_line}. Copy or download it again.")
    padding = [""] * len(header)
    return RawTable(header, [(line, (cells + padding)[: len(header)]) for line, cells in rows])


def _equals_header(cells: list[str], header: list[str]) -> bool:
    """Whether a row is the header, which joined files repeat. The first cell alone rules out most rows cheaply."""
    return _as_column_names(cells[:1]) == header[:1] and _as_column_names(cells) == header


def parse_literal(cell: str) -> Any:
    """The list, pair or object that JSON, Python, NumPy or R printed into a cell, else None. Nothing is evaluated."""
    cell = cell.strip()
    first_character = cell.removeprefix("c")[:1]  # R prints a list as c(...).
    outer_brackets = first_character + cell[-1:]
    if outer_brackets not in ("[]", "{}", "()") or len(cell) > _MAX_LITERAL_CHARACTERS:
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)

    try:
        with catch_warnings(action="ignore"):  # The parser warns of invalid escapes in a text.
            tree = ast.parse(_insert_commas(cell), mode="eval")
            value = ast.literal_eval(_CallRemover().visit(tree))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    is_offset_pair = isinstance(value, tuple) and len(value) == 2 and all(isinstance(item, int) for item in value)
    if is_offset_pair or isinstance(value, list | dict):
        return value
    return None


class _CallRemover(ast.NodeTransformer):
    """Turns R's `c(1, 2)` and NumPy's `array([1, 2], dtype=...)` into plain lists."""

    def visit_Call(self, node: ast.Call) -> Any:
        """Turn R's `c(...)` into a list, and any other call, such as NumPy's `array(...)`, into its first argument."""
        if getattr(node.func, "id", "") == "c":
            return self.visit(ast.List(node.args))
        if node.args:
            return self.visit(node.args[0])
        return node


def _insert_commas(cell: str) -> str:
    """Put commas between a printed list's items, so that it can be parsed as a Python literal.

    NumPy prints `['a' 'b']`, which Python would read as the one string "ab".
    """

    def add_comma(match: re.Match[str]) -> str:
        value, gap = match.groups()  # There is a gap only if another item follows with no comma.
        return f"{value},{gap}" if gap else match[0]

    return _VALUE_AND_GAP.sub(add_comma, cell)
