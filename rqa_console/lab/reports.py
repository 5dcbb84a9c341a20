"""Comparing runs, and looking into one."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.runs import RunRef, Runs
from rqa_console.workspace.views import Graded, Run

if TYPE_CHECKING:
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.render.table import Table
    from rqa_console.reports.scores.answer_sheet import AnswerSheet
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff


class Reports(Runs):
    def compare(
        self, *refs: RunRef, split: str | None = None, decoder: str | None = None, group_seeds: bool = False
    ) -> "RunComparison":
        """Each run against the first, on the questions that all of them scored."""
        from rqa_console.reports.scores.comparison_tables import RunComparison

        if not refs:
            raise InputError("Name the runs to compare.")
        runs, everything = self.find(refs), self._by_id()
        return RunComparison.of(self._graded(runs, everything, split, decoder), everything, group_seeds)

    def diff(self, first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
        from rqa_console.reports.scores.diff import Diff

        pair = self.compare(first, second, split=split, decoder=decoder)
        rows, decoder = pair.comparison.rows, pair.comparison.decoder
        return Diff.of(pair, *(self.answers(row.side.runs[0].run, row.splits[0], decoder) for row in rows))

    def plot(self, *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
        """`rqa_console.reports.figure_files.save_figure` writes it to a file."""
        from rqa_console.reports.figure import curves_figure

        return curves_figure([(run, self.curves(run)) for run in self.find(refs)], metrics, smoothing)

    def score_tables(self, run: Run) -> list["Table"]:
        """Its scores, and their breakdown."""
        from rqa_console.reports.runs import scores_table
        from rqa_console.reports.scores.breakdown import breakdown, breakdown_table

        sheet = self.answer_sheet(run)
        slices = breakdown([row.answers[0] for row in sheet.rows])
        return [scores_table(run), breakdown_table(slices, sheet.split, sheet.decoder)]

    def answer_sheet(self, *refs: RunRef, split: str | None = None, decoder: str | None = None) -> "AnswerSheet":
        """The runs' answers to the questions that `compare` would use."""
        from rqa_console.reports.scores.answer_sheet import AnswerSheet
        from rqa_console.store.grading import scored_splits

        runs = self.find(refs)
        if len(runs) == 1:
            decoder = decoder or runs[0].spec["decoder"]
            splits = scored_splits(runs[0], split, decoder)[:1]
        else:
            comparison = self.compare(*runs, split=split, decoder=decoder).comparison
            decoder, splits = comparison.decoder, [row.splits[0] for row in comparison.rows]
        answers = [self.answers(run, own, decoder) for run, own in zip(runs, splits, strict=True)]
        return AnswerSheet.of(runs, splits[0], decoder, answers)

    def export_path(self, typed: str | Path) -> Path:
        return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 - Path.expanduser raises on an unknown user

    def export(self, path: Path, tables: Sequence["Table"], figure: Callable[[], "Figure | None"]) -> Path:
        """Write the tables or the figure, by the file's suffix."""
        from rqa_console.reports.render import exports

        if kind := exports.KINDS.get(path.suffix[1:].lower()):
            exports.save_tables(tables, lambda: [table.as_dict() for table in tables], kind, path)
            return path
        from rqa_console.reports.figure_files import SUFFIXES, save_figure

        drawn = figure()
        if not drawn or path.suffix.lower() not in SUFFIXES:
            suffixes = [*exports.SUFFIXES.values(), *(SUFFIXES if drawn else ())]
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(suffixes)}.")
        save_figure(drawn, path)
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
        from rqa_console.store.grading import graded_runs

        return self._index.read(lambda store: graded_runs(store, runs, everything, split, decoder, winners))
