"""A grid of scores as the columns of a table, and as a figure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rqa_console.analysis.grids import Grid, GridCell, Place
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.reports.figure import NEVER, Bar, Bars, Figure, HeatMap
from rqa_console.reports.render.table import Cell, Column
from rqa_console.reports.scores.notes import INTERVALS_NOTE

SIGNS_NOTE = "* marks better or worse, ^ ahead or behind, and ? suspect."


@dataclass(frozen=True)
class GridView:
    """A grid with the words that go around it."""

    scores: Grid
    rows: Sequence[str]
    against: str
    """What the differences are from."""
    marks: Mapping[Place, str] = field(default_factory=dict)
    never: Mapping[str, float] = field(default_factory=dict)
    """By column, what never answering would score."""

    def table_columns(self) -> list[Column]:
        """Their items are the indices of the rows. For the eye, each column's parts are joined in one cell."""
        return [column for name in self.scores.columns for column in self._parts_of(name)]

    def figure(self, title: str, kind: str | None, notes: Sequence[str] = ()) -> Figure | None:
        """Bars of the scores and of their differences, or a heat map of the scores."""
        if not self.scores.cells:
            return None
        columns, metric = self.scores.columns, self.scores.metric.title
        lines = [[self.scores.cells.get((row, name)) for name in columns] for row in range(len(self.rows))]
        if kind == "heat":
            values = [[cell.value if cell else None for cell in line] for line in lines]
            return Figure(title, [HeatMap(metric, self.rows, columns, values)], notes)

        own = [[Bar(*cell.own[:3]) if cell else None for cell in line] for line in lines]
        labels = list(self.rows)
        if any(self.never.values()):
            levels = [self.never.get(name) for name in columns]
            own.append([Bar(level, level, level) if level else None for level in levels])
            labels.append(NEVER)
        findings = [[cell.finding if cell else None for cell in line] for line in lines]
        paired = [[Bar(*finding.difference[:3]) if finding else None for finding in line] for line in findings]
        panels = [
            Bars(metric, columns, labels, own),
            Bars(f"Δ{metric} from {self.against}", columns, self.rows, paired),
        ]
        return Figure(title, [panel for panel in panels if any(map(any, panel.bars))], [*notes, INTERVALS_NOTE])

    def _parts_of(self, name: str) -> list[Column]:
        def part(title: str, number_format: str | None, attached: str, cell: Callable[[GridCell], Cell]) -> Column:
            column = Column(f"{name} {title}", number_format, group=name, attached=attached, cell=cell)
            return column.of(lambda row: self.scores.cells.get((row, name)))

        def of_finding(cell: Callable[[JudgedDifference], Cell]) -> Callable[[GridCell], Cell]:
            return lambda own: cell(own.finding) if own.finding else None

        metric = self.scores.metric.title
        parts = [part(metric, ".1f", "", lambda cell: cell.value)]
        if metric != "EM":
            parts.append(part("EM", ".1f", " / {}", lambda cell: cell.em))
        return [
            *parts,
            Column(f"{name} mark", group=name, attached="{}", cell=lambda row: self.marks.get((row, name))),
            part(f"Δ{metric}", "+z.1f", "\n{}", of_finding(lambda finding: finding.difference.delta)),
            part("verdict", None, "{}", of_finding(lambda finding: finding.verdict)),
            part("95% low", "z.1f", " [{},", of_finding(lambda finding: finding.difference.low)),
            part("95% high", "z.1f", " {}]", of_finding(lambda finding: finding.difference.high)),
        ]
