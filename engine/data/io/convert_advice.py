"""Guessing the `rqa data convert` command for a file whose columns rqa does not know. The guess is only printed."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.data.io.columns import ReadOptions, match_columns
from engine.data.overlap import fold_case_and_spaces

ROWS_TO_GUESS_FROM = 200
_MAX_COLUMNS_LISTED = 30
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")  # Latin, full-width and Arabic.
_TIE_BREAK_DAMPING = 9000
_PRINTED_SPANS = re.compile(r"\[\[\d+, \d+|\[\{.*'start")  # As in [[4, 9, ... or [{'start': 4, ...
_LEADING_OFFSET = re.compile(r"[(\[]*(\d{1,7})\b")

SampleRows = Sequence[Mapping[str, Any]]


def convert_advice(path: Path, rows: SampleRows, options: ReadOptions, only_with_answers: bool = False) -> str:
    """A message that lists a file's columns and suggests a command to convert it, judging by its first `rows`.

    With `only_with_answers`, the message is empty unless some column looks like answers.
    """
    all_names = dict.fromkeys(name for row in rows for name in row if name)
    names = list(all_names)[:_MAX_COLUMNS_LISTED]
    shortened_names = ", ".join(f"{name:.40}" for name in names)
    column_list = f"Its columns are: {shortened_names}."

    guesser = _ColumnGuesser(names, rows, options)
    guesser.guess_question_and_context()
    if not guesser.is_text_column("question") or not guesser.is_text_column("context"):
        if only_with_answers:
            return ""
        return f"{column_list} rqa needs one with each question's text, and one with its passage."
    guesser.guess_answer_and_start()
    if only_with_answers and "answer" not in guesser.column_by_field:
        return ""

    command = _convert_command(path, names, guesser, options)
    # Keep the colon and line break before the command: the terminal UI finds it by them, to cut it from a dialog.
    return f"{column_list}\nThis may convert it:\n{shlex.join(command)}"


class _ColumnGuesser:
    """Guesses from some rows' contents which column holds each field, for the fields that no column is named after."""

    def __init__(self, names: Sequence[str], rows: SampleRows, options: ReadOptions) -> None:
        """Start from the columns whose field, such as "question", is known by a usual name or from the user."""
        self._rows = rows
        self._texts_by_column: dict[str, list[str]] = {}
        for name in names:
            self._texts_by_column[name] = [str(row.get(name) or "") for row in rows]
        recognized = match_columns(tuple(names), options.columns)._asdict()
        self.column_by_field: dict[str, str] = {field: name for field, name in recognized.items() if name in names}

    def texts(self, field: str) -> list[str]:
        """Each row's text in the column of a field. They are empty if the field has no column."""
        if field not in self.column_by_field:
            return [""] * len(self._rows)
        return self._texts_by_column[self.column_by_field[field]]

    def is_text_column(self, field: str) -> bool:
        """Whether a field has a column of texts or token lists. `convert` cannot reach into objects or nested lists."""
        if field not in self.column_by_field:
            return False
        for row in self._rows:
            value = row.get(self.column_by_field[field])
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, dict | list) for item in items):
                return False
        return True

    def guess_question_and_context(self) -> None:
        """Take the column with the most question marks for the questions, and then the longest for the passages."""
        self._guess("question", lambda text, _: _question_score(text))
        self._guess("context", lambda text, _: len(text))

    def guess_answer_and_start(self) -> None:
        """Take a column of excerpts from the passages, or else of spans, for the answers. Then look for offsets."""
        passages = self.texts("context")
        passage_keys = [fold_case_and_spaces(passage) for passage in passages]

        def excerpt_length(text: str, row_index: int) -> int:
            if len(text) > 1 and fold_case_and_spaces(text) in passage_keys[row_index]:
                return len(text)
            return 0

        self._guess("answer", excerpt_length)
        self._guess("answer", lambda text, _: bool(_PRINTED_SPANS.match(text)))  # Only if the first guess found none.
        answers = self.texts("answer")
        self._guess("answer_start", lambda text, index: _is_answer_offset(text, answers[index], passages[index]))

    def _guess(self, field: str, score_cell: Callable[[str, int], float]) -> None:
        """If a field has no column yet, give it the free one with the highest total score, unless all score 0.

        `score_cell` takes a cell's text and the index of its row.
        """
        if field in self.column_by_field:
            return
        scores = {}
        for name, texts in self._texts_by_column.items():
            if name not in self.column_by_field.values():
                scores[name] = sum(score_cell(text, row_index) for row_index, text in enumerate(texts))
        if any(scores.values()):
            self.column_by_field[field] = max(scores, key=scores.__getitem__)


def _question_score(text: str) -> float:
    """How much a cell looks like a question: 1 if it ends in a question mark, plus a tiny bonus for being short."""
    if not text:
        return 0
    ends_in_question_mark = text.rstrip().endswith(_QUESTION_MARKS)
    # The large constant keeps a whole column's bonuses from outweighing a single question mark.
    shortness_bonus = 1 / (len(text) + _TIE_BREAK_DAMPING)
    return int(ends_in_question_mark) + shortness_bonus


def _is_answer_offset(cell: str, answer: str, passage: str) -> bool:
    """Whether a cell begins with a number at which the passage has the answer. 0 is too common to be evidence."""
    match = _LEADING_OFFSET.match(cell)
    if not answer or not match:
        return False
    offset = int(match[1])
    return offset > 0 and passage.startswith(answer, offset)


def _convert_command(path: Path, names: Sequence[str], guesser: _ColumnGuesser, options: ReadOptions) -> list[str]:
    """The words of the `rqa data convert` command for a file with the column `names`, following the guesses."""
    stem = path.name.lstrip(".-").split(".")[0]
    command = ["rqa", "data", "convert", str(path), "-o", f"{stem}.converted.json"]

    recognized = match_columns(tuple(names))._asdict()
    for field in dict.fromkeys(["question", "context", "answer", *guesser.column_by_field]):
        column = guesser.column_by_field.get(field)
        if column is None:
            command += ["--column", f"{field}=NAME"]
        elif column != recognized[field]:
            command += ["--column", f"{field}={column}"]

    passages = guesser.texts("context")
    no_answer_texts = options.no_answer_texts or _guess_no_answer_texts(guesser.texts("answer"), passages)
    for text in no_answer_texts:
        command += ["--no-answer-text", text]

    distinct_questions = set(zip(guesser.texts("question"), passages, strict=True))
    if len(distinct_questions) < len(passages):  # Some question has several rows, presumably one for each answer.
        command.append("--merge")
    if options.encoding != "utf-8":
        command += ["--encoding", options.encoding]
    return command


def _guess_no_answer_texts(answers: Sequence[str], passages: Sequence[str]) -> list[str]:
    """Guess the text that stands for "no answer": the commonest answer that is not in its passage, if it is frequent.

    Returns a list of that one text, or an empty list.
    """
    absent_answers: Counter[str] = Counter()
    for answer, passage in zip(answers, passages, strict=True):
        # Some data sets append their marker to each passage, so a match at the very end does not count.
        if answer and answer not in passage[:-1]:
            absent_answers[answer] += 1
    min_count = 2 + len(answers) / 20  # A marker is in over 5% of the rows. A rarer text is more likely a mistake.
    return [text for text, count in absent_answers.most_common(1) if count > min_count]
