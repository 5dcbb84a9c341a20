"""Writing predicted answers: SQuAD's `{id: answer}` JSON, a JSON row for each, or a CSV file."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.files import atomic_write

if TYPE_CHECKING:
    from engine.documents.citations import Citation
    from engine.evaluation.confidence import Candidate

WRITTEN_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_SPREADSHEET_FORMULA = re.compile(r"\s*([=@]|[+-](?![\d.,]*$))")  # A signed number is no formula.


def as_spreadsheet_text(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would run it as a formula. Scores ignore punctuation."""
    return f"'{text}" if _SPREADSHEET_FORMULA.match(text) else text


def write_predictions(path: Path, predictions: Mapping[str, str | list[str]]) -> None:
    """Write each question's id and answer as JSON, TSV or CSV, by the file's suffix. A cell has a list as JSON."""
    suffix = path.suffix.lower()
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".json":
            json.dump(predictions, file, ensure_ascii=False, indent=2)
            return
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerow(["Id", "Predicted"])
        for question_id, answer in predictions.items():
            text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
            writer.writerow([question_id, as_spreadsheet_text(text)])


def write_rated_predictions(path: Path, rated: Mapping[str, "Sequence[Candidate]"], has_parts: bool) -> None:
    """Write JSON Lines with each answer's offsets and confidence. `rated` has each id's candidates."""
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8") as file:
        for question_id, candidates in rated.items():
            print(json.dumps({"id": question_id, **answer_as_json(candidates, has_parts)}), file=file)


def answer_of(candidates: "Sequence[Candidate | Citation]", has_parts: bool) -> str | list[str]:
    """The best candidate's text or, if the candidates are the parts of one answer, the list of their texts."""
    if has_parts:
        return [candidate.text for candidate in candidates if candidate.text]
    return candidates[0].text


def answer_as_json(candidates: "Sequence[Candidate | Citation]", has_parts: bool) -> dict[str, Any]:
    """One question's answer with its runners-up or, with `has_parts`, with each of its spans."""
    best, *others = map(_candidate_as_json, candidates)
    if not has_parts:
        return best | {"alternatives": others}
    spans = [span for span in (best, *others) if span["answer"]]
    confidence = min((span["confidence"] for span in spans), default=best["confidence"])
    first_source: dict[str, Any] = {name: best[name] for name in ("file", "page") if name in best}
    return {"answer": answer_of(candidates, has_parts), "confidence": confidence, **first_source, "spans": spans}


def _candidate_as_json(candidate: "Candidate | Citation") -> dict[str, Any]:
    """A candidate answer's JSON fields. The empty answer, which means "no answer", has no offsets."""
    fields: dict[str, Any] = candidate._asdict()
    text = fields.pop("text")
    fields["confidence"] = fields.pop("probability")
    if not text:
        fields |= {"start": None, "end": None}
    return {"answer": text, **fields}
