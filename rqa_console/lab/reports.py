"""Comparing runs, and looking into one."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.reading import RunRef, several
from rqa_console.workspace.answers import Graded, keyed
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.render.table import Table
    from rqa_console.reports.scores.answer_sheet import AnswerSheet
    from rqa_console.reports.scores.by_dataset import DatasetTable
    from rqa_console.reports.scores.comparison import Row
    from rqa_console.reports.scores.comparison_tables import RunComparison
    from rqa_console.reports.scores.diff import Diff
    from rqa_console.reports.scores.why import Answered, Reason


def compare(
    lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None, group_seeds: bool = False
) -> "RunComparison":
    """Each run against the first, on the questions that all of them scored."""
    from rqa_console.reports.scores.comparison_tables import RunComparison

    if not refs:
        raise InputError("Name the runs to compare.")
    runs, everything = lab.find(refs), runs_by_id(lab)
    return RunComparison.of(graded(lab, runs, everything, split, decoder), everything, group_seeds)


def compare_by_dataset(
    lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None
) -> "DatasetTable":
    """A row for each method and a column for each data set. Runs that differ only in data and seed are one method."""
    from rqa_console.reports.scores.by_dataset import DatasetTable
    from rqa_console.reports.scores.methods import methods_among

    if not refs:
        raise InputError("Name the runs to compare.")
    runs, everything = lab.find(refs), runs_by_id(lab)
    return DatasetTable.of(methods_among(graded(lab, runs, everything, split, decoder), everything), reference=0)


def diff(lab: "Lab", first: RunRef, second: RunRef, *, split: str | None = None, decoder: str | None = None) -> "Diff":
    from rqa_console.reports.scores.diff import Diff

    pair = lab.compare(first, second, split=split, decoder=decoder)
    rows, decoder = pair.comparison.rows, pair.comparison.decoder
    return Diff.of(pair, *(lab.answers(row.side.runs[0].run, row.splits[0], decoder) for row in rows))


def why(lab: "Lab", compared: "RunComparison", row: int = 1, columns: Sequence[str] = ()) -> list["Reason"]:
    """The kinds of mistake and the slices that account for a row's difference from the first."""
    from rqa_console.reports.scores.why import reasons

    comparison = compared.comparison

    def answered(side: "Row") -> "list[Answered]":
        found: list[Answered] = []
        for graded, split in zip(side.side.runs, side.splits, strict=True):
            runs = (graded.run, *graded.other_folds)
            own = keyed((a.key, a) for run in runs for a in lab.answers(run, split, comparison.decoder))
            found.append((graded.run, [own[key] for key in comparison.questions]))
        return found

    return reasons(answered(comparison.rows[0]), answered(comparison.rows[row]), several(columns))


def calibrate(lab: "Lab", ref: RunRef, accuracy: float = 80) -> dict[str, Any]:
    """The confidence that gives this EM among the answers, and the best `no_answer_threshold`. It loads no model."""
    from rqa_console.reports.scores.calibration import calibrate

    run = lab.run(ref)
    *test, chosen_on = (lab.answers(run, split) for split in run.scored_splits(None, run.spec["decoder"]))
    return calibrate(run, chosen_on, test[0] if test else (), accuracy)


def plot(lab: "Lab", *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
    """`rqa_console.reports.figure_files.save_figure` writes it to a file."""
    from rqa_console.reports.figure import Figure, curves_figure

    runs, by_step = lab.find(refs), [name for name in several(metrics) if name.lower() not in ("risk", "risk-coverage")]
    if len(by_step) == len(several(metrics)):
        return curves_figure([(run, lab.curves(run)) for run in runs], by_step, smoothing)
    from rqa_console.reports.scores.calibration import risk_panel

    figure = lab.plot(*runs, metrics=by_step, smoothing=smoothing) if by_step else Figure("", [])
    answers = [(run, lab.answers(run, run.scored_splits(None, run.spec["decoder"])[0])) for run in runs]
    differ = len({frozenset(answer.key for answer in own) for _, own in answers}) > 1
    notes = [*figure.notes, *["These runs answered different questions, so their risks are not comparable."] * differ]
    return Figure("", [*figure.panels, risk_panel(answers)], notes)


def score_tables(lab: "Lab", run: Run) -> list["Table"]:
    """Its scores, and their breakdown."""
    from rqa_console.reports.runs import scores_table
    from rqa_console.reports.scores.breakdown import breakdown, breakdown_table
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import mistakes_table

    sheet = lab.answer_sheet(run)
    answers = [row.answers[0] for row in sheet.rows]
    more = [
        mistakes_table(run, answers),
        risk_table(answers),
        breakdown_table(breakdown(answers), sheet.split, sheet.decoder),
    ]
    return [scores_table(run, on_screen=True), *(table for table in more if table.rows)]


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
    from rqa_console.reports.figure_files import save_figure

    drawn = figure()
    if not drawn or path.suffix.lower() not in exports.FIGURE_SUFFIXES:
        suffixes = [*exports.SUFFIXES.values(), *(exports.FIGURE_SUFFIXES if drawn else ())]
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
