"""Reading a file for its passages alone: QA data, records or a table without questions, or plain text."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from engine.data.examples import DataSet, Example
from engine.data.io.columns import match_columns
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import is_table
from engine.data.io.limits import passage_problem
from engine.data.io.parquet import parquet_rows
from engine.data.io.tables import PROSE_SUFFIXES, RawTable, find_table_in_sheet, find_table_in_text
from engine.data.io.text_files import json_values, open_text, suffix_without_gz
from engine.data.io.workbooks import WORKBOOK_SUFFIXES, read_workbook
from engine.data.spans import without_surrogates
from engine.errors import InputError

_EMPTY_LINES = re.compile(r"\n\s*\n")


def read_passages(path: Path, name: str, cache: Path | None) -> DataSet:
    """Read a file as QA data if it is. Otherwise, each distinct passage in it becomes an example with no question."""
    try:
        return read_cached(path, name, cache)
    except InputError as error:
        passages = dict.fromkeys(without_surrogates(text) for text in _find_passages(path) if text.strip())
        if not passages:
            hint = "Put passages without questions in a column called context, or between empty lines in a .txt file."
            raise InputError(str(error), hint) from None

    for passage in passages:
        problem = passage_problem(passage)
        if problem:
            raise InputError(f"{path} {problem}")
    examples = tuple(Example(id=passage, question="", passage=passage) for passage in passages)
    return DataSet(name, examples, labelled=False)


def _find_passages(path: Path) -> Iterable[str]:
    """The paragraphs of a plain text file, or the values of the context column in a file of any other format."""
    if suffix_without_gz(path) in PROSE_SUFFIXES:
        with open_text(path) as file:
            return _split_paragraphs(file.read())
    return (text for text, _ in find_field_values(path, "context"))


def find_field_values(path: Path, field: str) -> Iterator[tuple[str, str]]:
    """The texts of one field, "context" or "question", in a table or in records that may lack the other.

    Each comes with its row's id, which is empty if there is none.
    """

    def is_header(names: list[str]) -> bool:
        return bool(getattr(match_columns(tuple(names)), field))

    suffix = suffix_without_gz(path)
    if suffix == ".parquet":
        yield from _values_in_objects(list(parquet_rows(path)), field)
    elif suffix in WORKBOOK_SUFFIXES:
        for sheet in read_workbook(path).values():
            yield from _values_in_table(find_table_in_sheet(sheet, is_header), field)
    else:
        with open_text(path) as file:
            if is_table(path, file):
                yield from _values_in_table(find_table_in_text(file.read(), path, is_header), field)
            else:
                yield from _values_in_objects([value for _, value in json_values(file, path)], field)


def _split_paragraphs(text: str) -> list[str]:
    """The paragraphs between empty lines, each joined into one line. If no line is empty, each line is a paragraph."""
    lines = text.strip().splitlines()
    paragraphs = _EMPTY_LINES.split("\n".join(lines))
    if len(paragraphs) == 1:
        paragraphs = lines
    return [" ".join(paragraph.split()) for paragraph in paragraphs]


def _values_in_table(table: RawTable | None, field: str) -> list[tuple[str, str]]:
    """The cells of a field's column in a table, with Unix line ends."""
    if table is None:
        return []
    return [(text.replace("\r\n", "\n"), row_id) for text, row_id in _values_in_objects(table.named_rows(), field)]


def _values_in_objects(values: list[Any], field: str) -> Iterator[tuple[str, str]]:
    """Every text under a key that names the field, with its row's id, at any depth and in the file's order."""
    stack = values[::-1]  # Recursion would overflow on deeply nested input.
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += reversed(value)
        elif isinstance(value, dict):
            columns = match_columns(tuple(value))
            text = value.get(getattr(columns, field))
            row_id = value.get(columns.id)
            if isinstance(text, str):
                yield text, "" if row_id is None else str(row_id).strip()
            else:
                stack += reversed(value.values())
