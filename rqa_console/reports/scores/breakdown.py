"""A score by question word, answer length and passage length, or by other columns of the data."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypedDict

from engine.data.io.columns import column_called
from engine.data.scripts import count_words
from engine.errors import InputError
from rqa_console.reports.render.table import COUNT, SCORE, Cell, Column, Table
from rqa_console.workspace.answers import Answer

_WORDS = ("what", "who", "when", "where", "which", "why", "how many", "how")
_QUESTION_WORD = re.compile(r"\b(how (?:many|much)|who(?:m|se)?|what|when|where|which|why|how)\b")
_SAME_AS = {"whom": "who", "whose": "who", "how much": "how many"}
_ANSWER_WORDS = {0: "no answer", 1: "1 word", 2: "2 words", 3: "3 to 5 words", 6: "6 words or more"}
_PASSAGE_WORDS = {0: "under 50 words", 50: "50 to 199 words", 200: "200 to 499 words", 500: "500 words or more"}
_EMPTY = "(empty)"


Way = tuple[Callable[[Answer], str], Sequence[str]]
"""The group of each answer, and the groups in order."""


class Slice(TypedDict):
    by: str
    group: str
    n: int
    f1: float
    em: float


def _question_word(answer: Answer) -> str:
    found = _QUESTION_WORD.search(answer.question.lower())
    return _SAME_AS.get(found[0], found[0]) if found else "other"


def _band(text: str, bands: dict[int, str]) -> str:
    return list(bands.values())[bisect_right(list(bands), count_words(text)) - 1]


_WAYS: dict[str, Way] = {
    "question word": (_question_word, [*_WORDS, "other"]),
    "answer length": (lambda answer: _band("".join(answer.gold[:1]), _ANSWER_WORDS), [*_ANSWER_WORDS.values()]),
    "passage length": (lambda answer: _band(answer.passage, _PASSAGE_WORDS), [*_PASSAGE_WORDS.values()]),
}


def other_columns(answers: Sequence[Answer]) -> list[str]:
    return list(dict.fromkeys(name for answer in answers for name in answer.columns))


def _by_column(answers: Sequence[Answer], typed: str) -> Way:
    if (name := column_called(typed, known := other_columns(answers))) is None:
        raise InputError(f"These questions have no column {typed!r}. They have: {', '.join(known) or 'none'}.")
    values = {answer.columns.get(name, _EMPTY) for answer in answers}
    return lambda answer: answer.columns.get(name, _EMPTY), sorted(
        values, key=lambda text: text.zfill(20) if text.isdigit() else text
    )


def ways_to_slice(answers: Sequence[Answer], columns: Sequence[str], also_datasets: bool = False) -> dict[str, Way]:
    """By these columns of the data or, with none named, in the usual ways."""
    datasets: Way = (lambda answer: answer.dataset, list(dict.fromkeys(answer.dataset for answer in answers)))
    return {name: _by_column(answers, name) for name in columns} or (
        {"data set": datasets} if also_datasets else {}
    ) | _WAYS


def breakdown(answers: Sequence[Answer], columns: Sequence[str] = ()) -> list[Slice]:
    slices = []
    for way, (classify, order) in ways_to_slice(answers, columns).items():
        groups: dict[str, list[Answer]] = {group: [] for group in order}
        for answer in answers:
            groups[classify(answer)].append(answer)
        slices += [
            Slice(by=way, group=group, n=len(some), f1=fmean(a.f1 for a in some), em=fmean(a.em for a in some))
            for group, some in groups.items()
            if some
        ]
    return slices


def breakdown_table(slices: Sequence[Slice], split: str, decoder: str, other: Sequence[str] = ()) -> Table:
    columns = [Column("By"), Column("Group"), Column("Questions", COUNT), Column("F1", SCORE), Column("EM", SCORE)]
    rows: list[list[Cell]] = [[part["by"], part["group"], part["n"], part["f1"], part["em"]] for part in slices]
    notes = [f"`rqa show RUN --slice COLUMN` breaks it down by: {', '.join(other)}."] if other else []
    return Table(f"Breakdown ({split}, {decoder} decoder)", columns, rows, notes)
