"""One or two runs' answers, question by question, and ways to narrow them down."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from engine.evaluation.metrics import normalize
from rqa_console.workspace.answers import Answer, keyed
from rqa_console.workspace.views import Run


class GradedQuestion(NamedTuple):
    position: int
    answers: Sequence[Answer]
    """One for each run."""


@dataclass(frozen=True)
class AnswerSheet:
    runs: Sequence[Run]
    split: str
    decoder: str
    rows: Sequence[GradedQuestion]

    @classmethod
    def of(cls, runs: Sequence[Run], split: str, decoder: str, answers: Sequence[Sequence[Answer]]) -> "AnswerSheet":
        """Holds the questions that every run answered."""
        by_key = [keyed((answer.key, answer) for answer in own) for own in answers]
        shared = [key for key in by_key[0] if all(key in own for own in by_key)]
        return cls(
            runs, split, decoder, [GradedQuestion(i, [own[key] for own in by_key]) for i, key in enumerate(shared)]
        )

    @cached_property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(row.answers[0].dataset for row in self.rows))


@dataclass(frozen=True)
class AnswerFilter:
    dataset: str | None = None
    wrong: bool = False
    disagreeing: bool = False
    words: str = ""

    @property
    def described(self) -> list[str]:
        parts = [self.dataset, "wrong" * self.wrong, "disagreeing" * self.disagreeing, self.words and f"“{self.words}”"]
        return [part for part in parts if part]

    def apply(self, rows: Sequence[GradedQuestion]) -> list[GradedQuestion]:
        """Disagreements come by the widest gap in F1 first."""
        words, folded = self.words.casefold().split(), cache(str.casefold)

        def passes(answers: Sequence[Answer]) -> bool:
            asked = answers[0]
            texts = [asked.question, asked.id, *asked.gold, asked.passage] if words else []
            return (
                self.dataset in (None, asked.dataset)
                and not (self.wrong and all(answer.em for answer in answers))
                and not (self.disagreeing and len({normalize(answer.text) for answer in answers}) == 1)
                and all(any(word in folded(text) for text in texts) for word in words)
            )

        kept = [row for row in rows if passes(row.answers)]
        return sorted(kept, key=lambda row: -abs(row.answers[0].f1 - row.answers[-1].f1)) if self.disagreeing else kept
