"""Reading a file of questions: telling its format, and walking to each question in it."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from engine.data.examples import OWN_CUT, DataSet
from engine.data.io.columns import Columns, columns_in
from engine.data.io.example_builder import ExampleBuilder
from engine.data.io.nodes import EXPECTED, Node
from engine.data.io.tables import TABLE_SUFFIXES, literal_in, parquet_rows, parse_table
from engine.data.io.text_files import json_values, open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.gc_pause import gc_paused

# Raise it when a file would be read differently, so that cached examples are not reused.
READER_VERSION = 2
_WRAPPERS = ("paragraphs", "data", "rows")
_MAX_WRAPPING = 8


def dataset_name(path: Path) -> str:
    return without_surrogates(path.name).lstrip(".").split(".")[0]


@gc_paused()
def read_dataset(path: Path, name: str | None = None) -> DataSet:
    builder, own_cut = ExampleBuilder(), False
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save it as CSV in UTF-8.")
    if path.suffix.lower() == ".parquet":
        for number, row in enumerate(parquet_rows(path), 1):
            _walk(Node(row, path, f"row {number}"), builder)
    else:
        with open_text(path) as file:
            if _is_table(path, file):
                _read_table(file.read(), path, builder)
            else:
                for node in _top_nodes(file, path):
                    own_cut |= node.fields.get("version") == OWN_CUT
                    _walk(node, builder)
    if not builder.examples:
        raise InputError(f"{path} holds no questions. {EXPECTED}")
    return DataSet(name or dataset_name(path), tuple(builder.examples), builder.labelled, builder.repaired, own_cut)


def _is_table(path: Path, file: Any) -> bool:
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


def _walk(node: Node, builder: ExampleBuilder, depth: int = 0) -> None:
    if node.has("qas"):
        builder.add_paragraph(node)
    elif wrapper := next((key for key in _WRAPPERS if isinstance(node.fields.get(key), list)), None):
        if depth == _MAX_WRAPPING:
            raise node.error("is nested too deeply to be QA data.")
        for child in node.children(wrapper):
            _walk(child, builder, depth + 1)
    elif not node.has("header") or node.has("context"):
        for row in _rows_in(node):
            builder.add_row(row, _columns_of(row))


def _rows_in(node: Node) -> Iterator[Node]:
    if isinstance(node.fields.get("data"), dict):
        yield _label_studio_row(node)
    elif isinstance(node.fields.get("row"), dict):  # As the Hub's data set viewer gives it.
        yield node.child(node.get("row"), "row")
    elif isinstance(questions := node.get(_columns_of(node).question or ""), list | dict):
        # Whole columns, as lists from `Dataset.to_dict` or by index from `DataFrame.to_json`.
        columns = {key: column for key, column in node.fields.items() if isinstance(column, type(questions))}
        if any(len(column) != len(questions) for column in columns.values()) or not columns.keys() >= {
            _columns_of(node).passage
        }:
            raise node.error("has several questions, but not as many of every other column.")
        cells = [list(column.values()) if isinstance(column, dict) else column for column in columns.values()]
        for number, row in enumerate(zip(*cells, strict=True), 1):
            yield node.child(dict(zip(columns, row, strict=True)), f"row {number}")
    else:
        yield node


def _label_studio_row(task: Node) -> Node:
    """A task that nobody has labelled has no answers."""
    annotations = task.children("annotations") if task.has("annotations") else ()
    results = [
        result for made in annotations if not made.is_true("was_cancelled") for result in made.children("result")
    ]
    answers = [value for result in results if isinstance(value := result.get("value"), dict) and "start" in value]
    labels = {"answers": answers} if task.has("annotations") else {}
    return task.child({"id": task.fields.get("id")} | task.get("data") | labels, "data")


def _columns_of(row: Node) -> Columns:
    columns = columns_in(tuple(row.fields))
    if not columns.are_enough:
        raise row.error(f"has no {'context' if columns.question else 'question'!r}. {EXPECTED}")
    return columns


def _read_table(text: str, path: Path, builder: ExampleBuilder) -> None:
    table = parse_table(text, path, lambda names: columns_in(tuple(names)).are_enough)
    if table is None:
        blank, rest = text[: len(text) - len(text.lstrip())], text.lstrip()[:80].partition("\n")[0]
        number = blank.count("\n") + 1
        raise InputError(
            f"{path} has no header with the columns question and context. Line {number} is {rest!r}. "
            "Name its columns question, context and answer."
        )
    columns = columns_in(tuple(table.header))
    for line, cells in table.rows:
        filled = {name: cell for name, cell in zip(table.header, cells, strict=True) if cell.strip()}
        row = Node({columns.passage: ""} | filled, path, f"the row at line {line}")
        if not row.has(columns.question or ""):
            raise row.error("has no question. Fill it in, or delete the row.")
        _tidy_cells(row, columns)
        builder.add_row(row, columns)


def _tidy_cells(row: Node, columns: Columns) -> None:
    """Undo what a table does to values: lists become text, and line ends inside cells follow the file's."""
    cells, passage = row.fields, row.fields[columns.passage or ""]
    if row.has(columns.id or ""):
        cells[columns.id or ""] = cells[columns.id or ""].strip()
    for key in filter(row.has, (columns.answers or "", columns.starts or "")):
        if (key == columns.starts or cells[key] not in passage) and (value := literal_in(cells[key])) is not None:
            cells[key] = value
    answer, start = cells.get(columns.answers or ""), cells.get(columns.starts or "")
    if isinstance(answer, str) and isinstance(start, str):
        offset = row.as_offset(start, columns.starts or "")
        if offset > 0 and passage.startswith(answer, offset):
            cells[columns.starts or ""] = str(offset - passage.count("\r\n", 0, offset))
    cells |= {key: cell.replace("\r\n", "\n") for key, cell in cells.items() if isinstance(cell, str)}
