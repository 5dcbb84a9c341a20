"""Writing the answers to questions about documents: as JSON, or as a spreadsheet."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engine.data.io.prediction_writing import WRITTEN_SUFFIXES, answer_as_json, as_spreadsheet_text
from engine.display import Record, ShownList
from engine.documents.citations import Citation
from engine.files import atomic_write
from engine.systems.base import BETWEEN_PARTS

ANSWER_FILE_SUFFIXES = (*WRITTEN_SUFFIXES, ".xlsx")
_NO_ANSWER = "(no answer)"
_CONFIDENCE_DIGITS = 3
_Cell = str | float | int | None


class DocumentAnswer(NamedTuple):
    """A question's answer from all the documents together, or from one of them."""

    id: str
    question: str
    citations: Sequence[Citation]
    """The answer and its runners-up or, with `answers=all`, its parts. It is empty if the file was not read."""
    has_parts: bool
    file: str | None = None
    """The one document that was asked, if each was asked on its own."""
    problem: str = ""
    """Why that document was not read, or only in part."""

    @property
    def given(self) -> Sequence[Citation]:
        """The spans that make the answer. There are none if the model gave no answer."""
        spans = self.citations if self.has_parts else self.citations[:1]
        return [span for span in spans if span.text]

    def as_dict(self) -> dict[str, Any]:
        """A line of a .jsonl file. `answer` is null, and not empty, for a file that was not read."""
        answer = answer_as_json(self.citations, self.has_parts) if self.citations else {"answer": None}
        row = {"id": self.id, "question": self.question, "file": None, "page": None, **answer}
        if self.file:
            row |= {"file": self.file, "problem": self.problem or None}
        return row


class DocumentAnswers(ShownList[DocumentAnswer]):
    """The answers to some questions about documents."""

    def _summary(self) -> str:
        return f"{len(self):,} answers"

    def _records(self) -> Sequence[Record]:
        return [answer.as_dict() for answer in self]

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        return [name for name in ("question", "answer", "confidence", "file", "page", "problem") if name in names]


def write_document_answers(path: Path, answers: Sequence[DocumentAnswer], each: bool) -> None:
    """Write answers in the format of the file's suffix. `each` says that every document was asked on its own."""
    suffix = path.suffix.lower()
    with atomic_write(path) as partial:
        if suffix == ".jsonl":
            partial.write_text("".join(f"{json.dumps(answer.as_dict())}\n" for answer in answers), encoding="utf-8")
        elif suffix == ".json":
            partial.write_text(json.dumps(_by_id(answers, each), ensure_ascii=False, indent=2), encoding="utf-8")
        else:
            rows = _row_for_each_document(answers) if each else _row_for_each_question(answers)
            _write_table(partial, suffix, rows)


def _by_id(answers: Sequence[DocumentAnswer], each: bool) -> Mapping[str | None, Any]:
    """The answers by question id or, with `each`, by file and then by question id."""
    if not each:
        return {answer.id: answer.as_dict()["answer"] for answer in answers}
    by_file: dict[str | None, dict[str, Any]] = {}
    for answer in answers:
        by_file.setdefault(answer.file, {})[answer.id] = answer.as_dict()["answer"]
    return by_file


def _row_for_each_question(answers: Sequence[DocumentAnswer]) -> list[list[_Cell]]:
    rows: list[list[_Cell]] = [["Id", "Question", "Predicted", "Confidence", "Page", "File", "Excerpt"]]
    for answer in answers:
        files = BETWEEN_PARTS.join(span.file or "" for span in answer.given)
        excerpts = BETWEEN_PARTS.join(span.excerpt for span in answer.given)
        text, confidence, page = _answer_cells(answer)
        if answer.has_parts:  # As `rqa score` reads them.
            text = json.dumps([span.text for span in answer.given], ensure_ascii=False)
        rows.append([answer.id, answer.question, text, confidence, page, files, excerpts])
    return rows


def _row_for_each_document(answers: Sequence[DocumentAnswer]) -> list[list[_Cell]]:
    """A table with columns for each question's answer, confidence and page, and a last one for any problem."""
    by_file: dict[str | None, list[DocumentAnswer]] = {}
    for answer in answers:
        by_file.setdefault(answer.file, []).append(answer)
    header: list[_Cell] = ["File"]
    for number, answer in enumerate(next(iter(by_file.values())), 1):
        header += [answer.question, f"Confidence {number}", f"Page {number}"]

    rows = [[*header, "Problem"]]
    for file, file_answers in by_file.items():
        cells = [cell for answer in file_answers for cell in _answer_cells(answer)]
        rows.append([file, *cells, file_answers[0].problem])
    return rows


def _answer_cells(answer: DocumentAnswer) -> list[_Cell]:
    """An answer's text, confidence and page. All are empty for a file that was not read."""
    if not answer.citations:
        return [None, None, None]
    text = BETWEEN_PARTS.join(span.text for span in answer.given) or _NO_ANSWER
    confidence = answer.as_dict()["confidence"]
    pages = list(dict.fromkeys(span.page for span in answer.given if span.page))
    page = pages[0] if len(pages) == 1 else BETWEEN_PARTS.join(map(str, pages))
    return [text, None if confidence is None else round(confidence, _CONFIDENCE_DIGITS), page]


def _write_table(path: Path, suffix: str, rows: Sequence[Sequence[_Cell]]) -> None:
    """Write rows as CSV, TSV or a workbook. No text becomes a formula."""
    if suffix == ".xlsx":
        _write_workbook(path, rows)
        return
    # Without the byte order mark, Excel would not read the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        for row in rows:
            writer.writerow([as_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row])


def _write_workbook(path: Path, rows: Sequence[Sequence[_Cell]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = Workbook()
    sheet = workbook.active
    for row_number, row in enumerate(rows, 1):
        for column_number, value in enumerate(row, 1):
            cell = sheet.cell(row_number, column_number)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
                cell.data_type = "s"  # openpyxl would store a text that begins with = as a formula.
            else:
                cell.value = value
    sheet.freeze_panes = "B2"
    workbook.save(path)
