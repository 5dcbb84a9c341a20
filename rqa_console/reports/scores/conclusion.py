"""What a table of scores shows, in a few sentences."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engine.evaluation.metric_registry import F1, Metric
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.samples import MIN_SEEDS
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.workspace.views import Run

_WORDS = {"unknown": "on too little data to judge"}
_DOUBTS = {
    "trivial": "did no better than a trivial baseline",
    "incomplete": "lacks some predictions, which score 0",
    "best_at_start": "did best before any training",
    "trained_on": "was scored on some passages that it or an ancestor trained on",
}


class ComparedRow(NamedTuple):
    """A row that a conclusion may be about."""

    label: str
    finding: JudgedDifference
    tuned: bool
    runs: Sequence[Run]

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        verdict = self.finding.verdict
        return verdict == "better", verdict == "ahead", verdict != "suspect", self.finding.difference.delta


class Conclusion(NamedTuple):
    sentences: Sequence[str] = ()
    pair: tuple[Run, Run] | None = None
    """A run of the reference and one of the leading row, whose answers show the difference."""
    is_list: bool = False
    """Each sentence is a verdict of its own, where else the first is and the others add to it."""

    @classmethod
    def on(
        cls, rows: Sequence[ComparedRow], against: str, reference: Sequence[Run], metric: Metric = F1, scope: str = ""
    ) -> "Conclusion":
        if not rows:
            return cls()
        lead = max(rows, key=lambda row: row.rank)
        verdict = lead.finding.verdict
        gap = gap_in_words(lead.finding.difference, metric, scope)
        word = _WORDS.get(verdict, verdict)
        if verdict == "better":
            sentences = [f"{lead.label} is better than {against}: {gap}."]
        elif verdict == "ahead":
            sentences = [f"{lead.label} is ahead of {against}: {gap}."]
            sentences.append(f"It takes {MIN_SEEDS} seeds to say that its method is better.")
        elif len(rows) == 1:
            sentences = [f"{lead.label} is not shown to be better than {against}: {gap}, which is {word}."]
        else:
            sentences = [f"Nothing is shown to be better than {against}."]
            sentences.append(f"The nearest is {lead.label}: {gap}, which is {word}.")
        if lead.tuned:
            sentences.append(f"{lead.label} was tuned on these same questions, so its score is optimistic.")
        sentences += [*doubts(lead.label, lead.runs), *doubts(against, reference)]
        if len(rows) > 2:
            counts = Counter(_WORDS.get(row.finding.verdict, row.finding.verdict) for row in rows)
            sentences.append(f"Of the {len(rows)} compared: {', '.join(f'{n} {how}' for how, n in counts.items())}.")
        pairs = ((first, second) for first in reference for second in lead.runs if _same_data(first, second))
        return cls(sentences, next(pairs, None))

    @classmethod
    def of(cls, comparison: Comparison, labels: Sequence[str]) -> "Conclusion":
        labelled = list(zip(labels, comparison.rows, strict=True))
        rows = [ComparedRow(label, row.finding, row.tuned, row.runs) for label, row in labelled if row.finding]
        metric = comparison.metric
        if rows:
            return cls.on(rows, labels[0], comparison.rows[0].runs, metric)
        label, row = max(labelled, key=lambda pair: pair[1].mean(metric) or 0)
        if len(labelled) > 1:
            lead = f"{label} has the highest {metric.title}, {row.mean(metric) or 0:.2f}. No difference was tested."
        else:
            lead = f"{label} scores {row.f1:.2f} F1 and {row.em:.2f} EM."
        return cls([lead, *doubts(label, row.runs)])


def gap_in_words(difference: Difference, metric: Metric = F1, scope: str = "") -> str:
    delta, low, high, _ = difference
    return f"{delta:+z.2f} {metric.title}{scope} (95% interval {low:+z.2f} to {high:+z.2f})"


def doubts(label: str, runs: Sequence[Run]) -> list[str]:
    """A sentence for each kind of warning."""
    sentences = []
    for kind, count in Counter(warning["kind"] for run in runs for warning in run.warnings).items():
        subject = f"{count} of the {len(runs)} runs of {label}" if len(runs) > 1 else label
        sentences.append(f"{subject} {_DOUBTS.get(kind, kind)}.")
    return sentences


def _same_data(one: Run, other: Run) -> bool:
    """Runs of other folds, or that left out other data sets, have no questions in common."""
    names = ("leave_out", "fold")
    return all(len({one.spec.get(name), other.spec.get(name)} - {None}) < 2 for name in names)
