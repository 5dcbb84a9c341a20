"""Rows of Parquet files and Excel workbooks."""

import zipfile
from collections.abc import Iterator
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
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV."
                )
        with catch_warnings(action="ignore"):  # Of styles and extensions that openpyxl passes over.
            values, formulas = (load_workbook(path, data_only=only) for only in (True, False))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InputError(f"{path} is damaged, locked by a password or not an Excel workbook ({error}).") from None
    return {s.title: _cells(path, s, formulas[s.title]) for s in values.worksheets if s.sheet_state == "visible"}


def _cells(path: Path, values: Any, formulas: Any) -> Sheet:
    if values.max_row * values.max_column > MAX_WORKBOOK_CELLS:
        raise InputError(f"{path} has a sheet of more than the limit of {MAX_WORKBOOK_CELLS:,} cells. Save it as CSV.")
    # A program that writes a text which starts with = stores a formula with no value, and that is no empty answer.
    rows = [
        [
            _as_text(formula if cell.value is None and cell.data_type != "str" else cell.value)
            for cell, formula in zip(*pair, strict=True)
        ]
        for pair in zip(values.iter_rows(), formulas.values, strict=True)
    ]
    for merged in values.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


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
