"""Choosing thresholds from a run's stored scores, and seeing how they fare on other questions."""

import hashlib
import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

from engine.errors import InputError
from rqa_console.reports.figure import Panel, Series
from rqa_console.reports.render.table import COUNT, SCORE, Cell, Column, Table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

MIN_ANSWERED, FOLDS = 10, 5
_Z = 1.96


class Point(NamedTuple):
    """With no answer below `min_confidence`: the share of all questions that get one, and the EM of those."""

    min_confidence: float
    coverage: float
    accuracy: float
    answered: int


def require_confidence(run: Run, answers: Sequence[Answer]) -> None:
    if any(answer.confidence is None for answer in answers):
        raise InputError(
            f"{run.title} has no stored confidences. `rqa run eval --from {run.id} --val DATA` makes them."
        )


def risk_coverage(answers: Sequence[Answer]) -> list[Point]:
    """From the surest answer down. Where the run abstained, it gave no answer at any threshold."""
    given = sorted(((a.confidence, a.em) for a in answers if a.text and a.confidence is not None), reverse=True)
    counted = enumerate(zip(given, accumulate(em for _, em in given), strict=True), 1)
    # Of answers that tie, only the last gives a point, since no threshold can part them.
    return list({sure: Point(sure, 100 * n / len(answers), right / n, n) for n, ((sure, _), right) in counted}.values())


def risk_table(answers: Sequence[Answer]) -> Table:
    curve = risk_coverage(answers)
    points = dict.fromkeys(curve[math.ceil(share * len(curve)) - 1] for share in (0.1, 0.25, 0.5, 0.75, 1) if curve)
    columns = [Column("Confidence from", ".3f"), Column("Coverage %", ".1f"), Column("EM of those", SCORE)]
    return Table("Risk and coverage", columns, [point[:3] for point in points])


def risk_panel(runs: Sequence[tuple[Run, Sequence[Answer]]]) -> Panel:
    series = []
    for run, answers in runs:
        require_confidence(run, answers)
        curve = [(point.coverage, 100 - point.accuracy) for point in risk_coverage(answers)]
        series.append(Series(f"{run.id} {run.name}", curve[:: -max(1, len(curve) // 500)][::-1]))
    if not any(line.points for line in series):
        raise InputError("There is nothing to plot: no question got an answer.")
    return Panel("coverage, % of questions answered", "risk, % of those that are wrong", series)


def calibrate(run: Run, val: Sequence[Answer], test: Sequence[Answer], accuracy: float) -> dict[str, Any]:
    """Thresholds from `val`. They are checked on `test` or, where there is none, by cross-validation on `val`."""
    if not 0 < accuracy <= 100:
        raise InputError(f"accuracy cannot be {accuracy:g}: give a percentage, such as 80.")
    if not val:
        raise InputError(f"{run.title} has scores, but not the answers behind them. `rqa doctor` may say why.")
    require_confidence(run, [*val, *test])
    point, threshold = _widest(val, accuracy), _best_threshold(val)
    cuts = (
        [(val, test)]
        if test
        else [([a for a in val if _fold(a) != n], [a for a in val if _fold(a) == n]) for n in range(FOLDS)]
    )
    checked, ems, f1s = [a for _, held in cuts for a in held], [], []
    for chosen_on, held in cuts:
        if own := _widest(chosen_on, accuracy):
            ems += [a.em for a in held if a.text and (a.confidence or 0) >= own.min_confidence]
        own_threshold = _best_threshold(chosen_on)
        f1s += [a.f1 if own_threshold is None else _f1_at(a, own_threshold) for a in held]
    low, high = _wilson(fmean(ems), len(ems)) if ems and point else (None, None)
    usable = [p.accuracy for p in risk_coverage(val) if p.answered >= MIN_ANSWERED]
    return {
        "wanted_accuracy": accuracy,
        "n": len(val),
        **{name: point and getattr(point, name) for name in ("min_confidence", "coverage", "accuracy")},
        "highest_accuracy": max(usable, default=None),
        "no_answer_threshold": threshold,
        "f1_before": fmean(a.f1 for a in val),
        "f1": None if threshold is None else fmean(_f1_at(a, threshold) for a in val),
        "never_f1": 100 * fmean(not a.gold for a in val),
        "held_out": {
            "method": "test" if test else "cross-validation",
            "n": len(checked),
            "coverage": point and 100 * len(ems) / len(checked),
            "accuracy": fmean(ems) if ems and point else None,
            "accuracy_low": low,
            "accuracy_high": high,
            "f1_before": fmean(a.f1 for a in checked),
            "f1": None if threshold is None else fmean(f1s),
        },
    }


def calibration_tables(run: Run, found: dict[str, Any]) -> list[Table]:
    held, wanted = found["held_out"], found["wanted_accuracy"]
    places = (("where it was chosen", found), ("on test" if held["method"] == "test" else f"in {FOLDS} folds", held))
    first = [Column("Scored"), Column("Questions", COUNT)]
    if (least := found["min_confidence"]) is None:
        best = found["highest_accuracy"]
        reach = "It gave too few answers." if best is None else f"The most is {best:.1f}%."
        tables = [Table(f"{wanted:g}% accuracy cannot be reached with {MIN_ANSWERED} answers or more. {reach}", [], [])]
    else:
        columns = [
            *first,
            Column("Coverage %", ".1f"),
            *(Column(t, ".1f") for t in ("Accuracy %", "95% low", "95% high")),
        ]
        names = ("n", "coverage", "accuracy", "accuracy_low", "accuracy_high")
        rows: list[list[Cell]] = [[place, *map(own.get, names)] for place, own in places]
        notes = [
            "Accuracy is EM among the questions that get an answer. Believe the second row, and only for such data."
        ]
        notes += [f"On other questions it falls short of {wanted:g}%."] * ((held["accuracy_high"] or 0) < wanted)
        notes.append(f"`rqa predict`, `ask` and `export` take: --min-confidence {least!r}")
        tables = [Table(f"{run.title}: answers from a confidence of {least:.3f}", columns, rows, notes)]
    if (threshold := found["no_answer_threshold"]) is not None:
        columns = [*first, Column("F1 as it is", SCORE), Column("F1 with it", SCORE)]
        rows = [[place, own["n"], own["f1_before"], own["f1"]] for place, own in places]
        notes = [f"Never answering would score {found['never_f1']:.2f} where it was chosen."]
        notes.append(
            f"`rqa predict`, `ask` and `export` take: --set no_answer_threshold={threshold:.4g}."
            + " It changes confidences, so use one or the other." * (least is not None)
        )
        tables.append(Table(f"The best no_answer_threshold is {threshold:.4g}", columns, rows, notes))
    return tables


def _widest(answers: Sequence[Answer], accuracy: float) -> Point | None:
    reaching = (p for p in reversed(risk_coverage(answers)) if p.accuracy >= accuracy and p.answered >= MIN_ANSWERED)
    return next(reaching, None)


def _f1_at(answer: Answer, threshold: float) -> float:
    return 100.0 * (not answer.gold) if (answer.margin or 0) + threshold < 0 else answer.span_f1 or 0


def _best_threshold(answers: Sequence[Answer]) -> float | None:
    """Half way between two margins. None for data in which every question has an answer."""
    if all(answer.gold for answer in answers):
        return None
    ranked = sorted(answers, key=lambda answer: -(answer.margin or 0))
    margins = [max(answer.margin or 0, -1e4) for answer in ranked]
    gains = [0.0, *accumulate((answer.span_f1 or 0) - 100.0 * (not answer.gold) for answer in ranked)]
    edges = [margins[0] + 2, *margins, margins[-1] - 2]
    answered = max((n for n in range(len(gains)) if edges[n] > edges[n + 1]), key=gains.__getitem__)
    return -(edges[answered] + edges[answered + 1]) / 2


def _fold(answer: Answer) -> int:
    return int.from_bytes(hashlib.sha256(answer.passage.encode()).digest()[:4]) % FOLDS


def _wilson(percent: float, n: int) -> tuple[float, float]:
    share = percent / 100
    middle, reach = share + _Z**2 / (2 * n), _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2))
    return 100 * (middle - reach) / (1 + _Z**2 / n), 100 * (middle + reach) / (1 + _Z**2 / n)
