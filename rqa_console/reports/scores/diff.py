"""Two runs, question by question."""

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
from rqa_console.reports.settings import differing, shown
from rqa_console.workspace.answers import Answer

_STYLES = ("underline magenta", "bold cyan")


class AnswerChange(NamedTuple):
    before: Answer
    after: Answer

    @property
    def gain(self) -> float:
        return self.after.f1 - self.before.f1

    def excerpt(self) -> Text:
        """Under a probe the two sides have read different passages, and each gets its own."""
        marks: dict[str, list[Highlight]] = {}
        for answer, style in zip(self, _STYLES, strict=True):
            marks.setdefault(answer.passage, [])
            if answer.span:
                marks[answer.passage].append(Highlight(*answer.span, style))
        return Text("\n").join(excerpt(passage, own) for passage, own in marks.items())

    @property
    def probed(self) -> dict[str, Any]:
        """What the second side was given in place of the first's question, passage or gold answers."""
        names = ("question", "passage", "gold")
        return {
            name: getattr(self.after, name) for name in names if getattr(self.after, name) != getattr(self.before, name)
        }

    def as_dict(self) -> dict[str, Any]:
        asked = {name: getattr(self.before, name) for name in ("id", "dataset", "question", "passage", "gold")}
        answers = {
            side: {name: getattr(answer, name) for name in ("text", "start", "f1", "em")}
            for side, answer in zip("ab", self, strict=True)
        }
        answers["b"] |= self.probed
        return asked | answers


@dataclass(frozen=True, repr=False)
class Diff(Shown):
    """`won` are the questions on which the second run has the higher F1, by the widest gap first."""

    pair: RunComparison
    won: Sequence[AnswerChange]
    lost: Sequence[AnswerChange]

    @classmethod
    def of(cls, pair: RunComparison, first: Sequence[Answer], second: Sequence[Answer]) -> "Diff":
        """`first` and `second` have each side's answer to each of the comparison's questions."""
        changes = list(map(AnswerChange, first, second))
        changes.sort(key=lambda change: -abs(change.gain))
        return cls(pair, [c for c in changes if c.gain > 0], [c for c in changes if c.gain < 0])

    @property
    def labels(self) -> list[str]:
        return [row.method.label for row in self.pair.comparison.rows]

    @property
    def tally(self) -> str:
        same = len(self.pair.comparison.matrix.questions) - len(self.won) - len(self.lost)
        return f"{self.labels[1].capitalize()} won {len(self.won):,}, lost {len(self.lost):,} and tied {same:,}."

    def settings_table(self) -> Table:
        settings = self.pair.settings
        rows: list[list[Cell]] = [[name, *(shown(own.get(name)) for own in settings)] for name in differing(settings)]
        columns = [Column("Setting"), *(Column(f"{side}: {label}", wraps=True) for side, label in self._sides())]
        return Table("Settings that differ", columns, rows)

    def questions_table(self) -> Table:
        columns = [Column("Outcome"), *(Column(title, wraps=True) for title in ("Id", "Question", "Gold"))]
        for side, label in self._sides():
            columns += [Column(f"{side}: {label}", wraps=True), Column(f"{side} F1", SCORE)]
        rows: list[list[Cell]] = [
            [
                *("won" if change.gain > 0 else "lost", change.before.id, change.before.question),
                " / ".join(dict.fromkeys(change.before.gold)),
                *(cell for answer in change for cell in (answer.text, answer.f1)),
                change.excerpt().plain,
            ]
            for change in (*self.won, *self.lost)
        ]
        return Table("Questions won and lost", [*columns, Column("Passage", wraps=True)], rows, [self.tally])

    def draw(self, change: AnswerChange) -> RenderableType:
        grid = RichTable.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        if "question" in change.probed:
            grid.add_row("asked as", Text(one_line(change.after.question)))
        golds = dict.fromkeys(" / ".join(dict.fromkeys(answer.gold)) or "(no answer)" for answer in change)
        grid.add_row("gold", Text(one_line(" → ".join(golds))))
        for label, answer, style in zip(self.labels, change, _STYLES, strict=True):
            said = Text.assemble((one_line(answer.text) or "(no answer)", style), (f"  F1 {answer.f1:.0f}", "dim"))
            grid.add_row(label, said.append(f"  {answer.mistake}", "dim") if answer.mistake else said)
        grid.add_row("passage", change.excerpt())
        outcome = ("won  ", "green") if change.gain > 0 else ("lost  ", "red")
        origin = one_line(f"({change.before.dataset} {change.before.id})")
        return Group(Text.assemble(outcome, (one_line(change.before.question), "bold"), " ", (origin, "dim")), grid)

    def _summary(self) -> str:
        return self.tally

    def _records(self) -> Sequence[Record]:
        return self.questions_table()._records()

    def _repr_html_(self) -> str:
        return Shown._repr_html_(replace(self.questions_table(), title=self.tally))

    def as_dict(self) -> dict[str, Any]:
        settings = self.pair.settings
        return self.pair.as_dict() | {
            "settings": {name: [own.get(name) for own in settings] for name in differing(settings)},
            "won": [change.as_dict() for change in self.won],
            "lost": [change.as_dict() for change in self.lost],
        }

    def _sides(self) -> list[tuple[str, str]]:
        return list(zip("AB", self.labels, strict=True))
