"""Tables and a plot of selective answering: the accuracy that a run reaches if it answers only when confident."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import InputError
from rqa_console.analysis.calibration import FOLDS, MIN_ANSWERED, require_confidence, risk_coverage
from rqa_console.reports.figure_panels import Panel, Points
from rqa_console.reports.method_curves import PlottedMethod, mean_series
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

_MOST_POINTS_DRAWN = 500
_COVERAGES_SHOWN = (0.1, 0.25, 0.5, 0.75, 1)
_SCORED_ON_COLUMNS = [Column("Scored", key="place"), Column("Questions", COUNT, key="n")]
_USAGE = "To apply it, give `rqa predict`, `ask` or `export`: {flags}"


def risk_table(answers: Sequence[Answer]) -> Table:
    """A few points of the risk-coverage curve: the EM of the answers above each confidence threshold."""
    curve = risk_coverage(answers)
    points = []
    if curve:
        points = [curve[math.ceil(share * len(curve)) - 1] for share in _COVERAGES_SHOWN]
    columns = [
        Column("Confidence from", ".3f", key="min_confidence"),
        Column("Coverage %", ".1f", key="coverage"),
        Column("EM of those", SCORE, key="accuracy"),
    ]
    return Table.of("Risk and coverage", columns, [point._asdict() for point in dict.fromkeys(points)])


def risk_panel(methods: Sequence[PlottedMethod], answers_by_id: Mapping[int, Sequence[Answer]]) -> Panel:
    """A plot with each method's risk-coverage curve: its error rate as it answers more and more of the questions."""
    series = []
    for method in methods:
        points_by_seed = [_risk_points(run, answers_by_id[run.id]) for run in method.runs]
        series.append(mean_series(method.label, method.colour, points_by_seed))
    if not any(line.points for line in series):
        raise InputError("There is nothing to plot: no question got an answer.")
    return Panel("coverage, % of questions answered", "risk, % of those that are wrong", series)


def _risk_points(run: Run, answers: Sequence[Answer]) -> Points:
    """The (coverage, risk) points of one run, thinned for drawing."""
    require_confidence(run, answers)
    curve = [(point.coverage, 100 - point.accuracy) for point in risk_coverage(answers)]
    stride = max(1, len(curve) // _MOST_POINTS_DRAWN)
    return curve[::-stride][::-1]  # Thinning from the end keeps the point of highest coverage.


def calibration_tables(run: Run, calibration: dict[str, Any]) -> list[Table]:
    """The tables for what `calibrate` returned: the confidence threshold and, if there is one, the no-answer threshold.

    Each has one row for the questions that the threshold was chosen on, and one for held-out questions.
    """
    held_out = calibration["held_out"]
    held_out_place = "on test" if held_out["method"] == "test" else f"in {FOLDS} folds"
    rows = [calibration | {"place": "where it was chosen"}, held_out | {"place": held_out_place}]
    if "span_threshold" in calibration:
        return [_span_threshold_table(run, calibration, rows)]
    if calibration["min_confidence"] is None:
        tables = [Table(_why_no_threshold(calibration), [], [])]  # A table with no rows shows as its title alone.
    else:
        tables = [_confidence_table(run, calibration, rows)]
    if calibration["no_answer_threshold"] is not None:
        tables.append(_no_answer_table(run, calibration, rows))
    return tables


def _span_threshold_table(run: Run, calibration: dict[str, Any], rows: Sequence[dict[str, Any]]) -> Table:
    """The precision and recall of the spans that reach the chosen threshold or, if there is none, only a title."""
    target = calibration["target"]
    wanted = calibration["wanted"]
    threshold = calibration["span_threshold"]
    if threshold is None:
        title = f"{wanted:g}% {target} cannot be promised. The best threshold gives {calibration['highest']:.1f}%"
        title += ", but on too few spans to rule out luck." if calibration["highest"] >= wanted else "."
        if calibration["min_f1"] is None:
            title += " If the spans are long, --min-f1 50 counts close ones as right."
        return Table(title, [], [])

    columns = [
        *_SCORED_ON_COLUMNS,
        Column("Precision %", ".1f", key="precision"),
        Column("Recall %", ".1f", key="recall"),
        Column("Span F1", SCORE, key="f1"),
    ]
    notes = ["The threshold has the best span F1."]
    if wanted is not None:
        notes = [f"At this threshold, the {target}'s 95% interval lies above {wanted:g}%, for data like this."]
        held_out_value = calibration["held_out"][target]
        if held_out_value is not None and held_out_value < wanted:
            notes.append(f"On held-out questions, the {target} falls short of {wanted:g}%.")
    if run.recipe != "score":
        notes.append(_USAGE.format(flags=f"--set span_threshold={threshold!r}"))
    return Table.of(f"{run.title}: spans from a confidence of {threshold:g}", columns, rows, notes)


def _why_no_threshold(calibration: dict[str, Any]) -> str:
    """Sentences that say why no confidence threshold gives the wanted accuracy."""
    wanted = calibration["wanted_accuracy"]
    highest = calibration["highest_accuracy"]
    if highest is None:
        reason = f"The run gave fewer than {MIN_ANSWERED} answers."
    elif highest >= wanted:
        reason = f"The best threshold gives {highest:.1f}%, but on too few questions to rule out luck."
    else:
        reason = f"The best threshold gives {highest:.1f}%."
    if calibration["min_f1"] is None:
        reason += " If the answers are long, --min-f1 50 counts close ones as right."
    return f"{wanted:g}% accuracy cannot be promised. {reason}"


def _confidence_table(run: Run, calibration: dict[str, Any], rows: Sequence[dict[str, Any]]) -> Table:
    """The coverage and accuracy that the chosen confidence threshold gives."""
    wanted = calibration["wanted_accuracy"]
    threshold = calibration["min_confidence"]
    min_f1 = calibration["min_f1"]
    columns = [
        *_SCORED_ON_COLUMNS,
        Column("Coverage %", ".1f", key="coverage"),
        Column("Accuracy %", ".1f", key="accuracy"),
        Column("95% low", ".1f", key="accuracy_low"),
        Column("95% high", ".1f", key="accuracy_high"),
    ]
    accuracy = "EM" if min_f1 is None else f"the share with an F1 of {min_f1:g} or more"
    notes = [
        f"Accuracy is {accuracy} among the questions that get an answer. The threshold is the lowest at which the "
        f"accuracy's 95% interval lies above {wanted:g}%. It holds only for data like this."
    ]
    held_out_high = calibration["held_out"]["accuracy_high"]
    if held_out_high is not None and held_out_high < wanted:
        notes.append(f"On held-out questions, the accuracy falls short of {wanted:g}%.")
    if run.recipe != "score":  # A scored file of predictions has no model to apply the threshold to.
        notes.append(_USAGE.format(flags=f"--min-confidence {threshold!r}"))
    return Table.of(f"{run.title}: answers from a confidence of {threshold:.3f}", columns, rows, notes)


def _no_answer_table(run: Run, calibration: dict[str, Any], rows: Sequence[dict[str, Any]]) -> Table:
    """The F1 without and with the best threshold for answering "no answer"."""
    threshold = calibration["no_answer_threshold"]
    columns = [
        *_SCORED_ON_COLUMNS,
        Column("F1 as it is", SCORE, key="f1_before"),
        Column("F1 with it", SCORE, key="f1"),
    ]
    flags = f"--set no_answer_threshold={threshold!r}"
    if run.spec["no_answer"] != "on":  # Without this, the threshold would have no effect.
        flags = f"--set no_answer=on {flags}"
    notes = [
        f"Never answering would score {calibration['never_f1']:.2f} on the questions used to choose the threshold.",
        _USAGE.format(flags=flags),
    ]
    if calibration["min_confidence"] is not None:
        notes.append("This threshold changes the confidences, so use either it or --min-confidence, and not both.")
    return Table.of(f"The best no_answer_threshold is {threshold:.4g}", columns, rows, notes)
