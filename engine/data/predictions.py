"""Files of predicted answers: SQuAD's `{id: answer}` JSON, and the course's `Id,Predicted` CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from engine.data.spans import without_surrogates
from engine.data.text_files import open_text, read_json_values
from engine.errors import InputError

_SEPARATORS = ",;\t|"


def read_predictions(path: Path) -> dict[str, str]:
    is_table = {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    predictions: dict[str, str] = {}
    for key, answer in _table_pairs(path) if is_table else _json_pairs(path):
        if predictions.setdefault(without_surrogates(key), answer) != answer:
            raise InputError(f"{path} gives two different answers for the id {key!r}. Keep one of them.")
    return predictions


def _json_pairs(path: Path) -> Iterator[tuple[str, str]]:
    for line, value in read_json_values(path):
        if not isinstance(value, dict) or any(isinstance(answer, dict | list) for answer in value.values()):
            raise InputError(f'{path}: line {line} is not an object of the form {{"id": "answer"}}.')
        yield from ((key, "" if answer is None else str(answer)) for key, answer in value.items())


def _table_pairs(path: Path) -> Iterator[tuple[str, str]]:
    with open_text(path) as file:
        lines = io.StringIO(file.read(), newline="")
    header_line, separator, header = _find_header(lines, path)
    id_column, answer_column = header.index("id"), header.index("predicted")
    rows = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        for row in rows:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"more cells than the header has; quote answers that hold {separator!r}")
            cells = row + [""] * len(header)
            if cells[id_column].strip():
                yield cells[id_column].strip(), cells[answer_column]
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV at line {header_line + rows.line_num}: {error}.") from None


def _find_header(lines: Iterable[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            header = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            if {"id", "predicted"} <= set(header):
                return number, separator, header
    raise InputError(f"{path} has no header with the columns Id and Predicted. Add the line: Id,Predicted")
