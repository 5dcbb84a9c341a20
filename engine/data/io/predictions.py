"""Files of predicted answers: SQuAD's `{id: answer}` JSON, a JSON row for each, and the course's CSV."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from engine.data.io.tables import TABLE_SUFFIXES, parse_table
from engine.data.io.text_files import json_values, open_text
from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.files import replacing

if TYPE_CHECKING:
    from engine.evaluation.confidence import Candidate

WRITTEN_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_ANSWER_KEYS = ("prediction_text", "prediction", "predicted", "answer")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,]*$)")


def read_predictions(path: Path) -> dict[str, str]:
    pairs = _table_pairs if TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes} else _json_pairs
    predictions: dict[str, str] = {}
    with open_text(path) as file:
        for key, answer in pairs(file, path):
            if predictions.setdefault(without_surrogates(key), answer) != answer:
                raise InputError(f"{path} gives two different answers for the id {key!r}. Keep one of them.")
    return predictions


def write_predictions(path: Path, predictions: Mapping[str, str]) -> None:
    """A table or JSON, by the file's suffix."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".json":
            json.dump(predictions, file, ensure_ascii=False, indent=2)
            return
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(["Id", "Predicted"])
        # The apostrophe keeps a spreadsheet from running the answer. Scores ignore punctuation.
        writer.writerows((id, f"'{answer}" if _FORMULA.match(answer) else answer) for id, answer in predictions.items())


def write_rated_predictions(path: Path, rated: Mapping[str, "Sequence[Candidate]"]) -> None:
    """JSON Lines, with each answer's place, confidence and runners-up. No answer has no place."""

    def described(one: "Candidate") -> dict[str, object]:
        start, end = (one.start, one.end) if one.text else (None, None)
        return {"answer": one.text, "start": start, "end": end, "confidence": one.probability}

    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for id, (best, *others) in rated.items():
            print(json.dumps({"id": id, **described(best), "alternatives": list(map(described, others))}), file=file)


def _json_pairs(file: TextIO, path: Path) -> Iterator[tuple[str, str]]:
    for line, value in json_values(file, path, parse_float=str):  # 2.50 is not the answer 2.5.
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "id" in item and (key := next(filter(item.__contains__, _ANSWER_KEYS), None)):
                item = {str(item["id"]): item[key]}
            elif isinstance(value, list):
                item = None
            if not isinstance(item, dict) or any(isinstance(answer, dict | list) for answer in item.values()):
                raise InputError(
                    f'{path}: line {line} is not an object of the form {{"id": "answer"}}, '
                    'or a list of {"id": ..., "prediction_text": ...}.'
                )
            yield from ((key, "" if answer is None else str(answer)) for key, answer in item.items())


def _table_pairs(file: TextIO, path: Path) -> Iterator[tuple[str, str]]:
    table = parse_table(file.read(), path, lambda names: {"id", "predicted"} <= set(names), skip_blanks=True)
    if table is None:
        raise InputError(f"{path} has no header with the columns Id and Predicted. Add the line: Id,Predicted")
    id_column, answer_column = table.header.index("id"), table.header.index("predicted")
    yield from ((cells[id_column].strip(), cells[answer_column]) for _, cells in table.rows if cells[id_column].strip())
