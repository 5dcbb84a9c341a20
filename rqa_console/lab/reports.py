"""Looking into runs: thresholds, curves, answers and exports."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.reading import RunRef, several
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from rqa_console.analysis.answer_sheet import AnswerSheet
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.render.table import Table


def calibrate(lab: "Lab", ref: RunRef, accuracy: float = 80, min_f1: float | None = None) -> dict[str, Any]:
    """The confidence above which this share of the answers is right, and the best `no_answer_threshold`.

    An answer is right if it matches exactly or, given `min_f1`, has at least that F1. No model is loaded.
    """
    from rqa_console.analysis.calibration import calibrate

    run = lab.run(ref)
    *test, chosen_on = (lab.answers(run, split) for split in run.scored_splits())
    return calibrate(run, chosen_on, test[0] if test else (), accuracy, min_f1)


def plot(lab: "Lab", *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
    """`rqa_console.reports.figure_files.save_figure` writes it to a file."""
    from rqa_console.reports.figure import Figure, curves_figure

    runs, by_step = lab.find(refs), [name for name in several(metrics) if name.lower() not in ("risk", "risk-coverage")]
    if len(by_step) == len(several(metrics)):
        return curves_figure([(run, lab.curves(run)) for run in runs], by_step, smoothing)
    from rqa_console.reports.scores.calibration import risk_panel

    figure = lab.plot(*runs, metrics=by_step, smoothing=smoothing) if by_step else Figure("", [])
    answers = [(run, lab.answers(run, run.scored_splits()[0])) for run in runs]
    differ = len({frozenset(answer.key for answer in own) for _, own in answers}) > 1
    notes = [*figure.notes, *["These runs answered different questions, so their risks are not comparable."] * differ]
    return Figure("", [*figure.panels, risk_panel(answers)], notes)


def score_tables(lab: "Lab", run: Run) -> list["Table"]:
    """Its scores, and their breakdown."""
    from rqa_console.analysis.slices import breakdown
    from rqa_console.reports.runs import scores_table
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import breakdown_table, mistakes_table

    sheet = lab.answer_sheet(run)
    answers = [row.answers[0] for row in sheet.rows]
    more = [
        mistakes_table(run, answers),
        risk_table(answers),
        breakdown_table(breakdown(lab.matrix_of(run, sheet.split)), sheet.split, sheet.decoder),
    ]
    return [scores_table(run, on_screen=True), *(table for table in more if table.rows)]


def answer_sheet(lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None) -> "AnswerSheet":
    """The runs' answers to the questions that `compare` would use."""
    from rqa_console.analysis.answer_sheet import AnswerSheet

    runs = lab.find(refs)
    if len(runs) == 1:
        splits = runs[0].scored_splits(split, decoder)[:1]
    else:
        rows = lab.compare(*runs, split=split, decoder=decoder, group_seeds=False).comparison.rows
        splits = [row.splits[0] for row in rows]
    answers = [lab.answers(run, own, decoder) for run, own in zip(runs, splits, strict=True)]
    return AnswerSheet.of(runs, splits[0], runs[0].decoder_for(decoder), answers)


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
