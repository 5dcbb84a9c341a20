"""Reading files of predicted answers, in the shapes that other tools write."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from engine.data.io.columns import (
    FieldColumns,
    NameGroups,
    find_column,
    match_columns,
    match_usual_names,
    normalize_column_name,
)
from engine.data.io.nodes import parse_offset
from engine.data.io.parquet import parquet_rows
from engine.data.io.stated_answers import is_missing
from engine.data.io.tables import TABLE_SUFFIXES, RawTable, find_table_in_sheet, find_table_in_text, parse_literal
from engine.data.io.text_files import json_values, open_text
from engine.data.io.workbooks import WORKBOOK_SUFFIXES, read_workbook
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.systems.base import BETWEEN_PARTS, AnswerPart

_NAMES_SHARED_WITH_GOLD = ("answer", "text")
_PREDICTION_NAMES: NameGroups = (
    ("predictiontext", "prediction", "predicted", "predictedanswer", "pred", "modelanswer", "finalanswer"),
    ("response", "output", "generatedtext", "completion"),
    _NAMES_SHARED_WITH_GOLD,
)
_CONFIDENCE_NAMES: NameGroups = (("confidence",), ("probability",))
_START_NAMES: NameGroups = (("start",),)
_NUMBER_OR_BOOLEAN = re.compile(r"[-+\d.,eE\s]*|(?i:nan|true|false)")
_PRINTED_LIST = re.compile(r"""\s*\[\s*(["'{].*)?\]\s*""", re.DOTALL)
_PREDICTION_COLUMN_HINT = "Name the column of predictions with --prediction-column."


class PredictionColumns(NamedTuple):
    """The columns of a predictions file that the user named. The others are found by their usual names."""

    prediction: str | None = None
    confidence: str | None = None
    has_parts: bool = False
    """Whether a list holds the parts of one answer, as with `answers=all`, and not alternatives."""


class PredictedRow(NamedTuple):
    """One prediction, as its file gives it. With no id, its question and passage say what it answers."""

    id: str | None
    text: str
    confidence: float | None = None
    start: int | None = None
    question: str | None = None
    passage: str | None = None
    parts: tuple[AnswerPart, ...] | None = None


def read_predictions(path: Path, named: PredictionColumns = PredictionColumns()) -> list[PredictedRow]:  # noqa: B008
    """Read predictions from an `{id: answer}` JSON object, JSON rows, Parquet, or a table with a header.

    `named` has the columns that the user named. The others are found by their usual names.
    """

    def is_header(names: list[str]) -> bool:
        return _identifies_question(names) and bool(_find_columns(names, named.prediction, _PREDICTION_NAMES))

    suffix = path.suffix.lower()
    if suffix == ".parquet":
        rows = enumerate(parquet_rows(path), 1)
        return [_parse_row(fields, named, f"{path}: row {number}") for number, fields in rows]
    if suffix in WORKBOOK_SUFFIXES:
        for sheet in read_workbook(path).values():
            table = find_table_in_sheet(sheet, is_header)
            if table is not None:
                return _parse_table(table, path, named)
        raise _no_header_error(path, named)

    with open_text(path) as file:
        if not any(part.lower() in TABLE_SUFFIXES for part in path.suffixes):
            return list(_parse_json(file, path, named))
        table = find_table_in_text(file.read(), path, is_header, skip_spaces=True)
    if table is None:
        raise _no_header_error(path, named)
    return _parse_table(table, path, named)


def rows_of_mapping(answers: Mapping[Any, Any], source: str, has_parts: bool = False) -> Iterator[PredictedRow]:
    """The predictions in a mapping from question ids. `source` names the mapping in error messages.

    A value is a text, an object such as a Hugging Face pipeline returns, or a list of such objects with the best first.
    With `has_parts`, a list holds the parts of one answer.
    """
    for question_id, value in answers.items():
        location = f"{source}: the id {question_id!r}"
        if has_parts:
            parts = parse_parts(value, location)
            yield PredictedRow(_as_text(question_id, location).strip(), _joined(parts), parts=parts)
            continue
        value = _best_candidate(value)
        if isinstance(value, Mapping):
            # `_parse_row` does not trust a column `answer` or `score`, which in a table may be the gold answer and a
            # grade. Here they can only be the prediction and its confidence, so they are passed as if the user had
            # named them.
            prediction_columns = match_usual_names(value, _PREDICTION_NAMES)
            named = PredictionColumns(
                prediction=prediction_columns[0] if prediction_columns else None,
                # `confidence_column` accepts `score` only beside a column `start`, so one is added to the names.
                confidence=confidence_column([*value, "start"], None),
            )
            yield _parse_row({**value, "id": question_id}, named, location)
        else:
            yield PredictedRow(_as_text(question_id, location).strip(), _as_text(value, location))


def parse_parts(value: Any, location: str) -> tuple[AnswerPart, ...]:
    """The spans in one prediction: a text, an object or a list of those, which a table's cell may hold as text."""
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value):
        value = parse_literal(value)
    parts = []
    for item in value if isinstance(value, list | tuple) else [value]:
        (row,) = rows_of_mapping({"": item}, location)
        if row.text.strip():
            parts.append(AnswerPart(row.text.strip(), row.start, row.confidence))
    return tuple(parts)


def _joined(parts: tuple[AnswerPart, ...]) -> str:
    return BETWEEN_PARTS.join(part.text for part in parts)


def _best_candidate(value: Any) -> Any:
    """The first item of a list of candidate objects or of a single text, and None for an empty list.

    Any other value is returned as it is. That includes a list of several texts, which is ambiguous.
    """
    if not isinstance(value, list):
        return value
    if not value:
        return None
    if len(value) == 1 or isinstance(value[0], Mapping):
        return value[0]
    return value


def confidence_column(names: Collection[str], typed: str | None) -> str | None:
    """The column among `names` that holds confidences: the one that the user `typed`, or one with a usual name."""
    usual_names = _CONFIDENCE_NAMES
    # A column `score` may be a grade of the answer. Beside a column `start` it is taken as a confidence, since a
    # Hugging Face QA pipeline writes those two.
    if "start" in names:
        usual_names = (*usual_names, ("score",))
    columns = _find_columns(names, typed, usual_names)
    return columns[0] if columns else None


def parse_confidence(cell: Any, place: str) -> float | None:
    """The number in a cell such as `0.85`, `0,85` or `85%`, or None if it is empty. `place` names it in errors."""
    if cell is None or str(cell).strip().lower() in ("", "nan", "na"):
        return None
    number = str(cell).strip().replace(",", ".")
    with suppress(ValueError):
        confidence = float(number.removesuffix("%"))
        if number.endswith("%"):
            confidence /= 100
        if math.isfinite(confidence):
            return confidence
    raise InputError(f"{place} has the confidence {cell!r:.40}, which is not a number.")


def _parse_json(file: TextIO, path: Path, named: PredictionColumns) -> Iterator[PredictedRow]:
    """The predictions in a JSON or JSON Lines file, whose objects are rows or mappings from ids to answers."""
    for line, value in json_values(file, path, parse_float=str):  # As a float, the answer 2.50 would become 2.5.
        location = f"{path}: line {line}"
        is_list = isinstance(value, list)
        items = value if is_list else [value]
        for item in items:
            if not isinstance(item, dict):
                raise InputError(
                    f'{location} is not an object of the form {{"id": "answer"}}, '
                    'or a list of {"id": ..., "prediction_text": ...}.'
                )
            if is_list or _identifies_question(item):
                yield _parse_row(item, named, location)
            else:
                yield from rows_of_mapping(item, str(path), named.has_parts)


def _parse_table(table: RawTable, path: Path, named: PredictionColumns) -> list[PredictedRow]:
    """The predictions in a table. Rows with neither an id nor a question are skipped."""
    predictions = []
    for line, cells in table.rows:
        fields = dict(zip(table.header, cells, strict=True))
        prediction = _parse_row(fields, named, f"{path}: the row at line {line}")
        if prediction.id or prediction.question:
            predictions.append(prediction)
    return predictions


def _no_header_error(path: Path, named: PredictionColumns) -> InputError:
    """The error for a table of predictions with no header. `named` has the columns that the user named, if any."""
    column = named.prediction or "Predicted"
    return InputError(
        f"{path} has no header with the columns Id and {column}. Add `Id,{column}` as its first line.",
        "If its column of predictions has another name, give that name to --prediction-column.",
    )


def _identifies_question(names: Collection[str]) -> bool:
    """Whether these column names include an id or a question, by which a prediction can be matched."""
    columns = match_columns(tuple(names))
    return bool(columns.id or columns.question)


def _find_columns(names: Collection[str], typed: str | None, usual_names: NameGroups) -> list[str]:
    """The columns among `names` that could hold a field: the one that the user typed, or those with a usual name."""
    if not typed:
        return match_usual_names(names, usual_names)
    column = find_column(typed, names)
    return [column] if column else []


def _parse_row(fields: Mapping[str, Any], named: PredictionColumns, location: str) -> PredictedRow:
    """The prediction in one row, given as values by column name. A row whose columns are ambiguous is refused.

    `named` has the columns that the user named, if any. `location` names the row in errors.
    """
    prediction_column = _find_prediction_column(fields, named.prediction, location)
    columns = match_columns(tuple(name for name in fields if name != prediction_column))
    if not columns.id and not columns.question:
        raise InputError(f"{location} has no id and no question, so it cannot be matched. {_list_columns(fields)}")
    if not named.prediction and _may_be_gold_answer(prediction_column, fields, columns):
        raise InputError(
            f"{location} has no clear column of predictions: {prediction_column} may be the gold answer. "
            f"{_list_columns(fields)}",
            _PREDICTION_COLUMN_HINT,
        )

    confidence = None
    confidence_name = confidence_column(fields, named.confidence)
    if confidence_name:
        confidence = parse_confidence(fields[confidence_name], location)
    elif named.confidence:
        raise InputError(f"{location} has no {named.confidence}. {_list_columns(fields)}")

    def optional_text(column: str | None) -> str | None:
        return _as_text(fields[column], location).strip() if column else None

    value = fields[prediction_column]
    parts = None
    if named.has_parts:
        # `rqa predict` gives each span's offset and confidence under `spans`.
        parts = parse_parts(fields["spans"] if _is_from_rqa(fields) and "spans" in fields else value, location)
        value = _joined(parts)
    elif isinstance(value, list):
        (best,) = rows_of_mapping({"": value}, location)
        value = best.text
        confidence = best.confidence if confidence is None else confidence

    return PredictedRow(
        id=optional_text(columns.id),
        text=_as_text(value, location),
        parts=parts,
        confidence=confidence,
        start=_find_start(fields),
        question=optional_text(columns.question),
        passage=optional_text(columns.context),
    )


def _find_prediction_column(names: Collection[str], typed: str | None, location: str) -> str:
    """The column of predictions, as the user typed it or by its usual names. There must be exactly one."""
    candidates = _find_columns(names, typed, _PREDICTION_NAMES)
    if not candidates:
        raise InputError(f"{location} has no {typed or 'prediction'}. {_list_columns(names)}", _PREDICTION_COLUMN_HINT)
    if len(candidates) > 1:
        raise InputError(
            f"{location} has both {candidates[0]} and {candidates[1]}, and either may hold the predictions.",
            _PREDICTION_COLUMN_HINT,
        )
    return candidates[0]


def _may_be_gold_answer(column: str, fields: Mapping[str, Any], columns: FieldColumns) -> bool:
    """Whether a column has a name such as `answer`, while another column of text could be the real prediction."""
    if normalize_column_name(column) not in _NAMES_SHARED_WITH_GOLD or _is_from_rqa(fields):
        return False
    other_values = [value for name, value in fields.items() if name not in (column, columns.id, columns.question)]
    return any(isinstance(value, str) and not _NUMBER_OR_BOOLEAN.fullmatch(value) for value in other_values)


def _is_from_rqa(fields: Mapping[str, Any]) -> bool:
    """Whether a row is laid out as `rqa predict` writes it."""
    return "confidence" in fields and isinstance(fields.get("alternatives", fields.get("spans")), list)


def _find_start(fields: Mapping[str, Any]) -> int | None:
    """The predicted answer's character offset, if the row has a valid one."""
    for name in match_usual_names(fields, _START_NAMES):
        start = parse_offset(fields[name])
        if start is not None and start >= 0:
            return start
    return None


def _list_columns(names: Collection[str]) -> str:
    return f"Its columns are: {', '.join(names):.200}."


def _as_text(value: Any, location: str) -> str:
    """A single value as text, which is empty for null and NaN. `location` names it in errors."""
    if isinstance(value, dict | list):
        hint = "If a list holds the parts of one answer, give --answers all." if isinstance(value, list) else ""
        raise InputError(f"{location} has {value!r:.60}, where one text was expected.", hint)
    if is_missing(value):
        return ""
    return without_surrogates(str(value))
