"""Why a score moved: the kinds of wrong answer and the slices of the questions that account for a difference."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from engine.evaluation.languages import answer_tokens
from rqa_console.reports.render.table import COUNT, SCORE, SIGNED, Cell, Column, Table
from rqa_console.reports.scores.breakdown import ways_to_slice
from rqa_console.reports.scores.statistics import paired_bootstrap
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import Run

KIND = "kind of mistake"
KINDS = (
    "too long",
    "too short",
    "overlapping",
    "elsewhere",
    "abstained",
    "should have abstained",
    "longer than allowed",
)
_RESAMPLES, _MAX_GROUPS, _SLICES_SHOWN = 2000, 50, 6

Answered = tuple[Run, Sequence[Answer]]


class Reason(TypedDict):
    """The part of a difference in F1 that comes from one kind of mistake, or from one slice."""

    by: str
    group: str
    before: float
    after: float
    """For a kind, how many questions each side got wrong so. For a slice, how many it has."""
    delta_f1: float
    delta_f1_low: float
    delta_f1_high: float


def kind_of_mistake(answer: Answer, run: Run) -> str | None:
    """None for a right answer."""
    if answer.em:
        return None
    if not answer.gold:
        return "should have abstained"
    if (answer.gold_tokens or 0) > run.spec["max_answer_length"]:
        return "longer than allowed"
    if not answer.text:
        return "abstained"
    if not answer.f1:
        return "elsewhere"
    said, *golds = (f" {' '.join(answer_tokens(t, run.spec.get('language')))} " for t in (answer.text, *answer.gold))
    golds = [gold for gold in golds if gold.strip()]
    return (
        "too long" if any(g in said for g in golds) else "too short" if any(said in g for g in golds) else "overlapping"
    )


def mistakes(run: Run, answers: Sequence[Answer]) -> dict[str, int]:
    counts = Counter(kind_of_mistake(answer, run) for answer in answers)
    return {kind: counts[kind] for kind in KINDS if counts[kind]}


def mistakes_table(run: Run, answers: Sequence[Answer]) -> Table:
    rows: list[list[Cell]] = [[kind, n, 100 * n / len(answers)] for kind, n in mistakes(run, answers).items()]
    return Table("Wrong answers", [Column("Kind"), Column("Questions", COUNT), Column("% of all", SCORE)], rows)


def reasons(before: Sequence[Answered], after: Sequence[Answered], columns: Sequence[str] = ()) -> list[Reason]:
    """Each side has a run for each seed, with answers in one order. The parts of one `by` add up to the difference."""
    questions = before[0][1]
    lost = [
        np.array([[100 - a.f1 for a in answers] for _, answers in side]) for side in (before, after)
    ]  # (seeds, questions)
    kinds = [
        np.array([[kind_of_mistake(a, run) or "" for a in answers] for run, answers in side])
        for side in (before, after)
    ]
    parts = {}
    for kind in KINDS:
        old, new = ((lose * (own == kind)).mean(0) for lose, own in zip(lost, kinds, strict=True))
        if any(counts := [float((own == kind).sum(1).mean()) for own in kinds]):
            parts[KIND, kind] = counts, old - new
    gain = lost[0].mean(0) - lost[1].mean(0)
    for way, (classify, order) in ways_to_slice(questions, columns, also_datasets=True).items():
        groups = np.array([classify(answer) for answer in questions])
        sizes = Counter(groups.tolist())
        largest = dict(sizes.most_common(_MAX_GROUPS))
        for group in (group for group in order if group in largest and (columns or len(sizes) > 1)):
            parts[way, group] = [float(sizes[group])] * 2, gain * (groups == group)
    sides = [np.zeros((1, len(questions))), *(part[None] for _, part in parts.values())]
    passages = {text: str(number) for number, text in enumerate(dict.fromkeys(answer.passage for answer in questions))}
    found = paired_bootstrap(
        sides, [passages[a.passage] for a in questions], [a.dataset for a in questions], _RESAMPLES
    )
    return [
        Reason(by=by, group=group, before=old, after=new, delta_f1=delta, delta_f1_low=low, delta_f1_high=high)
        for ((by, group), ((old, new), _)), (delta, low, high, _) in zip(parts.items(), found, strict=True)
    ]


def reasons_table(title: str, found: Sequence[Reason], all_slices: bool) -> Table:
    slices = [reason for reason in found if reason["by"] != KIND]
    slices = slices if all_slices else sorted(slices, key=lambda reason: -abs(reason["delta_f1"]))[:_SLICES_SHOWN]
    rows: list[list[Cell]] = [
        [
            *(r["by"], r["group"], f"{r['before']:,.0f}" + f" → {r['after']:,.0f}" * (r["by"] == KIND)),
            *(r["delta_f1"], r["delta_f1_low"], r["delta_f1_high"]),
        ]
        for r in (*(reason for reason in found if reason["by"] == KIND), *slices)
    ]
    columns = [Column("By"), Column("Group", wraps=True), Column("Questions", "")]
    columns += [Column(title, SIGNED) for title in ("Part of ΔF1", "95% low", "95% high")]
    note = "The kinds add up to ΔF1. Each interval is over passages, and is not corrected for the number of rows."
    return Table(title, columns, rows, [note + " Only the largest slices are shown." * (not all_slices)])
