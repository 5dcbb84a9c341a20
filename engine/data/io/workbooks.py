"""Reading an Excel workbook's sheets as rows of text."""

import re
import zipfile
from bisect import bisect_right
from contextlib import closing
from pathlib import Path
from typing import Any
from warnings import catch_warnings

from engine.data.io.cell_formats import shown_text
from engine.data.io.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS
from engine.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

Sheet = list[list[str]]
"""A list of cells for each row, from row 1. A row with no value is an empty list, and the others are equally long."""
_Cells = dict[int, dict[int, Any]]
"""Values by row number and column number, both from 1."""

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"')
# openpyxl pads each row up to its last styled cell, and stepping over that padding takes time too.
_MAX_PADDED_CELLS = 100_000_000


def read_workbook(path: Path) -> dict[str, Sheet]:
    """Each visible sheet by title, with the text that each cell shows."""
    try:
        # openpyxl warns of styles that do not matter here.
        with zipfile.ZipFile(path) as archive, catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise _too_large_error(path)
            return _read_visible_sheets(path, archive)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        raise InputError(f"{path} is damaged, locked by a password or not an Excel workbook ({error}).") from None


def _read_visible_sheets(path: Path, archive: zipfile.ZipFile) -> dict[str, Sheet]:
    """Read each visible sheet, by title. `archive` is the same file as a zip archive, for finding merged cells."""
    from openpyxl import load_workbook

    sheets = {}
    # openpyxl fails on workbooks from R unless it is read-only.
    # It gives either formulas or their results, so the file is opened once for each.
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as results,
        closing(load_workbook(path, read_only=True, data_only=False)) as formulas,
    ):
        for sheet in results.worksheets:
            if sheet.sheet_state == "visible":
                entered_values = _read_entered_values(path, formulas[sheet.title])
                cells = _read_shown_texts(sheet, entered_values)
                _fill_merged_cells(cells, archive.read(sheet._worksheet_path))
                sheets[sheet.title] = _as_rows(cells)
    return sheets


def _read_entered_values(path: Path, sheet: Any) -> _Cells:
    """The value or formula of each cell that has one, by row and column number. Too large a sheet is refused."""
    cells: _Cells = {}
    used_columns: set[int] = set()
    padded_cells = 0  # openpyxl pads each row up to its last styled cell. Even empty cells take time to step over.
    sheet.reset_dimensions()  # Some programs state a wrong size.
    for row, values in enumerate(sheet.values, 1):
        padded_cells += len(values)
        row_has_a_value = values.count(None) < len(values)
        if row_has_a_value:
            cells[row] = {column: value for column, value in enumerate(values, 1) if value is not None}
            used_columns.update(cells[row])
        if len(cells) * len(used_columns) > MAX_WORKBOOK_CELLS or padded_cells > _MAX_PADDED_CELLS:
            raise _too_large_error(path)
    return cells


def _read_shown_texts(sheet: Any, entered_values: _Cells) -> _Cells:
    """The text shown in each cell that has an entered value or formula. `sheet` holds the formulas' results."""
    shown: _Cells = {}
    sheet.reset_dimensions()  # Some programs state a wrong size.
    last_row = max(entered_values, default=1)
    for row, cells in enumerate(sheet.iter_rows(max_row=last_row), 1):
        for column, entered_value in entered_values.get(row, {}).items():
            cell = cells[column - 1]
            value = cell.value
            has_text_result = cell.data_type == "str"  # If its value is None, the formula gave an empty text.
            if value is None and not has_text_result:
                # A formula with no result is usually a text that starts with =, which a program saved as a formula.
                value = entered_value
            shown.setdefault(row, {})[column] = shown_text(value, cell.number_format)
    return shown


def _fill_merged_cells(cells: _Cells, sheet_xml: bytes) -> None:
    """Repeat a merged cell's text in each row that it spans, unless that row is otherwise empty.

    `cells` has the texts by row and column number, with the rows in order, and is changed in place.
    """
    from openpyxl.utils import range_boundaries

    filled_rows = list(cells)
    for merged in _MERGED_RANGE.findall(sheet_xml):
        left, top, _, bottom = range_boundaries(merged.decode())
        if left not in cells.get(top, {}):
            continue
        rows_below_top = filled_rows[bisect_right(filled_rows, top) : bisect_right(filled_rows, bottom)]
        for row in rows_below_top:
            cells[row][left] = cells[top][left]


def _as_rows(cells: _Cells) -> Sheet:
    """Lay the cells out in rows, leaving out the columns that hold nothing."""
    columns = sorted({column for texts in cells.values() for column in texts})
    rows: Sheet = [[]] * max(cells, default=0)
    for row, texts in cells.items():
        rows[row - 1] = [texts.get(column, "") for column in columns]
    return rows


def _too_large_error(path: Path) -> InputError:
    limit = f"{MAX_WORKBOOK_BYTES / 1e6:g} MB unpacked, or {MAX_WORKBOOK_CELLS:,} cells in a sheet"
    return InputError(f"{path} holds more than the limit of {limit}. Save it as CSV.")
