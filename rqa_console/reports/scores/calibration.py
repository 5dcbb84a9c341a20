"""Tables and a plot of what answering only when sure would give."""

import math
from collections.abc import Sequence
from typing import Any

from engine.errors import InputError
from rqa_console.analysis.calibration import FOLDS, MIN_ANSWERED, require_confidence, risk_coverage
from rqa_console.reports.figure import Panel, Series
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

_MOST_POINTS_DRAWN = 500
_PLACE_COLUMNS = [Column("Scored", key="place"), Column("Questions", COUNT, key="n")]


def risk_table(answers: Sequence[Answer]) -> Table:
    curve = risk_coverage(answers)
    points = dict.fromkeys(curve[math.ceil(share * len(curve)) - 1] for share in (0.1, 0.25, 0.5, 0.75, 1) if curve)
    columns = [
        Column("Confidence from", ".3f", key="min_confidence"),
        Column("Coverage %", ".1f", key="coverage"),
        Column("EM of those", SCORE, key="accuracy"),
    ]
    return Table.of("Risk and coverage", columns, [point._asdict() for point in points])


def risk_panel(runs: Sequence[tuple[Run, Sequence[Answer]]]) -> Panel:
    series = []
    for run, answers in runs:
        require_confidence(run, answers)
        curve = [(point.coverage, 100 - point.accuracy) for point in risk_coverage(answers)]
        stride = max(1, len(curve) // _MOST_POINTS_DRAWN)
        series.append(Series(f"{run.id} {run.name}", curve[::-stride][::-1]))
    if not any(line.points for line in series):
        raise InputError("There is nothing to plot: no question got an answer.")
    return Panel("coverage, % of questions answered", "risk, % of those that are wrong", series)


def calibration_tables(run: Run, found: dict[str, Any]) -> list[Table]:
    """From what `calibrate` returns. A table with no rows is a sentence, in its title."""
    held = found["held_out"]
    held_place = "on test" if held["method"] == "test" else f"in {FOLDS} folds"
    places = [found | {"place": "where it was chosen"}, held | {"place": held_place}]
    tables = [_confidence_table(run, found, places)]
    if found["no_answer_threshold"] is not None:
        tables.append(_no_answer_table(run, found, places))
    return tables


def _confidence_table(run: Run, found: dict[str, Any], places: Sequence[dict[str, Any]]) -> Table:
    wanted, threshold, highest = found["wanted_accuracy"], found["min_confidence"], found["highest_accuracy"]
    if threshold is None:
        if highest is None:
            why = f"It gave fewer than {MIN_ANSWERED} answers."
        elif highest >= wanted:
            why = f"The most is {highest:.1f}%, on too few questions to rule out luck."
        else:
            why = f"The most is {highest:.1f}%."
        if found["min_f1"] is None:
            why += " Where answers are long, --min-f1 50 counts close ones as right."
        return Table(f"{wanted:g}% accuracy cannot be promised. {why}", [], [])

    columns = [
        *_PLACE_COLUMNS,
        Column("Coverage %", ".1f", key="coverage"),
        Column("Accuracy %", ".1f", key="accuracy"),
        Column("95% low", ".1f", key="accuracy_low"),
        Column("95% high", ".1f", key="accuracy_high"),
    ]
    right = "EM" if found["min_f1"] is None else f"the share with an F1 of {found['min_f1']:g} or more"
    notes = [
        f"Accuracy is {right} among the questions that get an answer. The threshold is the lowest at which its 95% "
        f"interval lies above {wanted:g}%, and holds only for such data."
    ]
    highest_held = found["held_out"]["accuracy_high"]
    if highest_held is not None and highest_held < wanted:
        notes.append(f"On other questions it falls short of {wanted:g}%.")
    if run.recipe != "score":
        notes.append(f"`rqa predict`, `ask` and `export` take: --min-confidence {threshold!r}")
    return Table.of(f"{run.title}: answers from a confidence of {threshold:.3f}", columns, places, notes)


def _no_answer_table(run: Run, found: dict[str, Any], places: Sequence[dict[str, Any]]) -> Table:
    threshold = found["no_answer_threshold"]
    columns = [*_PLACE_COLUMNS, Column("F1 as it is", SCORE, key="f1_before"), Column("F1 with it", SCORE, key="f1")]
    flags = f"--set no_answer_threshold={threshold!r}"
    if run.spec["no_answer"] != "on":  # The threshold would else have no effect.
        flags = f"--set no_answer=on {flags}"
    usage = f"`rqa predict`, `ask` and `export` take: {flags}"
    notes = [f"Never answering would score {found['never_f1']:.2f} where it was chosen.", usage]
    if found["min_confidence"] is not None:
        notes.append("It changes confidences, so use one threshold or the other.")
    return Table.of(f"The best no_answer_threshold is {threshold:.4g}", columns, places, notes)
