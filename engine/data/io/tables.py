"""Rows of CSV, TSV and Parquet files."""

import ast
import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings

from engine.data.io.limits import MAX_FILE_BYTES, check_size
from engine.errors import InputError

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab"})
_SEPARATORS = ",;\t|"
_MAX_HEADER_LINE = 1000
_MAX_LITERAL_CHARACTERS = 100_000


class Table(NamedTuple):
    header: list[str]
    """In lower case."""
    rows: list[tuple[int, list[str]]]
    """Each with the line where it starts. None is empty, and each is as long as the header."""


def parse_table(
    text: str, path: Path, is_header: Callable[[list[str]], bool], skip_blanks: bool = False
) -> Table | None:
    """The header is the first line that `is_header` accepts under some separator. None if there is no such line."""
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, _MAX_HEADER_LINE), 1):
        for separator in _SEPARATORS:
            if is_header(_names(line.split(separator, _MAX_HEADER_LINE))):
                spaced = skip_blanks or f"{separator} " in line
                return _read(line + lines.read(), path, number, delimiter=separator, skipinitialspace=spaced)
    return None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().strip('"').strip().lower() for cell in cells]


def _read(text: str, path: Path, first_line: int, **dialect: Any) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader, separator = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect), dialect["delimiter"]
    header: list[str] = []
    rows, line = [], first_line
    try:
        for row in reader:
            header = header or _names(row)
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"more cells than the header has; quote the cells that hold {separator!r}")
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
    return Table(header, [(line, (row + [""] * len(header))[: len(header)]) for line, row in rows])


def literal_in(cell: str) -> Any:
    """The list or object that JSON, Python or pandas printed into a cell, else None. Nothing is evaluated."""

    class WithoutArrays(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            return self.visit(node.args[0]) if node.args else node

    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "{}") or len(cell) > _MAX_LITERAL_CHARACTERS:
        return None
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            return ast.literal_eval(WithoutArrays().visit(ast.parse(cell, mode="eval")))
    return None


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"Reading {path} needs the parquet extra: pip install pyarrow") from None
    try:
        check_size(path, path.stat().st_size)
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups), " once unpacked")
            unpacked = 0
            for batch in file.iter_batches(256):  # A repeated passage is stored once, so that sum can be far too low.
                check_size(path, unpacked := unpacked + batch.nbytes, " once unpacked")
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is cut off or is not Parquet ({error}). Copy or download it again.") from None
