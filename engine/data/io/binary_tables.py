"""Rows of Parquet files and Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from pathlib import Path
from typing import Any
from warnings import catch_warnings

from engine.data.io.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS, check_size
from engine.errors import InputError

Sheet = list[list[str]]


def read_workbook(path: Path) -> dict[str, Sheet]:
    """Each visible sheet's cells as text. A merged cell's value stands in every row that it spans."""
    from openpyxl import load_workbook

    try:
        # openpyxl's other mode fails on workbooks from R, and warns of styles that do not matter here.
        with zipfile.ZipFile(path) as archive, catch_warnings(action="ignore"), ExitStack() as stack:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise _too_large(path)
            values, formulas = (
                stack.enter_context(closing(load_workbook(path, True, data_only=only))) for only in (True, False)
            )
            visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
            return {s.title: _cells(path, s, formulas[s.title], archive.read(s._worksheet_path)) for s in visible}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InputError(f"{path} is damaged, locked by a password or not an Excel workbook ({error}).") from None


def _cells(path: Path, values: Any, formulas: Any, xml: bytes) -> Sheet:
    from openpyxl.utils import range_boundaries

    rows, width = [], 1
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs state a wrong size.
    for cells, typed in zip(values.iter_rows(), formulas.values, strict=True):
        # A program that writes a text which starts with = stores a formula with no value. That is no empty answer.
        pairs = zip(cells, typed, strict=True)
        rows.append(
            [_as_text(text if cell.value is None and cell.data_type != "str" else cell.value) for cell, text in pairs]
        )
        if len(rows) * (width := max(width, len(cells))) > MAX_WORKBOOK_CELLS:
            raise _too_large(path)
    rows = [row + [""] * (width - len(row)) for row in rows]
    for merged in re.findall(rb'mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"', xml):
        left, top, _, bottom = range_boundaries(merged.decode())
        for row in rows[top:bottom] if left <= width else ():
            row[left - 1] = rows[top - 1][left - 1]
    return rows


def _too_large(path: Path) -> InputError:
    limit = f"{MAX_WORKBOOK_BYTES / 1e6:g} MB unpacked, or {MAX_WORKBOOK_CELLS:,} cells in a sheet"
    return InputError(f"{path} holds more than the limit of {limit}. Save it as CSV.")


def _as_text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    is_date = isinstance(value, datetime) and value.time() == time()
    return "" if value is None else str(value)[:10] if is_date else unescape(str(value))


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
