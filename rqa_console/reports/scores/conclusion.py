"""Summing up a table of scores in a few sentences."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from engine.evaluation.metric_registry import F1, Metric
from rqa_console.analysis.comparison import Comparison
from rqa_console.analysis.intervals import Difference
from rqa_console.analysis.samples import MIN_SEEDS
from rqa_console.analysis.verdicts import JudgedDifference
from rqa_console.workspace.run import Run

# The first sentence on a row, by its verdict.
_VERDICT_SENTENCES = {
    "better": "{row} is better than {reference}: {difference}.",
    "ahead": "{row} is ahead of {reference}: {difference}.",
    "worse": "{row} is worse than {reference}: {difference}.",
    "behind": "{row} is behind {reference}: {difference}.",
    "within noise": "{row} is within noise of {reference}: {difference}.",
    "suspect": "{row} differs from {reference} by {difference}, but the result is suspect.",
    "unknown": "{row} differs from {reference} by {difference}, but there is too little data to judge.",
}
# What a run did, by the kind of warning. A kind such as "collapsed" is its own phrase.
_WARNING_PHRASES = {
    "trivial": "did no better than a trivial baseline",
    "incomplete": "had no prediction for some questions, which score 0",
    "best_at_start": "did best before any training",
    "trained_on": "had trained on some of the scored passages, or had an ancestor that did",
}


class ComparedRow(NamedTuple):
    """A row that was tested against the reference, and that a conclusion may be about."""

    label: str
    finding: JudgedDifference
    tuned: bool
    runs: Sequence[Run]

    @property
    def sort_key(self) -> tuple[bool, bool, bool, float]:
        """A key that is highest for the row that did best. The verdict counts first, and then the difference.

        `better` is a significant gain with enough seeds, `ahead` is one with too few, and `suspect` ranks last.
        """
        verdict = self.finding.verdict
        return verdict == "better", verdict == "ahead", verdict != "suspect", self.finding.difference.delta


class Conclusion(NamedTuple):
    """What a table of scores shows, in a few sentences."""

    sentences: Sequence[str] = ()
    pair: tuple[Run, Run] | None = None
    """A run of the reference and one of the best row, whose answers can illustrate the difference."""
    is_list: bool = False
    """Whether each sentence is a verdict of its own. Otherwise the first is the verdict, and the rest add to it."""

    @classmethod
    def of(cls, comparison: Comparison, labels: Sequence[str]) -> "Conclusion":
        """The conclusion of a comparison. `labels` has what the sentences call each of its rows."""
        metric = comparison.metric
        labelled_rows = list(zip(labels, comparison.rows, strict=True))
        # A row has a finding if its difference from the reference, the first row, was tested.
        tested = [ComparedRow(label, row.finding, row.tuned, row.runs) for label, row in labelled_rows if row.finding]
        if tested:
            return cls.about_best_row(tested, labels[0], comparison.rows[0].runs, metric)

        label, row = max(labelled_rows, key=lambda pair: pair[1].mean(metric) or 0)
        if len(labelled_rows) > 1:
            score = row.mean(metric) or 0
            sentence = f"{label} has the highest {metric.title}, {score:.2f}. No significance test was made."
        else:
            sentence = f"{label} scores {row.f1:.2f} F1 and {row.em:.2f} EM."
        return cls([sentence, *_warning_sentences(label, row.runs)])

    @classmethod
    def about_best_row(
        cls,
        rows: Sequence[ComparedRow],
        reference_label: str,
        reference_runs: Sequence[Run],
        metric: Metric = F1,
        qualifier: str = "",
    ) -> "Conclusion":
        """A conclusion on how the best of `rows` compares with the reference, and on any reasons to doubt that.

        `qualifier` follows the metric's name, as in "+2.00 F1 as a macro average".
        """
        if not rows:
            return cls()
        best = max(rows, key=lambda row: row.sort_key)
        difference = describe_difference(best.finding.difference, metric, qualifier)
        sentences = _verdict_sentences(best, reference_label, difference, is_only_row=len(rows) == 1)
        if best.tuned:
            sentences.append(f"{best.label} was tuned on these same questions, so its score is optimistic.")
        sentences += _warning_sentences(best.label, best.runs)
        sentences += _warning_sentences(reference_label, reference_runs)
        if len(rows) > 2:
            sentences.append(_tally_sentence(rows))
        runs_to_diff = _first_pair_with_same_data(reference_runs, best.runs)  # For showing questions won and lost.
        return cls(sentences, runs_to_diff)


def describe_difference(difference: Difference, metric: Metric = F1, qualifier: str = "") -> str:
    """A phrase such as "+2.10 F1 (95% interval +0.40 to +3.80)". `qualifier` goes after the metric's name."""
    interval = f"95% interval {difference.low:+z.2f} to {difference.high:+z.2f}"
    return f"{difference.delta:+z.2f} {metric.title}{qualifier} ({interval})"


def _verdict_sentences(best: ComparedRow, reference_label: str, difference: str, is_only_row: bool) -> list[str]:
    """The sentences that give the best row's verdict against the reference."""
    verdict = best.finding.verdict
    template = _VERDICT_SENTENCES[verdict]
    # Both of these are significant gains, but "ahead" has too few seeds to speak for the method.
    if is_only_row or verdict in ("better", "ahead"):
        sentences = [template.format(row=best.label, reference=reference_label, difference=difference)]
    else:
        sentences = [
            f"Nothing is shown to be better than {reference_label}.",
            template.format(row=f"The nearest, {best.label},", reference=reference_label, difference=difference),
        ]
    if verdict == "ahead":
        sentences.append(f"It takes {MIN_SEEDS} seeds to show that the method is better, and not just this model.")
    return sentences


def _tally_sentence(rows: Sequence[ComparedRow]) -> str:
    """A sentence that counts the rows with each verdict."""
    parts = []
    for verdict, count in Counter(row.finding.verdict for row in rows).items():
        words = "with too little data to judge" if verdict == "unknown" else verdict
        parts.append(f"{count} {words}")
    return f"Of the {len(rows)} compared: {', '.join(parts)}."


def _warning_sentences(label: str, runs: Sequence[Run]) -> list[str]:
    """A sentence for each kind of warning that the runs of the row `label` have."""
    counts = Counter(warning["kind"] for run in runs for warning in run.warnings)
    sentences = []
    for kind, count in counts.items():
        phrase = _WARNING_PHRASES.get(kind, kind)
        if len(runs) > 1:
            sentences.append(f"In {label}, {count} of the {len(runs)} runs {phrase}.")
        else:
            sentences.append(f"{label} {phrase}.")
    return sentences


def _first_pair_with_same_data(first_runs: Sequence[Run], second_runs: Sequence[Run]) -> tuple[Run, Run] | None:
    """The first pair of a run from each list that may have questions in common, or None."""
    for first, second in product(first_runs, second_runs):
        if _may_share_questions(first, second):
            return first, second
    return None


def _may_share_questions(first: Run, second: Run) -> bool:
    """False if the runs have different folds or left out different data sets, since they then share no questions."""
    for name in ("leave_out", "fold"):
        values = {first.spec.get(name), second.spec.get(name)} - {None}
        if len(values) > 1:
            return False
    return True
