"""Reading a file of questions in any supported format.

This module tells the kinds of file apart. `json_layouts` and `table_rows` find the questions in each, and hand them to
a `QuestionCollector`.
"""

import codecs
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engine.data.examples import OWN_CUT_VERSION, DataSet
from engine.data.io.columns import ReadOptions
from engine.data.io.json_layouts import collect_from_json, top_level_nodes
from engine.data.io.label_file import LABELS_SUFFIX, LabelFile
from engine.data.io.nodes import Node
from engine.data.io.parquet import parquet_rows
from engine.data.io.question_collector import QuestionCollector
from engine.data.io.table_rows import PLAIN_TEXT_HINT, collect_from_tables
from engine.data.io.tables import TABLE_SUFFIXES, find_table_in_sheet, find_table_in_text
from engine.data.io.text_files import open_text, suffix_without_gz
from engine.data.io.workbooks import WORKBOOK_SUFFIXES, read_workbook
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.gc_pause import gc_paused

READER_VERSION = 9
"""Raise this when a file would be read differently, or the cache's layout changes.

Older cache entries are then not used, and a study checks an older run's gold answers before it reuses the run.
"""

_JSON_SUFFIXES = (".json", ".jsonl")
_UNSUPPORTED_SPREADSHEET_SUFFIXES = (".xls", ".ods")
_DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pptx", ".epub")
_BYTES_TO_PEEK = 1024


def dataset_name(path: Path) -> str:
    """The name of the data set in a file: the file's name without its suffixes."""
    return without_surrogates(path.name).lstrip(".").split(".")[0]


@gc_paused()
def read_dataset(path: Path, name: str | None = None, options: ReadOptions | None = None) -> DataSet:
    """Read a file of questions and verify its answers. The data set is named after the file, unless `name` is given."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SPREADSHEET_SUFFIXES:
        raise InputError(f"{path} is a spreadsheet of a kind that rqa does not read. Save it as .xlsx or CSV.")
    if suffix in _DOCUMENT_SUFFIXES:
        raise InputError(f"{path} is a document, not a file of questions. {PLAIN_TEXT_HINT}")

    if suffix == LABELS_SUFFIX:
        return LabelFile(path).dataset(name or dataset_name(path))

    collector = QuestionCollector(path, options or ReadOptions())
    own_cut = False  # Whether the file's `version` marks it as part of rqa's own split of the benchmark.
    if suffix in WORKBOOK_SUFFIXES:
        sheets = read_workbook(path)
        collect_from_tables({title: partial(find_table_in_sheet, sheet) for title, sheet in sheets.items()}, collector)
    elif suffix == ".parquet":
        for number, row in enumerate(parquet_rows(path), 1):
            collect_from_json(Node(row, path, f"row {number}"), collector)
    else:
        with open_text(path, collector.options.encoding) as file:
            if is_table(path, file):
                # A text file is read like a workbook with one sheet, which has no title.
                collect_from_tables({"": partial(find_table_in_text, file.read(), path)}, collector)
            else:
                for node in top_level_nodes(file, path):
                    own_cut |= node.optional("version") == OWN_CUT_VERSION
                    collect_from_json(node, collector)

    dataset = collector.finish(name or dataset_name(path))
    return replace(dataset, own_cut=own_cut)


def is_table(path: Path, file: Any) -> bool:
    """Whether an open text file is a table such as CSV, and not JSON.

    The suffix decides. For a file without a known one, such as the benchmark's, the first character does.
    """
    suffix = suffix_without_gz(path)
    if suffix in TABLE_SUFFIXES:
        return True
    if suffix in _JSON_SUFFIXES:
        return False
    beginning = file.buffer.peek(_BYTES_TO_PEEK).removeprefix(codecs.BOM_UTF8).lstrip()
    # A web page goes to the JSON reader too, whose error says what it is.
    return beginning[:1] not in (b"", b"{", b"[", b"<")
