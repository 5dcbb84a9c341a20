"""Gathering a file's questions, and explaining how to convert a file whose columns are not recognized."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.data.examples import DataSet
from engine.data.io.columns import FieldColumns, ReadOptions, find_column, match_columns
from engine.data.io.convert_advice import ROWS_TO_GUESS_FROM, convert_advice
from engine.data.io.example_builder import ExampleBuilder
from engine.data.io.nodes import SUPPORTED_FORMATS, Node
from engine.data.io.token_rows import has_tokens, with_tokens_joined
from engine.errors import InputError


class QuestionCollector:
    """Takes one file's paragraphs and flat rows, and makes a data set of them.

    A row without a known question or passage column is not refused at once. The error waits until there are enough
    rows to guess from, so that it can suggest a `rqa data convert` command.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        """Start collecting the questions of the file `path`, which is read as the user's `options` say."""
        self.path = path
        self.options = options
        self._builder = ExampleBuilder(options.no_answer_texts)
        self._sample_rows: list[dict[str, Any]] = []
        """The first rows, from which an error message guesses what each column holds."""
        self._column_names: set[str] = set()
        self._first_incomplete_row: Node | None = None
        """The first row with no question or no passage. Its error waits until the sample of rows is complete."""

    def columns_for(self, row: Node, fixed_columns: tuple[tuple[str, str], ...] = ()) -> FieldColumns:
        """Which column of a row holds the question, the context and each other field of an example.

        `fixed_columns` has the (field, column) pairs that the file's format dictates.
        """
        named = fixed_columns + self.options.columns
        columns = match_columns(row.keys, named)
        if columns.ambiguity:  # Two columns could hold the same field. If one is null in this row, the other does.
            return match_columns(tuple(row.fields), named)  # Unlike `keys`, `fields` leaves out the nulls.
        return columns

    def add_header(self, column_names: Iterable[str]) -> None:
        """Note a table's column names. Its rows lack the columns whose cells are empty."""
        self._column_names.update(column_names)

    def add_paragraph(self, paragraph: Node, document: Mapping[str, str]) -> None:
        """Add a passage with a list of questions. `document` has the title or id of the document that it is in."""
        self._builder.add_paragraph(paragraph, document)

    def add_row(self, row: Node, columns: FieldColumns) -> None:
        """Add a row that holds one question and its passage.

        Once a row has lacked either, the file will be refused. Later rows are then only collected as a sample, from
        which the error message guesses the right columns.
        """
        self._column_names.update(row.keys)
        if len(self._sample_rows) < ROWS_TO_GUESS_FROM:
            self._sample_rows.append(row.fields)
        if self._first_incomplete_row is None and not columns.has_question_and_context:
            self._first_incomplete_row = row

        if self._first_incomplete_row is None:
            if has_tokens(row, columns):
                row, columns = with_tokens_joined(row, columns)
            self._builder.add_row(row, columns)
        elif len(self._sample_rows) == ROWS_TO_GUESS_FROM:
            self._check_columns()  # The sample is complete, so this raises the error.

    def finish(self, name: str) -> DataSet:
        """The data set of all that was added. Raises an InputError for a missing column, or if nothing was added."""
        self._check_columns()
        dataset = self._builder.build(name)
        if not dataset.examples:
            raise InputError(f"{self.path} holds no questions. {SUPPORTED_FORMATS}")
        if dataset.labelled:
            return dataset
        # No answers were found, but they may be in a column with an unusual name.
        advice = convert_advice(self.path, self._sample_rows, self.options, only_with_answers=True)
        return replace(dataset, advice=advice)

    def _check_columns(self) -> None:
        """Raise an InputError if the rows lack a column that the user named, or one lacks a question or a passage."""
        for _, column in self.options.columns:
            if self._column_names and not find_column(column, self._column_names):
                advice = convert_advice(self.path, self._sample_rows, self.options)
                raise InputError(f"{self.path} has no column {column!r}. {advice}")
        if self._first_incomplete_row is not None:
            raise self._missing_field_error(self._first_incomplete_row)

    def _missing_field_error(self, row: Node) -> InputError:
        """The error for a row without a question or a passage. It advises converting, unless other rows have both."""
        missing_field = "context" if self.columns_for(row).question else "question"
        file_columns = match_columns(tuple(self._column_names), self.options.columns)
        if self._column_names and not file_columns.has_question_and_context:
            hint = convert_advice(self.path, self._sample_rows, self.options)
        else:
            hint = SUPPORTED_FORMATS
        return row.error(f"has no {missing_field!r}. {hint}")
