"""What a comparison shows, in a few sentences."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rqa_console.reports.scores.comparison import Comparison
from rqa_console.reports.scores.statistics import Difference
from rqa_console.workspace.views import Run

_WORDS = {"unknown": "on too few passages to judge"}
_DOUBTS = {
    "trivial": "did no better than a trivial baseline",
    "best_at_start": "did best before any training",
    "trained_on": "was scored on some passages that it or an ancestor trained on",
}


class Finding(NamedTuple):
    """One row's difference from the reference."""

    label: str
    difference: Difference
    verdict: str
    tuned: bool
    runs: Sequence[Run]


class Verdict(NamedTuple):
    sentences: Sequence[str] = ()
    pair: tuple[Run, Run] | None = None
    """A run of the reference and one of the leading row, whose answers show the difference."""
    is_list: bool = False
    """Each sentence is a verdict of its own, where else the first is and the others add to it."""

    @classmethod
    def on(cls, findings: Sequence[Finding], against: str, reference: Sequence[Run], scope: str = "") -> "Verdict":
        if not findings:
            return cls()
        lead = max(findings, key=lambda one: (one.verdict == "better", one.verdict != "suspect", one.difference.delta))
        gap = "{0:+.2f} F1{scope} (95% interval {1:+.2f} to {2:+.2f})".format(*lead.difference, scope=scope)
        word = _WORDS.get(lead.verdict, lead.verdict)
        if lead.verdict == "better":
            sentences = [f"{lead.label} is better than {against}: {gap}."]
        elif len(findings) == 1:
            sentences = [f"{lead.label} is not shown to be better than {against}: {gap}, which is {word}."]
        else:
            sentences = [
                f"Nothing is shown to be better than {against}.",
                f"The nearest is {lead.label}: {gap}, which is {word}.",
            ]
        sentences += [f"{lead.label} was tuned on these same questions, which flatters it."] * lead.tuned
        sentences += [*doubts(lead.label, lead.runs), *doubts(against, reference)]
        if len(findings) > 2:
            counts = Counter(_WORDS.get(one.verdict, one.verdict) for one in findings)
            sentences.append(
                f"Of the {len(findings)} compared: {', '.join(f'{n} {how}' for how, n in counts.items())}."
            )
        return cls(sentences, next(((a, b) for a in reference for b in lead.runs if _same_data(a, b)), None))

    @classmethod
    def of(cls, comparison: Comparison, labels: Sequence[str]) -> "Verdict":
        first, *others = comparison.rows
        findings = [
            Finding(label, row.difference, row.verdict, row.tuned, row.runs)
            for label, row in zip(labels[1:], others, strict=True)
            if row.difference and row.verdict
        ]
        if findings:
            return cls.on(findings, labels[0], first.runs)
        label, row = max(zip(labels, comparison.rows, strict=True), key=lambda pair: pair[1].f1)
        lead = f"{label} has the highest F1, {row.f1:.2f}. No difference was tested." if others else ""
        return cls([lead or f"{label} scores {row.f1:.2f} F1 and {row.em:.2f} EM.", *doubts(label, row.runs)])


def doubts(label: str, runs: Sequence[Run]) -> list[str]:
    """A sentence for each kind of warning."""
    counts = Counter(warning["kind"] for run in runs for warning in run.warnings)
    return [
        f"{f'{count} of the {len(runs)} runs of ' * (len(runs) > 1)}{label} {_DOUBTS.get(kind, kind)}."
        for kind, count in counts.items()
    ]


def _same_data(one: Run, other: Run) -> bool:
    """Runs of other folds, or that left out other data sets, have no questions in common."""
    names = ("leave_out", "fold")
    return all(len({one.spec.get(name), other.spec.get(name)} - {None}) < 2 for name in names)
