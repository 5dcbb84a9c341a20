"""Showing a comparison of runs as a table, a pivot table, a figure or JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from engine.display import Record, Shown
from engine.errors import InputError
from engine.evaluation.metric_registry import EM, F1, Metric
from engine.events import NO_DECODER
from rqa_console.analysis.comparison import Comparison, ComparisonRow
from rqa_console.analysis.lineage import Lineages, Settings
from rqa_console.analysis.samples import MIN_SEEDS
from rqa_console.analysis.verdicts import SHOWS_A_DIFFERENCE
from rqa_console.reports.figure import NEVER, Bars, Figure
from rqa_console.reports.render.table import SCORE, Cell, Column, Table
from rqa_console.reports.runs import warning_notes
from rqa_console.reports.scores.columns import (
    difference_columns,
    free_text_metrics,
    score_columns,
    training_length_columns,
)
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.grid import interval_bar
from rqa_console.reports.scores.label_notes import count_label_origins
from rqa_console.reports.scores.notes import INTERVALS_NOTE, comparison_notes, scope_notes
from rqa_console.reports.settings import differing_settings, field_among, format_setting


@dataclass(frozen=True, repr=False)
class RunComparison(Shown):
    """What `rqa compare` shows: each method's scores, its difference from the first, and the settings that differ."""

    comparison: Comparison
    lineages: Lineages
    repeats: Sequence[int] = ()
    """The ids of the runs that were left out because they repeat another run, with the same seed."""

    @cached_property
    def settings(self) -> list[Settings]:
        """For each row, the settings that all its runs share."""
        return [self.lineages.shared_settings(row.runs) for row in self.comparison.rows]

    @property
    def notes(self) -> list[str]:
        return comparison_notes(self.comparison, seeds_hint(self.comparison.rows)) + self._repeat_notes

    @property
    def labels(self) -> list[str]:
        """What a sentence calls each row, such as "edited (run 2)"."""
        return [f"{row.method.name} ({row.method.label})" for row in self.comparison.rows]

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion.of(self.comparison, self.labels)

    def differs_significantly(self, row: int) -> bool:
        """Whether a row's F1 differs significantly from the first row's, so that there is something to explain."""
        return self.comparison.metric == F1 and self.comparison.rows[row].verdict in SHOWS_A_DIFFERENCE

    def table(self, with_settings: bool = True) -> Table:
        """A table with a row for each method. `with_settings` adds a column for each setting in which they differ."""
        rows = self.comparison.rows
        metric = self.comparison.metric
        columns = [
            Column("Run", "", group=None, cell=lambda row: " ".join(str(run.id) for run in row.runs)),
            Column("Name", wraps=True, group=None, cell=lambda row: row.method.name),
            *score_columns(rows, metric),
            *difference_columns(metric),
        ]
        if len(rows[0].datasets) > 1:
            for name in rows[0].datasets:
                columns += _dataset_columns(name)
        columns += training_length_columns(rows, self.lineages)
        if with_settings:
            columns += [self._setting_column(name) for name in self._differing_settings]
        return Table.of("", columns, rows, self.notes).without_empty_columns()

    def pivot(self, down: str, across: str) -> Table:
        """A table with a row for each value of the setting `down`, and columns for each value of `across`."""
        down = field_among(down, self.settings)
        across = field_among(across, self.settings)
        if down == across:
            raise InputError(f"A pivot takes two different settings, and both of these are {down}.")

        # Each cell of the pivot is known by its value of `down` and its value of `across`.
        rows_by_cell: dict[tuple[Any, Any], list[ComparisonRow]] = {}
        for row, settings in zip(self.comparison.rows, self.settings, strict=True):
            rows_by_cell.setdefault((settings.get(down), settings.get(across)), []).append(row)
        scores = {cell: _pooled_scores(rows, self.comparison.metric) for cell, rows in rows_by_cell.items()}
        down_values = _sorted_values([down_value for down_value, _ in rows_by_cell])
        across_values = _sorted_values([across_value for _, across_value in rows_by_cell])

        # Each table row is built from an item `[down_value]`. A bare value will not do, since None gives empty cells.
        def score_column(measure: str, across_value: Any) -> Column:
            def score(item: list[Any]) -> Cell:
                return scores.get((item[0], across_value), {}).get(measure)

            title = f"{measure} ({across} {format_setting(across_value) or 'none'})"
            return Column(title, SCORE, group=measure, cell=score)

        columns = [Column(down, wraps=True, group=None, cell=lambda item: format_setting(item[0]) or "none")]
        measures = next(iter(scores.values()))
        for measure in measures:
            columns += [score_column(measure, value) for value in across_values]
        items = [[value] for value in down_values]
        return Table.of("", columns, items, self._pivot_notes(rows_by_cell.values())).without_empty_columns()

    def _pivot_notes(self, rows_by_cell: Iterable[Sequence[ComparisonRow]]) -> list[str]:
        """The notes under a pivot table, given the comparison's rows that each of its cells averages."""
        rows = self.comparison.rows
        notes = scope_notes(self.comparison.matrix) + self._repeat_notes
        notes += warning_notes([run for row in rows for run in row.runs])

        mixed_settings: list[str] = []
        for cell_rows in rows_by_cell:
            mixed_settings += differing_settings([self.settings[row.index] for row in cell_rows])
        if mixed_settings:
            notes.append(f"A cell is the mean of runs that differ in: {', '.join(dict.fromkeys(mixed_settings))}.")
        if any(row.tuned for row in rows):
            how_many = "all" if all(row.tuned for row in rows) else "some"
            notes.append(f"For {how_many} of these runs, these same questions were used for model selection.")
        return notes

    def as_dict(self) -> dict[str, Any]:
        """The output of `rqa compare --json`."""
        matrix = self.comparison.matrix
        decoders = {method.first_run_scores.decoder for method in matrix.methods} - {NO_DECODER}
        return {
            "rows": [self._row_as_dict(row) for row in self.comparison.rows],
            "metric": self.comparison.metric.name,
            "decoder": decoders.pop() if len(decoders) == 1 else None,
            "n": len(matrix.questions),
            # The intervals treat each passage or document as one cluster: how many there are, and which of the two.
            "clusters": matrix.clusters.size,
            "cluster": matrix.clusters.noun,
            "trained_on": matrix.trained_on_count,
            "labels": [
                {"origin": origin or None, "model": model or None, "n": count}
                for (origin, model), count in count_label_origins([matrix]).most_common()
            ],
            "notes": self.notes,
        }

    def _row_as_dict(self, row: ComparisonRow) -> dict[str, Any]:
        """One row of the JSON output. The `delta` keys hold its difference from the reference, if there is one."""
        metric = self.comparison.metric
        no_difference = (None, None, None, None)
        delta, delta_low, delta_high, p = row.difference(metric) or no_difference
        delta_f1, delta_f1_low, delta_f1_high, _ = row.difference(F1) or no_difference
        return {
            "run": row.runs[0].id,
            "name": row.method.name,
            "runs": [run.id for run in row.runs],
            "split": row.splits[0],
            "seeds": len(row.method.seeds),
            "steps": row.steps,
            "tokens": self.lineages.tokens_trained_on(row.runs[0]),
            "f1": row.f1,
            "em": row.em,
            "f1_sd": row.sd(F1),
            "em_sd": row.sd(EM),
            **{text_metric.name: row.mean(text_metric) for text_metric in free_text_metrics([row])},
            "metric": metric.name,
            "value": row.mean(metric),
            "delta": delta,
            "delta_low": delta_low,
            "delta_high": delta_high,
            "p": p,
            "delta_f1": delta_f1,
            "delta_f1_low": delta_f1_low,
            "delta_f1_high": delta_f1_high,
            # The p-value corrected for multiple comparisons.
            "p_holm": row.finding.p_holm if row.finding else None,
            "verdict": row.verdict,
            # The smallest true difference that the test would find 80% of the time.
            "detectable": row.finding.detectable if row.finding else None,
            "tuned": row.tuned,  # Whether these questions were used for model selection.
            **row.answerability_scores,
            "cost": row.cost._asdict(),  # For each question.
            "warnings": row.warnings,
            "datasets": {name: {"f1": f1, "em": em} for name, (f1, em) in row.datasets.items()},
            "settings": {name: self.settings[row.index].get(name) for name in self._differing_settings},
        }

    @cached_property
    def _differing_settings(self) -> list[str]:
        return differing_settings(self.settings)

    @property
    def _repeat_notes(self) -> list[str]:
        """A note that names the runs that were left out as duplicates, if there are any."""
        if not self.repeats:
            return []
        run_ids = ", ".join(map(str, self.repeats))
        return [f"These runs are left out, because they repeat another run with the same seed: {run_ids}."]

    def _setting_column(self, name: str) -> Column:
        return Column(
            name, wraps=True, group="settings", cell=lambda row: format_setting(self.settings[row.index].get(name))
        )

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences)

    def _records(self) -> Sequence[Record]:
        """The JSON rows for `to_pandas`, with each differing setting as a column of its own."""
        records = []
        for row in self.as_dict()["rows"]:
            settings = row.pop("settings")
            records.append(row | settings | {"name": row["name"]})  # A setting must not replace the row's name.
        return records

    def _repr_html_(self) -> str:
        return replace(self.table(), title=self._summary())._repr_html_()


def seeds_hint(rows: Sequence[Any]) -> str:
    """A sentence with the command that adds the missing seeds. Each of the `rows` must have `runs`."""
    ids = " ".join(str(run.id) for row in rows for run in row.runs)
    return f"`rqa compare {ids} --seeds {MIN_SEEDS}` adds them."


def comparison_figure(comparison: Comparison, title: str, labels: Sequence[str], colours: Sequence[str] = ()) -> Figure:
    """Bars of each row's score and, if there is a reference, of its difference from that. `colours` has each row's."""
    rows = comparison.rows
    metric = comparison.metric
    never_f1 = rows[0].answerability_scores["never_f1"]
    # A horizontal line shows the F1 of never answering.
    levels = {NEVER: never_f1} if never_f1 and metric == F1 else {}
    score_bars = [interval_bar(row.own_interval()) for row in rows]
    panels = [
        Bars(metric.title, categories=labels, series=[""], bars=[score_bars], levels=levels, category_colours=colours)
    ]

    difference_bars = [interval_bar(row.finding.difference) if row.finding else None for row in rows]
    if any(difference_bars):
        y_label = f"Δ{metric.title} from {labels[0]}"
        panels.append(Bars(y_label, categories=labels, series=[""], bars=[difference_bars], category_colours=colours))
    return Figure(title, panels, [INTERVALS_NOTE])


def _dataset_columns(name: str) -> list[Column]:
    """The columns for a row's F1 and EM on one data set."""
    return [
        Column(f"{name} F1", SCORE, group=f"data {name}", cell=lambda row: row.datasets[name][0]),
        Column(f"{name} EM", SCORE, group=f"data {name}", cell=lambda row: row.datasets[name][1]),
    ]


def _sorted_values(values: Sequence[Any]) -> list[Any]:
    """The distinct values of a setting: first those that are not numbers, as they came, then the numbers ascending."""
    distinct = dict.fromkeys(values)
    numbers = [value for value in distinct if isinstance(value, int | float)]
    others = [value for value in distinct if not isinstance(value, int | float)]
    return others + sorted(numbers)


def _pooled_scores(rows: Sequence[ComparisonRow], metric: Metric) -> dict[str, Cell]:
    """One pivot cell's scores by title: the rows' mean, its standard deviation, and their mean EM.

    The standard deviation is over the rows or, if there is only one, over its seeds.
    """
    means = [row.mean(metric) or 0.0 for row in rows]
    sd = stdev(means) if len(rows) > 1 else rows[0].sd(metric)
    return {metric.title: fmean(means), f"{metric.title} sd": sd, "EM": fmean(row.em for row in rows)}
