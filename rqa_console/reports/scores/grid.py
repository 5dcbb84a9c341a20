"""Showing a grid of scores, such as methods by data sets, as a table's columns and as a figure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from rqa_console.analysis.grids import Grid, GridCell, Place
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, HeatMap
from rqa_console.reports.render.table import Cell, Column
from rqa_console.reports.scores.notes import INTERVALS_NOTE

T = TypeVar("T")

VERDICT_MARKS_NOTE = "* marks better or worse, ^ ahead or behind, and ? suspect."


def interval_bar(estimate: Difference) -> Bar:
    """A figure's bar for a score or a difference, with its interval."""
    return Bar(estimate.delta, estimate.low, estimate.high)


@dataclass(frozen=True)
class GridView:
    """A grid of scores, with the labels and marks that are needed to show it."""

    scores: Grid
    row_labels: Sequence[str]
    reference_label: str
    """What the differences are measured from."""
    marks: Mapping[Place, str] = field(default_factory=dict)
    """A footnote's symbol for some cells."""
    never_answering_f1: Mapping[str, float] = field(default_factory=dict)
    """What never answering would score, by column."""
    row_colours: Sequence[str] = ()
    """The colour of each row's bars. If it is empty, the rows take the palette's colours in turn."""

    def table_columns(self) -> list[Column]:
        """The table columns for all the grid's columns. Their items are the indices of the rows."""
        return [column for name in self.scores.columns for column in self._table_columns_for(name)]

    def figure(self, title: str, kind: str | None, notes: Sequence[str] = ()) -> Figure | None:
        """A heat map of the scores if `kind` is "heat", or else bars of the scores and of their differences."""
        if not self.scores.cells:
            return None
        if kind == "heat":
            values = self._map_cells(lambda cell: cell.value)
            heat_map = HeatMap(self.scores.metric.title, self.row_labels, self.scores.columns, values)
            return Figure(title, [heat_map], notes)

        panels = [self._score_bars(), self._difference_bars()]
        panels_with_bars = [panel for panel in panels if any(bar for series in panel.bars for bar in series)]
        return Figure(title, panels_with_bars, [*notes, INTERVALS_NOTE])

    def _score_bars(self) -> Bars:
        """A bar for each cell's score, and a series for never answering if that would score anything."""
        labels = list(self.row_labels)
        bars = self._map_cells(lambda cell: interval_bar(cell.mean))
        if any(self.never_answering_f1.values()):
            levels = [self.never_answering_f1.get(name) for name in self.scores.columns]
            bars.append([Bar(level, level, level) if level else None for level in levels])
            labels.append(NEVER)
        return Bars(self.scores.metric.title, self.scores.columns, labels, bars, series_colours=self.row_colours)

    def _difference_bars(self) -> Bars:
        """A bar for each cell's difference from the reference."""
        bars = self._map_cells(lambda cell: interval_bar(cell.finding.difference) if cell.finding else None)
        y_label = f"Δ{self.scores.metric.title} from {self.reference_label}"
        return Bars(y_label, self.scores.columns, self.row_labels, bars, series_colours=self.row_colours)

    def _map_cells(self, convert: Callable[[GridCell], T | None]) -> list[list[T | None]]:
        """Apply `convert` to every cell, by row and then by column. A gap in the grid gives None."""
        rows = []
        for row in range(len(self.row_labels)):
            cells = [self.scores.cells.get((row, name)) for name in self.scores.columns]
            rows.append([convert(cell) if cell else None for cell in cells])
        return rows

    def _table_columns_for(self, name: str) -> list[Column]:
        """The table columns for one of the grid's columns: its scores, its mark, and its difference and verdict.

        They stay separate in CSV and JSON. On screen, each is appended to the one before, which
        gives a cell such as "71.0 / 60.2" above "+2.1* [0.4, 3.8]". A mark is a footnote's symbol.
        """

        def column(title: str, number_format: str | None, template: str, cell: Callable[[GridCell], Cell]) -> Column:
            by_cell = Column(f"{name} {title}", number_format, group=name, append_to_left_as=template, cell=cell)
            return by_cell.of(lambda row: self.scores.cells.get((row, name)))

        def if_tested(cell: Callable[[JudgedDifference], Cell]) -> Callable[[GridCell], Cell]:
            return lambda grid_cell: cell(grid_cell.finding) if grid_cell.finding else None

        metric = self.scores.metric.title
        columns = [column(metric, ".1f", "", lambda cell: cell.value)]
        if metric != "EM":
            columns.append(column("EM", ".1f", " / {}", lambda cell: cell.em))
        columns += [
            Column(f"{name} mark", group=name, append_to_left_as="{}", cell=lambda row: self.marks.get((row, name))),
            column(f"Δ{metric}", "+z.1f", "\n{}", if_tested(lambda finding: finding.difference.delta)),
            column("verdict", None, "{}", if_tested(lambda finding: finding.verdict)),
            column("95% low", "z.1f", " [{},", if_tested(lambda finding: finding.difference.low)),
            column("95% high", "z.1f", " {}]", if_tested(lambda finding: finding.difference.high)),
        ]
        return columns
