"""A study's tables and figures, from whatever has finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from engine.errors import InputError
from rqa_console.reports.figure import Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Column, Table
from rqa_console.reports.render.table import Cell as TableCell
from rqa_console.reports.render.terminal import STATUS_COLUMN
from rqa_console.reports.runs import OWN_CUT_NOTE
from rqa_console.reports.scores.comparison import Comparison, Row, Side, compare, pool_folds
from rqa_console.reports.scores.comparison_tables import (
    difference_cells,
    difference_columns,
    score_cells,
    score_columns,
)
from rqa_console.reports.settings import shown
from rqa_console.studies.cells import REPEATS, Cell, Entry, entries
from rqa_console.studies.definition import FigureKeys, TableKeys
from rqa_console.studies.planning import Plan
from rqa_console.workspace.views import Graded

Grader = Callable[[Sequence[int], str | None, Mapping[int, Sequence[int]]], list[Graded]]
"""From run ids, a decoder, and for each run the winners that chose its settings, to the runs' graded questions."""


@dataclass(frozen=True)
class Section:
    table: Table
    runs: Sequence[int | None]
    """A run for each row of the table."""
    figure: Figure | None = None


@dataclass(frozen=True)
class Report:
    """A study's tables and figures."""

    title: str
    caveats: Sequence[str]
    sections: Sequence[Section]

    def as_dict(self) -> dict[str, Any]:
        tables = [section.table.as_dict() | {"runs": section.runs} for section in self.sections]
        return {"title": self.title, "caveats": self.caveats, "tables": tables}


def report(plan: Plan, grade: Grader, seconds: Mapping[int, float]) -> Report:
    """`seconds` has the time that each finished run took."""
    definition = plan.study.definition
    stages = list(definition.stages)
    tables = definition.tables or [TableKeys(title="Results", stages=stages, against=stages[0])]
    notes = caveats(plan)
    sections = [_SectionBuilder(plan, keys, grade, seconds).build(notes) for keys in tables]
    return Report(definition.title or plan.study.name, notes, sections)


def caveats(plan: Plan) -> list[str]:
    found = []
    if overrides := plan.study.overrides:
        changes = "; ".join(f"{key}={','.join(map(shown, values))}" for key, values in overrides.items())
        found.append(f"Scaled down or changed ({changes}): these are not the results of the study as written.")
    for entry, published in plan.study.definition.published_questions.items():
        if (here := plan.catalog.questions_in(entry)) not in (None, published):
            found.append(
                f"{entry} has {here:,} questions here and had {published:,} for the published figures, "
                "so the two are not comparable."
            )
    if any(file.own_cut for files in plan.catalog.files.values() for file in files):
        found.append(OWN_CUT_NOTE)
    if (done := len(plan.having("done"))) < len(plan.runs):
        found.append(f"Unfinished: {done} of {len(plan.runs)} runs are done.")
    return found


class _SectionBuilder:
    def __init__(self, plan: Plan, keys: TableKeys, grade: Grader, seconds: Mapping[int, float]) -> None:
        self._plan, self._keys, self._grade, self._seconds = plan, keys, grade, seconds
        self._entries = entries(cell for stage in dict.fromkeys(keys.stages) for cell in plan.stages[stage])
        labels = [name for entry in self._entries for name in entry[0].labels if not name.endswith(REPEATS)]
        varying = [name for name in ["stage", *labels] if len({repr(e[0].value(name)) for e in self._entries}) > 1]
        self._fields = list(dict.fromkeys([*keys.by, *varying])) or ["stage"]
        self._against = entries(plan.stages[keys.against])[0] if keys.against else None
        self._levels = [entries(plan.stages[stage])[0] for stage in (keys.figure.levels if keys.figure else ())]
        self._rows: dict[int, Row] = {}
        """By the id of an entry's first cell."""

    def build(self, caveats: Sequence[str]) -> Section:
        keys = self._keys
        try:
            comparison, self._rows = self._compare(
                "course" if keys.published and not keys.also_course else keys.decoder
            )
            by_course = self._compare("course")[1] if keys.also_course else {}
            notes = comparison.notes if comparison else []
        except InputError as error:
            comparison, notes, by_course = None, [str(error)], {}
        seeds = any(len({cell.spec.fold for cell in entry}) < len(entry) for entry in self._entries)
        columns = [*(Column(name, wraps=True, group=None) for name in self._fields), *score_columns()]
        group = "course" if keys.also_course else ""
        columns += [Column(f"{metric} (course)", SCORE, group=group) for metric in ("F1", "EM")] * keys.also_course
        columns += [Column(f"Published {metric}", SCORE, group=group) for metric in ("F1", "EM")] * bool(keys.published)
        columns += [Column("Minutes", ".1f")] * keys.cost
        columns += [*(difference_columns("noise") if keys.against else []), Column(STATUS_COLUMN)]
        rows: list[list[TableCell]] = []
        for entry in self._entries:
            row = self._rows.get(id(entry[0]))
            rows.append([shown(entry[0].value(name)) for name in self._fields] + score_cells(row, seeds))
            course = by_course.get(id(entry[0]))
            rows[-1] += [course.f1, course.em] if course else [None, None] * keys.also_course
            rows[-1] += self._published(entry) or [None, None] if keys.published else []
            rows[-1] += [self._minutes(entry) if row else None] * keys.cost
            rows[-1] += difference_cells(row) if keys.against else []
            rows[-1].append(next((s for cell in entry if (s := self._plan.cells[cell].state) != "done"), None))
        if unmatched := keys.published.keys() - set(map(self._published_key, self._entries)):
            notes = [*notes, f"No row matches these published figures: {', '.join(sorted(unmatched))}."]
        notes = [*notes, *["Minutes cover a run and the runs that it is made from, evaluations included."] * keys.cost]
        title = keys.title + (" (scaled down)" if self._plan.study.overrides else "")
        table = Table(title, columns, rows, list(dict.fromkeys([*caveats, *notes, *filter(None, [keys.note])])))
        planned = [self._plan.cells[entry[0]] for entry in self._entries]
        figure = self._figure(title, keys.figure, comparison, caveats) if keys.figure and comparison else None
        return Section(table.without_empty_columns(), [cell.result or cell.run for cell in planned], figure)

    def _minutes(self, entry: Entry) -> float:
        def runs_behind(cell: Cell) -> set[int]:
            return {self._plan.cells[cell].result or 0}.union(*map(runs_behind, cell.parents))

        return fmean(sum(self._seconds.get(run, 0) for run in runs_behind(cell)) for cell in entry) / 60

    def _compare(self, decoder: str | None) -> tuple[Comparison | None, dict[int, Row]]:
        listed = [*([self._against] if self._against else []), *self._entries, *self._levels]
        results = {id(entry[0]): (entry, [self._plan.cells[cell].result or 0 for cell in entry]) for entry in listed}
        finished = {key: (entry, runs) for key, (entry, runs) in results.items() if all(runs)}
        if not finished:
            return None, {}
        choosers = {run: self._plan.winners_behind(entry[0]) for entry, runs in finished.values() for run in runs}
        graded = dict(zip(choosers, self._grade(list(choosers), decoder, choosers), strict=True))
        sides = [Side(entry[0].name, pool_folds([graded[run] for run in runs])) for entry, runs in finished.values()]
        comparison = compare(sides, against_first=bool(self._against and id(self._against[0]) in finished))
        return comparison, dict(zip(finished, comparison.rows, strict=True))

    def _published_key(self, entry: Entry) -> str:
        return " ".join(filter(None, (shown(entry[0].value(name)) for name in self._keys.by or self._fields)))

    def _published(self, entry: Entry) -> list[Any]:
        return list(self._keys.published.get(self._published_key(entry), ()))

    def _figure(self, title: str, keys: FigureKeys, comparison: Comparison, caveats: Sequence[str]) -> Figure | None:
        lines: dict[str, list[Entry]] = {}
        for entry in self._entries:
            if isinstance(entry[0].value(keys.x), int | float):
                label = " ".join(
                    shown(entry[0].value(name)) for name in self._keys.by or self._fields if name != keys.x
                )
                lines.setdefault(label, []).append(entry)
        panels = []
        for index, metric in enumerate(("f1", "em")):
            series = []
            for label, line in lines.items():
                line = sorted(line, key=lambda entry: entry[0].value(keys.x))
                ours = [
                    (e[0].value(keys.x), getattr(self._rows[id(e[0])], metric)) for e in line if id(e[0]) in self._rows
                ]
                theirs = [(e[0].value(keys.x), figures[index]) for e in line if (figures := self._published(e))]
                theirs = theirs if comparison.decoder == "course" else []
                series.append(Series(label, ours, published=theirs))
            levels = {e[0].name: getattr(self._rows[id(e[0])], metric) for e in self._levels if id(e[0]) in self._rows}
            panels.append(Panel(keys.x, f"{metric.upper()} ({comparison.decoder} decoder)", series, levels))
        return Figure(title, panels, caveats) if any(series.points for series in panels[0].series) else None
