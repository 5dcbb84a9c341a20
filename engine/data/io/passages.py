"""Reading a file for its passages alone: QA data, records or a table without questions, or plain text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.data.examples import DataSet, Example
from engine.data.io.columns import columns_in
from engine.data.io.example_cache import read_cached
from engine.data.io.formats import is_table
from engine.data.io.limits import passage_problem
from engine.data.io.parquet import parquet_rows
from engine.data.io.tables import PROSE_SUFFIXES, parse_table, table_in
from engine.data.io.text_files import json_values, open_text
from engine.data.io.workbooks import read_workbook
from engine.data.spans import without_surrogates
from engine.errors import InputError

_BLANK_LINES = re.compile(r"\n\s*\n")


def read_passages(path: Path, name: str, cache: Path | None) -> DataSet:
    """A file without questions gives an unlabelled example for each passage."""
    try:
        return read_cached(path, name, cache)
    except InputError as error:
        passages = dict.fromkeys(without_surrogates(text) for text in _passages_in(path) if text.strip())
        if not passages:
            mend = "Passages alone go in a column or key called context, or between blank lines in a .txt file."
            raise InputError(str(error), mend) from None
    for problem in filter(None, map(passage_problem, passages)):
        raise InputError(f"{path} {problem}")
    return DataSet(name, tuple(Example(text, "", text) for text in passages), labelled=False)


def _passages_in(path: Path) -> Iterator[str]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet":
        yield from _contexts_in(list(parquet_rows(path)))
        return
    if suffix in (".xlsx", ".xlsm"):
        tables = [table_in(sheet, _names_a_context) for sheet in read_workbook(path).values()]
    else:
        with open_text(path) as file:
            if suffix in PROSE_SUFFIXES:
                yield from _paragraphs(file.read())
                return
            if not is_table(path, file):
                yield from _contexts_in([value for _, value in json_values(file, path)])
                return
            tables = [parse_table(file.read(), path, _names_a_context)]
    for table in filter(None, tables):
        rows = [dict(zip(table.header, cells, strict=True)) for _, cells in table.rows]
        yield from (text.replace("\r\n", "\n") for text in _contexts_in(rows))


def _paragraphs(text: str) -> list[str]:
    """Between blank lines, with their lines joined. In a text that has no blank line, each line is one."""
    text = "\n".join(text.strip().splitlines())
    parts = _BLANK_LINES.split(text) if _BLANK_LINES.search(text) else text.split("\n")
    return [" ".join(part.split()) for part in parts]


def _names_a_context(names: list[str]) -> bool:
    return bool(columns_in(tuple(names), ()).context)


def _contexts_in(values: list[Any]) -> Iterator[str]:
    waiting = values[::-1]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value[::-1]
        elif isinstance(value, dict):
            text = value.get(columns_in(tuple(value), ()).context)
            if isinstance(text, str):
                yield text
            else:
                waiting += list(value.values())[::-1]
