"""Writing predicted answers: SQuAD's `{id: answer}` JSON, a JSON row for each, or a CSV file."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.files import replacing

if TYPE_CHECKING:
    from engine.evaluation.confidence import Candidate

WRITTEN_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,]*$)")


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
