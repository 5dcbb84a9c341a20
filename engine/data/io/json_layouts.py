"""Finding the questions in JSON data, however they are nested: SQuAD, MRQA, flat rows and annotation tools' exports."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TextIO

from engine.data.documents import DOCUMENT_COLUMNS
from engine.data.io.annotation_tools import (
    LABEL_COLUMNS,
    is_label_studio_task,
    is_prodigy_task,
    label_studio_row,
    prodigy_row,
)
from engine.data.io.columns import FieldColumns
from engine.data.io.nodes import Node
from engine.data.io.question_collector import QuestionCollector
from engine.data.io.text_files import json_values
from engine.data.io.token_rows import has_tokens
from engine.data.spans import without_surrogates
from engine.errors import InputError

_CONTAINER_KEYS = ("paragraphs", "data", "rows")
_MAX_NESTING = 8


def top_level_nodes(file: TextIO, path: Path) -> Iterator[Node]:
    """The outermost objects of a JSON or JSON Lines file. A list gives each of its items."""
    for line, value in json_values(file, path):
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield Node(item, path, f"item [{index}]")
        else:
            node = Node(value, path, f"line {line}")
            if isinstance(node.optional("data"), list):  # The object is the whole file, so its line says nothing.
                node.location = ""
            yield node


def collect_from_json(
    node: Node, collector: QuestionCollector, depth: int = 0, document: Mapping[str, str] = {}
) -> None:
    """Recognize a JSON object's layout, and give all questions in it to the collector.

    `depth` counts the containers around the object. `document` has the title or id of the article that it is in.
    """
    if node.has("qas"):
        collector.add_paragraph(node, {**document, **_document_columns(node)})
        return

    container_key = _find_container_key(node)
    if container_key:
        if depth == _MAX_NESTING:
            raise node.error("is nested too deeply to be QA data.")
        if container_key == "paragraphs":
            document = _document_columns(node)
        for child in node.children(container_key):
            collect_from_json(child, collector, depth + 1, document)
    elif is_label_studio_task(node):
        row = label_studio_row(node)
        collector.add_row(row, collector.columns_for(row, LABEL_COLUMNS))
    elif is_prodigy_task(node):
        row = prodigy_row(node)
        collector.add_row(row, collector.columns_for(row, LABEL_COLUMNS))
    elif _is_bioasq(node):
        raise InputError(
            f"{node.path} is in BioASQ's own format, where a question has search snippets and no passage.",
            "Use the BioASQ file of the MRQA 2019 shared task, or write rows of question, context and answer.",
        )
    elif not _is_mrqa_header(node):
        for row in _flat_rows(node, collector.columns_for(node)):
            collector.add_row(row, collector.columns_for(row))


def _find_container_key(node: Node) -> str | None:
    """The key under which the object has a list of articles, paragraphs or rows, if it has one."""
    for key in _CONTAINER_KEYS:
        if isinstance(node.optional(key), list):
            return key
    return None


def _document_columns(node: Node) -> dict[str, str]:
    """The title and the document id that an article or a paragraph gives, where it gives them."""
    columns = {}
    for column in DOCUMENT_COLUMNS:
        value = node.optional(column)
        if isinstance(value, str | int) and str(value).strip():
            columns[column] = without_surrogates(str(value))
    return columns


def _is_bioasq(node: Node) -> bool:
    """Whether the object is a file in BioASQ's own format, judging by its first question."""
    questions = node.optional("questions")
    if not isinstance(questions, list) or not questions or not isinstance(questions[0], dict):
        return False
    first_question = questions[0]
    return "body" in first_question and any(key in first_question for key in ("snippets", "documents", "type"))


def _is_mrqa_header(node: Node) -> bool:
    """Whether the object is the first line of an MRQA file, which describes the data set and has no question."""
    return node.has("header") and not node.has("context")


def _flat_rows(node: Node, columns: FieldColumns) -> Iterator[Node]:
    """The rows of one question each in an object. It may be such a row, wrap one, or hold whole columns."""
    if isinstance(node.optional("data"), dict):  # A task for Label Studio, before it is labelled.
        yield node.child({"id": node.optional("id")} | node.get("data"), "data")
    elif isinstance(node.optional("row"), dict):  # A row from the Hugging Face Hub's data set viewer.
        yield node.child(node.get("row"), "row")
    elif isinstance(node.optional(columns.question), list | dict) and not has_tokens(node, columns):  # Many questions.
        yield from _rows_from_whole_columns(node, columns)
    else:
        yield node


def _rows_from_whole_columns(node: Node, columns: FieldColumns) -> Iterator[Node]:
    """Transpose an object of whole columns: lists from `Dataset.to_dict`, or objects from `DataFrame.to_json`."""
    questions = node.optional(columns.question)
    # Every column comes in the same kind of container as the questions.
    whole_columns = {name: value for name, value in node.fields.items() if isinstance(value, type(questions))}
    lengths_differ = any(len(column) != len(questions) for column in whole_columns.values())
    has_single_context = node.has(columns.context) and columns.context not in whole_columns
    if lengths_differ or has_single_context:
        raise node.error(
            "has several questions, but not as many of every other column. Give each question its own row."
        )

    cells_by_column = list(whole_columns.values())
    if isinstance(questions, dict):
        cells_by_column = [column.values() for column in cells_by_column]
    for number, cells in enumerate(zip(*cells_by_column, strict=True), 1):
        yield node.child(dict(zip(whole_columns, cells, strict=True)), f"row {number}")
