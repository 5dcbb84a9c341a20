"""Finding the questions in a CSV file, a TSV file or a workbook, and undoing what a table does to their values."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from engine.data.io.cell_formats import ShownValue
from engine.data.io.columns import FieldColumns, ReadOptions, match_columns
from engine.data.io.convert_advice import ROWS_TO_GUESS_FROM, convert_advice
from engine.data.io.nodes import SUPPORTED_FORMATS, Node, parse_offset
from engine.data.io.question_collector import QuestionCollector
from engine.data.io.tables import PROSE_SUFFIXES, HeaderTest, RawTable, parse_literal
from engine.data.spans import occurs_at, whole_word_occurrences
from engine.errors import InputError

PLAIN_TEXT_HINT = "`rqa data generate` writes questions for plain text, and `rqa ask --file` answers yours."

TableFinder = Callable[[HeaderTest], RawTable | None]
"""Gives the table of one sheet or text file that begins at the first line to pass a test, or None if no line does."""

_MAX_WORDS_IN_COLUMN_NAME = 4


def collect_from_tables(finders: Mapping[str, TableFinder], collector: QuestionCollector) -> None:
    """Give the collector the rows of each sheet that has a header with a question and a context.

    `finders` has, by sheet title, a function that returns the table under the first line to pass a test.
    A text file is a single sheet with an empty title.
    """
    user_columns = collector.options.columns

    def is_header(names: list[str]) -> bool:
        return match_columns(tuple(names), user_columns).has_question_and_context

    tables = {}
    for title, find_table in finders.items():
        table = find_table(is_header)
        if table is not None:
            tables[title] = table
    if not tables:
        raise _no_header_error(finders, collector.path, collector.options)

    for title, table in tables.items():
        _collect_rows(table, title, collector, add_sheet_column=len(tables) > 1)


def _collect_rows(table: RawTable, sheet_title: str, collector: QuestionCollector, add_sheet_column: bool) -> None:
    """Give the collector one table's rows. With `add_sheet_column`, each gets its sheet's title as an extra column."""
    columns = match_columns(tuple(table.header), collector.options.columns)
    collector.add_header(table.header)
    defaults: dict[str | None, str] = {}
    if add_sheet_column:
        defaults["sheet"] = sheet_title
    defaults[columns.context] = ""  # Empty cells are dropped below, but a row with an empty passage is still valid.

    for line, cells in table.rows:
        filled_cells = {name: cell for name, cell in zip(table.header, cells, strict=True) if cell.strip()}
        location = f"row {line} of the sheet {sheet_title}" if sheet_title else f"the row at line {line}"
        row = Node(defaults | filled_cells, collector.path, location)
        if not row.has(columns.question):
            raise row.error("has no question. Fill it in, or delete the row.")
        _restore_values(row, columns)
        collector.add_row(row, columns)


def _restore_values(row: Node, columns: FieldColumns) -> None:
    """Undo, in place, what saving as a table did to a row's values.

    A workbook shows numbers and dates in some region's way, lists become text, and line ends follow the file's.
    """
    cells = row.fields
    passage = row.get(columns.context or "")
    answer = row.optional(columns.answer)
    if columns.answer and isinstance(answer, ShownValue):  # A workbook's number or date.
        cells[columns.answer] = answer.as_written_in(passage)
    if columns.id in cells:
        cells[columns.id] = cells[columns.id].strip()

    for key in (columns.answer, columns.answer_start, columns.answer_end, "detected_answers"):
        if key not in cells:
            continue
        # An answer such as "[1]" that the passage has is text, not a printed list. "NA" may be R's missing value even
        # if a passage has it inside a word such as "DNA", so `_parse_cell` decides on that one.
        is_answer_text = key == columns.answer and cells[key] in passage and cells[key] != "NA"
        if not is_answer_text:
            cells[key] = _parse_cell(cells[key], passage)

    if "\r\n" in passage:
        _shift_start_for_unix_line_ends(row, columns, passage)
    for key, cell in cells.items():
        if isinstance(cell, str):
            cells[key] = cell.replace("\r\n", "\n")


def _parse_cell(cell: str, passage: str) -> Any:
    """The list, pair or object printed in a cell of answers or offsets, or else the cell's text.

    R's ways to write a missing value give an empty list, but `NA` stays text if the passage has that word.
    """
    value = parse_literal(cell)
    if value is not None:
        return value
    if cell == "character(0)":  # R's empty vector of strings.
        return []
    if cell == "NA" and not whole_word_occurrences(passage, "NA"):
        return []
    return cell


def _shift_start_for_unix_line_ends(row: Node, columns: FieldColumns, passage: str) -> None:
    """If the row's start offset counts each CRLF in the passage as two characters, make it count each as one."""
    answer = row.optional(columns.answer)
    start_cell = row.optional(columns.answer_start)
    if not columns.answer_start or not isinstance(answer, str) or not isinstance(start_cell, str):
        return
    start = parse_offset(start_cell)
    if start is not None and occurs_at(passage, answer, start):
        row.fields[columns.answer_start] = str(start - passage.count("\r\n", 0, start))


def _no_header_error(finders: Mapping[str, TableFinder], path: Path, options: ReadOptions) -> InputError:
    """The error for a file in which no line names a question and a context column."""
    advice = _advice_for_unknown_header(finders, path, options)
    if advice is None and path.suffix.lower() in PROSE_SUFFIXES:
        return InputError(f"{path} is plain text, with no questions. {PLAIN_TEXT_HINT}")
    return InputError(f"{path} has no header with the columns question and context. {advice or SUPPORTED_FORMATS}")


def _advice_for_unknown_header(finders: Mapping[str, TableFinder], path: Path, options: ReadOptions) -> str | None:
    """How to convert a table with other column names, or None if the file seems to hold no table.

    The header is taken to be the first line with three names or more, or failing that, with two. Each of `finders`
    returns one sheet's table under the first line to pass a test.
    """
    for min_names in (3, 2):
        for find_table in finders.values():
            table = None
            with suppress(InputError):  # What follows that line is no valid table.
                table = find_table(partial(_looks_like_header, min_names=min_names))
            if table is None:
                continue
            rows = table.named_rows(limit=ROWS_TO_GUESS_FROM)
            # In prose, a short line with a comma can pass for a header. The lines below it do not fill its columns.
            if path.suffix.lower() in PROSE_SUFFIXES and _count_full_rows(rows) <= len(rows) / 4:
                continue
            return convert_advice(path, rows or [dict.fromkeys(table.header)], options)
    return None


def _looks_like_header(cells: list[str], min_names: int) -> bool:
    """Whether a line has at least `min_names` cells, and most read as column names and not as sentences."""
    texts = [cell for cell in cells if cell]
    name_count = sum(map(_looks_like_column_name, texts))
    return len(texts) >= min_names and name_count > 2 * len(texts) / 3


def _looks_like_column_name(text: str) -> bool:
    return len(text.split()) <= _MAX_WORDS_IN_COLUMN_NAME and not text.endswith((".", "?", "!"))


def _count_full_rows(rows: list[dict[str, str]]) -> int:
    """The number of rows that have a value in every named column."""
    return sum(all(cell for name, cell in row.items() if name) for row in rows)
