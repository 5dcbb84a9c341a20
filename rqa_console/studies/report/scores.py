"""A study's table with a row for each entry, and its figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from engine.errors import InputError
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Column, Table
from rqa_console.reports.render.table import Cell as TableCell
from rqa_console.reports.scores.comparison import Comparison, Row, compare
from rqa_console.reports.scores.comparison_tables import (
    difference_cells,
    difference_columns,
    score_cells,
    score_columns,
)
from rqa_console.reports.scores.grid import INTERVALS_NOTE
from rqa_console.reports.scores.verdict import Verdict
from rqa_console.reports.settings import shown
from rqa_console.studies.cells import Cell, Entry
from rqa_console.studies.definition import MINUTES
from rqa_console.studies.report.section import Contents, Section

_MINUTES_NOTE = "Minutes cover a run and the runs that it is made from, evaluations included."


class _Scores(NamedTuple):
    rows: Mapping[Cell, Row]
    """By an entry's first cell."""
    comparisons: Mapping[Cell, Comparison]
    notes: Sequence[str]


def score_section(contents: Contents) -> Section:
    keys, fields = contents.keys, contents.fields(contents.entries)
    scores = _scores(contents, "course" if keys.published and not keys.also_course else keys.decoder)
    by_course = _scores(contents, "course").rows if keys.also_course and scores.rows else {}
    seeds = any(len({cell.spec.fold for cell in entry}) < len(entry) for entry in contents.entries)
    columns = [*(Column(name, wraps=True, group=None) for name in fields), *score_columns()]
    group = "course" if keys.also_course else ""
    columns += [Column(f"{metric} (course)", SCORE, group=group) for metric in ("F1", "EM")] * keys.also_course
    columns += [Column(f"Published {metric}", SCORE, group=group) for metric in ("F1", "EM")] * bool(keys.published)
    columns += [Column("Minutes", ".1f")] * keys.cost
    columns += difference_columns("noise") if keys.against else []
    rows: list[list[TableCell]] = []
    names = {entry[0]: _name(entry, keys.by or fields) for entry in contents.entries}
    for entry in contents.entries:
        row, course = scores.rows.get(entry[0]), by_course.get(entry[0])
        rows.append([shown(entry[0].value(name)) for name in fields] + score_cells(row, seeds))
        rows[-1] += [course.f1, course.em] if course else [None, None] * keys.also_course
        rows[-1] += keys.published.get(names[entry[0]], (None, None)) if keys.published else ()
        rows[-1] += [_minutes(contents, entry) if row else None] * keys.cost
        rows[-1] += difference_cells(row) if keys.against else []
    notes = list(scores.notes)
    if unmatched := keys.published.keys() - set(names.values()):
        notes.append(f"No row matches these published figures: {', '.join(sorted(unmatched))}.")
    notes += [_MINUTES_NOTE] * keys.cost
    table = Table(contents.title, columns, rows, notes)
    section = contents.section(table, contents.entries, _figure(contents, scores), Verdict())
    comparison, *others = {id(one): one for one in scores.comparisons.values()}.values() or [None]
    if others:
        return replace(
            section, verdict=Verdict(["The rows were scored on different questions, so there is no one verdict."])
        )
    if not comparison:
        return section
    labels = [row.side.label for row in comparison.rows]
    short = [label.removeprefix("the mean of ").partition(" over ")[0] for label in labels]
    return replace(section, verdict=Verdict.of(comparison, labels), bars=partial(comparison.figure, "", short))


def _name(entry: Entry, fields: Sequence[str]) -> str:
    return " ".join(filter(None, (shown(entry[0].value(name)) for name in fields)))


def _minutes(contents: Contents, entry: Entry) -> float:
    def seconds(cell: Cell) -> float:
        behind = {contents.plan.cells[one].result or 0 for one in (cell, *cell.ancestors)}
        return sum(contents.runs[run].seconds or 0 for run in behind if run in contents.runs)

    return fmean(map(seconds, entry)) / 60


def _levels(contents: Contents) -> list[Entry]:
    return [contents.entries_of([stage])[0] for stage in (contents.keys.figure.levels if contents.keys.figure else ())]


def _scores(contents: Contents, decoder: str | None) -> _Scores:
    """All entries on the questions that they share or, if there are none, in groups that have the same data."""
    references, listed = contents.entries_of([contents.keys.against]), [*contents.entries, *_levels(contents)]
    try:
        return _compared(contents, references[:1], listed, decoder)
    except InputError:
        pass

    def data_of(entry: Entry) -> str:
        return repr([entry[0].spec.language, [file.sha256 for file in contents.plan.catalog.scored_by(entry[0].spec)]])

    rows: dict[Cell, Row] = {}
    comparisons: dict[Cell, Comparison] = {}
    notes = ["These rows were scored on different questions. Only those with the same data can be compared."]
    for data in dict.fromkeys(map(data_of, listed)):
        reference, own = ([entry for entry in some if data_of(entry) == data] for some in (references, listed))
        try:
            part = _compared(contents, reference[:1], own, decoder)
        except InputError as error:
            part = _Scores({}, {}, [str(error)])
        rows, comparisons, notes = {**rows, **part.rows}, {**comparisons, **part.comparisons}, [*notes, *part.notes]
    return _Scores(rows, comparisons, notes)


def _compared(contents: Contents, reference: Sequence[Entry], listed: Sequence[Entry], decoder: str | None) -> _Scores:
    if not (sides := contents.sides([*reference, *listed], decoder)):
        return _Scores({}, {}, [])
    found = compare(list(sides.values()), against_first=any(entry[0] in sides for entry in reference))
    return _Scores(dict(zip(sides, found.rows, strict=True)), dict.fromkeys(sides, found), found.notes)


def _figure(contents: Contents, scores: _Scores) -> Figure | None:
    """Points over the minutes, lines over another number, or else bars."""
    keys = contents.keys
    if not keys.figure or not (x := keys.figure.x) or not any(entry[0] in scores.rows for entry in contents.entries):
        return None
    fields = keys.by or contents.fields(contents.entries)
    decoder = next(iter(scores.comparisons.values())).decoder

    def levels(metric: str) -> dict[str, float]:
        named = {e[0].name: getattr(scores.rows[e[0]], metric) for e in _levels(contents) if e[0] in scores.rows}
        never, *others = {row.halves.get("never_f1") for row in scores.rows.values()}  # Its EM is the same.
        return named | ({NEVER: never} if never and not others else {})

    if x == MINUTES:
        points = [
            Series(_name(e, fields), [(_minutes(contents, e), own.value)], joined=False, intervals=[own[1:]])
            for e in contents.entries
            if (own := _bar(e, scores))
        ]
        by_cost = Panel(MINUTES, f"F1 ({decoder} decoder)", points, levels("f1"))
        return Figure(contents.title, [by_cost], [*contents.caveats, INTERVALS_NOTE, _MINUTES_NOTE])
    numbered = [entry for entry in contents.entries if isinstance(entry[0].value(x), int | float)]
    as_bars = keys.figure.kind == "bars" or not numbered
    series: dict[str, list[Entry]] = {}
    for entry in contents.entries if as_bars else sorted(numbered, key=lambda entry: entry[0].value(x)):
        series.setdefault(_name(entry, [name for name in fields if name != x]), []).append(entry)
    if as_bars:
        bars = [{shown(e[0].value(x)) or "none": _bar(e, scores) for e in some} for some in series.values()]
        categories = list(dict.fromkeys(category for own in bars for category in own))
        placed = [[own.get(category) for category in categories] for own in bars]
        panel = Bars(f"F1 ({decoder} decoder)", categories, list(series), placed, levels("f1"))
        return Figure(contents.title, [panel], [*contents.caveats, INTERVALS_NOTE])
    panels = []
    for index, metric in enumerate(("f1", "em")):
        lines = []
        for label, line in series.items():
            ours = [(e[0].value(x), getattr(scores.rows[e[0]], metric)) for e in line if e[0] in scores.rows]
            theirs = [(e[0].value(x), both[index]) for e in line if (both := keys.published.get(_name(e, fields)))]
            lines.append(Series(label, ours, published=theirs if decoder == "course" else []))
        panels.append(Panel(x, f"{metric.upper()} ({decoder} decoder)", lines, levels(metric)))
    return Figure(contents.title, panels, contents.caveats) if any(line.points for line in panels[0].series) else None


def _bar(entry: Entry, scores: _Scores) -> Bar | None:
    return scores.comparisons[entry[0]].bar(row) if (row := scores.rows.get(entry[0])) else None
