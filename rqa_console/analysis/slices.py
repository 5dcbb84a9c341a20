"""Slices of the questions: by question word, answer length and passage length, or by other columns of the data."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np

from engine.data.io.columns import find_column
from engine.errors import InputError
from engine.evaluation.metric_registry import EM, F1
from engine.evaluation.mistakes import QUESTION_WORDS
from rqa_console.analysis.intervals import Ints
from rqa_console.analysis.score_matrix import ScoreMatrix
from rqa_console.workspace.answers import ScoredQuestion

DATA_SET = "data set"
# The name of each range of lengths, by the least number of words in it.
_ANSWER_LENGTHS = {0: "no answer", 1: "1 word", 2: "2 words", 3: "3 to 5 words", 6: "6 words or more"}
_PASSAGE_LENGTHS = {0: "under 50 words", 50: "50 to 199 words", 200: "200 to 499 words", 500: "500 words or more"}
_EMPTY = "(empty)"
_DIGITS_FOR_SORTING = 20


class Slicing(NamedTuple):
    """One way to sort the questions into groups."""

    groups: Sequence[str]
    labels: Ints
    """For each question, the index of its group in `groups`."""

    @classmethod
    def by_value(cls, values: Sequence[str], groups: Sequence[str]) -> "Slicing":
        """Put each question in the group that its value names."""
        index_of = {group: index for index, group in enumerate(groups)}
        return cls(groups, np.array([index_of[value] for value in values]))

    @classmethod
    def by_length(cls, lengths: Sequence[int], ranges: Mapping[int, str]) -> "Slicing":
        """Put each question in the range that its length lies in. `ranges` has each one's name by its least length."""
        least_lengths = list(ranges)
        range_indices = np.searchsorted(least_lengths, lengths, side="right") - 1
        return cls(list(ranges.values()), range_indices)

    @property
    def sizes(self) -> Ints:
        """The number of questions in each group."""
        return np.bincount(self.labels, minlength=len(self.groups))


class Slice(TypedDict):
    """The scores on one group of questions, such as `by` "question word" and `group` "who"."""

    by: str
    group: str
    n: int
    f1: float
    em: float


def other_columns(questions: Sequence[ScoredQuestion]) -> list[str]:
    """The names of the extra columns that the questions' data files had."""
    names: dict[str, None] = {}
    for columns_json in dict.fromkeys(question.columns for question in questions):
        if columns_json:
            names |= dict.fromkeys(json.loads(columns_json))
    return list(names)


def slicings(
    questions: Sequence[ScoredQuestion], columns: Sequence[str], also_datasets: bool = False
) -> dict[str, Slicing]:
    """The ways to slice the questions, by name: by each of `columns` or, if there are none, in the standard ways."""
    if columns:
        return {name: _slice_by_column(questions, name) for name in columns}
    by_name = {}
    if also_datasets:
        datasets = [question.dataset for question in questions]
        by_name[DATA_SET] = Slicing.by_value(datasets, list(dict.fromkeys(datasets)))
    by_name["question word"] = Slicing.by_value([question.question_word for question in questions], QUESTION_WORDS)
    by_name["answer length"] = Slicing.by_length([question.answer_words for question in questions], _ANSWER_LENGTHS)
    by_name["passage length"] = Slicing.by_length([question.passage_words for question in questions], _PASSAGE_LENGTHS)
    return by_name


def scores_by_slice(matrix: ScoreMatrix, columns: Sequence[str] = ()) -> list[Slice]:
    """The F1 and EM of the matrix's first method on each slice that has questions."""
    f1 = matrix.sample(0, F1)
    em = matrix.sample(0, EM)
    slices = []
    for by, slicing in slicings(matrix.questions, columns).items():
        # One sort gives every group's questions. A mask for each group would be slow where there are thousands.
        sorted_by_group = np.argsort(slicing.labels, kind="stable")
        members_by_group = np.split(sorted_by_group, np.cumsum(slicing.sizes)[:-1])
        for group, members in zip(slicing.groups, members_by_group, strict=True):
            if len(members):
                slices.append(
                    Slice(by=by, group=group, n=len(members), f1=f1.only(members).mean, em=em.only(members).mean)
                )
    return slices


def _slice_by_column(questions: Sequence[ScoredQuestion], typed_name: str) -> Slicing:
    """A group for each distinct value of one of the data's extra columns."""
    available = other_columns(questions)
    name = find_column(typed_name, available)
    if name is None:
        raise InputError(f"These questions have no column {typed_name!r}. They have: {', '.join(available) or 'none'}.")

    @cache
    def column_value(columns_json: str | None) -> str:
        value: str = json.loads(columns_json or "{}").get(name, _EMPTY)
        return value

    values = [column_value(question.columns) for question in questions]
    return Slicing.by_value(values, sorted(set(values), key=_pad_numbers))


def _pad_numbers(text: str) -> str:
    """A sort key that puts "9" before "10"."""
    return text.zfill(_DIGITS_FOR_SORTING) if text.isdigit() else text
