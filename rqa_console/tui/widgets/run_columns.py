"""The columns of the table of runs."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from rqa_console.reports.render.text import duration, one_line
from rqa_console.reports.runs import placement, timing, warning_kinds
from rqa_console.tui.arranging import ArrangedRow, Arrangement
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.listing import ListColumn
from rqa_console.workspace.views import ListedRun, Snapshot

MARK = "◆"
DIFFERING = "Settings that differ"
_ALWAYS = ("Id", "Name", "Status")
_SCORES = {"F1", "EM", "Has-answer F1"}
_ROWS_LOOKED_AT, _SETTINGS_SHOWN, _WIDEST_SETTING = 300, 6, 22
# The lower, the sooner it gets room. Settings get it one by one.
_USUAL = {"Progress": 0, "F1": 0, "Scored on": 0, "Warnings": 0, "Test F1": 1, "Time": 2, "EM": 10, "Recipe": 11}
_USUAL |= {"Job": 11, "Tags": 12, "Loss": 14, "Tokens/s": 15, "Note": 16, DIFFERING: 3}


class RunColumns:
    """What columns there can be for some rows. It reads the first few hundred, which are those that one sees."""

    def __init__(self, snapshot: Snapshot, rows: Sequence[ArrangedRow]) -> None:
        self._snapshot, self._rows = snapshot, rows[:_ROWS_LOOKED_AT]
        self._runs = [row.run for row in self._rows]
        self.settings = list(dict.fromkeys(name for run in self._runs for name in run.spec if name != "recipe"))
        self._differing = [name for name in self.settings if self._differs(name)][:_SETTINGS_SHOWN]

    def _differs(self, name: str) -> bool:
        """Within a recipe, since recipes differ in their defaults. A child names no model."""
        values = {(run.recipe, str(run.spec[name])) for run in self._runs if name in run.spec}
        values = {pair for pair in values if name != "model" or pair[1] != "None"}
        return len(values) > len({recipe for recipe, _ in values})

    @property
    def choices(self) -> list[str]:
        own = [column.title for column in self._own(()) if column.title not in _ALWAYS]
        return [*own, DIFFERING, *self.settings]

    @property
    def usual(self) -> list[str]:
        """Without those that would be empty."""
        fields = {"Test F1": "test_f1", "Tags": "tags", "Job": "job", "Warnings": "warnings"}
        return [t for t in _USUAL if t not in fields or any(getattr(run, fields[t]) for run in self._runs)]

    def build(
        self, chosen: Sequence[str] | None, marked: Container[int], arrangement: Arrangement
    ) -> list[ListColumn[ArrangedRow]]:
        titles = self.usual if chosen is None else chosen
        if not _SCORES.isdisjoint(titles):  # A score means nothing without its data.
            titles = [*titles, "Scored on"]
        settings = [name for name in titles if name in self.settings] + self._differing * (DIFFERING in titles)
        columns = [
            replace(column, rank=_USUAL.get(column.title, 1) if column.title not in _ALWAYS else 0)
            for column in self._own(marked)
            if column.title in (*_ALWAYS, *titles)
        ]
        late = next((i for i, column in enumerate(columns) if column.title in ("Loss", "Note")), len(columns))
        columns[late:late] = [
            self._setting(name, _USUAL[DIFFERING] + i) for i, name in enumerate(dict.fromkeys(settings))
        ]
        if chosen is not None:  # What the user chose gets room from left to right.
            columns = [replace(column, rank=place * bool(column.rank)) for place, column in enumerate(columns)]
        sign = "↑" if arrangement.reverse else "↓"
        return [
            replace(c, title=c.title + sign, width=c.width + 1) if c.title == arrangement.order else c for c in columns
        ]

    def _setting(self, name: str, rank: int) -> ListColumn[ArrangedRow]:
        def cell(row: ArrangedRow, width: int = _WIDEST_SETTING) -> str:
            return cells.shortened(_short(row.run.spec.get(name)), width)

        return ListColumn(name, max(len(name), *(cell_len(cell(row)) for row in self._rows)), cell, rank=rank)

    def _own(self, marked: Container[int]) -> list[ListColumn[ArrangedRow]]:
        estimates = self._snapshot.forecast.queued

        def column(
            title: str, width: int, cell: Callable[[ListedRun], Text | str], **more: Any
        ) -> ListColumn[ArrangedRow]:
            return ListColumn(title, width, lambda row, _: cell(row.run), **more)

        def number(row: ArrangedRow, width: int) -> Text:
            mark = MARK * all(run.id in marked for run in row.runs)
            return Text.assemble((mark, "bold yellow"), "" if row.group else str(row.run.id))

        def name(row: ArrangedRow, width: int) -> Text:
            start = row.branch + (("▾ " if row.is_open else "▹ ") if row.group else "")
            count = f" · {len(row.group.runs):,} {row.group.noun}" if row.group else ""
            count = count if cell_len(start + row.run.name + count) <= width else ""  # Progress has it too.
            shortened = cells.shortened(row.run.name, max(6, width - len(start) - len(count)))
            return Text.assemble((start, "dim"), (shortened, "bold" * bool(row.group)), (count, "dim"))

        def time(row: ArrangedRow, width: int) -> str:
            if row.group:
                return duration(row.run.seconds) if row.run.seconds and not row.run.active else ""
            return timing(row.run, estimates.get(row.run.id))

        def progress(row: ArrangedRow, width: int) -> Text:
            return cells.progress(row.run, width, estimates.get(row.run.id))

        def f1(row: ArrangedRow, width: int) -> Text:
            spread = row.group.spread if row.group else None
            return Text.assemble(
                cells.score(row.run.f1), (("" if spread is None else f" ±{spread:.1f}").ljust(width - 6), "dim")
            )

        def scored_on(row: ArrangedRow, width: int) -> Text:
            text = Text(_scored_on(row), "dim")
            text.truncate(width, overflow="ellipsis")  # The data's name comes first, and matters most.
            return text

        def test_f1(row: ArrangedRow, width: int) -> Text:
            score = cells.score(row.run.test_f1).rjust(6)
            return Text.assemble(score, " ", (cells.shortened(_tested_on(row), width - 7), "dim"))

        widest_scored_on = max([12, *(cell_len(_scored_on(row)) for row in self._rows)])
        widest_test = max([12, *(7 + cell_len(_tested_on(row)) for row in self._rows)])
        runs = self._runs
        has_spread = any(row.group and row.run.f1 is not None for row in self._rows)
        longest = max(
            (len(row.branch) + cell_len(row.run.name) + 14 * bool(row.group) for row in self._rows), default=0
        )
        warned = max((len(warning_kinds([run])) for run in runs), default=0)
        return [
            ListColumn("Id", max(3, len(str(max(self._snapshot.runs, default=0))) + 1), number, right=True),
            ListColumn("Name", 16, name, widest=min(longest, 64), wanted=min(longest, 32)),
            column("Recipe", 8, lambda run: run.recipe),
            column("From", 5, lambda run: ",".join(map(str, run.parents)), right=True),
            column(
                "Status",
                2 + max(map(len, {"running", *(run.status for run in runs)})),
                lambda r: cells.status(r.status),
            ),
            ListColumn("Progress", 9, progress, right=True, widest=20),
            ListColumn("Time", 11, time, right=True),
            ListColumn("F1", 12 if has_spread else 6, f1, right=not has_spread),
            column("EM", 6, lambda run: cells.score(run.em), right=True),
            ListColumn("Scored on", 12, scored_on, widest=widest_scored_on, wanted=min(widest_scored_on, 28)),
            ListColumn("Test F1", 12, test_f1, widest=widest_test, wanted=min(widest_test, 24)),
            column("Has-answer F1", 13, lambda run: cells.score(run.has_answer_f1), right=True),
            column("Warnings", 9, lambda run: Text(warning_kinds([run]), "yellow"), widest=warned),
            column("Job", 12, lambda run: one_line(placement(run)), widest=28),
            column("Study", 8, lambda run: run.study or ""),
            column("Tags", 10, lambda run: ", ".join(run.tags)),
            column("Loss", 6, lambda run: "" if run.loss is None else f"{run.loss:.3f}", right=True),
            column(
                "Tokens/s", 9, lambda run: f"{run.tokens_per_second:,.0f}" if run.tokens_per_second else "", right=True
            ),
            column("Note", 24, lambda run: Text(one_line(run.error or run.activity or run.note), "dim"), widest=120),
        ]


def _scored_on(row: ArrangedRow) -> str:
    return "" if row.run.f1 is None else one_line(str(row.run.scored_on))


def _tested_on(row: ArrangedRow) -> str:
    return "" if row.run.test_f1 is None else one_line(str(row.run.tested_on).removeprefix("test: "))


def _short(value: Any) -> str:
    """Of a model or a file, the last part tells it from the others."""
    if isinstance(value, list):
        return "+".join(map(_short, value))
    if isinstance(value, str):
        return PurePath(value).name
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()
