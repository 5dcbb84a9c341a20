"""Comparing two runs' answers, question by question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from engine.display import Record, Shown
from rqa_console.reports.render.passages import Highlight, excerpt
from rqa_console.reports.render.table import SCORE, Cell, Column, Table
from rqa_console.reports.render.text import one_line
from rqa_console.reports.scores.comparison_tables import RunComparison
from rqa_console.reports.settings import differing_settings, format_setting
from rqa_console.workspace.answers import Answer

# For the first run's answer, and for the second's.
_ANSWER_STYLES = ("underline magenta", "bold cyan")
_NO_ANSWER = "(no answer)"


class AnswerChange(NamedTuple):
    """The first and the second run's answers to one question."""

    before: Answer
    after: Answer

    @property
    def gain(self) -> float:
        """The second answer's F1 minus the first's."""
        return self.after.f1 - self.before.f1

    def excerpt(self) -> Text:
        """The passage around both answers, highlighted. If a robustness test edited it, both versions are shown."""
        highlights_by_passage: dict[str, list[Highlight]] = {}
        for answer, style in zip((self.before, self.after), _ANSWER_STYLES, strict=True):
            highlights = highlights_by_passage.setdefault(answer.passage, [])
            highlights += [Highlight(*span, style) for span in answer.spans]
        return Text("\n").join(excerpt(passage, highlights) for passage, highlights in highlights_by_passage.items())

    @property
    def changed_inputs(self) -> dict[str, Any]:
        """The second run's question, passage and gold answers, where a robustness test made them unlike the first's."""
        changed = {}
        for name in ("question", "passage", "gold"):
            if getattr(self.after, name) != getattr(self.before, name):
                changed[name] = getattr(self.after, name)
        return changed

    def as_dict(self) -> dict[str, Any]:
        """The example, with the first run's answer under `a` and the second's under `b`."""
        example = {name: getattr(self.before, name) for name in ("id", "dataset", "question", "passage", "gold")}
        return example | {"a": _answer_as_dict(self.before), "b": _answer_as_dict(self.after) | self.changed_inputs}


@dataclass(frozen=True, repr=False)
class Diff(Shown):
    """What `rqa diff` shows: the questions on which two runs' answers have different F1, largest difference first."""

    pair: RunComparison
    won: Sequence[AnswerChange]
    """The questions on which the second run has the higher F1."""
    lost: Sequence[AnswerChange]

    @classmethod
    def of(cls, pair: RunComparison, first: Sequence[Answer], second: Sequence[Answer]) -> "Diff":
        """Compare two runs, given each one's answers to the comparison's questions, in the same order."""
        changes = list(map(AnswerChange, first, second))
        changes.sort(key=lambda change: -abs(change.gain))
        won = [change for change in changes if change.gain > 0]
        lost = [change for change in changes if change.gain < 0]
        return cls(pair, won, lost)

    @property
    def labels(self) -> list[str]:
        return [row.method.label for row in self.pair.comparison.rows]

    @property
    def tally(self) -> str:
        """A sentence that counts the questions on which the second run's F1 is higher (won), lower, or the same."""
        question_count = len(self.pair.comparison.matrix.questions)
        tied = question_count - len(self.won) - len(self.lost)
        return f"{self.labels[1].capitalize()} won {len(self.won):,}, lost {len(self.lost):,} and tied {tied:,}."

    def examples(self, count: int) -> list[AnswerChange]:
        """Up to `count` questions that were won, and then as many that were lost, to illustrate the difference.

        The largest differences come first. No question is shown twice, and no passage unless there are too few.
        """
        chosen: list[AnswerChange] = []
        for changes in (self.won, self.lost):
            chosen += _varied_examples(changes, count, already_shown=chosen)
        return chosen

    def settings_table(self) -> Table:
        """A table of the settings in which the two runs differ."""
        columns = [Column("Setting")]
        columns += [Column(f"{letter}: {label}", wraps=True) for letter, label in self._lettered_labels()]
        rows: list[list[Cell]] = []
        for name, values in self._differing_settings().items():
            rows.append([name, *map(format_setting, values)])
        return Table("Settings that differ", columns, rows)

    def questions_table(self) -> Table:
        """A table with a row for each question that was won or lost."""
        columns = [Column("Outcome")]
        columns += [Column(title, wraps=True) for title in ("Id", "Question", "Gold")]
        for letter, label in self._lettered_labels():
            columns += [Column(f"{letter}: {label}", wraps=True), Column(f"{letter} F1", SCORE)]
        columns.append(Column("Passage", wraps=True))

        rows: list[list[Cell]] = []
        for change in (*self.won, *self.lost):
            before, after = change
            outcome = "won" if change.gain > 0 else "lost"
            example = [before.id, before.question, _gold_text(before)]
            rows.append([outcome, *example, before.text, before.f1, after.text, after.f1, change.excerpt().plain])
        return Table("Questions won and lost", columns, rows, [self.tally])

    def draw(self, change: AnswerChange) -> RenderableType:
        """One question for the terminal: a heading, the gold answers, both runs' answers, and the passage."""
        answers = (change.before, change.after)
        grid = RichTable.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        if "question" in change.changed_inputs:
            grid.add_row("asked as", Text(one_line(change.after.question)))
        # A robustness test may have changed the gold answers for one of the runs.
        gold_texts = dict.fromkeys(_gold_text(answer) or _NO_ANSWER for answer in answers)
        grid.add_row("gold", Text(one_line(" → ".join(gold_texts))))
        for label, answer, style in zip(self.labels, answers, _ANSWER_STYLES, strict=True):
            text = Text.assemble((one_line(answer.text) or _NO_ANSWER, style), (f"  F1 {answer.f1:.0f}", "dim"))
            if answer.mistake:
                text.append(f"  {answer.mistake}", "dim")
            grid.add_row(label, text)
        grid.add_row("passage", change.excerpt())

        outcome = ("won  ", "green") if change.gain > 0 else ("lost  ", "red")
        origin = one_line(f"({change.before.dataset} {change.before.id})")
        heading = Text.assemble(outcome, (one_line(change.before.question), "bold"), " ", (origin, "dim"))
        return Group(heading, grid)

    def as_dict(self) -> dict[str, Any]:
        """The output of `rqa diff --json`."""
        return self.pair.as_dict() | {
            "settings": self._differing_settings(),
            "won": [change.as_dict() for change in self.won],
            "lost": [change.as_dict() for change in self.lost],
        }

    def _differing_settings(self) -> dict[str, list[Any]]:
        """Both runs' values of each setting in which they differ."""
        both = self.pair.settings
        return {name: [settings.get(name) for settings in both] for name in differing_settings(both)}

    def _lettered_labels(self) -> list[tuple[str, str]]:
        return list(zip("AB", self.labels, strict=True))

    def _summary(self) -> str:
        return self.tally

    def _records(self) -> Sequence[Record]:
        return self.questions_table()._records()

    def _repr_html_(self) -> str:
        return Shown._repr_html_(replace(self.questions_table(), title=self.tally))


def _varied_examples(
    changes: Sequence[AnswerChange], count: int, already_shown: Sequence[AnswerChange]
) -> list[AnswerChange]:
    """The first `count` changes whose questions are new, preferring those whose passages are new too."""
    questions = {_question_words(change) for change in already_shown}
    passages = {change.before.passage for change in already_shown}
    chosen: list[AnswerChange] = []
    for may_repeat_passage in (False, True):
        for change in changes:
            if len(chosen) == count:
                break
            question = _question_words(change)
            passage = change.before.passage
            if question not in questions and (may_repeat_passage or passage not in passages):
                chosen.append(change)
                questions.add(question)
                passages.add(passage)
    return sorted(chosen, key=lambda change: -abs(change.gain))


def _question_words(change: AnswerChange) -> tuple[str, ...]:
    """The words of a change's question, so that questions that differ only in case or punctuation are equal."""
    return tuple(re.findall(r"\w+", change.before.question.casefold()))


def _answer_as_dict(answer: Answer) -> dict[str, Any]:
    return {"text": answer.text, "start": answer.start, "f1": answer.f1, "em": answer.em}


def _gold_text(answer: Answer) -> str:
    """The distinct gold answers to the answer's question, joined with slashes."""
    return " / ".join(dict.fromkeys(answer.gold))
