"""Writing predicted answers: SQuAD's `{id: answer}` JSON, a JSON row for each, or a CSV file."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.files import atomic_write

if TYPE_CHECKING:
    from engine.evaluation.confidence import Candidate

WRITTEN_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_SPREADSHEET_FORMULA = re.compile(r"[=@]|[+-](?![\d.,]*$)")  # A signed number is no formula.


def write_predictions(path: Path, predictions: Mapping[str, str]) -> None:
    """Write each question's id and answer as JSON, TSV or CSV, by the file's suffix."""
    suffix = path.suffix.lower()
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".json":
            json.dump(predictions, file, ensure_ascii=False, indent=2)
            return
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerow(["Id", "Predicted"])
        for question_id, answer in predictions.items():
            if _SPREADSHEET_FORMULA.match(answer):
                # The apostrophe keeps a spreadsheet from running the answer. Scores ignore punctuation.
                answer = f"'{answer}"
            writer.writerow([question_id, answer])


def write_rated_predictions(path: Path, rated: Mapping[str, "Sequence[Candidate]"]) -> None:
    """Write JSON Lines with each answer's offsets, confidence and runners-up. `rated` has each id's best first."""
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8") as file:
        for question_id, (best, *runners_up) in rated.items():
            alternatives = [_candidate_as_json(candidate) for candidate in runners_up]
            row = {"id": question_id, **_candidate_as_json(best), "alternatives": alternatives}
            print(json.dumps(row), file=file)


def _candidate_as_json(candidate: "Candidate") -> dict[str, object]:
    """A candidate answer's JSON fields. The empty answer, which means "no answer", has no offsets."""
    if not candidate.text:
        return {"answer": "", "start": None, "end": None, "confidence": candidate.probability}
    return {
        "answer": candidate.text,
        "start": candidate.start,
        "end": candidate.end,
        "confidence": candidate.probability,
    }
