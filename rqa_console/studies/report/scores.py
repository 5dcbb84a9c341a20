"""A study's ordinary table, which has a row for each seed group, and its figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from engine.errors import InputError
from engine.evaluation.metric_registry import EM, F1, Metric
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.analysis.comparison import Comparison, ComparisonRow
from rqa_console.analysis.grids import Place
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, Column, Table
from rqa_console.reports.scores.columns import difference_columns, score_columns, training_length_columns
from rqa_console.reports.scores.comparison_tables import comparison_figure
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.grid import interval_bar
from rqa_console.reports.scores.notes import INTERVALS_NOTE, STUDY_SEEDS_HINT, comparison_notes, decoder_phrase
from rqa_console.reports.settings import format_setting
from rqa_console.studies.definition import MINUTES
from rqa_console.studies.planned_runs import PlannedRun, SeedGroup, shorten_group_name
from rqa_console.studies.report.section import Section, SectionInputs, field_columns

_MINUTES_NOTE = "The minutes include a run's evaluations, and the runs that it was made from."


class _GroupScores(NamedTuple):
    """The scores of the seed groups that have finished. Each group is known by its first planned run."""

    rows: Mapping[PlannedRun, ComparisonRow]
    comparisons: Mapping[PlannedRun, Comparison]
    """The comparison that each group is in. There are several only if the groups share no questions."""
    notes: Sequence[str]


def score_section(inputs: SectionInputs) -> Section:
    """A table with the scores of each seed group, and their differences from the reference if it has one."""
    options = inputs.options
    fields = inputs.naming_fields(inputs.groups)
    # Published scores were measured with the decoder `course`, so the scores beside them must be too.
    # `also_course` adds extra columns with that decoder, which leaves the main ones free to use another.
    decoder = "course" if options.published and not options.also_course else options.decoder
    scores = _load_scores(inputs, decoder)

    notes = list(scores.notes)
    row_names = {_row_name(group, options.by or fields) for group in inputs.groups}
    unmatched = options.published.keys() - row_names
    if unmatched:
        notes.append(f"No row matches these published scores: {', '.join(sorted(unmatched))}.")
    if options.cost:
        notes.append(_MINUTES_NOTE)
    table = Table.of(inputs.title, _columns(inputs, fields, scores), inputs.groups, notes)
    section = inputs.make_section(table, inputs.groups, _figure(inputs, scores), Conclusion())
    section = replace(section, answers=partial(_answers_of_row, inputs.groups, scores))

    comparisons = list(scores.comparisons.values())  # One for each finished row. Comparable rows share the object.
    if not comparisons:
        return section
    comparison = comparisons[0]
    if any(other is not comparison for other in comparisons):
        sentence = "The rows were scored on different questions, so there is no overall verdict."
        return replace(section, verdict=Conclusion([sentence]))
    # All rows are in one comparison, so the section gets an overall verdict, and a bar chart for the HTML page.
    labels = [row.method.label for row in comparison.rows]
    make_bars = partial(comparison_figure, comparison, "", [shorten_group_name(label) for label in labels])
    return replace(section, verdict=Conclusion.of(comparison, labels), bars=make_bars)


def _answers_of_row(groups: Sequence[SeedGroup], scores: _GroupScores, place: Place) -> AnswerSelection | None:
    """The answers behind a table's row, or None if its runs have not finished. The place's column does not matter."""
    row_index, _ = place
    row = scores.rows.get(groups[row_index][0])
    return row.answers() if row else None


def _load_scores(inputs: SectionInputs, decoder: str | None) -> _GroupScores:
    """Compare the table's rows on the questions that all share. Failing that, compare only rows with the same data."""
    references = inputs.groups_in([inputs.options.against])
    groups = [*inputs.groups, *_level_groups(inputs)]  # The rows, and the figure's horizontal reference lines.
    try:
        return _compare(inputs, references[:1], groups, decoder)
    except InputError:  # As when the rows share no question.
        return _compare_by_data(inputs, references, groups, decoder)


def _compare_by_data(
    inputs: SectionInputs, references: Sequence[SeedGroup], groups: Sequence[SeedGroup], decoder: str | None
) -> _GroupScores:
    """Compare the groups separately for each language and set of scored files.

    Each comparison's baseline is the first of the `references` that was scored on the same language and files.
    """

    def data_key(group: SeedGroup) -> str:
        spec = group[0].spec
        return repr([spec.language, [file.sha256 for file in inputs.plan.catalog.reported_files(spec)]])

    rows: dict[PlannedRun, ComparisonRow] = {}
    comparisons: dict[PlannedRun, Comparison] = {}
    notes = ["These rows were scored on different questions. Only those with the same data can be compared."]
    for key in dict.fromkeys(map(data_key, groups)):
        matching_references = [group for group in references if data_key(group) == key]
        matching_groups = [group for group in groups if data_key(group) == key]
        try:
            scores = _compare(inputs, matching_references[:1], matching_groups, decoder)
        except InputError as error:
            notes.append(str(error))
            continue
        rows.update(scores.rows)
        comparisons.update(scores.comparisons)
        notes += scores.notes
    return _GroupScores(rows, comparisons, notes)


def _compare(
    inputs: SectionInputs, reference: Sequence[SeedGroup], groups: Sequence[SeedGroup], decoder: str | None
) -> _GroupScores:
    """Put the finished groups in one comparison. `reference` holds the group to test against, or is empty."""
    # The scores of each group that has finished, keyed by the group's first planned run.
    methods = inputs.load_methods([*reference, *groups], decoder)
    if not methods:
        return _GroupScores({}, {}, [])
    reference_has_finished = any(group[0] in methods for group in reference)
    comparison = inputs.compare(list(methods.values()), against_first=reference_has_finished)
    rows = dict(zip(methods, comparison.rows, strict=True))
    return _GroupScores(rows, dict.fromkeys(methods, comparison), comparison_notes(comparison, STUDY_SEEDS_HINT))


def _columns(inputs: SectionInputs, fields: Sequence[str], scores: _GroupScores) -> list[Column]:
    """The columns of a table that has a row for each seed group: runs that differ only in seed and fold.

    `column.of(function)` is a column that gets its cell from `function(group)`.
    """
    options = inputs.options
    rows = list(scores.rows.values())

    def scored_row(group: SeedGroup) -> ComparisonRow | None:
        return scores.rows.get(group[0])

    def minutes(group: SeedGroup) -> float | None:
        return _mean_minutes(inputs, group) if scored_row(group) else None

    columns = field_columns(fields)
    columns += [column.of(scored_row) for column in score_columns(rows, inputs.metric)]
    if options.also_course and rows:
        columns += _course_decoder_columns(inputs)
    if options.published:
        columns += _published_columns(inputs, fields)
    if options.cost:
        columns.append(Column("Minutes", ".1f", cell=minutes))
    if options.against:  # The stage that every row is compared with.
        columns += [column.of(scored_row) for column in difference_columns(inputs.metric, group="noise")]
        # The training steps and tokens, since more training alone can explain a gain.
        columns += [column.of(scored_row) for column in training_length_columns(rows, inputs.lineages)]
    return columns


def _course_decoder_columns(inputs: SectionInputs) -> list[Column]:
    """Columns for each row's F1 and EM with the decoder `course`, which the published scores were measured with."""
    rows = _load_scores(inputs, "course").rows
    columns = [
        Column("F1 (course)", SCORE, group="course", cell=lambda row: row.f1),
        Column("EM (course)", SCORE, group="course", cell=lambda row: row.em),
    ]
    return [column.of(lambda group: rows.get(group[0])) for column in columns]


def _published_columns(inputs: SectionInputs, fields: Sequence[str]) -> list[Column]:
    """The published F1 and EM of each seed group that the table's `published` has."""
    options = inputs.options
    # A table that is too wide is split between groups of columns. With `also_course`, these columns stay beside the
    # scores of the decoder `course`, which the published scores were measured with.
    column_group = "course" if options.also_course else ""
    columns = [
        Column("Published F1", SCORE, group=column_group, cell=itemgetter(0)),
        Column("Published EM", SCORE, group=column_group, cell=itemgetter(1)),
    ]
    return [
        column.of(lambda group: options.published.get(_row_name(group, options.by or fields))) for column in columns
    ]


def _row_name(group: SeedGroup, fields: Sequence[str]) -> str:
    """A group's values of `fields`, joined with spaces, such as "rd 0.3"."""
    values = [format_setting(group[0].value(name)) for name in fields]
    return " ".join(value for value in values if value)


def _mean_minutes(inputs: SectionInputs, group: SeedGroup) -> float:
    """The minutes that a run and its ancestors took together, averaged over the group."""
    totals = []
    for planned in group:
        # `result` is the id of the finished run, if there is one. No run has the id 0.
        run_ids = {inputs.plan.statuses[source].result or 0 for source in (planned, *planned.ancestors)}
        totals.append(sum(inputs.runs[run_id].seconds or 0 for run_id in run_ids if run_id in inputs.runs))
    return fmean(totals) / 60


def _level_groups(inputs: SectionInputs) -> list[SeedGroup]:
    """The first seed group of each stage that the figure draws as a horizontal line."""
    if not inputs.options.figure:
        return []
    return [inputs.groups_in([stage])[0] for stage in inputs.options.figure.levels]


def _figure(inputs: SectionInputs, scores: _GroupScores) -> Figure | None:
    """The figure that the table asks for: points over the minutes, lines over a numeric field, or else bars."""
    figure_options = inputs.options.figure
    has_scores = any(group[0] in scores.rows for group in inputs.groups)
    if not figure_options or not figure_options.x or not has_scores:
        return None
    x_field = figure_options.x
    fields = inputs.options.by or inputs.naming_fields(inputs.groups)
    if x_field == MINUTES:
        return _cost_figure(inputs, scores, fields)

    numeric_groups = [group for group in inputs.groups if isinstance(group[0].value(x_field), int | float)]
    if figure_options.kind == "bars" or not numeric_groups:
        return _bar_figure(inputs, scores, fields, x_field)
    numeric_groups.sort(key=lambda group: group[0].value(x_field))
    return _line_figure(inputs, scores, fields, x_field, numeric_groups)


def _cost_figure(inputs: SectionInputs, scores: _GroupScores, fields: Sequence[str]) -> Figure:
    """A point for each finished group: its score, with the interval, against the minutes that it took."""
    points = []
    for group in inputs.groups:
        bar = _score_bar(group, scores)
        if bar:
            point = (_mean_minutes(inputs, group), bar.value)
            points.append(Series(_row_name(group, fields), [point], joined=False, intervals=[(bar.low, bar.high)]))
    panel = Panel(MINUTES, _y_label(inputs.metric, scores), points, _levels(inputs, scores, inputs.metric))
    return Figure(inputs.title, [panel], [*inputs.caveats, INTERVALS_NOTE, _MINUTES_NOTE])


def _bar_figure(inputs: SectionInputs, scores: _GroupScores, fields: Sequence[str], x_field: str) -> Figure:
    """Bars with a category for each value of `x_field`, and a series for each combination of the other `fields`."""
    series = _split_into_series(inputs.groups, fields, x_field)
    bars_by_series = [
        {format_setting(group[0].value(x_field)) or "none": _score_bar(group, scores) for group in groups}
        for groups in series.values()
    ]
    categories = list(dict.fromkeys(category for bars in bars_by_series for category in bars))
    aligned_bars = [[bars.get(category) for category in categories] for bars in bars_by_series]
    levels = _levels(inputs, scores, inputs.metric)
    panel = Bars(_y_label(inputs.metric, scores), categories, list(series), aligned_bars, levels)
    return Figure(inputs.title, [panel], [*inputs.caveats, INTERVALS_NOTE])


def _line_figure(
    inputs: SectionInputs, scores: _GroupScores, fields: Sequence[str], x_field: str, groups: Sequence[SeedGroup]
) -> Figure | None:
    """Lines of the table's metric and of EM over the numeric `x_field`, by which `groups` must be sorted."""
    # Published scores were measured with the decoder `course`, so they are drawn only beside scores that were too.
    # `row.method.first_run_scores` has the scores of a row's first run.
    uses_course_decoder = all(row.method.first_run_scores.decoder == "course" for row in scores.rows.values())
    published = inputs.options.published if uses_course_decoder and inputs.metric == F1 else {}
    series = _split_into_series(groups, fields, x_field)

    panels = []
    # Published scores are pairs of F1 and EM, in the same order as the panels.
    for panel_index, metric in enumerate(dict.fromkeys([inputs.metric, EM])):
        lines = []
        for label, line_groups in series.items():
            points = []
            published_points = []
            for group in line_groups:
                x = group[0].value(x_field)
                if group[0] in scores.rows:
                    points.append((x, scores.rows[group[0]].mean(metric) or 0))
                published_scores = published.get(_row_name(group, fields))
                if published_scores:
                    published_points.append((x, published_scores[panel_index]))
            lines.append(Series(label, points, published=published_points))
        panels.append(Panel(x_field, _y_label(metric, scores), lines, _levels(inputs, scores, metric)))

    if not any(line.points for line in panels[0].series):
        return None
    return Figure(inputs.title, panels, inputs.caveats)


def _split_into_series(groups: Sequence[SeedGroup], fields: Sequence[str], x_field: str) -> dict[str, list[SeedGroup]]:
    """The groups of each series of a figure, by its label. A series' groups agree on all `fields` but `x_field`."""
    other_fields = [name for name in fields if name != x_field]
    series: dict[str, list[SeedGroup]] = {}
    for group in groups:
        series.setdefault(_row_name(group, other_fields), []).append(group)
    return series


def _y_label(metric: Metric, scores: _GroupScores) -> str:
    return metric.title + decoder_phrase(row.method for row in scores.rows.values())


def _levels(inputs: SectionInputs, scores: _GroupScores, metric: Metric) -> dict[str, float]:
    """A figure's horizontal reference lines, by label: the stages that it lists, and the F1 of never answering."""
    levels = {}
    for group in _level_groups(inputs):
        if group[0] in scores.rows:
            levels[group[0].name] = scores.rows[group[0]].mean(metric) or 0

    # Never answering has the same F1 and EM. It is drawn only if it is the same for every row.
    never_f1, *other_values = {row.answerability_scores.get("never_f1") for row in scores.rows.values()}
    is_same_for_every_row = not other_values
    if never_f1 and is_same_for_every_row and metric in (F1, EM):
        levels[NEVER] = never_f1
    return levels


def _score_bar(group: SeedGroup, scores: _GroupScores) -> Bar | None:
    """A group's score with its interval, or None if it has not finished."""
    # A group's runs differ only in seed and fold, and its row is keyed by the first of them.
    row = scores.rows.get(group[0])
    return interval_bar(row.own_interval()) if row else None
