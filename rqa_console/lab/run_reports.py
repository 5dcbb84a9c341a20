"""Reports on runs: confidence thresholds, plots, score tables and answer sheets, and writing those to files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from rqa_console.lab.comparing import run_score_matrix
from rqa_console.lab.reading import RunRef, as_list
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.analysis.answer_sheet import AnswerSheet
    from rqa_console.lab import Lab
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.render.table import Table

_RISK_CURVE_NAMES = ("risk", "risk-coverage")


def calibrate(lab: "Lab", ref: RunRef, accuracy: float = 80, min_f1: float | None = None) -> dict[str, Any]:
    """Find the confidence above which `accuracy` percent of answers are right, and the best `no_answer_threshold`.

    Returns what `rqa calibrate --json` prints. An answer is right if it matches exactly or, given `min_f1`, has at
    least that F1. The thresholds are chosen on the val data, and checked on the test data or else by cross-validation.
    No model is loaded.
    """
    from rqa_console.analysis import calibration

    run = lab.run(ref)
    splits = run.scored_splits()  # The test split comes first, if there are two.
    held_out_answers = lab.answers(run, splits[0]) if len(splits) > 1 else ()
    tuning_answers = lab.answers(run, splits[-1])
    return calibration.calibrate(run, tuning_answers, held_out_answers, accuracy, min_f1)


def plot(lab: "Lab", *refs: RunRef, metrics: Sequence[str] = (), smoothing: float = 0.0) -> "Figure":
    """Plot runs' curves. Returns a figure, which shows as a picture in a notebook.

    `metrics` names logged metrics, such as "val_loss" or "lr", or "risk" for the risk-coverage curve. `smoothing` is
    the weight of a moving average, such as 0.9. `rqa_console.reports.figure_files.save_figure` writes the figure.
    """
    from rqa_console.reports.figure import Figure, curves_figure

    runs = lab.find(refs)
    names = as_list(metrics)
    logged_metrics = [name for name in names if name.lower() not in _RISK_CURVE_NAMES]
    wants_risk = len(logged_metrics) < len(names)
    if wants_risk and not logged_metrics:
        figure = Figure("", [])
    else:
        figure = curves_figure([(run, lab.curves(run)) for run in runs], logged_metrics, smoothing)
    if wants_risk:
        return _with_risk_panel(lab, figure, runs)
    return figure


def _with_risk_panel(lab: "Lab", figure: "Figure", runs: Sequence[Run]) -> "Figure":
    """The figure with one more panel: each run's risk-coverage curve, on its test data if it has any."""
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.scores.calibration import risk_panel

    runs_with_answers = [(run, lab.answers(run, run.scored_splits()[0])) for run in runs]
    question_sets = {frozenset(answer.key for answer in answers) for _, answers in runs_with_answers}
    notes = list(figure.notes)
    if len(question_sets) > 1:
        notes.append("These runs answered different questions, so their risk-coverage curves are not comparable.")
    return Figure("", [*figure.panels, risk_panel(runs_with_answers)], notes)


def score_tables(lab: "Lab", run: Run) -> list["Table"]:
    """Tables of a run's scores, kinds of mistake, risk by coverage, and scores by slice. Empty ones are left out."""
    from rqa_console.analysis.slices import scores_by_slice
    from rqa_console.reports.runs import scores_table
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import breakdown_table, mistakes_table

    sheet = answer_sheet(lab, run)
    answers = [row.answers[0] for row in sheet.rows]  # A row has an answer for each run, and there is one run.
    matrix = run_score_matrix(lab, run, sheet.split)
    details = [
        mistakes_table(run, answers),
        risk_table(answers),
        breakdown_table(scores_by_slice(matrix), sheet.split, sheet.decoder),
    ]
    return [scores_table(run, on_screen=True), *(table for table in details if table.rows)]


def answer_sheet(lab: "Lab", *refs: RunRef, split: str | None = None, decoder: str | None = None) -> "AnswerSheet":
    """The runs' answers side by side, for the questions that `compare` would use."""
    from rqa_console.analysis.answer_sheet import AnswerSheet

    runs = lab.find(refs)
    if len(runs) == 1:
        splits = runs[0].scored_splits(split, decoder)[:1]
    else:  # One run's val questions may be another's test questions, so each run has its own split.
        rows = lab.compare(*runs, split=split, decoder=decoder, group_seeds=False).comparison.rows
        splits = [row.splits[0] for row in rows]
    answers = [lab.answers(run, run_split, decoder) for run, run_split in zip(runs, splits, strict=True)]
    return AnswerSheet.of(runs, splits[0], runs[0].decoder_for(decoder), answers)


def export_path(lab: "Lab", typed: str | Path) -> Path:
    """The absolute path for a file name that the user typed, with `~` expanded."""
    return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 - Path.expanduser raises on an unknown user


def write_export(lab: "Lab", path: Path, tables: Sequence["Table"], figure: Callable[[], "Figure | None"]) -> Path:
    """Write the tables or the figure to `path`, whichever its suffix asks for, and return the path.

    `figure` draws the figure, and is called only if the suffix is not that of a table format.
    """
    from rqa_console.reports.render import exports

    table_format = exports.KINDS.get(path.suffix[1:].lower())
    if table_format:
        exports.save_tables(tables, lambda: [table.as_dict() for table in tables], table_format, path)
        return path

    from rqa_console.reports.figure_files import save_figure

    drawing = figure()
    if drawing and path.suffix.lower() in exports.FIGURE_SUFFIXES:
        save_figure(drawing, path)
        return path
    suffixes = list(exports.SUFFIXES.values())
    if drawing:
        suffixes.extend(exports.FIGURE_SUFFIXES)
    raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(suffixes)}.")
