"""Comparing runs, and looking into one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.runs import RunRef, Runs
from rqa_console.workspace.views import Graded, Run

if TYPE_CHECKING:
    from rqa_console.reports.comparison_tables import RunComparison
    from rqa_console.reports.diff import Diff
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.table import Table


class Reports(Runs):
    def compare(
        self, *refs: RunRef, split: str | None = None, decoder: str | None = None, group_seeds: bool = False
    ) -> "RunComparison":
        """Each run against the first, on the questions that all of them scored."""
        from rqa_console.reports.comparison_tables import RunComparison

        if not refs:
            raise InputError("Name the runs to compare.")
        runs, everything = self.find(refs), self._by_id()
        return RunComparison.of(self._graded(runs, everything, split, decoder), everything, group_seeds)

    def diff(self, first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
        from rqa_console.reports.diff import Diff

        pair = self.compare(first, second, split=split, decoder=decoder)
        rows, decoder = pair.comparison.rows, pair.comparison.decoder
        return Diff.of(pair, *(self.answers(row.side.runs[0].run, row.splits[0], decoder) for row in rows))

    def plot(self, *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
        """`rqa_console.reports.figure_files.save_figure` writes it to a file."""
        from rqa_console.reports.figure import curves_figure

        return curves_figure([(run, self.curves(run)) for run in self.find(refs)], metrics, smoothing)

    def export(self, path: str | Path, tables: Sequence["Table"], figure: "Figure | None" = None) -> Path:
        """Write the tables or the figure, by the file's suffix."""
        from rqa_console.reports import exports, figure_files

        path = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on an unknown user
        if kind := exports.KINDS.get(path.suffix[1:].lower()):
            exports.save_tables(tables, lambda: [table.as_dict() for table in tables], kind, path)
        elif figure and path.suffix.lower() in figure_files.SUFFIXES:
            figure_files.save_figure(figure, path)
        else:
            suffixes = [*exports.SUFFIXES.values(), *(figure_files.SUFFIXES if figure else ())]
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(suffixes)}.")
        return path

    def _by_id(self) -> dict[int, Run]:
        return {run.id: run for run in self.runs()}

    def _graded(
        self,
        runs: Sequence[Run],
        everything: Mapping[int, Run],
        split: str | None,
        decoder: str | None,
        winners: Mapping[int, Sequence[int]] | None = None,
    ) -> list[Graded]:
        from rqa_console.jobs.grading import graded_runs

        return self._index.read(lambda store: graded_runs(store, runs, everything, split, decoder, winners))
