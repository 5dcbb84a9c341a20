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
_MAX_HEADER_LINE = 1000
_MAX_LITERAL_CHARACTERS = 100_000
_VALUE = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\d.]++|[\]})])(\s++(?=['"\d\[{(-]|array))?""")


class RawTable(NamedTuple):
    header: list[str]
    """In lower case."""
    rows: list[tuple[int, list[str]]]
    """Each with the line where it starts. None is empty, and each is as long as the header."""


def parse_table(
    text: str, path: Path, is_header: Callable[[list[str]], bool], skip_blanks: bool = False
) -> RawTable | None:
    """The header is the first line that `is_header` accepts under some separator. None if there is no such line."""
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, _MAX_HEADER_LINE), 1):
        for separator in _SEPARATORS:
            if is_header(_names(line.split(separator, _MAX_HEADER_LINE))):
                spaced = skip_blanks or f"{separator} " in line
                return _read(line + lines.read(), path, number, delimiter=separator, skipinitialspace=spaced)
    return None


def table_in(sheet: list[list[str]], is_header: Callable[[list[str]], bool]) -> RawTable | None:
    for number, cells in enumerate(sheet[:_MAX_HEADER_LINE], 1):
        if is_header(header := _names(cells)):
            rows = enumerate(sheet[number:], number + 1)
            return RawTable(
                header, [(line, row) for line, row in rows if "".join(row).strip() and _names(row) != header]
            )
    return None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().strip('"').strip().lower() for cell in cells]


def _read(text: str, path: Path, first_line: int, **dialect: Any) -> RawTable:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader, separator = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect), dialect["delimiter"]
    header: list[str] = []
    rows, line = [], first_line
    try:
        for row in reader:
            header = header or _names(row)
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(
                    f"more cells than the header has; quote the cells that hold {separator!r}, or leave out row names"
                )
            if any(cell.strip() for cell in row) and (row[0].strip(' "').lower() != header[0] or _names(row) != header):
                rows.append((line, row))
            line = first_line + reader.line_num
    except csv.Error as error:
        if "unexpected end of data" in str(error):
            raise InputError(f"{path} is cut off, or a quote is never closed, in the row at line {line}.") from None
        if separator == "\t" and "expected after" in str(error):  # Many programs write TSV with no quoting at all.
            return _read(text, path, first_line, quoting=csv.QUOTE_NONE, **dialect)
        raise InputError(f"{path} is not valid CSV at line {line}: {error}.") from None
    named = max(place for place, name in enumerate(header, 1) if name)
    if rows and len(rows[-1][1]) < named and not text.endswith(("\n", "\r")) and not dialect["skipinitialspace"]:
        raise InputError(f"{path} is cut off in the row at line {rows[-1][0]}. Copy or download it again.")
    return RawTable(header, [(line, (row + [""] * len(header))[: len(header)]) for line, row in rows])


def literal_in(cell: str) -> Any:
    """The list, pair or object that JSON, Python, NumPy or R printed into a cell, else None. Nothing is evaluated."""

    class WithoutCalls(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            if getattr(node.func, "id", "") == "c":
                return self.visit(ast.List(node.args))  # type: ignore[no-any-return]
            return self.visit(node.args[0]) if node.args else node

    cell = cell.strip()
    if cell.removeprefix("c")[:1] + cell[-1:] not in ("[]", "{}", "()") or len(cell) > _MAX_LITERAL_CHARACTERS:
        return None
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            value = ast.literal_eval(WithoutCalls().visit(ast.parse(with_commas(cell), mode="eval")))
            is_pair = isinstance(value, tuple) and len(value) == 2 and all(isinstance(end, int) for end in value)
            return value if is_pair or isinstance(value, list | dict) else None
    return None


def with_commas(cell: str) -> str:
    """NumPy prints a list with only blanks between its items, and Python would glue such texts together."""
    return _VALUE.sub(lambda match: match[1] + "," * bool(match[2]) + (match[2] or ""), cell)
