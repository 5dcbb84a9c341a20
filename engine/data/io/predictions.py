"""Reading files of predicted answers, in the shapes that other tools write."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from engine.data.io.columns import column_called, columns_in, plain
from engine.data.io.nodes import offset_in
from engine.data.io.parquet import parquet_rows
from engine.data.io.tables import TABLE_SUFFIXES, RawTable, parse_table, table_in
from engine.data.io.text_files import json_values, open_text
from engine.data.io.workbooks import read_workbook
from engine.data.spans import without_surrogates
from engine.errors import InputError

_ALSO_NAMES_OF_GOLD = ("answer", "text")
# A later group counts only where no earlier one is present.
_PREDICTION_NAMES = (
    ("predictiontext", "prediction", "predicted", "predictedanswer", "pred", "modelanswer", "finalanswer"),
    ("response", "output", "generatedtext", "completion"),
    _ALSO_NAMES_OF_GOLD,
)
_CONFIDENCE_NAMES = (("confidence",), ("probability",))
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
        if isinstance(value, list) and (len(value) < 2 or isinstance(value[0], Mapping)):
            value = value[0] if value else None
        if isinstance(value, Mapping):
            # Under an id there is no gold answer, so the usual names of a result need no doubting.
            prediction = next(iter(_columns_for(value, None, _PREDICTION_NAMES)), None)
            named = PredictionColumns(prediction, confidence_column([*value, "start"], None))
            yield _row({**value, "id": key}, named, place)
        else:
            yield PredictedRow(_text(key, place).strip(), _text(value, place))


def confidence_column(names: Collection[str], typed: str | None) -> str | None:
    """`score` may as well say whether the answer was right, so it counts only beside `start`, as a pipeline has it."""
    usual = (*_CONFIDENCE_NAMES, ("score",)) if "start" in names else _CONFIDENCE_NAMES
    return next(iter(_columns_for(names, typed, usual)), None)


def confidence_in(cell: Any, place: str) -> float | None:
    """None for an empty cell."""
    if cell is None or str(cell).strip().lower() in ("", "nan", "na"):
        return None
    number = str(cell).strip().replace(",", ".")
    try:
        confidence = float(number[:-1]) / 100 if number.endswith("%") else float(number)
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


def _table_rows(table: RawTable | None, path: Path, named: PredictionColumns) -> list[PredictedRow]:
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


def _columns_for(fields: Collection[str], typed: str | None, usual: tuple[tuple[str, ...], ...]) -> list[str]:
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
    if not named.prediction and plain(candidates[0]) in _ALSO_NAMES_OF_GOLD:
        others = (value for name, value in fields.items() if name not in (candidates[0], columns.id, columns.question))
        if any(map(_is_prose, others)):
            raise InputError(
                f"{place} has no sure column of predictions: {candidates[0]} may be the gold answer. {has}",
                _NAME_THE_COLUMN,
            )
    confidence = confidence_column(fields, named.confidence)
    if named.confidence and not confidence:
        raise InputError(f"{place} has no {named.confidence}. {has}")
    starts = [offset_in(fields[name]) for name in _columns_for(fields, None, _START_NAMES)]

    def optional(column: str | None) -> str | None:
        return _text(fields[column], place).strip() if column else None

    return PredictedRow(
        id=optional(columns.id),
        text=_text(fields[candidates[0]], place),
        confidence=confidence_in(fields[confidence], place) if confidence else None,
        start=next((start for start in starts if start is not None and start >= 0), None),
        question=optional(columns.question),
        passage=optional(columns.context),
    )


def _text(value: Any, place: str) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{place} has {value!r:.60}, where one text was expected.")
    is_empty = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if is_empty else without_surrogates(str(value))


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[-+\d.,eE\s]*|(?i:nan|true|false)", value)
