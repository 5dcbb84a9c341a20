"""A comparison as a table, a pivot, or JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from engine.display import Record, Shown
from engine.errors import InputError
from rqa_console.reports.render.table import P_VALUE, SCORE, SIGNED, Cell, Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN, WARNINGS_COLUMN
from rqa_console.reports.runs import half_cells, half_columns, warning_kinds, warning_notes
from rqa_console.reports.scores.comparison import TUNED, Comparison, Row, Side, compare, pool_folds
from rqa_console.reports.scores.methods import seed_groups
from rqa_console.reports.scores.verdict import Verdict
from rqa_console.reports.settings import Settings, differing, field_among, settings_of, shown
from rqa_console.workspace.answers import Graded
from rqa_console.workspace.views import Run


def score_columns() -> list[Column]:
    figures = [Column(title, SCORE) for title in ("F1", "F1 sd", "EM", "EM sd")]
    return [Column("Seeds", "d"), *figures, Column("Tuned"), Column(WARNINGS_COLUMN, wraps=True), *half_columns()]


def score_cells(row: Row | None, seeded: bool) -> list[Cell]:
    if row is None:
        return [None] * len(score_columns())
    return [
        len(row.side.runs) if seeded else None,
        row.f1,
        row.f1_sd,
        row.em,
        row.em_sd,
        TUNED if row.tuned else None,
        warning_kinds(row.runs),
        *half_cells(row.halves),
    ]


def difference_columns(group: str = "") -> list[Column]:
    figures = [Column(title, SIGNED, group=group) for title in ("ΔF1", "95% low", "95% high")]
    return [*figures, Column("p", P_VALUE, group=group), Column(VERDICT_COLUMN, group=group)]


def difference_cells(row: Row | None) -> list[Cell]:
    if row is None or row.difference is None or row.p_holm is None:
        return [None, None, None, None, row.verdict if row else None]
    return [*row.difference[:3], row.p_holm, row.verdict]


@dataclass(frozen=True, repr=False)
class RunComparison(Shown):
    comparison: Comparison
    settings: Sequence[Settings]
    """Those of each row."""
    remarks: Sequence[str] = ()

    @classmethod
    def of(cls, runs: Sequence[Graded], ancestors: Mapping[int, Run], group_seeds: bool) -> "RunComparison":
        if not group_seeds:
            settings = [settings_of(graded.run, ancestors) for graded in runs]
            return cls(compare([Side(f"run {graded.run.id}", [graded]) for graded in runs]), settings)
        shared, seeds = zip(*seed_groups(runs, ancestors), strict=True)
        sides = [Side(f"run{'s' * (len(group) > 1)} {_ids(group)}", pool_folds(group)) for group in seeds]
        repeats = {graded.run.id for graded in runs} - {graded.run.id for group in seeds for graded in group}
        remark = f"Left out, because they repeat another run with its seed: {', '.join(map(str, sorted(repeats)))}."
        return cls(compare(sides), list(shared), [remark] if repeats else [])

    @property
    def notes(self) -> list[str]:
        return [*self.comparison.notes, *self.remarks]

    @property
    def labels(self) -> list[str]:
        """What a sentence calls each row."""
        return [f"{row.side.name} ({row.side.label})" for row in self.comparison.rows]

    def table(self, with_settings: bool = True) -> Table:
        rows, fields = self.comparison.rows, differing(self.settings) if with_settings else []
        datasets = list(rows[0].datasets) if len(rows[0].datasets) > 1 else []
        seeded = any(len(row.side.runs) > 1 for row in rows)
        columns = [
            *(Column("Run", "", group=None), Column("Name", wraps=True, group=None)),
            *(*score_columns(), *difference_columns()),
            *(Column(f"{name} {metric}", SCORE, group=f"data {name}") for name in datasets for metric in ("F1", "EM")),
            *(Column(name, wraps=True, group="settings") for name in fields),
        ]
        cells: list[list[Cell]] = [
            [
                *(_ids(row.side.runs), row.side.name, *score_cells(row, seeded), *difference_cells(row)),
                *(figure for name in datasets for figure in row.datasets[name]),
                *(shown(settings.get(name)) for name in fields),
            ]
            for row, settings in zip(rows, self.settings, strict=True)
        ]
        return Table("", columns, cells, self.notes).without_empty_columns()

    def pivot(self, down: str, across: str) -> Table:
        down, across = (field_among(name, self.settings) for name in (down, across))
        if down == across:
            raise InputError("A pivot takes two different settings.")
        cells: dict[tuple[Any, Any], list[tuple[Row, Settings]]] = {}
        for row, settings in zip(self.comparison.rows, self.settings, strict=True):
            cells.setdefault((settings.get(down), settings.get(across)), []).append((row, settings))
        downs, acrosses = (_in_order([key[axis] for key in cells]) for axis in (0, 1))
        figures = {key: _pooled([row for row, _ in members]) for key, members in cells.items()}
        measures = [(measure, value) for measure in ("F1", "F1 sd", "EM") for value in acrosses]
        columns = [Column(f"{name} ({across} {shown(value) or 'none'})", SCORE, group=name) for name, value in measures]
        rows: list[list[Cell]] = [
            [shown(first) or "none", *(figures.get((first, value), {}).get(name) for name, value in measures)]
            for first in downs
        ]
        runs = [run for row in self.comparison.rows for run in row.runs]
        notes = [*self.comparison.scope, *self.remarks, *warning_notes(runs)]
        if mixed := {name: None for members in cells.values() for name in differing([own for _, own in members])}:
            notes.append(f"A cell is the mean of runs that differ in: {', '.join(mixed)}.")
        if tuned := [row for row in self.comparison.rows if row.tuned]:
            share = "all" if len(tuned) == len(self.comparison.rows) else "some"
            notes.append(f"For {share} of these runs, weights or settings were chosen on these same questions.")
        return Table("", [Column(down, wraps=True, group=None), *columns], rows, notes).without_empty_columns()

    def _summary(self) -> str:
        return " ".join(Verdict.of(self.comparison, self.labels).sentences)

    def _records(self) -> Sequence[Record]:
        return [
            {n: v for n, v in row.items() if n != "settings"} | row["settings"] | {"name": row["name"]}
            for row in self.as_dict()["rows"]
        ]

    def _repr_html_(self) -> str:
        return replace(self.table(), title=self._summary())._repr_html_()

    def as_dict(self) -> dict[str, Any]:
        fields = differing(self.settings)
        rows = [
            {
                "run": row.side.runs[0].run.id,
                "name": row.side.runs[0].run.name,
                "runs": [graded.run.id for graded in row.side.runs],
                "split": row.splits[0],
                **{name: getattr(row, name) for name in ("f1", "em", "f1_sd", "em_sd", "tuned", "p_holm", "verdict")},
                **dict(zip(("delta_f1", "delta_f1_low", "delta_f1_high", "p"), row.difference or (), strict=True)),
                **row.halves,
                "warnings": row.warnings,
                "datasets": {name: {"f1": f1, "em": em} for name, (f1, em) in row.datasets.items()},
                "settings": {name: settings.get(name) for name in fields},
            }
            for row, settings in zip(self.comparison.rows, self.settings, strict=True)
        ]
        comparison = self.comparison
        counts = {"n": len(comparison.questions), "trained_on": comparison.trained_on}
        return {"rows": rows, "decoder": comparison.decoder, **counts, "notes": self.notes}


def _ids(runs: Sequence[Graded]) -> str:
    return " ".join(str(graded.run.id) for graded in runs)


def _in_order(values: Sequence[Any]) -> list[Any]:
    """Numbers ascend, after words, which keep their order."""
    return sorted(dict.fromkeys(values), key=lambda value: (1, value) if isinstance(value, int | float) else (0, 0))


def _pooled(rows: Sequence[Row]) -> dict[str, float | None]:
    spread = stdev(row.f1 for row in rows) if len(rows) > 1 else rows[0].f1_sd
    return {"F1": fmean(row.f1 for row in rows), "F1 sd": spread, "EM": fmean(row.em for row in rows)}
