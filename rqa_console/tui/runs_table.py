"""The live table of runs, newest first."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import DataTable

from rqa_console.reports.runs import steps, timing
from rqa_console.reports.terminal import STATUS_STYLES
from rqa_console.reports.text import one_line
from rqa_console.workspace.views import Run

_COLUMNS = ("Id", "Name", "Recipe", "Status", "Step", "F1", "EM", "Time")
_NUMERIC = ("Id", "Step", "F1", "EM", "Time")
_WIDTH_OF_OTHER_COLUMNS = 64


class RunsTable(DataTable[Text]):
    def __init__(self) -> None:
        super().__init__(cursor_type="row")
        self._shown: dict[int, list[Text]] = {}

    def on_mount(self) -> None:
        for title in _COLUMNS:
            self.add_column(Text(title, justify="right" if title in _NUMERIC else "left"), key=title)

    def show(self, runs: Sequence[Run]) -> None:
        rows = {run.id: self._cells(run) for run in reversed(runs)}
        if list(rows) != list(self._shown):
            self._refill(rows, runs)
        else:
            for run_id, cells in rows.items():
                for title, cell, before in zip(_COLUMNS, cells, self._shown[run_id], strict=True):
                    if cell != before:
                        self.update_cell(str(run_id), title, cell, update_width=True)
        self._shown = rows

    def _refill(self, rows: dict[int, list[Text]], runs: Sequence[Run]) -> None:
        """The cursor stays on its run. At first it goes to the one that is running."""
        running = next((run.id for run in runs if run.status == "running"), None)
        selected = list(self._shown)[self.cursor_row] if self._shown else running
        self.clear()
        for run_id, cells in rows.items():
            self.add_row(*cells, key=str(run_id))
        if selected in rows:
            self.move_cursor(row=self.get_row_index(str(selected)))

    def _cells(self, run: Run) -> list[Text]:
        name = Text(one_line(run.name))
        name.truncate(max(16, self.app.size.width - _WIDTH_OF_OTHER_COLUMNS), overflow="ellipsis")
        figures = [steps(run), *("" if score is None else f"{score:.2f}" for score in (run.f1, run.em)), timing(run)]
        return [
            Text(str(run.id), justify="right"),
            name,
            Text(run.recipe),
            Text(run.status, STATUS_STYLES[run.status]),
            *(Text(figure, justify="right") for figure in figures),
        ]
