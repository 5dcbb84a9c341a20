"""Showing a cascade as a table, a figure or JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine.display import Record, Shown
from rqa_console.analysis.cascade import FOLDS, Cascade
from rqa_console.reports.figure import Figure, Panel, Series
from rqa_console.reports.render.table import SCORE, SIGNED, Column, Table
from rqa_console.reports.scores.notes import scope_notes
from rqa_console.workspace.costs import Cost

_COLUMNS = [
    Column("System", wraps=True, group=None, key="system"),
    Column("Sent %", ".1f", key="share_sent"),
    Column("F1", SCORE, key="f1"),
    Column("s/question", ".3f", key="seconds", group="cost"),
    Column("Price/1,000", ".4f", key="money_per_thousand", group="cost"),
    Column("ΔF1", SIGNED, key="delta"),
    Column("95% low", SIGNED, key="delta_low"),
    Column("95% high", SIGNED, key="delta_high"),
]


@dataclass(frozen=True, repr=False)
class CascadeReport(Shown):
    """What `rqa compare --cascade` shows."""

    cascade: Cascade

    @property
    def _names(self) -> list[str]:
        """What to call the small model and the large one."""
        return [f"{method.name} ({method.label})" for method in self.cascade.matrix.methods]

    def table(self) -> Table:
        """Each model alone, and the cascade that matches the large one, as chosen and on held-out questions."""
        cascade = self.cascade
        small, large = self._names
        small_cost, large_cost = cascade.model_costs
        match_cost = cascade.cost_at(cascade.match.share_sent)
        rows = [
            {"system": f"{small} alone", **cascade.points[0]._asdict(), **_cost_cells(small_cost)},
            {"system": f"{large} alone", **cascade.points[-1]._asdict(), **_cost_cells(large_cost)},
            {"system": "cascade, as chosen", **cascade.match._asdict(), **_cost_cells(match_cost)},
        ]
        held_out = self._held_out_keys()
        if held_out:
            held_out_cost = cascade.cost_at(held_out["share_sent"])
            rows.append({"system": "cascade, held out", **held_out, **_cost_cells(held_out_cost)})
        notes = [self._summary(), self._describe_check(), *scope_notes(cascade.matrix)]
        if cascade.matrix.is_tuned(0) or cascade.matrix.is_tuned(1):
            notes.append("These questions were used to select a model, so its scores are optimistic.")
        return Table.of("", _COLUMNS, rows, notes).without_empty_columns()

    def figure(self) -> Figure:
        """F1 by the share of questions passed on, beside what a random choice of them would give."""
        points = [(point.share_sent, point.f1) for point in self.cascade.points]
        small, large = self._names
        series = [Series("least confident first", points), Series("at random", [points[0], points[-1]])]
        panel = Panel("% of questions passed on", "F1", series, levels={f"{large} alone": points[-1][1]})
        return Figure(f"{small} passes questions on to {large}", [panel])

    def as_dict(self) -> dict[str, Any]:
        """The output of `rqa compare --cascade --json`."""
        cascade = self.cascade
        small, large = ([run.id for run in method.runs] for method in cascade.matrix.methods)
        return {
            "small": small,
            "large": large,
            "n": len(cascade.matrix.questions),
            "points": [point._asdict() for point in cascade.points],
            "match": cascade.match._asdict() | {"min_confidence": cascade.min_confidence},
            "held_out": self._held_out_keys(),
            "notes": list(self.table().notes),
        }

    def _held_out_keys(self) -> dict[str, float] | None:
        held_out = self.cascade.held_out
        if held_out is None:
            return None
        delta, low, high, _ = held_out.difference
        return {
            "share_sent": held_out.share_sent,
            "f1": held_out.f1,
            "delta": delta,
            "delta_low": low,
            "delta_high": high,
        }

    def _summary(self) -> str:
        cascade = self.cascade
        small, large = self._names
        if not cascade.match.share_sent:
            return f"{small} is at least as good as {large} without passing any question on."
        if cascade.min_confidence is None:
            return f"No cascade matches {large} short of passing every question on."
        return (
            f"Passing on the {cascade.match.share_sent:.0f}% of questions with a confidence below "
            f"{cascade.min_confidence:.4g} matches {large}."
        )

    def _describe_check(self) -> str:
        clusters = self.cascade.matrix.clusters
        held_out = self.cascade.held_out
        if held_out is None:
            return f"That is not checked on held-out questions, since there are {clusters.shortage}."
        method = f"Held out: the threshold for each of {FOLDS} folds of {clusters.noun}s was chosen on the others."
        if held_out.share_sent == 100:
            return f"{method} Each passes every question on."
        if held_out.difference.high < 0:
            return f"{method} The cascade then falls short of the large model."
        if held_out.difference.low < 0:
            return f"{method} The cascade may then be up to {-held_out.difference.low:.1f} F1 below the large model."
        return f"{method} The cascade is then no worse than the large model."

    def _records(self) -> Sequence[Record]:
        return [point._asdict() for point in self.cascade.points]

    def _repr_html_(self) -> str:
        return f'{self.table()._repr_html_()}<img src="{self.figure().as_uri()}">'


def _cost_cells(cost: Cost) -> dict[str, float | None]:
    return {"seconds": cost.seconds, "money_per_thousand": None if cost.money is None else 1000 * cost.money}
