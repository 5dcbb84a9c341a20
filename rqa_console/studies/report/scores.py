"""A study's table with a row for each entry, and its figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from engine.errors import InputError
from engine.evaluation.metric_registry import EM, F1, Metric
from rqa_console.analysis.comparison import Comparison, ComparisonRow
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Column, Table
from rqa_console.reports.scores.columns import budget_columns, difference_columns, score_columns
from rqa_console.reports.scores.comparison_tables import comparison_figure
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.notes import INTERVALS_NOTE, STUDY_SEEDS_HINT, comparison_notes, decoders_in_words
from rqa_console.reports.settings import shown
from rqa_console.studies.definition import MINUTES
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup
from rqa_console.studies.report.section import Section, SectionInputs, field_columns

_MINUTES_NOTE = "Minutes cover a run and the runs that it is made from, evaluations included."


class _Scores(NamedTuple):
    rows: Mapping[PlannedRun, ComparisonRow]
    """By an entry's first cell."""
    comparisons: Mapping[PlannedRun, Comparison]
    notes: Sequence[str]


def score_section(contents: SectionInputs) -> Section:
    keys, fields = contents.keys, contents.fields(contents.entries)
    scores = _scores(contents, "course" if keys.published and not keys.also_course else keys.decoder)
    notes = list(scores.notes)
    unmatched = keys.published.keys() - {_name(entry, keys.by or fields) for entry in contents.entries}
    if unmatched:
        notes.append(f"No row matches these published figures: {', '.join(sorted(unmatched))}.")
    if keys.cost:
        notes.append(_MINUTES_NOTE)
    table = Table.of(contents.title, _columns(contents, fields, scores), contents.entries, notes)
    section = contents.section(table, contents.entries, _figure(contents, scores), Conclusion())

    comparisons = list({id(one): one for one in scores.comparisons.values()}.values())
    if not comparisons:
        return section
    if len(comparisons) > 1:
        why = "The rows were scored on different questions, so there is no one verdict."
        return replace(section, verdict=Conclusion([why]))
    labels = [row.method.label for row in comparisons[0].rows]
    short = [label.removeprefix("the mean of ").partition(" over ")[0] for label in labels]
    bars = partial(comparison_figure, comparisons[0], "", short)
    return replace(section, verdict=Conclusion.of(comparisons[0], labels), bars=bars)


def _columns(contents: SectionInputs, fields: Sequence[str], scores: _Scores) -> list[Column]:
    """Their items are entries."""
    keys, rows = contents.keys, list(scores.rows.values())

    def row_of(entry: SeedGroup) -> ComparisonRow | None:
        return scores.rows.get(entry[0])

    columns = [column.of(lambda entry: entry[0]) for column in field_columns(fields)]
    columns += [column.of(row_of) for column in score_columns(rows, contents.metric)]
    group = "course" if keys.also_course else ""
    if keys.also_course and rows:
        by_course = _scores(contents, "course").rows
        course = [
            Column("F1 (course)", SCORE, cell=lambda row: row.f1),
            Column("EM (course)", SCORE, cell=lambda row: row.em),
        ]
        columns += [column._replace(group=group).of(lambda entry: by_course.get(entry[0])) for column in course]
    if keys.published:
        published = [
            Column("Published F1", SCORE, cell=itemgetter(0)),
            Column("Published EM", SCORE, cell=itemgetter(1)),
        ]
        for column in published:
            columns.append(
                column._replace(group=group).of(lambda entry: keys.published.get(_name(entry, keys.by or fields)))
            )
    if keys.cost:
        columns.append(
            Column("Minutes", ".1f", cell=lambda entry: _minutes(contents, entry) if row_of(entry) else None)
        )
    if keys.against:
        columns += [column.of(row_of) for column in difference_columns(contents.metric, "noise")]
        columns += [column.of(row_of) for column in budget_columns(rows, contents.lineages)]
    return columns


def _name(entry: SeedGroup, fields: Sequence[str]) -> str:
    return " ".join(filter(None, (shown(entry[0].value(name)) for name in fields)))


def _minutes(contents: SectionInputs, entry: SeedGroup) -> float:
    def seconds(cell: PlannedRun) -> float:
        behind = {contents.plan.cells[one].result or 0 for one in (cell, *cell.ancestors)}
        return sum(contents.runs[run].seconds or 0 for run in behind if run in contents.runs)

    return fmean(map(seconds, entry)) / 60


def _levels(contents: SectionInputs) -> list[SeedGroup]:
    return [contents.entries_of([stage])[0] for stage in (contents.keys.figure.levels if contents.keys.figure else ())]


def _scores(contents: SectionInputs, decoder: str | None) -> _Scores:
    """All entries on the questions that they share or, if there are none, in groups that have the same data."""
    references, listed = contents.entries_of([contents.keys.against]), [*contents.entries, *_levels(contents)]
    try:
        return _compared(contents, references[:1], listed, decoder)
    except InputError:
        pass

    def data_of(entry: SeedGroup) -> str:
        return repr([entry[0].spec.language, [file.sha256 for file in contents.plan.catalog.scored_by(entry[0].spec)]])

    rows: dict[PlannedRun, ComparisonRow] = {}
    comparisons: dict[PlannedRun, Comparison] = {}
    notes = ["These rows were scored on different questions. Only those with the same data can be compared."]
    for data in dict.fromkeys(map(data_of, listed)):
        reference, own = ([entry for entry in some if data_of(entry) == data] for some in (references, listed))
        try:
            part = _compared(contents, reference[:1], own, decoder)
        except InputError as error:
            part = _Scores({}, {}, [str(error)])
        rows, comparisons, notes = {**rows, **part.rows}, {**comparisons, **part.comparisons}, [*notes, *part.notes]
    return _Scores(rows, comparisons, notes)


def _compared(
    contents: SectionInputs, reference: Sequence[SeedGroup], listed: Sequence[SeedGroup], decoder: str | None
) -> _Scores:
    methods = contents.methods([*reference, *listed], decoder)
    if not methods:
        return _Scores({}, {}, [])
    found = contents.comparison(list(methods.values()), against_first=any(entry[0] in methods for entry in reference))
    rows = dict(zip(methods, found.rows, strict=True))
    return _Scores(rows, dict.fromkeys(methods, found), comparison_notes(found, STUDY_SEEDS_HINT))


def _figure(contents: SectionInputs, scores: _Scores) -> Figure | None:
    """Points over the minutes, lines over another number, or else bars."""
    keys = contents.keys
    if not keys.figure or not (x := keys.figure.x) or not any(entry[0] in scores.rows for entry in contents.entries):
        return None
    fields = keys.by or contents.fields(contents.entries)
    methods = [row.method for row in scores.rows.values()]
    is_by_course = all(method.first.decoder == "course" for method in methods)

    def axis(metric: Metric) -> str:
        return metric.title + decoders_in_words(methods)

    def levels(metric: Metric) -> dict[str, float]:
        named = {e[0].name: scores.rows[e[0]].mean(metric) or 0 for e in _levels(contents) if e[0] in scores.rows}
        never, *others = {row.halves.get("never_f1") for row in scores.rows.values()}  # Its EM is the same.
        return named | ({NEVER: never} if never and not others and metric in (F1, EM) else {})

    if x == MINUTES:
        points = [
            Series(_name(e, fields), [(_minutes(contents, e), own.value)], joined=False, intervals=[own[1:]])
            for e in contents.entries
            if (own := _bar(e, scores))
        ]
        by_cost = Panel(MINUTES, axis(contents.metric), points, levels(contents.metric))
        return Figure(contents.title, [by_cost], [*contents.caveats, INTERVALS_NOTE, _MINUTES_NOTE])
    numbered = [entry for entry in contents.entries if isinstance(entry[0].value(x), int | float)]
    as_bars = keys.figure.kind == "bars" or not numbered
    series: dict[str, list[SeedGroup]] = {}
    for entry in contents.entries if as_bars else sorted(numbered, key=lambda entry: entry[0].value(x)):
        series.setdefault(_name(entry, [name for name in fields if name != x]), []).append(entry)
    if as_bars:
        bars = [{shown(e[0].value(x)) or "none": _bar(e, scores) for e in some} for some in series.values()]
        categories = list(dict.fromkeys(category for own in bars for category in own))
        placed = [[own.get(category) for category in categories] for own in bars]
        panel = Bars(axis(contents.metric), categories, list(series), placed, levels(contents.metric))
        return Figure(contents.title, [panel], [*contents.caveats, INTERVALS_NOTE])
    panels = []
    for index, metric in enumerate(dict.fromkeys([contents.metric, EM])):
        lines = []
        for label, line in series.items():
            ours = [(e[0].value(x), scores.rows[e[0]].mean(metric) or 0) for e in line if e[0] in scores.rows]
            theirs = [(e[0].value(x), both[index]) for e in line if (both := keys.published.get(_name(e, fields)))]
            lines.append(Series(label, ours, published=theirs if is_by_course and contents.metric == F1 else []))
        panels.append(Panel(x, axis(metric), lines, levels(metric)))
    return Figure(contents.title, panels, contents.caveats) if any(line.points for line in panels[0].series) else None


def _bar(entry: SeedGroup, scores: _Scores) -> Bar | None:
    row = scores.rows.get(entry[0])
    return Bar(*row.own_interval()[:3]) if row else None
