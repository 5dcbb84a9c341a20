"""Slices of the questions: by question word, answer length and passage length, or by other columns of the data."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np

from engine.data.io.columns import column_called
from engine.errors import InputError
from engine.evaluation.metric_registry import EM, F1
from engine.evaluation.mistakes import QUESTION_WORDS
from rqa_console.analysis.intervals import Ints
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.workspace.answers import ScoredQuestion

_ANSWER_WORDS = {0: "no answer", 1: "1 word", 2: "2 words", 3: "3 to 5 words", 6: "6 words or more"}
_PASSAGE_WORDS = {0: "under 50 words", 50: "50 to 199 words", 200: "200 to 499 words", 500: "500 words or more"}
_EMPTY = "(empty)"


class Slicing(NamedTuple):
    """One way to sort the questions into groups."""

    groups: Sequence[str]
    of_question: Ints
    """Each question's place in `groups`."""

    @classmethod
    def by_value(cls, values: Sequence[str], order: Sequence[str]) -> "Slicing":
        place_of = {value: place for place, value in enumerate(order)}
        return cls(order, np.array([place_of[value] for value in values]))

    @classmethod
    def by_band(cls, lengths: Sequence[int], bands: Mapping[int, str]) -> "Slicing":
        """`bands` has each band's name by its least length."""
        return cls(list(bands.values()), np.searchsorted(list(bands), lengths, side="right") - 1)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of_question, minlength=len(self.groups))


class Slice(TypedDict):
    by: str
    group: str
    n: int
    f1: float
    em: float


def other_columns(questions: Sequence[ScoredQuestion]) -> list[str]:
    """The names of the columns that their data files had beside the usual ones."""
    distinct = dict.fromkeys(question.columns for question in questions)
    return list(dict.fromkeys(name for columns in distinct if columns for name in json.loads(columns)))


def slicings(
    questions: Sequence[ScoredQuestion], columns: Sequence[str], also_datasets: bool = False
) -> dict[str, Slicing]:
    """By these columns of the data or, with none named, in the usual ways."""
    if columns:
        return {name: _by_column(questions, name) for name in columns}
    found = {}
    if also_datasets:
        datasets = [question.dataset for question in questions]
        found["data set"] = Slicing.by_value(datasets, list(dict.fromkeys(datasets)))
    found["question word"] = Slicing.by_value([question.question_word for question in questions], QUESTION_WORDS)
    found["answer length"] = Slicing.by_band([question.answer_words for question in questions], _ANSWER_WORDS)
    found["passage length"] = Slicing.by_band([question.passage_words for question in questions], _PASSAGE_WORDS)
    return found


def breakdown(matrix: ScoreMatrix, columns: Sequence[str] = ()) -> list[Slice]:
    """The first row's scores on each slice that has questions."""
    f1, em = matrix.sample(0, F1), matrix.sample(0, EM)
    slices = []
    for way, slicing in slicings(matrix.questions, columns).items():
        order = np.argsort(slicing.of_question, kind="stable")
        for group, members in zip(slicing.groups, np.split(order, np.cumsum(slicing.sizes)[:-1]), strict=True):
            if len(members):
                slices.append(
                    Slice(by=way, group=group, n=len(members), f1=f1.only(members).mean, em=em.only(members).mean)
                )
    return slices


def _by_column(questions: Sequence[ScoredQuestion], typed: str) -> Slicing:
    known = other_columns(questions)
    name = column_called(typed, known)
    if name is None:
        raise InputError(f"These questions have no column {typed!r}. They have: {', '.join(known) or 'none'}.")
    value_in = cache(lambda columns: json.loads(columns or "{}").get(name, _EMPTY))
    values = [value_in(question.columns) for question in questions]
    return Slicing.by_value(values, sorted(set(values), key=lambda text: text.zfill(20) if text.isdigit() else text))
