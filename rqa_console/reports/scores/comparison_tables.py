"""A comparison as a table, a pivot, a figure or JSON."""

from collections.abc import Sequence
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
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure
from rqa_console.reports.render.table import SCORE, Cell, Column, Table
from rqa_console.reports.runs import warning_notes
from rqa_console.reports.scores.columns import budget_columns, difference_columns, free_text_metrics, score_columns
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.notes import INTERVALS_NOTE, comparison_notes, scope_notes
from rqa_console.reports.settings import differing, field_among, shown


@dataclass(frozen=True, repr=False)
class RunComparison(Shown):
    """What `rqa compare` shows."""

    comparison: Comparison
    lineages: Lineages
    repeats: Sequence[int] = ()
    """The runs that were left out because they repeat another, seed and all."""

    @cached_property
    def settings(self) -> list[Settings]:
        """For each row, those that all its runs share."""
        return [self.lineages.shared_settings(row.runs) for row in self.comparison.rows]

    @property
    def notes(self) -> list[str]:
        return [*comparison_notes(self.comparison, seeds_hint(self.comparison.rows)), *self._remarks]

    @property
    def labels(self) -> list[str]:
        """What a sentence calls each row."""
        return [f"{row.method.name} ({row.method.label})" for row in self.comparison.rows]

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion.of(self.comparison, self.labels)

    def differs(self, row: int) -> bool:
        """Whether the row is shown to differ from the first in F1. If not, there is nothing to explain."""
        return self.comparison.metric == F1 and self.comparison.rows[row].verdict in SHOWS_A_DIFFERENCE

    def table(self, with_settings: bool = True) -> Table:
        rows, metric = self.comparison.rows, self.comparison.metric
        columns = [
            Column("Run", "", group=None, cell=lambda row: " ".join(str(run.id) for run in row.runs)),
            Column("Name", wraps=True, group=None, cell=lambda row: row.method.name),
            *score_columns(rows, metric),
            *difference_columns(metric),
        ]
        if len(rows[0].datasets) > 1:
            columns += [column for name in rows[0].datasets for column in _dataset_columns(name)]
        columns += budget_columns(rows, self.lineages)
        if with_settings:
            columns += [self._setting_column(name) for name in self._differing]
        return Table.of("", columns, rows, self.notes).without_empty_columns()

    def pivot(self, down: str, across: str) -> Table:
        down, across = (field_among(name, self.settings) for name in (down, across))
        if down == across:
            raise InputError("A pivot takes two different settings.")
        rows = self.comparison.rows
        cells: dict[tuple[Any, Any], list[ComparisonRow]] = {}
        for row, settings in zip(rows, self.settings, strict=True):
            cells.setdefault((settings.get(down), settings.get(across)), []).append(row)
        pooled = {place: _pooled(members, self.comparison.metric) for place, members in cells.items()}

        def column(measure: str, value: Any) -> Column:
            title = f"{measure} ({across} {shown(value) or 'none'})"
            return Column(
                title, SCORE, group=measure, cell=lambda first: pooled.get((first[0], value), {}).get(measure)
            )

        downs, acrosses = (_in_order([place[axis] for place in cells]) for axis in (0, 1))
        columns = [Column(down, wraps=True, group=None, cell=lambda first: shown(first[0]) or "none")]
        columns += [column(measure, value) for measure in next(iter(pooled.values())) for value in acrosses]

        notes = [*scope_notes(self.comparison.matrix), *self._remarks]
        notes += warning_notes([run for row in rows for run in row.runs])
        within_cells = (differing([self.settings[row.index] for row in members]) for members in cells.values())
        mixed = dict.fromkeys(name for names in within_cells for name in names)
        if mixed:
            notes.append(f"A cell is the mean of runs that differ in: {', '.join(mixed)}.")
        if any(row.tuned for row in rows):
            share = "all" if all(row.tuned for row in rows) else "some"
            notes.append(f"For {share} of these runs, weights or settings were chosen on these same questions.")
        return Table.of("", columns, [[first] for first in downs], notes).without_empty_columns()

    def as_dict(self) -> dict[str, Any]:
        matrix = self.comparison.matrix
        decoders = {method.first.decoder for method in matrix.methods} - {NO_DECODER}
        return {
            "rows": list(map(self._row_as_dict, self.comparison.rows)),
            "metric": self.comparison.metric.name,
            "decoder": decoders.pop() if len(decoders) == 1 else None,
            "n": len(matrix.questions),
            "clusters": matrix.clusters.size,
            "cluster": matrix.clusters.noun,
            "trained_on": matrix.trained_on,
            "notes": self.notes,
        }

    def _row_as_dict(self, row: ComparisonRow) -> dict[str, Any]:
        finding, metric = row.finding, self.comparison.metric
        by_metric = row.difference(metric) or (None,) * 4
        by_f1 = row.difference(F1) or (None,) * 4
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
            **{one.name: row.mean(one) for one in free_text_metrics([row])},
            "metric": metric.name,
            "value": row.mean(metric),
            **dict(zip(("delta", "delta_low", "delta_high", "p"), by_metric, strict=True)),
            **dict(zip(("delta_f1", "delta_f1_low", "delta_f1_high"), by_f1[:3], strict=True)),
            "p_holm": finding and finding.p_holm,
            "verdict": row.verdict,
            "detectable": finding and finding.detectable,
            "tuned": row.tuned,
            **row.halves,
            "warnings": row.warnings,
            "datasets": {name: {"f1": f1, "em": em} for name, (f1, em) in row.datasets.items()},
            "settings": {name: self.settings[row.index].get(name) for name in self._differing},
        }

    @cached_property
    def _differing(self) -> list[str]:
        return differing(self.settings)

    @property
    def _remarks(self) -> list[str]:
        if not self.repeats:
            return []
        return [f"Left out, because they repeat another run with its seed: {', '.join(map(str, self.repeats))}."]

    def _setting_column(self, name: str) -> Column:
        return Column(name, wraps=True, group="settings", cell=lambda row: shown(self.settings[row.index].get(name)))

    def _summary(self) -> str:
        return " ".join(self.conclusion.sentences)

    def _records(self) -> Sequence[Record]:
        return [
            {n: v for n, v in row.items() if n != "settings"} | row["settings"] | {"name": row["name"]}
            for row in self.as_dict()["rows"]
        ]

    def _repr_html_(self) -> str:
        return replace(self.table(), title=self._summary())._repr_html_()


def seeds_hint(rows: Sequence[Any]) -> str:
    """The command that adds the missing seeds, for rows that have `runs`."""
    ids = " ".join(str(run.id) for row in rows for run in row.runs)
    return f"`rqa compare {ids} --seeds {MIN_SEEDS}` adds them."


def comparison_figure(comparison: Comparison, title: str, labels: Sequence[str]) -> Figure:
    """Bars of each row's score, and of its difference from the reference."""
    rows, metric = comparison.rows, comparison.metric
    never_f1 = rows[0].halves["never_f1"]
    levels = {NEVER: never_f1} if never_f1 and metric == F1 else {}
    panels = [Bars(metric.title, labels, [""], [[Bar(*row.own_interval()[:3]) for row in rows]], levels)]
    gaps = [Bar(*row.finding.difference[:3]) if row.finding else None for row in rows]
    if any(gaps):
        panels.append(Bars(f"Δ{metric.title} from {labels[0]}", labels, [""], [gaps]))
    return Figure(title, panels, [INTERVALS_NOTE])


def _dataset_columns(name: str) -> list[Column]:
    return [
        Column(f"{name} F1", SCORE, group=f"data {name}", cell=lambda row: row.datasets[name][0]),
        Column(f"{name} EM", SCORE, group=f"data {name}", cell=lambda row: row.datasets[name][1]),
    ]


def _in_order(values: Sequence[Any]) -> list[Any]:
    """Numbers ascend, after words, which keep their order."""
    return sorted(dict.fromkeys(values), key=lambda value: (1, value) if isinstance(value, int | float) else (0, 0))


def _pooled(rows: Sequence[ComparisonRow], metric: Metric) -> dict[str, Cell]:
    means = [row.mean(metric) or 0.0 for row in rows]
    spread = stdev(means) if len(rows) > 1 else rows[0].sd(metric)
    return {metric.title: fmean(means), f"{metric.title} sd": spread, "EM": fmean(row.em for row in rows)}
