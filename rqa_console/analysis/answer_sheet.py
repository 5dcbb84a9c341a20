"""One or two runs' answers, question by question, and a filter for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from engine.evaluation.metrics import normalize
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run


class GradedQuestion(NamedTuple):
    """One row of an answer sheet."""

    position: int
    answers: Sequence[Answer]
    """Each run's answer to the question."""


@dataclass(frozen=True)
class AnswerSheet:
    """The answers of one or two runs side by side, with a row for each question."""

    runs: Sequence[Run]
    split: str
    decoder: str
    rows: Sequence[GradedQuestion]

    @classmethod
    def of(cls, runs: Sequence[Run], split: str, decoder: str, by_run: Sequence[Mapping[str, Answer]]) -> "AnswerSheet":
        """Build a sheet from each run's answers by key. It has only the questions that every run answered."""
        shared_keys = [key for key in by_run[0] if all(key in by_key for by_key in by_run)]
        rows = []
        for position, key in enumerate(shared_keys):
            rows.append(GradedQuestion(position, [by_key[key] for by_key in by_run]))
        return cls(runs, split, decoder, rows)

    @cached_property
    def datasets(self) -> list[str]:
        """The names of the questions' data sets, in the order in which they appear."""
        return list(dict.fromkeys(row.answers[0].dataset for row in self.rows))


@dataclass(frozen=True)
class AnswerFilter:
    """Conditions on the rows of an answer sheet. The default lets every row pass."""

    dataset: str | None = None
    mistake: str | None = None
    """Keep only the questions on which some run made this kind of mistake."""
    wrong: bool = False
    """Keep only the questions that some run got wrong."""
    disagreeing: bool = False
    """Keep only the questions to which the runs gave different answers."""
    words: str = ""
    """Each word must occur in the question, its id, a gold answer or the passage."""

    @property
    def described(self) -> list[str]:
        """A few words for each condition that is set, to go in a title."""
        parts = []
        if self.dataset:
            parts.append(self.dataset)
        if self.mistake:
            parts.append(self.mistake)
        if self.wrong:
            parts.append("wrong")
        if self.disagreeing:
            parts.append("disagreeing")
        if self.words:
            parts.append(f"“{self.words}”")
        return parts

    def apply(self, rows: Sequence[GradedQuestion]) -> list[GradedQuestion]:
        """The rows that meet every condition. With `disagreeing`, the widest gap in F1 comes first."""
        words = self.words.casefold().split()
        casefold = cache(str.casefold)  # Many questions share one long passage.

        def passes(answers: Sequence[Answer]) -> bool:
            first = answers[0]
            if self.dataset is not None and first.dataset != self.dataset:
                return False
            if self.mistake and all(answer.mistake != self.mistake for answer in answers):
                return False
            if self.wrong and all(answer.em for answer in answers):
                return False
            if self.disagreeing and len({normalize(answer.text) for answer in answers}) == 1:
                return False
            if not words:
                return True
            texts = [first.question, first.id, *first.gold, first.passage]
            return all(any(word in casefold(text) for text in texts) for word in words)

        passing = [row for row in rows if passes(row.answers)]
        if self.disagreeing:
            passing.sort(key=lambda row: -abs(row.answers[0].f1 - row.answers[-1].f1))
        return passing
