"""Reading a file of questions: telling its format, and walking to each question in it."""

import codecs
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TextIO

from engine.data.documents import DOCUMENT_COLUMNS
from engine.data.examples import OWN_CUT, DataSet
from engine.data.io.annotation_tools import (
    LABEL_COLUMNS,
    is_label_studio_task,
    is_prodigy_row,
    label_studio_row,
    prodigy_row,
)
from engine.data.io.cell_formats import ShownValue
from engine.data.io.columns import Columns, ReadOptions, column_called, columns_in
from engine.data.io.example_builder import ExampleBuilder
from engine.data.io.hints import ROWS_TO_GUESS_FROM, convert_advice, could_be_column_names
from engine.data.io.nodes import EXPECTED, Node
from engine.data.io.parquet import parquet_rows
from engine.data.io.tables import (
    PROSE_SUFFIXES,
    TABLE_SUFFIXES,
    RawTable,
    literal_in,
    parse_table,
    table_in,
)
from engine.data.io.text_files import json_values, open_text
from engine.data.io.token_rows import has_tokens, with_tokens_joined
from engine.data.io.workbooks import read_workbook
from engine.data.spans import mentions, without_surrogates
from engine.errors import InputError
from engine.gc_pause import gc_paused

# Raise it when a file would be read differently, so that cached examples are not reused.
READER_VERSION = 7
_WRAPPERS = ("paragraphs", "data", "rows")
_MAX_WRAPPING = 8
_DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pptx", ".epub")
_USES_OF_PROSE = "`rqa data generate` writes questions for plain text, and `rqa ask --file` answers yours."

FindTable = Callable[[Callable[[list[str]], bool]], RawTable | None]


def dataset_name(path: Path) -> str:
    return without_surrogates(path.name).lstrip(".").split(".")[0]


@gc_paused()
def read_dataset(path: Path, name: str | None = None, options: ReadOptions | None = None) -> DataSet:
    return _FileReader(path, options or ReadOptions()).read(name or dataset_name(path))


class _FileReader:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, self._builder = path, options, ExampleBuilder(options.no_answer_texts)
        self._first_rows: list[dict[str, Any]] = []
        self._keys: set[str] = set()
        self._unread: Node | None = None

    def read(self, name: str) -> DataSet:
        path, suffix, own_cut = self._path, self._path.suffix.lower(), False
        if suffix in (".xls", ".ods"):
            raise InputError(f"{path} is a spreadsheet of a kind that rqa does not read. Save it as .xlsx or CSV.")
        if suffix in _DOCUMENT_SUFFIXES:
            raise InputError(f"{path} is a document, not a file of questions. Save it as .txt. {_USES_OF_PROSE}")
        if suffix in (".xlsx", ".xlsm"):
            self._read_tables({title: partial(table_in, sheet) for title, sheet in read_workbook(path).items()})
        elif suffix == ".parquet":
            for number, row in enumerate(parquet_rows(path), 1):
                self._walk(Node(row, path, f"row {number}"))
        else:
            with open_text(path, self._options.encoding) as file:
                if is_table(path, file):
                    self._read_tables({"": partial(parse_table, file.read(), path)})
                else:
                    for node in _top_nodes(file, path):
                        own_cut |= node.fields.get("version") == OWN_CUT
                        self._walk(node)
        self._refuse_unknown_columns()
        if not (dataset := self._builder.dataset(name)).examples:
            raise InputError(f"{path} holds no questions. {EXPECTED}")
        advice = "" if dataset.labelled else convert_advice(path, self._first_rows, self._options, if_labelled=True)
        return replace(dataset, own_cut=own_cut, advice=advice)

    def _refuse_unknown_columns(self) -> None:
        missing = [name for _, name in self._options.columns if self._keys and not column_called(name, self._keys)]
        if missing or self._unread:
            advice = convert_advice(self._path, self._first_rows, self._options)
            if self._unread and not missing:
                lacks = "context" if self._columns_of(self._unread).question else "question"
                others_have_it = columns_in(tuple(self._keys), self._options.columns).are_enough
                raise self._unread.error(
                    f"has no {lacks!r}. {advice if self._keys and not others_have_it else EXPECTED}"
                )
            raise InputError(f"{self._path} has no column {missing[0]!r}. {advice}")

    def _walk(self, node: Node, depth: int = 0, document: Mapping[str, str] = {}) -> None:
        if node.has("qas"):
            self._builder.add_paragraph(node, {**document, **_document_named_by(node)})
        elif wrapper := next((key for key in _WRAPPERS if isinstance(node.fields.get(key), list)), None):
            if depth == _MAX_WRAPPING:
                raise node.error("is nested too deeply to be QA data.")
            if wrapper == "paragraphs":
                document = _document_named_by(node)
            for child in node.children(wrapper):
                self._walk(child, depth + 1, document)
        elif is_label_studio_task(node):
            row = label_studio_row(node)
            self._add(row, self._columns_of(row, LABEL_COLUMNS))
        elif is_prodigy_row(node):
            self._add(row := prodigy_row(node), self._columns_of(row, LABEL_COLUMNS))
        elif _is_bioasq(node):
            raise InputError(
                f"{self._path} is in BioASQ's own format, where a question has search snippets and no passage.",
                "Use the BioASQ file of the MRQA 2019 shared task, or write rows of question, context and answer.",
            )
        elif not node.has("header") or node.has("context"):
            for row in self._rows_in(node):
                self._add(row, self._columns_of(row))

    def _rows_in(self, node: Node) -> Iterator[Node]:
        columns = self._columns_of(node)
        if isinstance(node.fields.get("data"), dict):  # A task for Label Studio, before it is labelled.
            yield node.child({"id": node.fields.get("id")} | node.get("data"), "data")
        elif isinstance(node.fields.get("row"), dict):  # As the Hub's data set viewer gives it.
            yield node.child(node.get("row"), "row")
        elif has_tokens(node, columns):
            yield node
        elif isinstance(questions := node.fields.get(columns.question or ""), list | dict):
            # Whole columns, as lists from `Dataset.to_dict` or by index from `DataFrame.to_json`.
            whole = {key: column for key, column in node.fields.items() if isinstance(column, type(questions))}
            if any(len(column) != len(questions) for column in whole.values()) or node.has(columns.context) > (
                columns.context in whole
            ):
                raise node.error(
                    "has several questions, but not as many of every other column. Give each question its own row."
                )
            cells = [list(column.values()) if isinstance(column, dict) else column for column in whole.values()]
            for number, row in enumerate(zip(*cells, strict=True), 1):
                yield node.child(dict(zip(whole, row, strict=True)), f"row {number}")
        else:
            yield node

    def _columns_of(self, row: Node, named: tuple[tuple[str, str], ...] = ()) -> Columns:
        named += self._options.columns
        columns = columns_in(row.keys, named)
        return columns_in(tuple(row.fields), named) if columns.ambiguity else columns

    def _add(self, row: Node, columns: Columns) -> None:
        """A row that cannot be read is refused a little later, once there are rows enough to guess its columns from."""
        self._keys.update(row.keys)
        self._first_rows += [row.fields] * (len(self._first_rows) < ROWS_TO_GUESS_FROM)
        if not columns.are_enough:
            self._unread = self._unread or row
        elif not self._unread:
            if has_tokens(row, columns):
                row, columns = with_tokens_joined(row, columns)
            self._builder.add_row(row, columns)
        if self._unread and len(self._first_rows) == ROWS_TO_GUESS_FROM:
            self._refuse_unknown_columns()

    def _read_tables(self, sheets: dict[str, FindTable]) -> None:
        named = self._options.columns
        found = {
            title: find(lambda names: columns_in(tuple(names), named).are_enough) for title, find in sheets.items()
        }
        if not (tables := {title: table for title, table in found.items() if table}):
            raise self._no_header_error(sheets)
        for title, table in tables.items():
            header, sheet = table.header, {"sheet": title} if len(tables) > 1 else {}
            columns = columns_in(tuple(header), named)
            self._keys.update(header)
            for line, cells in table.rows:
                filled = {name: cell for name, cell in zip(header, cells, strict=True) if cell.strip()}
                place = f"row {line} of the sheet {title}" if title else f"the row at line {line}"
                row = Node(sheet | {columns.context: ""} | filled, self._path, place)
                if not row.has(columns.question):
                    raise row.error("has no question. Fill it in, or delete the row.")
                _respell_answer_cell(row, columns)
                _tidy_cells(row, columns)
                self._add(row, columns)

    def _no_header_error(self, sheets: dict[str, FindTable]) -> InputError:
        advice = self._advice(sheets)
        if advice is None and self._path.suffix.lower() in PROSE_SUFFIXES:
            return InputError(f"{self._path} is plain text, with no questions. {_USES_OF_PROSE}")
        return InputError(f"{self._path} has no header with the columns question and context. {advice or EXPECTED}")

    def _advice(self, sheets: dict[str, FindTable]) -> str | None:
        """How to convert a table with other column names. Its header is the first line with three, or else two."""
        for least, find in product((3, 2), sheets.values()):
            with suppress(InputError):
                table = find(partial(_has_names, least))
                if table is None:
                    continue
                rows = [dict(zip(table.header, cells, strict=True)) for _, cells in table.rows[:ROWS_TO_GUESS_FROM]]
                # In prose, a short line with a comma can pass for a header. The lines below it do not fill its columns.
                filled_rows = sum(all(cell for name, cell in row.items() if name) for row in rows)
                if self._path.suffix.lower() in PROSE_SUFFIXES and filled_rows <= len(rows) / 4:
                    continue
                return convert_advice(self._path, rows or [dict.fromkeys(table.header)], self._options)
        return None


def _document_named_by(node: Node) -> dict[str, str]:
    """The title and the document id that an article or a paragraph gives, where it gives them."""
    named = {}
    for column in DOCUMENT_COLUMNS:
        value = node.fields.get(column)
        if isinstance(value, str | int) and str(value).strip():
            named[column] = without_surrogates(str(value))
    return named


def _has_names(least: int, names: list[str]) -> bool:
    return sum(map(bool, names)) >= least and could_be_column_names(names)


def _is_bioasq(node: Node) -> bool:
    questions = node.fields.get("questions")
    if not isinstance(questions, list) or not questions or not isinstance(questions[0], dict):
        return False
    return "body" in questions[0] and not {"snippets", "documents", "type"}.isdisjoint(questions[0])


def _respell_answer_cell(row: Node, columns: Columns) -> None:
    """Give a workbook's number or date the passage's regional spelling."""
    answer = row.fields.get(columns.answer or "")
    if not isinstance(answer, ShownValue):
        return
    text = answer.as_written_in(row.fields[columns.context or ""])
    row.fields[columns.answer or ""] = text


def is_table(path: Path, file: Any) -> bool:
    """By its suffix or, as the course's files have none, by its first character."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in TABLE_SUFFIXES or suffix in (".json", ".jsonl"):
        return suffix in TABLE_SUFFIXES
    return file.buffer.peek(1024).removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in b"{[<"


def _top_nodes(file: TextIO, path: Path) -> Iterator[Node]:
    for line, value in json_values(file, path):
        if isinstance(value, list):
            yield from (Node(item, path, f"item [{index}]") for index, item in enumerate(value))
        else:
            node = Node(value, path, f"line {line}")
            yield Node(value, path, "") if isinstance(node.fields.get("data"), list) else node


def _tidy_cells(row: Node, columns: Columns) -> None:
    """Undo what a table does to values: lists become text, and line ends inside cells follow the file's."""
    cells, passage = row.fields, row.fields[columns.context or ""]
    if columns.id in cells:
        cells[columns.id] = cells[columns.id].strip()
    for key in (columns.answer, columns.answer_start, columns.answer_end, "detected_answers"):
        if key not in cells or (key == columns.answer and cells[key] in passage and cells[key] != "NA"):
            continue
        if (value := literal_in(cell := cells[key])) is not None:
            cells[key] = value
        elif cell == "character(0)" or (
            cell == "NA" and not any(s.of(passage) == cell for s in mentions(passage, cell))
        ):
            cells[key] = []  # R's gaps
    answer, start = cells.get(columns.answer or ""), cells.get(columns.answer_start or "")
    if isinstance(answer, str) and isinstance(start, str) and "\r\n" in passage:
        offset = row.as_offset(start, columns.answer_start or "")
        if offset > 0 and passage.startswith(answer, offset):
            cells[columns.answer_start or ""] = str(offset - passage.count("\r\n", 0, offset))
    cells |= {key: cell.replace("\r\n", "\n") for key, cell in cells.items() if isinstance(cell, str)}
