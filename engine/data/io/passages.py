"""Reading a file for its passages alone: QA data, records or a table without questions, or plain text."""

import re
from collections.abc import Iterator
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


def _find_passages(path: Path) -> Iterator[str]:
    """The paragraphs of a plain text file, or the values of the context column in a file of any other format."""
    suffix = suffix_without_gz(path)
    if suffix == ".parquet":
        yield from _contexts_in_objects(list(parquet_rows(path)))
    elif suffix in WORKBOOK_SUFFIXES:
        for sheet in read_workbook(path).values():
            yield from _contexts_in_table(find_table_in_sheet(sheet, _has_context_column))
    else:
        with open_text(path) as file:
            if suffix in PROSE_SUFFIXES:
                yield from _split_paragraphs(file.read())
            elif is_table(path, file):
                yield from _contexts_in_table(find_table_in_text(file.read(), path, _has_context_column))
            else:
                yield from _contexts_in_objects([value for _, value in json_values(file, path)])


def _split_paragraphs(text: str) -> list[str]:
    """The paragraphs between empty lines, each joined into one line. If no line is empty, each line is a paragraph."""
    lines = text.strip().splitlines()
    paragraphs = _EMPTY_LINES.split("\n".join(lines))
    if len(paragraphs) == 1:
        paragraphs = lines
    return [" ".join(paragraph.split()) for paragraph in paragraphs]


def _has_context_column(names: list[str]) -> bool:
    return bool(match_columns(tuple(names)).context)


def _contexts_in_table(table: RawTable | None) -> list[str]:
    """The cells of a table's context column, with Unix line ends."""
    if table is None:
        return []
    return [text.replace("\r\n", "\n") for text in _contexts_in_objects(table.named_rows())]


def _contexts_in_objects(values: list[Any]) -> Iterator[str]:
    """Every text under a key such as `context`, at any depth of nested lists and objects, in the file's order."""
    stack = values[::-1]  # Recursion would overflow on deeply nested input.
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += reversed(value)
        elif isinstance(value, dict):
            context_key = match_columns(tuple(value)).context
            text = value.get(context_key)
            if isinstance(text, str):
                yield text
            else:
                stack += reversed(value.values())
