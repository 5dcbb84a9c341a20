"""Comparing runs, and looking into one."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.views import Graded, Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.render.table import Table
    from rqa_console.reports.scores.answer_sheet import AnswerSheet
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff


def compare(
    lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None, group_seeds: bool = False
) -> "RunComparison":
    """Each run against the first, on the questions that all of them scored."""
    from rqa_console.reports.scores.comparison_tables import RunComparison

    if not refs:
        raise InputError("Name the runs to compare.")
    runs, everything = lab.find(refs), runs_by_id(lab)
    return RunComparison.of(graded(lab, runs, everything, split, decoder), everything, group_seeds)


def diff(lab: "Lab", first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
    from rqa_console.reports.scores.diff import Diff

    pair = lab.compare(first, second, split=split, decoder=decoder)
    rows, decoder = pair.comparison.rows, pair.comparison.decoder
    return Diff.of(pair, *(lab.answers(row.side.runs[0].run, row.splits[0], decoder) for row in rows))


def plot(lab: "Lab", *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
    """`rqa_console.reports.figure_files.save_figure` writes it to a file."""
    from rqa_console.reports.figure import curves_figure

    return curves_figure([(run, lab.curves(run)) for run in lab.find(refs)], metrics, smoothing)


def score_tables(lab: "Lab", run: Run) -> list["Table"]:
    """Its scores, and their breakdown."""
    from rqa_console.reports.runs import scores_table
    from rqa_console.reports.scores.breakdown import breakdown, breakdown_table

    sheet = lab.answer_sheet(run)
    slices = breakdown([row.answers[0] for row in sheet.rows])
    return [scores_table(run), breakdown_table(slices, sheet.split, sheet.decoder)]


def answer_sheet(lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None) -> "AnswerSheet":
    """The runs' answers to the questions that `compare` would use."""
    from rqa_console.reports.scores.answer_sheet import AnswerSheet

    runs = lab.find(refs)
    if len(runs) == 1:
        decoder = decoder or runs[0].spec["decoder"]
        splits = runs[0].scored_splits(split, decoder)[:1]
    else:
        comparison = lab.compare(*runs, split=split, decoder=decoder).comparison
        decoder, splits = comparison.decoder, [row.splits[0] for row in comparison.rows]
    answers = [lab.answers(run, own, decoder) for run, own in zip(runs, splits, strict=True)]
    return AnswerSheet.of(runs, splits[0], decoder, answers)


def export_path(lab: "Lab", typed: str | Path) -> Path:
    return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 - Path.expanduser raises on an unknown user


def export(lab: "Lab", path: Path, tables: Sequence["Table"], figure: Callable[[], "Figure | None"]) -> Path:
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


def runs_by_id(lab: "Lab") -> dict[int, Run]:
    return {run.id: run for run in lab.runs()}


def graded(
    lab: "Lab",
    runs: Sequence[Run],
    everything: Mapping[int, Run],
    split: str | None,
    decoder: str | None,
    winners: Mapping[int, Sequence[int]] | None = None,
) -> list[Graded]:
    from rqa_console.store.grading import graded_runs

    return lab.index.read(lambda store: graded_runs(store, runs, everything, split, decoder, winners))
