"""Reading files of predicted answers, in the shapes that other tools write."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from engine.data.io.binary_tables import parquet_rows, read_workbook
from engine.data.io.columns import column_called, columns_in, plain
from engine.data.io.tables import TABLE_SUFFIXES, Table, parse_table, table_in
from engine.data.io.text_files import json_values, open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError

# A later group counts only where no earlier one is present. `answer` is last, as it often holds the gold answer.
_PREDICTION_NAMES = (
    ("predictiontext", "prediction", "predicted", "predictedanswer", "pred", "modelanswer", "finalanswer"),
    ("response", "output", "generatedtext", "completion"),
    ("answer", "text"),
)
_CONFIDENCE_NAMES = (("confidence",), ("probability",), ("score",))
_START_NAMES = (("start",),)
_NAME_THE_COLUMN = "Name the right one with --prediction-column."


class PredictionColumns(NamedTuple):
    """The columns that the user named. The others are found by their usual names."""

    prediction: str | None = None
    confidence: str | None = None


class PredictedRow(NamedTuple):
    """One prediction, as its file gives it. With no id, its question and passage say what it answers."""

    id: str | None
    text: str
    confidence: float | None = None
    start: int | None = None
    question: str | None = None
    passage: str | None = None


def read_predictions(path: Path, named: PredictionColumns = PredictionColumns()) -> list[PredictedRow]:  # noqa: B008
    """From an `{id: answer}` object, JSON rows, or a table with a header."""
    suffixes = {suffix.lower() for suffix in path.suffixes}

    def is_header(names: list[str]) -> bool:
        return _is_row(dict.fromkeys(names), named)

    if path.suffix.lower() == ".parquet":
        return [_row(fields, named, f"{path}: row {number}") for number, fields in enumerate(parquet_rows(path), 1)]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        tables = (table_in(sheet, is_header) for sheet in read_workbook(path).values())
        return _table_rows(next(filter(None, tables), None), path, named)
    with open_text(path) as file:
        if TABLE_SUFFIXES & suffixes:
            return _table_rows(parse_table(file.read(), path, is_header, skip_blanks=True), path, named)
        return list(_json_rows(file, path, named))


def rows_of_mapping(answers: Mapping[Any, Any], source: str) -> Iterator[PredictedRow]:
    """A value is a text, an object such as a pipeline returns, or a list of such objects with the best first."""
    for key, value in answers.items():
        place = f"{source}: the id {key!r}"
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            value = value[0]
        if isinstance(value, Mapping):
            yield _row({**value, "id": key}, PredictionColumns(), place)
        else:
            yield PredictedRow(_text(key, place).strip(), _text(value, place))


def confidence_in(cell: Any, place: str) -> float | None:
    """None for an empty cell."""
    if cell is None or not str(cell).strip():
        return None
    try:
        confidence = float(str(cell).replace(",", "."))
    except ValueError:
        confidence = math.inf
    if not math.isfinite(confidence):
        raise InputError(f"{place} has the confidence {cell!r:.40}, which is not a number.")
    return confidence


def _json_rows(file: TextIO, path: Path, named: PredictionColumns) -> Iterator[PredictedRow]:
    for line, value in json_values(file, path, parse_float=str):  # 2.50 is not the answer 2.5.
        place = f"{path}: line {line}"
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                raise InputError(
                    f'{place} is not an object of the form {{"id": "answer"}}, '
                    'or a list of {"id": ..., "prediction_text": ...}.'
                )
            if isinstance(value, list) or _names_its_question(item):
                yield _row(item, named, place)
            else:
                yield from rows_of_mapping(item, str(path))


def _table_rows(table: Table | None, path: Path, named: PredictionColumns) -> list[PredictedRow]:
    if table is None:
        wanted = named.prediction or "Predicted"
        raise InputError(
            f"{path} has no header with the columns Id and {wanted}. Add the line: Id,{wanted}",
            "If its predictions are under another name, give that to --prediction-column.",
        )
    rows = []
    for line, cells in table.rows:
        rows.append(_row(dict(zip(table.header, cells, strict=True)), named, f"{path}: the row at line {line}"))
    return [row for row in rows if row.id or row.question]


def _names_its_question(fields: Mapping[str, Any]) -> bool:
    columns = columns_in(tuple(fields))
    return bool(columns.id or columns.question)


def _is_row(fields: Mapping[str, Any], named: PredictionColumns) -> bool:
    return _names_its_question(fields) and bool(_columns_for(fields, named.prediction, _PREDICTION_NAMES))


def _columns_for(fields: Mapping[str, Any], typed: str | None, usual: tuple[tuple[str, ...], ...]) -> list[str]:
    """The column that the user typed, or else those with a name from the first group of usual names that has any."""
    if typed:
        found = column_called(typed, fields)
        return [found] if found else []
    for group in usual:
        names = [name for name in fields if plain(name) in group]
        if names:
            return names
    return []


def _row(fields: Mapping[str, Any], named: PredictionColumns, place: str) -> PredictedRow:
    has = f"It has: {', '.join(fields):.200}."
    candidates = _columns_for(fields, named.prediction, _PREDICTION_NAMES)
    if not candidates:
        raise InputError(f"{place} has no {named.prediction or 'prediction'}. {has}", _NAME_THE_COLUMN)
    if len(candidates) > 1:
        raise InputError(f"{place} has both {candidates[0]} and {candidates[1]}.", _NAME_THE_COLUMN)
    columns = columns_in(tuple(name for name in fields if name != candidates[0]))
    if not columns.id and not columns.question:
        raise InputError(f"{place} has no id and no question, so it cannot be matched. {has}")
    confidences = _columns_for(fields, named.confidence, _CONFIDENCE_NAMES)
    if named.confidence and not confidences:
        raise InputError(f"{place} has no {named.confidence}. {has}")
    starts = [str(fields[name]) for name in _columns_for(fields, None, _START_NAMES)]

    def optional(column: str | None) -> str | None:
        return _text(fields[column], place).strip() if column else None

    return PredictedRow(
        id=optional(columns.id),
        text=_text(fields[candidates[0]], place),
        confidence=confidence_in(fields[confidences[0]], place) if confidences else None,
        start=int(starts[0]) if starts and starts[0].isdecimal() else None,
        question=optional(columns.question),
        passage=optional(columns.context),
    )


def _text(value: Any, place: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{place} has {value!r:.60}, where one text was expected.")
    return "" if value is None else without_surrogates(str(value))
